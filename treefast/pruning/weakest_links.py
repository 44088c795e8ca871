"""The nested subtrees of cost-complexity pruning, also called weakest-link pruning."""

import numpy as np

from treefast._tree import Tree
from treefast.pruning._subtree_costs import compute_effective_alphas


class PruningPath:
    """For every alpha, the smallest subtree that minimizes `leaf_costs` + alpha over its leaves.

    Step 0 is the subtree for an alpha of zero, and the last step is the root.

    Attributes
    ----------
    alphas : the minimum alpha of each step. They start at zero and strictly increase.
    """

    def __init__(self, tree: Tree, leaf_costs: np.ndarray) -> None:
        self.tree = tree
        alphas, lower_bounds = compute_effective_alphas(tree, leaf_costs)
        splits = np.flatnonzero(alphas)
        splits = splits[alphas[splits].argsort()]
        alphas = np.append(0.0, alphas[splits])
        lower_bounds = np.append(0.0, np.minimum.accumulate(lower_bounds[splits][::-1])[::-1])
        # Splits whose alphas differ only by rounding are collapsed in one step.
        starts_step = np.append(True, lower_bounds[1:] > alphas[:-1])
        self.alphas = alphas[starts_step]
        self._lower_bounds = lower_bounds[starts_step]
        self._collapse_steps = np.zeros(tree.node_count, np.intp)
        self._collapse_steps[splits] = starts_step[1:].cumsum()

    def find_steps(self, alphas: np.ndarray) -> np.ndarray:
        return self._lower_bounds.searchsorted(alphas, side="right") - 1

    def find_step(self, alpha: float) -> int:
        return self.find_steps(np.array([alpha], np.float64)).item()

    def get_subtree(self, step: int) -> Tree:
        return self.tree.collapse(self._collapse_steps <= step)

    def sum_over_leaves(self, values: np.ndarray) -> np.ndarray:
        """Return, for each step, the sum of the non-negative per-node `values` over its leaves."""
        child_sums = np.bincount(self.tree.compute_parents()[1:], values[1:], len(values))
        # A leaf's value counts from step 0. A split's replaces its children's once it is collapsed.
        changes = values - child_sums
        return np.bincount(self._collapse_steps, changes, len(self.alphas)).cumsum().clip(0)
