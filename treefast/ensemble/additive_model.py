"""A uniform view of any model whose scores are a sum over trees, for SHAP values and export."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from treefast._snapshot import take_snapshot
from treefast._tree import Tree
from treefast.data import Schema
from treefast.data.training_set import list_classes
from treefast.ensemble.adaboost.base import BaseAdaBoost
from treefast.ensemble.averaging import cast_votes, get_cost_matrix
from treefast.ensemble.base import BaseBagged
from treefast.ensemble.boosting.prediction import BoostedModel
from treefast.ensemble.boosting.start import Constant
from treefast.ensemble.forest import BaseTreeEnsemble
from treefast.ensemble.isolation_forest import IsolationForest
from treefast.ensemble.tree_trainer import is_builtin_tree
from treefast.exceptions import make_unsupported_error
from treefast.tree.base import BaseTree


class TreeTerm(NamedTuple):
    """A row adds `values[leaf]`, of shape (nodes, width), to its scores from `first_score` on."""

    tree: Tree
    values: np.ndarray
    first_score: int = 0


@dataclass(frozen=True)
class AdditiveModel:
    """A row's scores are `baseline` plus the sum of the tree terms, divided by `divisor`.

    Attributes
    ----------
    score_shape : (outputs, classes or 1)
        The shape of the scores. A booster has one score for two classes, and an output for each
        quantile.
    link : str
        As in `boosting.links`. "identity" for trees and forests, whose scores are their
        predictions or probabilities. AdaBoost has two more links. With "samme", the scores are
        the classes' fractions of the weighted vote. With "median", each tree has its own score,
        which is the index of its prediction in `sorted_leaf_values`. With "isolation", the score
        is an isolation forest's mean path length.
    classes : list of arrays, or None
        The labels of each output. The first with the highest probability is predicted.
    costs : array or None
        If given, the label is `select_class(probabilities, costs)` instead.
    """

    model: Any
    schema: Schema
    score_shape: tuple[int, int]
    baseline: np.ndarray
    divisor: float
    link: str
    classes: list[np.ndarray] | None
    costs: np.ndarray | None

    @property
    def is_voting(self) -> bool:
        """Whether each tree adds its weight to one class, instead of adding its probabilities."""
        return self.link == "samme" or getattr(self.model, "_is_hard_voting", False)

    @cached_property
    def has_fractional_votes(self) -> bool:
        """Whether each tree votes for `select_class(weighted mean of its leaves, vote_costs)`."""
        return self.is_voting and _has_fractional_members(self.model)

    @cached_property
    def member_weights(self) -> np.ndarray:
        """Each tree's weight in a vote or a weighted median."""
        if isinstance(self.model, BaseAdaBoost):
            return self.model._member_weights
        return np.ones(len(self.model.estimators_))

    @cached_property
    def sorted_leaf_values(self) -> np.ndarray:
        """The distinct values that a weighted median can take."""
        trees = [member.tree_ for member in self.model.estimators_]
        return np.unique(np.concatenate([tree.value[tree.n_children == 0] for tree in trees]))

    @property
    def requires_offset(self) -> bool:
        """Whether each row's offset is added to `baseline`."""
        return getattr(self.model, "requires_offset_", False)

    @property
    def has_scalar_score(self) -> bool:
        """Whether a row has one score, without an axis of outputs. Quantile lists keep the axis."""
        return len(self.baseline) == 1 and self.link != "sorted"

    @property
    def vote_costs(self) -> np.ndarray | None:
        return get_cost_matrix(self.model.estimators_[-1])

    def get_output_names(self, stem: str) -> list[str]:
        n_outputs = self.score_shape[0]
        return [stem] if n_outputs == 1 else [f"{stem}_{output}" for output in range(n_outputs)]

    def iter_terms(self) -> Iterator[TreeTerm]:
        """Yield one tree at a time, so that a forest need not expand all its compact trees."""
        if isinstance(self.model, BoostedModel):
            stages = self.model.stages_
            for index, tree in enumerate(stages.trees):
                stage, score = divmod(index, stages.n_outputs)
                yield TreeTerm(tree, stages.rates[stage] * tree.value[:, 0], score)
            return
        for index, member in enumerate(getattr(self.model, "estimators_", [self.model])):
            tree = member.compact_tree_.expand() if member._is_packed else member.tree_
            values, score = tree.value, 0
            if self.link == "median":
                values, score = self.sorted_leaf_values.searchsorted(values).astype(float), index
            elif self.is_voting and not self.has_fractional_votes:
                values = cast_votes(values, member) * self.member_weights[index]
            yield TreeTerm(tree, values.reshape(tree.node_count, -1), score)


def _has_fractional_members(model: Any) -> bool:
    return any(member.missing == "fractional" for member in model.estimators_)


def as_additive_model(
    model: Any,
    function_name: str,
    *,
    allow_fractional_votes: bool = False,
    allow_adaboost: bool = False,
) -> AdditiveModel:
    """Return the additive view of `model`, or raise UnsupportedModelError for `function_name`.

    With `allow_fractional_votes`, the caller must handle `AdditiveModel.has_fractional_votes`.
    With `allow_adaboost`, it must handle the links "samme" and "median".
    """
    make_error = partial(make_unsupported_error, model, function_name)

    if isinstance(model, BaseAdaBoost) and not allow_adaboost:
        raise make_error(
            "it predicts by a weighted vote or median, and not by a sum of leaf values"
        )
    is_ensemble = isinstance(model, BaseBagged | BoostedModel | BaseAdaBoost | IsolationForest)
    if not (is_ensemble or is_builtin_tree(model)):
        hint = ". Pass its best_estimator_" if hasattr(model, "best_estimator_") else ""
        raise make_error(
            f"it is not one of treefast's trees, forests or boosters that predict{hint}"
        )
    model = take_snapshot(model)
    check_is_fitted(model)
    classes = list_classes(model)
    if isinstance(model, BoostedModel):
        if not isinstance(getattr(model, "init_", "zero"), Constant | str):
            raise make_error("its scores start from the predictions of another estimator, `init`")
        stages = model.stages_
        shape = (stages.n_outputs, 1) if classes is None else (1, stages.n_outputs)
        return AdditiveModel(
            model, model.schema_, shape, stages.baseline, 1, stages.link, classes, None
        )

    members = [model] if isinstance(model, BaseTree) else model.estimators_
    if not all(map(is_builtin_tree, members)):
        raise make_error("its base estimators are not treefast's trees")
    if isinstance(model, BaseTreeEnsemble):
        model._check_members()
    shape = model.n_outputs_, 1 if classes is None else max(map(len, classes))
    if isinstance(model, IsolationForest):
        link, divisor, costs = "isolation", len(members), None
    elif not isinstance(model, BaseAdaBoost):
        costs = get_cost_matrix(model) if isinstance(model, BaseTree) else model._costs
        link, divisor = "identity", len(members)
    elif classes is not None:
        link, divisor, costs = "samme", model._member_weights.cumsum()[-1], None
    elif _has_fractional_members(model):
        raise make_error(
            "with missing='fractional', the median can be a weighted average of leaves. "
            "Use missing='learn'"
        )
    else:
        link, divisor, costs, shape = "median", 1, None, (1, len(members))
    baseline = np.zeros(shape[0] * shape[1])
    additive = AdditiveModel(model, model.schema_, shape, baseline, divisor, link, classes, costs)
    if additive.has_fractional_votes and not allow_fractional_votes:
        alternative = "missing='learn'" if link == "samme" else "voting='soft'"
        raise make_error(
            "with missing='fractional', a tree's vote can depend on a weighted average of leaves. "
            f"Use {alternative}"
        )
    return additive
