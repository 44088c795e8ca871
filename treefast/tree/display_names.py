"""Resolves the feature names, class names and decimals that every tree exporter takes."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import partial
from itertools import chain
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import instance_of
from treefast.data import Feature
from treefast.tree.base import BaseTree
from treefast.tree.conditions import format_threshold

TREE_CONSTRAINT = instance_of("a treefast tree, such as one of an ensemble's estimators_", BaseTree)
MAX_DECIMALS = 17


def check_tree(model: Any, parameter: str, estimator_name: str) -> None:
    TREE_CONSTRAINT.check(model, parameter, estimator_name)
    check_is_fitted(model)


def resolve_names(names: Any, defaults: Sequence[Any], parameter: str) -> list[str]:
    if isinstance(names, Mapping | Set):
        raise TypeError(f"{parameter} must list the names in order, not in a dict or a set.")
    if names is not None and len(names) != len(defaults):
        raise ValueError(f"{parameter} must contain {len(defaults)} elements, got {len(names)}.")
    return list(map(str, defaults if names is None else names))


def resolve_feature_names(model: Any, feature_names: Any) -> list[str]:
    defaults = [feature.name for feature in model.schema_.features]
    return resolve_names(feature_names, defaults, "feature_names")


def resolve_class_names(model: Any, class_names: Any) -> list[list[str]] | None:
    """Return the names of each output's classes; None for a regressor."""
    if not is_classifier(model):
        return None
    if model.n_outputs_ == 1:
        return [resolve_names(class_names, model.classes_, "class_names")]
    if class_names is not None:
        raise ValueError("class_names is only supported for a tree with one output.")
    return [list(map(str, classes)) for classes in model.classes_]


def choose_decimals(
    model: BaseTree, min_decimals: int | None, *, is_brief: bool = True
) -> list[int | None]:
    """Apply `choose_distinct_decimals` to a tree's splits and surrogates."""
    tree = model.tree_
    splits = tree.nodes[(tree.n_children > 0) & (tree.nodes["n_terms"] == 0)]
    pairs = (records[["feature", "threshold"]].tolist() for records in (splits, tree.surrogates))
    return choose_distinct_decimals(
        model.schema_.features, chain(*pairs), min_decimals, is_brief=is_brief
    )


def choose_distinct_decimals(
    features: Sequence[Feature],
    splits: Iterable[tuple[int, float]],
    min_decimals: int | None,
    *,
    is_brief: bool = True,
) -> list[int | None]:
    """Return for each feature the fewest decimals that print its thresholds distinctly.

    None means exact thresholds, as in `format_threshold`.
    """
    decimals = [min_decimals] * len(features)
    if min_decimals is None:
        return decimals
    thresholds: dict[int, set[float]] = {}
    for column, threshold in splits:
        if math.isfinite(threshold):
            thresholds.setdefault(column, set()).add(threshold)
    for column, distinct in thresholds.items():
        format_one = partial(format_threshold, features[column], is_brief=is_brief)
        for count in [*range(min_decimals, MAX_DECIMALS + 1), None]:
            decimals[column] = count
            if len({format_one(each, count) for each in distinct}) == len(distinct):
                break
    return decimals
