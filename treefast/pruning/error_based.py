"""C4.5's pruning, by an upper bound on each leaf's errors."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.data.targets import Targets
from treefast._param_validation import BOOLEAN, generate_init, number
from treefast._tree import Tree
from treefast.data.training_set import get_weights
from treefast.pruning._error_bound import ErrorBound
from treefast.pruning._subtree_costs import COST_TOLERANCE, find_min_cost_subtree
from treefast.pruning._subtree_raising import prune_with_raising
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.node_errors import (
    compute_node_counts,
    compute_training_errors,
    get_count_scale,
    normalize_costs,
)

# J48's two tolerances, in numbers of errors.
MIN_ERROR_REDUCTION = 1e-3
SLACK = 0.1


def collapse_useless_splits(tree: Tree, costs: np.ndarray | None) -> Tree:
    """Collapse each subtree that does not reduce training errors, as C4.5 does before pruning."""
    errors = compute_training_errors(tree, normalize_costs(costs))
    reductions = errors * (1 - COST_TOLERANCE) - tree.sum_subtrees(errors * (tree.n_children == 0))
    return tree.collapse(reductions <= MIN_ERROR_REDUCTION)


def compute_error_bounds(tree: Tree, costs: np.ndarray | None, confidence: float) -> np.ndarray:
    """Return the upper confidence limit of each node's errors as a leaf, or of their cost."""
    return ErrorBound(tree, confidence, costs).estimate_leaves(
        tree.value, compute_node_counts(tree)
    )


@generate_init()
class ErrorBased(PruningMethod):
    """C4.5's pruning, as in Weka's J48. For classification only.

    Bottom-up, a subtree is replaced by a leaf, or by its own heaviest branch, unless that
    increases the estimated errors by more than 0.1. A leaf's estimate is the upper limit of a
    binomial confidence interval around its training errors.

    Parameters
    ----------
    confidence : float in (0, 0.5], default=0.25
        Lower values prune more. J48's ``-C``.
    subtree_raising : bool, default=True
        Whether a branch may replace its parent; False is J48's ``-S``. In `model.prune`,
        raising needs the training rows. It is skipped under `monotonic_cst`, which it could break.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treefast import C45Classifier
    >>> X, y = load_iris(return_X_y=True)
    >>> C45Classifier(pruning=ErrorBased(confidence=0.1)).fit(X, y).get_n_leaves()
    4
    """

    _constraints: ClassVar = {
        "confidence": number(0, 0.5, open_ends="("),
        "subtree_raising": BOOLEAN,
    }

    confidence: float = 0.25
    subtree_raising: bool = True

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        costs = normalize_costs(context.costs)
        if not self.subtree_raising or context.is_monotonic:
            estimates = compute_error_bounds(tree, costs, self.confidence)
            return PruningResult(find_min_cost_subtree(tree, estimates, slack=SLACK))
        data = context.get_training_set(tree, self, ", or use ErrorBased(subtree_raising=False)")
        data = replace(data, weights=context.get_growth_weights(data))
        return PruningResult(
            prune_with_raising(
                tree,
                FeatureMatrix(data.X),
                Targets(context.impurity, data.y, data.weights, data.n_classes),
                get_weights(data),
                ErrorBound(tree, self.confidence, costs),
                get_count_scale(tree),
                SLACK,
            )
        )
