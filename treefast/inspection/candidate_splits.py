"""The table of each feature's best split at one node of a fitted tree."""

from typing import Any

import numpy as np
from sklearn.utils import Bunch

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.data.targets import Targets
from treefast._engine.predict.dispatch import average_values
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._engine.presort.prepared_features import PreparedFeatures
from treefast._engine.support.thread_pool import ThreadPool
from treefast._param_validation import Constraint, check_parameters, instance_of, is_integer
from treefast._snapshot import take_snapshot
from treefast._tree import Tree
from treefast.data.training_set import TrainingSet
from treefast.inspection._node_search import NodeSearch
from treefast.tree.base import BaseTree
from treefast.tree.conditions import format_condition, get_branch_conditions
from treefast.tree.learner import check_poisson_targets, choose_layout, count_categories
from treefast.tree.multiway import snap_thresholds

FUNCTION_NAME = "get_candidate_splits"
MAX_CELL_LENGTH = 60


class CandidateSplits(Bunch):
    """One row for each feature, as a dict of columns.

    A column is also an attribute, and ``pandas.DataFrame(table)`` gives a frame. A feature that
    has no allowed split has an empty `split` and NaN for the numbers.

    Attributes
    ----------
    feature : the name.
    split : the condition of the first branch, or the number of branches if there are more than two.
    gain : the impurity decrease within the node, after C4.5's penalty on a threshold.
    penalized_gain : what the search compared instead, if `category_penalty` lowered any gain.
    gini_index : under Gini, the node's impurity minus `gain`.
    split_information, gain_ratio : under entropy, in bits, and the compared gain divided by that.
    best : True in the row that the tree's criterion selects, if there is one.

    Examples
    --------
    >>> from treefast import ID3Classifier
    >>> X, y = [["a"], ["b"]], ["no", "yes"]
    >>> get_candidate_splits(ID3Classifier().fit(X, y), X, y).gain.tolist()
    [1.0]
    """

    def __repr__(self) -> str:
        columns = [[name, *map(_format_cell, column.tolist())] for name, column in self.items()]
        widths = [max(map(len, column)) for column in columns]
        rows = zip(*columns, strict=True)
        return "\n".join(
            "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows
        )


def get_candidate_splits(
    tree: Any, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None
) -> CandidateSplits:
    """Search the rows that reach a node for each feature's best split, under the tree's settings.

    On the rows that the tree was grown on, the best row is the node's split, unless the tree drew
    its features or splits at random, or pruning raised a subtree to the node. At a leaf, it is the
    split that would have come next.

    Parameters
    ----------
    tree : fitted CART, ID3 or C4.5 tree
    X, y, sample_weight : as in `fit`
        The tree's `class_weight` is applied too.
    node : int, default=0
        An index in `tree.tree_`. The root is 0.

    Returns
    -------
    CandidateSplits

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = [[1, "a"], [2, "b"], [3, "b"], [4, "b"]], ["no", "no", "yes", "yes"]
    >>> get_candidate_splits(DecisionTreeClassifier().fit(X, y), X, y)
    feature    split             gain    gini_index  best
    feature_0  feature_0 <= 2.5  0.5     0           *
    feature_1  feature_1 = a     0.1667  0.3333
    """
    instance_of("one of treefast's single trees", BaseTree).check(tree, "tree", FUNCTION_NAME)
    model = take_snapshot(tree)
    count = model.tree_.node_count
    Constraint(
        f"an int in [0, {count - 1}]", lambda value: is_integer(value) and 0 <= value < count
    ).check(node, "node", FUNCTION_NAME)
    check_parameters(model, model._constraints)
    if X is None or y is None:
        raise ValueError(f"{FUNCTION_NAME} requires X and y, but got None.")
    data = model._read_evaluation_set(X, y, sample_weight)
    weights = model._get_growth_weights(data)
    rows = _find_node_rows(model.tree_, node, data, weights)
    if len(rows[0]) == 0:
        raise ValueError(f"No row of X with a positive weight reaches node={node}.")
    with ThreadPool(1) as pool:
        search = _create_search(model, data, weights, pool)
        _descend_to_node(search, model, node, data, weights)
        best = search.find_best_feature(*rows)
        found = [search.search_feature(*rows, index) for index in range(data.schema.n_features)]
    return _make_table(model, data, found, best)


def _create_search(
    model: BaseTree, data: TrainingSet, weights: np.ndarray | None, pool: ThreadPool
) -> NodeSearch:
    params, impurity = model._make_tree_params(data), model._impurity
    if impurity == "poisson":
        check_poisson_targets(data)
    n_categories = count_categories(data.schema, params.is_multiway)
    max_cardinality, _ = choose_layout(params, impurity, data)
    prepared = PreparedFeatures(
        FeatureMatrix(data.X), n_categories, max_cardinality, "ranked", pool
    )
    return NodeSearch(prepared, Targets(impurity, data.y, weights, data.n_classes), params, pool)


def _find_node_rows(
    tree: Tree, node: int, data: TrainingSet, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows that reach `node`, and their fractions unless all are 1."""
    is_node = np.arange(tree.node_count) == node
    indicator = tree.with_nodes(tree.nodes, is_node.astype(np.float64)[:, None, None], is_node)
    fractions = average_values((TreePredictor(indicator),), data.X, 1).ravel()
    rows = np.flatnonzero((fractions > 0) & (weights is None or weights > 0)).astype(np.int32)
    return rows, None if (fractions[rows] == 1).all() else fractions[rows]


def _descend_to_node(
    search: NodeSearch, model: BaseTree, node: int, data: TrainingSet, weights: np.ndarray | None
) -> None:
    """Repeat the ancestors' splits that pass on monotonic bounds or a category estimate."""
    tree = model.tree_
    parents, path = tree.compute_parents(), []
    while node:
        path.append(node)
        node = parents[node]
    for child in reversed(path):
        parent = parents[child]
        if model._is_monotonic() or len(tree.branches_of(parent)):
            rows = _find_node_rows(tree, parent, data, weights)
            if search.search_feature(*rows, tree.feature[parent]):
                search.descend(child - tree.first_child[parent])


def _make_table(model: BaseTree, data: TrainingSet, found: list[Any], best: int) -> CandidateSplits:
    features, is_c45 = data.schema.features, model._make_tree_params(data).is_c45
    splits, measures = np.full(len(found), "", object), np.full((4, len(found)), np.nan)
    for index, result in enumerate(found):
        if result is not None:
            stump = snap_thresholds(result[0], data) if is_c45 else result[0]
            splits[index] = _format_split(stump, data)
            measures[:, index] = stump.impurity[0], *result[1:]
    impurity, gain, score, information = measures
    names = np.array([feature.name for feature in features], object)
    table = CandidateSplits(feature=names, split=splits, gain=gain)
    if ((score > 0) & (score < gain)).any():
        table.penalized_gain = score
    if model._impurity == "gini":
        table.gini_index = (impurity - gain).clip(0)
    elif model._impurity == "entropy":
        table.split_information, table.gain_ratio = information, score / information
    table.best = np.arange(len(found)) == best
    return table


def _format_split(stump: Tree, data: TrainingSet) -> str:
    if stump.n_children[0] > 2:
        return f"{stump.n_children[0]} branches"
    first = get_branch_conditions(stump, 0, data.schema.features)[0]
    show_missing = bool(stump.saw_missing[0])
    return format_condition(
        first, first.feature.name, None, show_missing=show_missing, is_brief=True
    )


def _format_cell(value: str | float) -> str:
    if isinstance(value, str):
        return value if len(value) <= MAX_CELL_LENGTH else value[: MAX_CELL_LENGTH - 3] + "..."
    return "*" * value if isinstance(value, bool) else f"{value:.4g}"
