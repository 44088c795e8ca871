"""Converts a tree or forest to scikit-learn's class. Only this module uses its private layout."""

import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from treefast._tree import Tree
from treefast.data.schema import NUMERIC_KINDS
from treefast.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from treefast.ensemble.additive_model import AdditiveModel, as_additive_model
from treefast.ensemble.forest import BaseForest
from treefast.exceptions import make_unsupported_error
from treefast.tree.base import BaseTree
from treefast.tree.cart import IMPURITY_OF_CRITERION

# With n_jobs, scikit-learn would sum the trees in any order. The others describe treefast's fit.
EXCLUDED_PARAMETERS = {"n_jobs", "categorical_features", "oob_score", "warm_start", "verbose"}
FITTED_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_")
SPLIT_NUMERIC, SPLIT_LEAF = 0, -1


def to_sklearn(model: Any) -> Any:
    """Return a fitted scikit-learn estimator that has the same trees.

    scikit-learn casts its input to float32. On float32 input, including missing values, the two
    models' predictions are identical.

    Parameters
    ----------
    model : a fitted tree, random forest or extra trees, with binary numeric splits

    Returns
    -------
    A scikit-learn decision tree, random forest or extra trees model

    Raises
    ------
    UnsupportedModelError
        If its predictions could differ from `predict`, or if float32 cannot separate two thresholds
        on one path. It is a ValueError that gives the reason.

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor, to_sklearn
    >>> converted = to_sklearn(DecisionTreeRegressor().fit([[1], [2]], [10, 20]))
    >>> type(converted).__module__.startswith("sklearn")
    True
    >>> converted.predict([[0], [3]]).tolist()
    [10.0, 20.0]
    """
    from sklearn import ensemble, tree

    if not isinstance(model, BaseTree | BaseForest):
        raise make_unsupported_error(
            model, "to_sklearn", "it is not one of treefast's single trees or forests"
        )
    additive_model = as_additive_model(model, "to_sklearn")
    trees = [tree_term.tree for tree_term in additive_model.iter_terms()]
    if reason := _find_unsupported_reason(additive_model, trees):
        raise make_unsupported_error(model, "to_sklearn", reason)
    task = "Classifier" if is_classifier(model) else "Regressor"
    if isinstance(model, BaseTree):
        return _convert_tree(model, trees[0], getattr(tree, f"DecisionTree{task}"))

    is_extra = isinstance(model, ExtraTreesClassifier | ExtraTreesRegressor)
    forest = _copy_without_trees(
        model, getattr(ensemble, ("ExtraTrees" if is_extra else "RandomForest") + task)
    )
    forest.n_estimators, forest.estimator_ = len(trees), forest.estimator
    forest.estimators_ = [
        _convert_tree(member, each, type(forest.estimator))
        for member, each in zip(model.estimators_, trees, strict=True)
    ]
    for member in forest.estimators_:  # The forest passes them arrays.
        vars(member).pop("feature_names_in_", None)
    return forest


def _find_unsupported_reason(additive_model: AdditiveModel, trees: list[Tree]) -> str | None:
    for feature in additive_model.schema.features:
        if feature.kind not in NUMERIC_KINDS:
            return f"the column {feature.name!r} is of kind {feature.kind!r}, and not a number"
        if feature.origin:
            return f"float32 cannot separate the huge integers of {feature.name!r}"
    if additive_model.costs is not None or additive_model.is_voting:
        return "scikit-learn's trees and forests have neither cost matrices nor hard voting"
    for tree in trees:
        if len(tree.terms):
            return "scikit-learn has no oblique splits"
        if tree.missing == "fractional" or len(tree.surrogates):
            return (
                f"scikit-learn does not support missing={tree.missing!r}. Fit with missing='learn'"
            )
        if tree.n_children.max() > 2 or tree.nodes["n_branches"].any():
            return "scikit-learn has no multiway splits"
        if (node := _find_float32_collision(tree)) is not None:
            name = additive_model.schema.features[tree.feature[node]].name
            return (
                f"float32 cannot separate its thresholds on {name!r} "
                f"near {tree.threshold[node]}. Fit on float32 data"
            )
    return None


def _find_float32_collision(tree: Tree) -> int | None:
    """Return a node with no float32 value between its threshold and an ancestor's, if any."""
    inner = np.flatnonzero(tree.n_children)
    with np.errstate(over="ignore"):
        floors = tree.threshold.astype(np.float32)
        floors = np.where(floors > tree.threshold, np.nextafter(floors, -np.inf), floors)
    inner = inner[np.lexsort((tree.threshold[inner], tree.feature[inner]))]

    def do_collide(first: Any, second: Any) -> Any:
        is_same_float32 = (tree.feature[first] == tree.feature[second]) & (
            floors[first] == floors[second]
        )
        return is_same_float32 & (tree.threshold[first] != tree.threshold[second])

    shared = floors[inner[1:][do_collide(inner[1:], inner[:-1])]]
    nodes = ancestors = inner[np.isin(floors[inner], shared)]
    parents = tree.compute_parents()
    while len(nodes):
        has_parent = ancestors > 0
        nodes, ancestors = nodes[has_parent], parents.take(ancestors[has_parent])
        if len(found := nodes[do_collide(nodes, ancestors)]):
            return int(found[0])
    return None


def _copy_without_trees(model: Any, sklearn_type: type) -> Any:
    """Return an estimator with the model's parameters and data attributes, but no trees."""
    converted, parameters = sklearn_type(), model.get_params(deep=False)
    names = (converted.get_params(deep=False).keys() & parameters.keys()) - EXCLUDED_PARAMETERS
    converted.set_params(**{name: parameters[name] for name in names})
    criterion = parameters.get("criterion", "gain_ratio")  # C4.5 has no such parameter.
    converted.criterion = IMPURITY_OF_CRITERION.get(criterion, criterion)
    for name in FITTED_ATTRIBUTES:
        if hasattr(model, name):
            setattr(converted, name, copy.deepcopy(getattr(model, name)))
    converted.is_categorical_ = None
    return converted


def _convert_tree(model: Any, tree: Tree, sklearn_type: type) -> Any:
    from sklearn.tree import _tree

    nodes = np.zeros(tree.node_count, _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.children_left, tree.children_right
    for name in ("feature", "threshold", "impurity", "n_node_samples", "weighted_n_node_samples"):
        nodes[name] = getattr(tree, name)
    nodes["missing_go_to_left"] = tree.missing_go_to_left
    n_classes = np.full(tree.n_outputs, getattr(model, "n_classes_", 1), np.intp)
    nodes["split_kind"] = np.where(tree.n_children, SPLIT_NUMERIC, SPLIT_LEAF)
    category_counts = np.full(tree.n_features, -1, np.intp)
    converted = _copy_without_trees(model, sklearn_type)
    converted.max_features_ = getattr(model, "max_features_", tree.n_features)
    converted.tree_ = _tree.Tree(tree.n_features, n_classes, tree.n_outputs, category_counts)
    state = {"max_depth": tree.max_depth, "node_count": tree.node_count}
    converted.tree_.__setstate__(state | {"nodes": nodes, "values": tree.value})
    return converted
