"""The base class of the pruning methods, with their input and result types."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from treefast._param_validation import Constraint, ParameterError, check_parameters
from treefast._tree import Tree
from treefast.data.training_set import TrainingSet
from treefast.pruning.table import PruningTable


@dataclass(frozen=True, slots=True)
class PruningContext:
    """The model's settings and the data that a pruning method may use.

    Attributes
    ----------
    impurity : the name of the measure in `tree.impurity`.
    costs : the cost matrix, or None.
    is_monotonic : whether the tree has monotonic constraints.
    grow : grows a tree on other rows, with the settings of the tree to prune.
    weights_in_growth : returns the weights of a set, with zero for rows that `grow` excludes.
    data, groups : the rows, or None, and each row's group code.
    originals : X, y and groups as the user passed them, for a scikit-learn splitter.
    """

    impurity: str
    costs: np.ndarray | None
    is_monotonic: bool
    grow: Callable[[TrainingSet], Tree]
    get_growth_weights: Callable[[TrainingSet], np.ndarray | None]
    data: TrainingSet | None
    groups: np.ndarray | None
    split_arguments: tuple[Any, Any, Any]

    @property
    def is_classification(self) -> bool:
        return self.impurity in ("gini", "entropy")

    def get_validation_set(self, method: PruningMethod, alternative: str = "") -> TrainingSet:
        if self.data is None:
            raise ValueError(
                f"{method!r} needs rows that the tree was not fitted on: "
                f"call prune(method, X_held_out, y_held_out){alternative}."
            )
        if self.impurity == "poisson" and (self.data.active_y < 0).any():
            raise ValueError("Some value(s) of y are negative, which a Poisson tree cannot score.")
        return self.data

    def get_training_set(
        self, tree: Tree, method: PruningMethod, alternative: str = ""
    ) -> TrainingSet:
        """Return `data`, after checking its row and class counts against those of `tree`."""
        data = self.data
        if data is None:
            problem = "A model does not keep them"
        elif data.n_active_rows < tree.n_node_samples[0]:
            problem = f"It had {tree.n_node_samples[0]} rows, but got {data.n_active_rows}"
        elif data.n_classes != tree.value.shape[2]:
            problem = "y has labels that it has never seen"
        else:
            return data
        raise ValueError(
            f"{method!r} needs the rows that the tree was fitted on. {problem}: "
            f"call prune(method, X_train, y_train), with any sample_weight of the fit{alternative}."
        )


class PruningResult(NamedTuple):
    tree: Tree
    table: PruningTable | None = None


class PruningMethod(BaseEstimator):
    """The parameters of a method. Pruning does not modify them, so models may share an instance."""

    _constraints: ClassVar[dict[str, Constraint]] = {}
    _requires_classification: ClassVar[bool] = True

    def _check(self, context: PruningContext) -> None:
        check_parameters(self, self._constraints)
        if self._requires_classification and not context.is_classification:
            raise ParameterError(
                f"{type(self).__name__} pruning counts classes, so it has no meaning for "
                "regression. Use CostComplexity or ReducedError."
            )

    def _grow_and_prune(self, data: TrainingSet, context: PruningContext) -> PruningResult:
        return self._prune(context.grow(data), context)

    def _prune(self, tree: Tree, context: PruningContext) -> PruningResult:
        raise NotImplementedError
