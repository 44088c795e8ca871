"""The effective sample size of a weighted or grouped test set."""

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from treefast.data import read_weights
from treefast.data.evaluation_set import read_groups


class EffectiveSampleSize:
    """The weights and groups of test rows. A *unit* is a group or, without groups, a row.

    Integer weights are frequencies. Other weights are importances, whose scale is ignored.
    """

    def __init__(self, n_rows: int, sample_weight: Any, groups: Any) -> None:
        weights = read_weights(sample_weight, n_rows)
        weights = np.ones(n_rows) if weights is None else weights
        self.weights = weights
        self.fractions = weights / weights.sum()
        self.groups = read_groups(groups, n_rows)
        is_frequency = (weights == np.floor(weights)).all()
        kish_size = 1 / (self.fractions @ self.fractions)
        self.n_ungrouped = float(weights.sum() if is_frequency else kish_size)
        self.unit_fractions = self._sum_units(np.ones(n_rows))
        self.n_units = np.count_nonzero(self.unit_fractions)
        if self.groups is not None and self.n_units == 1:
            raise ValueError("groups has only one group, so the error's variance is undefined.")

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def compute_for_rate(self, is_misclassified: np.ndarray) -> float:
        """Return the number of independent rows whose error rate has the same variance."""
        if self.groups is None:
            return self.n_ungrouped
        rate = self.mean(is_misclassified)
        residuals = self._sum_units(is_misclassified - rate)
        variance = np.square(residuals).sum() / (1 - 1 / self.n_units)
        # The variance is itself an estimate, so it is inflated by Student's t for few groups.
        inflation = (stdtrit(self.n_units - 1, 0.975) / ndtri(0.975)) ** 2
        return self._compute_from_variance(rate * (1 - rate), variance * inflation)

    def compute_for_difference(self, differences: np.ndarray) -> float:
        """Return the effective size for paired `differences` in {-1, 0, 1}, under the null."""
        if self.groups is None and self.n_ungrouped == self.weights.sum():
            return self.n_ungrouped
        variance = np.square(self._sum_units(differences)).sum()
        return self._compute_from_variance(self.mean(differences != 0), variance)

    def _compute_from_variance(self, row_variance: float, variance: float) -> float:
        if row_variance == 0:  # The correlation within a unit is unknown, so assume 1.
            return float(1 / (self.unit_fractions @ self.unit_fractions))
        return float(row_variance / max(variance, row_variance / self.n_ungrouped))

    def _sum_units(self, values: np.ndarray) -> np.ndarray:
        weighted = self.fractions * values
        return weighted if self.groups is None else np.bincount(self.groups, weighted)
