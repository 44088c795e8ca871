"""The codecs and validation of naive Bayes and Bayesian networks."""

from typing import Any

import numpy as np

from treefast._param_validation import NONE, instance_of
from treefast.baselines import BayesianNetwork, BayesianNetworkClassifier, NaiveBayesClassifier
from treefast.baselines.bayes.counts import is_distribution
from treefast.baselines.bayes.graph import check_acyclic
from treefast.baselines.bayes.states import MAX_BINS, Coder
from treefast.baselines.bayes.tables import check_table
from treefast.persistence.allocation_limit import AllocationLimit, require, require_equal
from treefast.persistence.codecs import (
    MATRIX,
    VECTOR,
    ClassCodec,
    FieldConstraints,
    ModelCheck,
    list_of,
    make_estimator_codec,
    make_object_codec,
    omit_fields,
)
from treefast.persistence.value_codecs import require_labels

TUPLE, DICT = instance_of("a tuple", tuple), instance_of("a dict", dict)


def _check_network(network: Any, limit: AllocationLimit) -> None:
    states, parents, tables = network.states_, network.parents_, network.tables_
    require(states.keys() == parents.keys() == tables.keys(), "the network's dicts differ in keys")
    for name, table in tables.items():
        require(
            type(states[name]) is type(parents[name]) is tuple, "states_ and parents_ need tuples"
        )
        require_labels([name, states[name]])
        require(len(set(parents[name])) == len(parents[name]), f"{name!r} has a duplicate parent")
        require(type(table) is np.ndarray and table.dtype == np.float64, "tables_ must be float64")
        check_table(table, name, parents, states)
    check_acyclic(parents)


def _check_states(model: Any, limit: AllocationLimit) -> Coder:
    require_equal("n_outputs_", model.n_outputs_, 1)
    require_equal("class_prior_.shape", model.class_prior_.shape, (len(model.classes_),))
    require(is_distribution(model.class_prior_), "class_prior_ must be a probability distribution")
    features = model.schema_.features
    for feature, categories, thresholds in zip(
        features, model.categories_, model.cuts_, strict=True
    ):
        if feature.is_categorical:
            is_known = categories is not None and len(set(categories) & set(feature.levels)) == len(
                categories
            )
            require(is_known and thresholds is None, f"categories_ of {feature.name!r} are invalid")
        else:
            is_valid = thresholds is None or (
                len(thresholds) < MAX_BINS and (thresholds[1:] > thresholds[:-1]).all()
            )
            require(is_valid and categories is None, f"cuts_ of {feature.name!r} are invalid")
    lengths = [len(thresholds) for thresholds in model.cuts_ if thresholds is not None]
    limit.reserve_bytes(8 * len(lengths) * max(lengths, default=0))
    return Coder.build(model.schema_, model.categories_, model.cuts_)


def _check_naive_bayes(model: Any, limit: AllocationLimit) -> None:
    coder = _check_states(model, limit)
    n_classes, n_features = shape = len(model.classes_), model.n_features_in_
    require_equal("the shape of theta_ and std_", {model.theta_.shape, model.std_.shape}, {shape})
    require_equal("len(class_count_)", len(model.class_count_), n_classes)
    require_equal("len(tables_)", len(model.tables_), n_features)
    sizes = dict(zip(coder.columns.tolist(), coder.sizes, strict=True))
    for column, table in enumerate(model.tables_):
        require_equal(f"tables_[{column}] is None", table is None, column not in sizes)
        if table is not None:
            require_equal(f"tables_[{column}].shape", table.shape, (n_classes, sizes[column]))
            require(((table >= 0) & (table <= 1)).all(), f"tables_[{column}] must be in [0, 1]")
    is_continuous = model.std_[0] > 0
    means, deviations = model.theta_[:, is_continuous], model.std_[:, is_continuous]
    is_valid = np.isfinite([means, deviations]).all() and not is_continuous[coder.columns].any()
    require(is_valid and (deviations >= np.finfo(float).tiny).all(), "theta_ or std_ is invalid")
    model._scorer_ = model._build_scorer(vars(model), coder)


def _check_network_classifier(model: Any, limit: AllocationLimit) -> None:
    coder = _check_states(model, limit)
    sizes = list(map(len, model.network_.states_.values()))
    require_equal("the number of discrete features", len(coder.sizes), model.n_features_in_)
    require_equal("the state counts of network_", sizes, [*coder.sizes, len(model.classes_)])
    model._scorer_ = model._build_scorer(vars(model), coder)


def _make_classifier_codec(cls: type, fitted: FieldConstraints, check: ModelCheck) -> ClassCodec:
    """The scorer is not stored; `check` rebuilds it."""
    shared = {
        "class_prior_": VECTOR,
        "categories_": list_of(NONE | TUPLE),
        "cuts_": list_of(NONE | VECTOR),
    }
    return omit_fields(make_estimator_codec(cls, shared | dict(fitted), check), "_scorer_")


NETWORK_CODEC = make_object_codec(
    BayesianNetwork, {"states_": DICT, "parents_": DICT, "tables_": DICT}, _check_network
)
NETWORK_CLASSIFIER_CODEC = _make_classifier_codec(
    BayesianNetworkClassifier,
    {"network_": instance_of("a network", BayesianNetwork)},
    _check_network_classifier,
)
NAIVE_BAYES_CODEC = _make_classifier_codec(
    NaiveBayesClassifier,
    {"class_count_": VECTOR, "theta_": MATRIX, "std_": MATRIX, "tables_": list_of(NONE | MATRIX)},
    _check_naive_bayes,
)
