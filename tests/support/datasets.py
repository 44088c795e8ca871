"""Seeded training sets, available as numeric arrays and as the DataFrame that a user would pass."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from tests.support.estimators import CLASSIFICATION_CRITERIA, make_forest, make_tree

WEIGHT_GENERATORS = {
    None: lambda rng, size: np.ones(size),
    "integer": lambda rng, size: rng.integers(1, 5, size).astype(float),
    "zero": lambda rng, size: rng.integers(0, 3, size).astype(float),
    "fractional": lambda rng, size: rng.lognormal(size=size),
}


@dataclass(frozen=True)
class Problem:
    """`X` holds category codes, and NaN for missing values. `y` has shape (rows, outputs).

    With fractional routing, `fractions` is the fraction of each row that reaches this node.
    `weights` is already multiplied by it.
    """

    criterion: str
    X: np.ndarray
    kinds: list[str]
    y: np.ndarray
    weights: np.ndarray
    fractions: np.ndarray | None = None

    @property
    def sizes(self):
        """Each row's contribution to row-count limits such as `min_samples_leaf`."""
        return np.ones(len(self.y)) if self.fractions is None else self.fractions

    def to_frame(self):
        columns = {}
        for index, (values, kind) in enumerate(zip(self.X.T, self.kinds, strict=True)):
            if kind == "boolean":
                values = pd.array(values, "boolean")
            elif kind != "number":
                codes = np.nan_to_num(values, nan=-1).astype(int)
                values = pd.Categorical.from_codes(codes, range(codes.max() + 1), kind == "ordered")
            columns[f"x{index}"] = values
        return pd.DataFrame(columns)

    def fit(self, estimator=None, **parameters):
        """Fit `estimator`, or else CART with the problem's criterion."""
        weights = None if (self.weights == 1).all() else self.weights
        model = (estimator or partial(make_tree, self.criterion))(**{"n_jobs": 1} | parameters)
        return model.fit(self.to_frame(), self.y, weights)

    def fit_forest(self, make=make_forest, **parameters):
        return self.fit(partial(make, self.criterion), **parameters)

    def take(self, rows):
        fractions = None if self.fractions is None else self.fractions[rows]
        return replace(
            self, X=self.X[rows], y=self.y[rows], weights=self.weights[rows], fractions=fractions
        )

    def drop_missing(self, column):
        """Return the rows in which `column` is not missing."""
        return self.take(~np.isnan(self.X[:, column]))

    def partition(self, children, n_children):
        """Yield each child's rows. A row with child -1 goes to all, in proportion to weight."""
        totals = np.bincount(children[children >= 0], self.weights[children >= 0], n_children)
        for child, proportion in enumerate(totals / totals.sum()):
            fractions = np.where(children < 0, proportion, children == child)
            yield replace(
                self, weights=self.weights * fractions, fractions=self.sizes * fractions
            ).take(fractions > 0)

    def repeat_by_weight(self):
        """Repeat each row as many times as its weight, which must be an integer."""
        rows = np.repeat(np.arange(len(self.y)), self.weights.astype(int))
        return replace(self.take(rows), weights=np.ones(len(rows)))

    def make_prediction_set(self, n_rows, missing_fraction=0.3):
        """Resample rows, shuffle each feature independently, and add missing values."""
        rng = np.random.default_rng(0)
        sample = self.take(rng.integers(len(self.y), size=n_rows))
        sample.X[:] = rng.permuted(sample.X, axis=0)
        sample.X[rng.random(sample.X.shape) < missing_fraction] = np.nan
        return sample


def make_problem(
    criterion,
    seed,
    n_rows,
    columns,
    *,
    missing_fraction=0.0,
    weights=None,
    n_classes=2,
    n_outputs=1,
    n_targets=None,
):
    """Generate a dataset whose target depends weakly on every feature and on its missingness.

    Each item of `columns` is "real", or a kind and a cardinality: ("number", 4), ("ordered", 5),
    ("category", 6), ("boolean", 2). `n_targets` quantizes a numeric target to that many values.
    """
    rng = np.random.default_rng(seed)
    X = np.empty((n_rows, len(columns)))
    signal = rng.normal(size=(n_rows, n_outputs)) * len(columns) ** 0.5 / 2
    for index, column in enumerate(columns):
        if column == "real":
            X[:, index] = rng.normal(size=n_rows)
            effect = np.sin(X[:, [index]] * rng.normal(size=n_outputs) * 2)
        else:
            X[:, index] = codes = rng.integers(column[1], size=n_rows)
            effect = rng.normal(size=(column[1], n_outputs))[codes] / 1.5
        is_missing = rng.random(n_rows) < missing_fraction
        X[is_missing, index] = np.nan
        effect[is_missing] = rng.normal(size=n_outputs)
        signal += effect
    quantiles = signal.argsort(axis=0).argsort(axis=0) / n_rows
    if criterion in CLASSIFICATION_CRITERIA:
        y = (quantiles * n_classes).astype(int)
    elif n_targets:
        y = np.floor(quantiles * n_targets)
    elif criterion == "poisson":
        y = rng.poisson(8 * quantiles).astype(float)
    else:
        y = signal
    kinds = ["number" if column == "real" else column[0] for column in columns]
    return Problem(criterion, X, kinds, y, WEIGHT_GENERATORS[weights](rng, n_rows))
