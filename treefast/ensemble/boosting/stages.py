"""A fitted booster's trees, and the raw predictions that they sum to."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from treefast._engine.predict.dispatch import add_values
from treefast._engine.predict.ensemble_predictor import EnsemblePredictor
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._tree import Tree
from treefast.data import EncodedFeatures, count_rows


@dataclass(frozen=True, eq=False, repr=False)
class Stages:
    """A raw prediction is `baseline` plus, for each round, its rate times the row's leaf value.

    Attributes
    ----------
    link : {"identity", "log", "sorted", "logit", "half_logit", "softmax"}
        The link function between predictions and raw predictions.
    baseline : array of shape (n_outputs,)
        There is an output for each target, for each quantile, or under "softmax" for each class.
    trees : tuple of Tree
        One for each output in the first round, then in the second, and so on.
    rates : tuple of float
        The learning rate of each round.
    """

    link: str
    baseline: np.ndarray
    trees: tuple[Tree, ...] = ()
    rates: tuple[float, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))

    @property
    def n_outputs(self) -> int:
        return len(self.baseline)

    def truncate(self, n_rounds: int) -> Stages:
        """Return the first `n_rounds` rounds."""
        trees = self.trees[: n_rounds * self.n_outputs]
        return replace(self, trees=trees, rates=self.rates[:n_rounds])

    @cached_property
    def predictors(self) -> tuple[TreePredictor, ...]:
        return tuple(
            TreePredictor(tree, self.rates[index // self.n_outputs] * tree.value)
            for index, tree in enumerate(self.trees)
        )

    @cached_property
    def ensemble_predictor(self) -> EnsemblePredictor:
        return EnsemblePredictor(self.predictors)

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """Derived representations of the trees. The cache is not saved or pickled."""
        return {}

    def predict_baseline(self, X: EncodedFeatures) -> np.ndarray:
        """Return `baseline` for each row, with shape (n_rows, n_outputs)."""
        raw_predictions = np.empty((count_rows(X), self.n_outputs))
        raw_predictions[:] = self.baseline
        return raw_predictions

    def add_predictions(
        self, raw_predictions: np.ndarray, X: EncodedFeatures, n_jobs: int | None
    ) -> np.ndarray:
        if self.trees:
            add_values(self.ensemble_predictor, X, n_jobs, raw_predictions)
        return raw_predictions

    def iterate_staged_predictions(
        self, raw_predictions: np.ndarray, X: EncodedFeatures, n_jobs: int | None
    ) -> Iterator[np.ndarray]:
        for first in range(0, len(self.trees), self.n_outputs):
            add_values(self.predictors[first : first + self.n_outputs], X, n_jobs, raw_predictions)
            yield raw_predictions.copy()

    def compute_feature_importances(self, n_targets: int = 1) -> np.ndarray:
        """Return the mean over the targets of each feature's fraction of that target's gain."""
        gains = [tree.compute_feature_importances(normalize=False) for tree in self.trees]
        fractions = [_normalize(sum(gains[target::n_targets])) for target in range(n_targets)]
        return fractions[0] if n_targets == 1 else _normalize(sum(fractions))


def _normalize(totals: Any) -> np.ndarray:
    return np.asarray(totals) / (np.sum(totals) or 1)
