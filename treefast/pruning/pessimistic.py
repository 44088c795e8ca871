"""Pruning by training errors plus a penalty for each leaf."""

from typing import ClassVar

import numpy as np

from treefast._param_validation import number
from treefast._tree import Tree
from treefast.pruning._subtree_costs import find_min_cost_subtree
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.node_errors import compute_training_errors


def compute_pessimistic_errors(tree: Tree, costs: np.ndarray | None, penalty: float) -> np.ndarray:
    """Return each node's training errors as a leaf, plus `penalty`."""
    return compute_training_errors(tree, costs) + float(penalty)


class Pessimistic(PruningMethod):
    """The subtree that minimizes training errors + `penalty` x leaves. For classification only.

    Parameters
    ----------
    penalty : float, default=0.5
        In errors or, if the model has a `cost_matrix`, in its units.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7]], [0, 0, 0, 1, 1, 0, 1, 1]
    >>> DecisionTreeClassifier(pruning=Pessimistic()).fit(X, y).get_n_leaves()
    2
    """

    _constraints: ClassVar = {"penalty": number(0)}

    def __init__(self, penalty: float = 0.5) -> None:
        self.penalty = penalty

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        return PruningResult(
            find_min_cost_subtree(
                tree, compute_pessimistic_errors(tree, context.costs, self.penalty)
            )
        )
