"""Pruning by minimum description length."""

import numpy as np
from scipy.special import betaln

from treefast._tree import Tree
from treefast.pruning._subtree_costs import find_min_cost_subtree
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.node_errors import compute_error_rates, compute_node_counts, normalize_costs


def compute_leaf_bits(tree: Tree, costs: np.ndarray | None) -> np.ndarray:
    """Return the bits to encode each node's class, and the rows it misclassifies as a leaf."""
    n_classes, counts = np.count_nonzero(tree.value[0], axis=1).max(), compute_node_counts(tree)
    # Above the error rate of random guessing, which only costs reach, the code would shorten again.
    errors = counts * compute_error_rates(tree, normalize_costs(costs)).clip(max=1 - 1 / n_classes)
    error_set_bits = -betaln(errors + 1, counts - errors + 1) / np.log(2)
    return np.log2(n_classes) + error_set_bits + errors * np.log2(max(n_classes - 1, 1))


def compute_split_bits(tree: Tree) -> np.ndarray:
    """Return the bits to encode each node's feature, and its threshold or category partition."""
    n_categories = tree.nodes["n_branches"]
    threshold_bits = np.log2(np.maximum(compute_node_counts(tree) - 1, 1))
    partition_bits = (n_categories - 1) * (n_categories > tree.n_children)
    return np.log2(tree.n_features) + np.where(n_categories == 0, threshold_bits, partition_bits)


class MDL(PruningMethod):
    """The subtree with the minimum description length, errors included. For classification only.

    A leaf of n rows with e errors, among K classes, takes log2(K (n + 1) C(n, e) (K - 1)^e) bits:
    its class, and how many rows differ, which, and how. A split takes log2(features), and then
    log2(n - 1) for a threshold, or m - 1 for a binary partition of m > 2 categories.
    With a `cost_matrix`, an error counts by its cost divided by the mean misclassification cost.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = [[row] for row in range(40)], [0] * 20 + [1] * 10 + [0] + [1] * 9
    >>> DecisionTreeClassifier(pruning=MDL()).fit(X, y).get_n_leaves()
    2
    """

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        return PruningResult(
            find_min_cost_subtree(
                tree, compute_leaf_bits(tree, context.costs), compute_split_bits(tree)
            )
        )
