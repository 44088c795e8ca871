"""Pruning by the error on held-out rows."""

from typing import Any, ClassVar

from treefast._param_validation import RANDOM_STATE, fraction, generate_init
from treefast._tree import Tree
from treefast.data.training_set import TrainingSet
from treefast.pruning._subtree_costs import find_min_cost_subtree
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.validation_loss import compute_node_losses, get_loss_unit, grow_and_validate


@generate_init()
class ReducedError(PruningMethod):
    """The smallest subtree with the minimum error on held-out rows.

    The error is misclassification, its cost, or a regression tree's own criterion.

    Parameters
    ----------
    validation_fraction : float, default=0.25
        The fraction of the rows, or of the `groups`, that `fit` holds out, stratified by class.
        In `model.prune`, all the rows given are the held-out ones.
    random_state : int, RandomState or None, default=0
        Seeds the choice of those rows.

    Examples
    --------
    >>> from treefast import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor().fit([[1], [2], [3], [4]], [1, 2, 10, 11])
    >>> model.prune(ReducedError(), [[1], [4]], [2, 11]).predict([[1], [4]]).tolist()
    [1.5, 11.0]
    """

    _constraints: ClassVar = {
        "validation_fraction": fraction(open_ends="()"),
        "random_state": RANDOM_STATE,
    }
    _requires_classification = False

    validation_fraction: float = 0.25
    random_state: Any = 0

    def _grow_and_prune(self, data: TrainingSet, context: PruningContext) -> PruningResult:
        return grow_and_validate(self, data, context, self.validation_fraction, self.random_state)

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        losses, _ = compute_node_losses(
            tree, context.get_validation_set(self), context, get_loss_unit(tree, context)
        )
        return PruningResult(find_min_cost_subtree(tree, losses))
