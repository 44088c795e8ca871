"""Naive Bayes over numeric and categorical columns together."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from treefast._param_validation import (
    NONE,
    Constraint,
    generate_init,
    instance_of,
    number,
    one_of,
)
from treefast._snapshot import take_snapshot
from treefast.baselines.bayes.base import N_BINS, BayesBaseline, count_classes
from treefast.baselines.bayes.counts import is_distribution, normalize_counts
from treefast.baselines.bayes.gaussians import Gaussians, fit_gaussians
from treefast.baselines.bayes.lookup import Lookup
from treefast.baselines.bayes.states import Coder, find_states
from treefast.data.training_set import TrainingSet

BY_CLASS = instance_of("a number for each class", Mapping, list, tuple, np.ndarray)


@generate_init(kw_only=True)
class NaiveBayesClassifier(BayesBaseline):
    """Bayes' rule, assuming that the features are independent given the class.

    Missing values and unseen categories are skipped. A row with probability 0 in every class gets
    the priors.

    Parameters
    ----------
    numeric : {"gaussian", "bins"}, default="gaussian"
        Numeric and time features get a normal density, or bins of about equal weight.
    n_bins : int, default=10
        The maximum number of bins per feature.
    alpha : float, default=1.0
        Added to each count of a category or bin. 1 is Laplace smoothing, and 0 is none.
    m : float, optional
        Use the m-estimate, ``(count + m * p) / (class size + m)``, instead of `alpha`.
    p : float, or a list or dict with one for each class, optional
        The m-estimate's prior. By default it is 1 over the feature's number of categories.
    priors : {"uniform", "smoothed"}, or a list or dict with one for each class, optional
        By default, the class frequencies. "smoothed" first adds `alpha` to each class's count.
    ddof : float, default=0
        Variances divide by the class's count minus this. Most textbooks use 1.
    var_smoothing : float, default=1e-9
        The fraction of a feature's overall variance that is added to its variance in each class.
    categorical_features : "from_dtype", names, indices, mask or None, default="from_dtype"

    Attributes
    ----------
    class_count_, class_prior_ : arrays of shape (n_classes,)
    theta_, std_, var_ : arrays of shape (n_classes, n_features)
        Means, standard deviations and variances. NaN for a feature without a density.
    categories_, cuts_ : lists with an entry or None for each feature
        The categories seen in `fit`, and the thresholds between bins.
    tables_ : list with an entry or None for each feature
        Classes x categories or bins: the probability of each within the class.

    Examples
    --------
    >>> X = [["sun", 25.0], ["sun", 28.0], ["rain", 12.0], ["rain", None], ["sun", 9.0]]
    >>> model = NaiveBayesClassifier().fit(X, ["walk", "walk", "bus", "bus", "bus"])
    >>> model.predict([["rain", 26.0], ["fog", 10.0]]).tolist()
    ['walk', 'bus']
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "numeric": one_of("gaussian", "bins"),
        "n_bins": N_BINS,
        "alpha": number(0),
        "m": NONE | number(0),
        "p": NONE | number(0, 1) | BY_CLASS,
        "priors": NONE | one_of("uniform", "smoothed") | BY_CLASS,
        "ddof": number(0),
        "var_smoothing": number(0),
    }

    numeric: str = "gaussian"
    n_bins: int = 10
    alpha: float = 1.0
    m: float | None = None
    p: Any = None
    priors: Any = None
    ddof: float = 0
    var_smoothing: float = 1e-9
    categorical_features: Any = "from_dtype"
    std_: np.ndarray = field(init=False)

    @property
    def var_(self) -> np.ndarray:
        """The squares of `std_`."""
        return self.std_**2

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Return log P(row, class) for each row and class, leaving out constant numeric columns."""
        self = take_snapshot(self)
        X = self._encode(X)
        return np.ascontiguousarray(self._scorer_.score(X).T)

    def _estimate_distributions(self, data: TrainingSet) -> tuple[dict[str, Any], Coder]:
        if self.p is not None and self.m is None:
            raise ValueError(f"p={self.p!r} is the m-estimate's prior, so it needs m, but m=None.")
        p = None if self.p is None else _read_by_class(self.p, "p", data)[:, None]
        class_count = count_classes(data)
        class_prior = self._compute_priors(class_count, data)

        n_bins = self.n_bins if self.numeric == "bins" else None
        categories, thresholds = find_states(data.schema, data.X, data.weights, n_bins)
        coder = Coder.build(data.schema, categories, thresholds)
        tables: list[np.ndarray | None] = [None] * data.schema.n_features
        states, sizes = coder.encode(data.X), np.array(coder.sizes)
        for size in set(coder.sizes):  # Tables of one shape are smoothed together.
            same_size = np.flatnonzero(sizes == size).tolist()
            counts = _count_by_class(data, [states[each] for each in same_size], size)
            smoothed = self._smooth_counts(counts, p)
            for column, table in zip(coder.columns[same_size], smoothed, strict=True):
                tables[column] = table

        means, deviations = self._fit_densities(data, coder)
        return {
            "class_count_": class_count,
            "class_prior_": class_prior,
            "theta_": means,
            "std_": deviations,
            "categories_": categories,
            "cuts_": thresholds,
            "tables_": tables,
        }, coder

    def _fit_densities(self, data: TrainingSet, coder: Coder) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and deviations of all columns, with NaN for discrete ones."""
        columns = np.arange(data.schema.n_features)
        if not len(coder.columns):
            return fit_gaussians(data, columns, self.ddof, self.var_smoothing)
        means, deviations = np.full((2, data.n_classes, len(columns)), np.nan)
        if len(numeric := np.delete(columns, coder.columns)):
            fitted = fit_gaussians(data, numeric, self.ddof, self.var_smoothing)
            means[:, numeric], deviations[:, numeric] = fitted
        return means, deviations

    def _compute_priors(self, class_count: np.ndarray, data: TrainingSet) -> np.ndarray:
        if self.priors is None:
            return normalize_counts(class_count)
        if isinstance(self.priors, str):
            counts = class_count + self.alpha if self.priors == "smoothed" else 1.0
            return normalize_counts(counts * (class_count > 0))
        priors = _read_by_class(self.priors, "priors", data)
        if not is_distribution(priors):
            raise ValueError(f"priors must sum to 1, but sum to {priors.sum():g}.")
        return priors

    def _smooth_counts(self, counts: np.ndarray, p: np.ndarray | None) -> np.ndarray:
        """A class in which a feature is always missing gets the counts of all classes."""
        has_values = counts.any(axis=2, keepdims=True)
        counts = np.where(has_values, counts, counts.sum(axis=1, keepdims=True))
        if self.m and p is not None:
            return (counts + self.m * p) / (counts.sum(axis=2, keepdims=True) + self.m)
        pseudocount = self.alpha if self.m is None else self.m / counts.shape[2]
        return normalize_counts(counts + pseudocount)

    @staticmethod
    def _build_likelihoods(fitted: Mapping[str, Any]) -> tuple[Lookup, Gaussians]:
        tables = [table for table in fitted["tables_"] if table is not None]
        parents = [[len(tables)]] * len(tables) + [[]]
        lookup = Lookup.build(parents, [*tables, fitted["class_prior_"]])
        return lookup, Gaussians.build(fitted["schema_"], fitted["theta_"], fitted["std_"])


def _count_by_class(data: TrainingSet, variables: list[np.ndarray], size: int) -> np.ndarray:
    """Return variables x classes x states. Missing values (-1) go to an extra, discarded state."""
    starts, table_size = data.y[:, 0].astype(np.intp) * (size + 1) + 1, data.n_classes * (size + 1)
    counts = [np.bincount(starts + states, data.weights, table_size) for states in variables]
    return np.array(counts, np.float64).reshape(len(variables), data.n_classes, -1)[..., 1:]


def _read_by_class(values: Any, name: str, data: TrainingSet) -> np.ndarray:
    assert data.classes is not None
    classes = data.classes[0]
    if isinstance(values, Mapping):
        values = [values.get(label) for label in classes]
    elif np.isscalar(values):
        values = [values] * len(classes)
    if np.shape(values) != classes.shape or not all(map(number(0, 1).accepts, values)):
        raise ValueError(
            f"{name} must hold a probability for each class of {classes.tolist()}. Got {values!r}."
        )
    return np.array(values, np.float64)
