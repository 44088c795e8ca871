"""Pruning by the entropy of the leaves plus a penalty for each."""

import math
from typing import ClassVar

import numpy as np
from scipy.special import entr

from treefast._param_validation import number
from treefast._tree import Tree
from treefast.pruning._subtree_costs import find_min_cost_subtree
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.node_errors import compute_node_counts


def compute_entropy_losses(tree: Tree) -> np.ndarray:
    """Return each node's row count times its entropy in bits, whatever criterion grew the tree."""
    return (
        compute_node_counts(tree)
        * np.einsum("nok->n", entr(tree.value))
        / math.log(2)
        / tree.n_outputs
    )


class EntropyLoss(PruningMethod):
    """The subtree that minimizes the sum of rows x entropy + `alpha` over its leaves.

    For classification only.

    Parameters
    ----------
    alpha : float, default=8.0
        The penalty per leaf, in bits.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7]], [0, 0, 0, 1, 1, 0, 1, 1]
    >>> DecisionTreeClassifier(pruning=EntropyLoss(alpha=3)).fit(X, y).get_n_leaves()
    2
    """

    _constraints: ClassVar = {"alpha": number(0)}

    def __init__(self, alpha: float = 8.0) -> None:
        self.alpha = alpha

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        return PruningResult(
            find_min_cost_subtree(tree, compute_entropy_losses(tree) + float(self.alpha))
        )
