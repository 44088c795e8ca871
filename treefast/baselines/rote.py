"""Rote learning: classification by exact match with the training rows."""

from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from treefast._param_validation import Constraint, generate_init, one_of
from treefast._snapshot import take_snapshot
from treefast.baselines.base import ProbabilisticBaseline
from treefast.baselines.encoding import drop_zero_weight_rows, read_matrix
from treefast.baselines.neighbors import normalize_votes
from treefast.baselines.observed_categories import drop_unobserved_categories
from treefast.data import EncodedFeatures, Schema
from treefast.data.training_set import TrainingSet


def _read_rows(X: EncodedFeatures, schema: Schema) -> np.ndarray:
    """Return float rows with canonical zeros and NaNs, so that equal rows have equal bytes."""
    rows = read_matrix(X, np.arange(schema.n_features)) + 0.0
    rows[np.isnan(rows) | ((rows < 0) & schema.is_categorical)] = np.nan
    return rows


def _view_as_keys(rows: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(rows, "<f8")
    return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]


@generate_init(kw_only=True)
class RoteClassifier(ProbabilisticBaseline):
    """A vote of the training rows that equal a row in every feature. Missing values are equal.

    Parameters
    ----------
    fallback : {"prior", "error"}, default="prior"
        Whether a row with no match gets the class priors, or raises a `ValueError`.
    categorical_features : "from_dtype", names, indices, mask or None, default="from_dtype"
        The features to treat as categorical. An unseen category is treated as missing.

    Attributes
    ----------
    rows_, labels_, weights_ : arrays
        Each distinct pair of a row and a class, in the order of the rows' bytes, and its weight.
    class_prior_ : array of shape (n_classes,)

    Examples
    --------
    >>> model = RoteClassifier().fit([["sun", 1], ["sun", 2], ["rain", 1]], ["go", "go", "stay"])
    >>> rows = [["rain", 1], ["rain", 2]]
    >>> model.predict(rows).tolist(), model.has_match(rows).tolist()
    (['stay', 'go'], [True, False])
    """

    _constraints: ClassVar[dict[str, Constraint]] = {"fallback": one_of("prior", "error")}

    fallback: str = "prior"
    categorical_features: Any = "from_dtype"
    rows_: np.ndarray = field(init=False)
    labels_: np.ndarray = field(init=False)
    weights_: np.ndarray = field(init=False)
    class_prior_: np.ndarray = field(init=False)

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        X, labels, weights = drop_zero_weight_rows(data)
        schema, X = drop_unobserved_categories(data.schema, X, "category", "ordered")
        rows = _read_rows(X, schema)
        keys = _view_as_keys(np.column_stack([rows, labels]))
        _, first_rows, pairs = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(labels, weights, data.n_classes)
        return {
            "schema_": schema,
            "rows_": rows[first_rows],
            "labels_": labels[first_rows].astype(np.int32),
            "weights_": np.bincount(pairs, weights).astype(np.float64),
            "class_prior_": totals / totals.sum(),
        }

    def _find_matches(self, X: EncodedFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Return the start in `rows_` and the count of each row's matches."""
        training_keys, keys = _view_as_keys(self.rows_), _view_as_keys(_read_rows(X, self.schema_))
        starts = training_keys.searchsorted(keys)
        return starts, training_keys.searchsorted(keys, "right") - starts

    def has_match(self, X: Any) -> np.ndarray:
        """Return whether each row was seen in training."""
        self = take_snapshot(self)
        return self._find_matches(self._encode(X))[1] > 0

    def _compute_probabilities(self, X: EncodedFeatures) -> np.ndarray:
        starts, counts = self._find_matches(X)
        if self.fallback == "error" and not counts.all():
            raise ValueError(
                f"Row {counts.argmin()} of X equals no training row, and fallback='error'."
            )
        rows = np.repeat(np.arange(len(counts)), counts)
        pairs = np.arange(len(rows)) + (starts + counts - counts.cumsum())[rows]
        shape = len(counts), len(self.classes_)
        probabilities = normalize_votes(rows, self.labels_[pairs], self.weights_[pairs], shape)
        probabilities[counts == 0] = self.class_prior_
        return probabilities
