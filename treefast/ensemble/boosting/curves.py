"""A booster's losses or scores after each round, over one fit or several warm starts."""

import math
from dataclasses import dataclass, field

import numpy as np

from treefast.ensemble.boosting.datasets import TRAINING, VALIDATION

N_SUBSETS = 3


def get_monitored_subset(point: list[float]) -> int:
    return TRAINING if math.isnan(point[VALIDATION]) else VALIDATION


@dataclass(repr=False)
class Curves:
    """Point k has each subset's value after k rounds: lower is better, and NaN is unknown.

    `comparable` holds the most recent points that were evaluated on the same rows and metric.
    """

    points: list[list[float]] = field(default_factory=list)
    comparable: list[list[float]] = field(default_factory=list)
    offset: float | np.ndarray = 0.0

    def truncate(self, n_rounds: int) -> Curves:
        """Return a copy without the points after round `n_rounds`."""
        points = self.points[: n_rounds + 1]
        n_comparable = len(self.comparable) - (len(self.points) - len(points))
        return Curves(points, self.comparable[:n_comparable])

    def find_best_round(self) -> int:
        """Return the first round, from 1, with the lowest comparable validation value.

        Without validation rows, return the last round.
        """
        first_round = max(len(self.points) - len(self.comparable), 1)
        values = np.array(self.comparable[first_round - len(self.points) :])[:, VALIDATION]
        if np.isnan(values).all():
            return len(self.points) - 1
        return first_round + int(np.nanargmin(values))

    def resume(self, point: list[float], n_rounds: int, is_relative: bool) -> None:
        """Record the first point of a fit. A relative loss is offset to continue the curve."""
        if not self.points:
            self.points = [[math.nan] * N_SUBSETS] * n_rounds
            self.add(point)
            return
        last, subset = self.points[-1], get_monitored_subset(point)
        if is_relative:
            self.offset = np.nan_to_num(last)
        if not math.isclose((self.offset + np.array(point))[subset], last[subset], rel_tol=1e-9):
            self.comparable = [point]

    def add(self, point: list[float]) -> None:
        point = np.add(point, self.offset).tolist()
        self.points.append(point)
        self.comparable.append(point)

    def to_array(self) -> np.ndarray:
        return np.array(self.points).reshape(-1, N_SUBSETS)
