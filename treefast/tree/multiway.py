"""ID3 and C4.5: trees with one branch for each category of a feature."""

from typing import Any, ClassVar

import numpy as np

from treefast._cost_matrix import read_costs
from treefast._engine.growth.tree_params import ExactParams
from treefast._param_validation import (
    CLASS_WEIGHT,
    MIN_SAMPLES_LEAF,
    MIN_SAMPLES_SPLIT,
    N_JOBS,
    NONE,
    generate_init,
    integer,
    number,
    one_of,
)
from treefast._tree import Tree
from treefast.data.feature_matrix import get_column
from treefast.data.training_set import TrainingSet
from treefast.pruning.error_based import collapse_useless_splits
from treefast.tree.base import TreeClassifier
from treefast.tree.parameter_resolution import resolve_row_count


@generate_init(kw_only=True)
class MultiwayClassifier(TreeClassifier):
    max_depth: int | None = None
    cost_matrix: Any = None
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None

    _keeps_declared_order = True
    _constraints: ClassVar = {
        "max_depth": NONE | integer(1),
        "class_weight": CLASS_WEIGHT,
        "n_jobs": N_JOBS,
    }

    @property
    def _impurity(self) -> str:
        return "entropy"


@generate_init(kw_only=True)
class ID3Classifier(MultiwayClassifier):
    """Quinlan's ID3: the split with the highest information gain, until none gains anything.

    A categorical feature gets one branch per category, and so is used once on a path. A numeric
    feature gets a threshold, and may be used again.

    Parameters
    ----------
    criterion : {"entropy", "gain_ratio"}, default="entropy"
        "gain_ratio" gives the simple C4.5 of textbooks.
    min_gain : float, default=0.0
        A node is a leaf if its best gain in bits, or its best gain ratio, is below this.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in `DecisionTreeClassifier`. Two branches of a split must reach the leaf sizes.
    missing : {"learn", "fractional"}, default="learn"
        Under "learn", the missing values of a categorical feature get their own branch.
    pruning, cost_matrix, class_weight, categorical_features, n_jobs
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> from treefast import ID3Classifier, export_text
    >>> X = [["sun"], ["rain"], ["fog"], ["sun"]]
    >>> model = ID3Classifier().fit(X, ["walk", "bus", "walk", "walk"])
    >>> print(export_text(model, feature_names=["sky"]), end="")
    |--- sky = fog
    |   |--- class: walk
    |--- sky = rain
    |   |--- class: bus
    |--- sky = sun
    |   |--- class: walk
    """

    criterion: str = "entropy"
    min_gain: float = 0.0
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    missing: str = "learn"
    pruning: Any = None

    _constraints: ClassVar = MultiwayClassifier._constraints | {
        "criterion": one_of("entropy", "gain_ratio"),
        "min_gain": number(0),
        "min_samples_split": MIN_SAMPLES_SPLIT,
        "min_samples_leaf": MIN_SAMPLES_LEAF,
        "min_weight_fraction_leaf": number(0, 0.5),
        "missing": one_of("learn", "fractional"),
    }

    def _make_tree_params(self, data: TrainingSet) -> ExactParams:
        return ExactParams(
            **data.extra_params,
            missing=self.missing,
            grouping="multiway",
            selection="gain_ratio" if self.criterion == "gain_ratio" else "gain",
            max_depth=self.max_depth,
            min_split_rows=resolve_row_count(self.min_samples_split, data),
            min_leaf_rows=resolve_row_count(self.min_samples_leaf, data),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_score=self.min_gain,
            needs_gain=True,
        )


@generate_init(kw_only=True)
class C45Classifier(MultiwayClassifier):
    """Quinlan's C4.5, with the defaults of Weka's J48.

    Among the splits with at least average gain, the highest gain ratio wins. A threshold's gain is
    penalized by the number of candidate thresholds. Sample weights are row counts.

    Parameters
    ----------
    min_samples_leaf : float, default=2
        The weight that two branches of a split must have: J48's ``-M``.
    max_depth : int, optional
    missing : {"fractional", "learn"}, default="fractional"
        Under "fractional", a row with a missing split feature is divided among all branches.
    pruning : pruning method, name or None, default="error_based"
        None is J48's ``-U``, which still drops the subtrees that save no training errors. For
        its ``-C`` and ``-S``, pass a `treefast.pruning.ErrorBased`.
    cost_matrix, class_weight, categorical_features, n_jobs
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> from treefast import C45Classifier
    >>> X = [["sun"], ["sun"], ["sun"], ["rain"], ["rain"]]
    >>> model = C45Classifier().fit(X, ["walk", "walk", "walk", "bus", "bus"])
    >>> model.predict_proba([["rain"], [None]]).tolist()
    [[1.0, 0.0], [0.4, 0.6]]
    """

    min_samples_leaf: float = 2
    missing: str = "fractional"
    pruning: Any = "error_based"

    _weights_are_counts = True
    _constraints: ClassVar = MultiwayClassifier._constraints | {
        "min_samples_leaf": number(0, open_ends="("),
        "missing": one_of("fractional", "learn"),
    }

    def _make_tree_params(self, data: TrainingSet) -> ExactParams:
        return ExactParams(
            **data.extra_params,
            missing=self.missing,
            grouping="multiway",
            selection="c45",
            max_depth=self.max_depth,
            min_branch_weight=self.min_samples_leaf,
            n_classes=max(int(np.count_nonzero(np.bincount(y, data.weights))) for y in data.y.T),
        )

    def _grow(self, data: TrainingSet) -> Tree:
        costs = read_costs(self.cost_matrix, data.classes)
        return snap_thresholds(collapse_useless_splits(super()._grow(data), costs), data)


def snap_thresholds(tree: Tree, data: TrainingSet) -> Tree:
    """Lower each threshold to the largest training value that does not exceed it."""
    nodes = tree.nodes.copy()
    is_numeric = (tree.n_children > 0) & (tree.threshold < np.inf)
    for feature in np.unique(tree.feature[is_numeric]):
        values = get_column(data.X, feature)
        values = np.sort(values if data.weights is None else values[data.weights > 0])
        splits = np.flatnonzero(is_numeric & (tree.feature == feature))
        indices = values.astype(np.float64).searchsorted(tree.threshold[splits], side="right")
        nodes["threshold"][splits] = values[indices - 1] + 0.0
    return tree.with_nodes(nodes, tree.value)
