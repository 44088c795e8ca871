"""Shared by SQL and ONNX: the constants that convert AdaBoost's scores to its outputs."""

from typing import NamedTuple

import numpy as np

from treefast.ensemble.additive_model import AdditiveModel


class SammeLink(NamedTuple):
    """A class's margin is `slope * its fraction of the vote + intercept`.

    The probabilities are the softmax of `logit_scale * fractions` over the classes in `has_weight`,
    or `priors` if the model is a single leaf.
    """

    slope: float
    intercept: float
    logit_scale: float
    has_weight: np.ndarray
    priors: np.ndarray | None


def describe_samme_link(model: AdditiveModel) -> SammeLink:
    classifier = model.model
    other_count, tree = classifier._n_other_classes, classifier.estimators_[0].tree_
    is_constant = len(classifier.estimators_) == 1 and tree.node_count == 1
    slope, priors = 1 + 1 / other_count, tree.value[0, 0] if is_constant else None
    return SammeLink(slope, -1 / other_count, slope / other_count, classifier.has_weight_, priors)


def plan_median_search(model: AdditiveModel) -> tuple[list[int], float]:
    """Return the strides of a binary search in `sorted_leaf_values`, and half of the total weight.

    The index starts at 0, and advances by each stride unless the trees whose scores are below the
    new index have half of the weight. Weights must be added in the trees' order, as in `predict`.
    """
    bit_count = max(len(model.sorted_leaf_values) - 1, 1).bit_length()
    strides = [2**bit for bit in reversed(range(bit_count))]
    return strides, float((model.member_weights / 2).cumsum()[-1])
