"""The short names of the pruning methods."""

from collections.abc import Callable
from functools import partial

from treefast._param_validation import instance_of, one_of
from treefast.pruning.base import PruningMethod
from treefast.pruning.cost_complexity import DEFAULT_FOLDS, CostComplexity
from treefast.pruning.entropy_loss import EntropyLoss
from treefast.pruning.error_based import ErrorBased
from treefast.pruning.mdl import MDL
from treefast.pruning.pessimistic import Pessimistic
from treefast.pruning.reduced_error import ReducedError

METHOD_OF_NAME: dict[str, Callable[[], PruningMethod]] = {
    "cv": partial(CostComplexity, cv=DEFAULT_FOLDS),
    "cost_complexity": CostComplexity,
    "error_based": ErrorBased,
    "pessimistic": Pessimistic,
    "reduced_error": ReducedError,
    "mdl": MDL,
    "entropy_loss": EntropyLoss,
}
METHOD = one_of(*METHOD_OF_NAME) | instance_of(
    "an object from treefast.pruning, such as CostComplexity(cp=0.01)", PruningMethod
)


def resolve_method(
    method: PruningMethod | str, parameter: str, estimator_name: str
) -> PruningMethod:
    """Return the method that a parameter holds or names.

    >>> resolve_method("cv", "pruning", "Tree")
    CostComplexity(cv=10)
    """
    METHOD.check(method, parameter, estimator_name)
    return METHOD_OF_NAME[method]() if isinstance(method, str) else method
