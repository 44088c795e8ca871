"""Base class of the Bayes classifiers, and their prediction from joint log probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treefast._param_validation import Constraint, is_integer
from treefast._snapshot import take_snapshot
from treefast.baselines.base import ProbabilisticBaseline
from treefast.baselines.bayes.counts import compute_log
from treefast.baselines.bayes.elimination import log_sum_exp
from treefast.baselines.bayes.gaussians import Gaussians
from treefast.baselines.bayes.lookup import Lookup
from treefast.baselines.bayes.states import MAX_BINS, BinThresholds, Categories, Coder
from treefast.baselines.encoding import drop_zero_weight_rows
from treefast.data import EncodedFeatures
from treefast.data.training_set import TrainingSet
from treefast.data.weights import rescale_to_counts

N_BINS = Constraint(
    f"an int from 2 to {MAX_BINS}", lambda value: is_integer(value) and 2 <= value <= MAX_BINS
)


@dataclass(frozen=True)
class Scorer:
    """The arrays that prediction uses. They are derived from the fitted attributes, not saved."""

    coder: Coder
    lookup: Lookup
    gaussians: Gaussians | None

    def score(self, X: EncodedFeatures) -> np.ndarray:
        """Return classes x rows of log probabilities."""
        scores = self.lookup.score(self.coder.encode(X))
        if self.gaussians is not None and len(self.gaussians.columns):
            self.gaussians.add_log_densities(X, scores)
        return scores


class BayesBaseline(ProbabilisticBaseline):
    class_prior_: np.ndarray
    categories_: Categories
    cuts_: BinThresholds
    _scorer_: Scorer

    def _estimate_distributions(self, data: TrainingSet) -> tuple[dict[str, Any], Coder]:
        """Return the fitted attributes that are saved, and the coder of their states."""
        raise NotImplementedError

    @staticmethod
    def _build_likelihoods(fitted: Mapping[str, Any]) -> tuple[Lookup, Gaussians | None]:
        raise NotImplementedError

    def _build_scorer(self, fitted: Mapping[str, Any], coder: Coder) -> Scorer:
        return Scorer(coder, *self._build_likelihoods(fitted))

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        fitted, coder = self._estimate_distributions(_prepare_training_set(data))
        return fitted | {"_scorer_": self._build_scorer(fitted | {"schema_": data.schema}, coder)}

    def _compute_log_odds(self, X: EncodedFeatures) -> np.ndarray:
        """Return classes x rows of log odds relative to each row's most probable class."""
        scores = self._scorer_.score(X)
        best = scores.max(axis=0)
        if best.min() == -np.inf:  # Rows with probability 0 in every class get the priors.
            scores[:, best == -np.inf] = compute_log(self.class_prior_)[:, None]
            best = scores.max(axis=0)
        scores -= best
        return scores

    def _compute_probabilities(self, X: EncodedFeatures) -> np.ndarray:
        odds = np.exp(self._compute_log_odds(X))
        odds /= odds.sum(axis=0)
        return np.ascontiguousarray(odds.T)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log of each row's probability of each class, without underflow."""
        self = take_snapshot(self)
        log_odds = self._compute_log_odds(self._encode(X))
        return np.ascontiguousarray((log_odds - log_sum_exp(log_odds)).T)


def _prepare_training_set(data: TrainingSet) -> TrainingSet:
    """Drop the rows with zero weight, and rescale the weights to counts."""
    X, y, weights = drop_zero_weight_rows(replace(data, weights=rescale_to_counts(data.weights)))
    return replace(data, X=X, y=y[:, None], weights=weights)


def count_classes(data: TrainingSet) -> np.ndarray:
    return np.bincount(data.y[:, 0], data.weights, data.n_classes).astype(np.float64)
