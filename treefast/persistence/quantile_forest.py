"""Stores the training rows in the leaves of a quantile forest."""

from typing import Any

import numpy as np

from treefast._param_validation import NONE, instance_of
from treefast.ensemble._leaf_samples import LeafSamples
from treefast.persistence.allocation_limit import AllocationLimit, require, require_equal
from treefast.persistence.codecs import MATRIX, VECTOR, array_of, make_record_codec
from treefast.persistence.model_validation import check_bagged

LEAF_SAMPLES = instance_of("leaf samples", LeafSamples)
INDEXES = array_of(np.int32, 1)


def _check_samples(samples: LeafSamples, limit: AllocationLimit) -> None:
    require(np.isfinite(samples.targets).all(), "leaf_samples_.targets must be finite")
    if (weights := samples.weights) is not None:
        is_valid = 0 < weights.min() <= weights.max() < np.inf
        require(is_valid, "leaf_samples_.weights must be finite and positive")


def check_forest(model: Any, limit: AllocationLimit) -> None:
    check_bagged(model, limit)
    for member in model.estimators_:
        require("leaf_samples_" in vars(member), "a tree lacks leaf_samples_")
        samples = member.leaf_samples_
        n_nodes = (
            member.compact_tree_.outline.n_nodes if member._is_packed else member.tree_.node_count
        )
        require_equal("leaf_samples_.n_nodes", samples.n_nodes, n_nodes)
        require_equal("leaf_samples_.targets.shape[1]", samples.targets.shape[1], model.n_outputs_)


LEAF_SAMPLES_CODEC = make_record_codec(
    LeafSamples,
    {"starts": NONE | INDEXES, "rows": INDEXES, "targets": MATRIX, "weights": NONE | VECTOR},
    _check_samples,
)
