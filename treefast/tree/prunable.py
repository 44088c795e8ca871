"""Connects a single tree's estimator to the pruning methods."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from treefast._cost_matrix import read_costs
from treefast._param_validation import Constraint, check_parameters
from treefast._snapshot import take_snapshot
from treefast._tree import Tree
from treefast._versions import VersionedEstimator
from treefast.data import Schema
from treefast.data.evaluation_set import read_evaluation_set, read_groups
from treefast.data.training_set import TrainingSet, list_classes
from treefast.data.weights import rescale_to_counts
from treefast.pruning.base import PruningContext, PruningMethod, PruningResult
from treefast.pruning.cost_complexity import prune_at_alpha
from treefast.pruning.registry import resolve_method
from treefast.tree.learner import get_weights_without_all_missing_rows


class PruningMixin(VersionedEstimator):
    """An estimator that grows one tree, and prunes it during the fit or later."""

    _constraints: ClassVar[dict[str, Constraint]]
    _weights_are_counts: ClassVar[bool] = False
    pruning: Any
    missing: str
    schema_: Schema
    n_outputs_: int

    @property
    def _impurity(self) -> str:
        """The engine's name for the measure in `tree_.impurity`."""
        raise NotImplementedError

    def _grow(self, data: TrainingSet) -> Tree:
        """Return the unpruned tree."""
        raise NotImplementedError

    if TYPE_CHECKING:

        @property
        def tree_(self) -> Tree: ...

    def _rescale_weights(self, data: TrainingSet) -> TrainingSet:
        return (
            replace(data, weights=rescale_to_counts(data.weights))
            if self._weights_are_counts
            else data
        )

    def _grow_at_ccp_alpha(self, data: TrainingSet) -> Tree:
        return prune_at_alpha(self._grow(data), getattr(self, "ccp_alpha", 0))

    def _get_growth_weights(self, data: TrainingSet) -> np.ndarray | None:
        return (
            get_weights_without_all_missing_rows(data)
            if self.missing == "surrogate"
            else data.weights
        )

    def _is_monotonic(self) -> bool:
        constraints = getattr(self, "monotonic_cst", None)
        if isinstance(constraints, Mapping):
            constraints = list(constraints.values())
        return constraints is not None and bool(np.any(constraints))

    def _make_pruning_context(
        self, data: TrainingSet | None, costs: np.ndarray | None, X: Any, y: Any, groups: Any
    ) -> PruningContext:
        return PruningContext(
            impurity=self._impurity,
            costs=costs,
            is_monotonic=self._is_monotonic(),
            grow=self._grow_at_ccp_alpha,
            get_growth_weights=self._get_growth_weights,
            data=data,
            groups=None if data is None else read_groups(groups, len(data.y)),
            split_arguments=(X, y, groups),
        )

    def _grow_and_prune(self, data: TrainingSet, context: PruningContext) -> PruningResult:
        if self.pruning is None:
            return PruningResult(context.grow(data))
        method = resolve_method(self.pruning, "pruning", type(self).__name__)
        method._check(context)
        return method._grow_and_prune(data, replace(context, data=data))

    def _fit_tree(
        self, data: TrainingSet, X: Any = None, y: Any = None, groups: Any = None
    ) -> dict[str, Any]:
        """Return `tree_` and the other fitted attributes that come with it."""
        costs = read_costs(getattr(self, "cost_matrix", None), data.classes)
        context = self._make_pruning_context(data, costs, X, y, groups)
        return get_pruning_attributes(self._grow_and_prune(data, context))

    def _read_evaluation_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        if X is None or y is None:
            raise ValueError("prune takes both X and y, or no rows at all.")
        data = read_evaluation_set(
            X,
            y,
            sample_weight,
            schema=self.schema_,
            n_outputs=self.n_outputs_,
            classes=list_classes(self),
            class_weight=getattr(self, "class_weight", None),
            estimator_name=type(self).__name__,
        )
        return self._rescale_weights(data)

    def prune(
        self,
        method: PruningMethod | str,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Return a copy of the fitted model, with its tree pruned and `method` as its `pruning`.

        Parameters
        ----------
        method : pruning method or name
            See `treefast.pruning`.
        X, y, sample_weight, groups : optional
            As in `fit`. Subtree raising and cross-validation need the training rows.
            `ReducedError`, and `CostComplexity` with no alpha, cp or cv, need held-out rows.

        Examples
        --------
        >>> from treefast import DecisionTreeClassifier
        >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7]], [0, 0, 0, 1, 1, 0, 1, 1]
        >>> model = DecisionTreeClassifier().fit(X, y)
        >>> model.prune("pessimistic").get_n_leaves(), model.get_n_leaves()
        (2, 4)
        """
        self = take_snapshot(self)
        tree = self.tree_
        check_parameters(self, self._constraints)
        chosen = resolve_method(method, "method", "prune")
        has_rows = any(each is not None for each in (X, y, sample_weight, groups))
        data = self._read_evaluation_set(X, y, sample_weight) if has_rows else None
        context = self._make_pruning_context(
            data, getattr(self, "cost_matrix_", None), X, y, groups
        )
        chosen._check(context)
        # A fold's tree represents this one, so it gets the same earlier pruning.
        later_context = replace(context, grow=lambda fold: self._grow_and_prune(fold, context).tree)
        pruned = copy.copy(self)
        for stale in ("pruning_table_", "compact_tree_"):
            pruned.__dict__.pop(stale, None)
        pruned.__dict__.update(
            get_pruning_attributes(chosen._prune(tree, later_context)), pruning=method
        )
        return pruned

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the pruning method can be set even if it was given by name."""
        method = params.get("pruning", self.pruning)
        if isinstance(method, str) and any(name.startswith("pruning__") for name in params):
            params["pruning"] = resolve_method(method, "pruning", type(self).__name__)
        return super().set_params(**params)


def get_pruning_attributes(pruned: PruningResult) -> dict[str, Any]:
    return {"tree_": pruned.tree} | ({"pruning_table_": pruned.table} if pruned.table else {})
