"""Replaces categories by their mean target and their row count, for the time of a fit."""

from dataclasses import dataclass

import numpy as np

from treefast._tree import Tree
from treefast.data.feature_matrix import EncodedFeatures, get_column
from treefast.ensemble.boosting.auto._category_splits import restore_category_splits

MIN_ENCODED_CATEGORIES = 3
MIN_COUNTED_CATEGORIES = 13
N_INNER_FOLDS = 10
# The range of a mean's prior weight, in rows.
PRIOR_ROWS_RANGE = 0.1, 1e3
MIN_WITHIN_FREEDOM = 5


def _read_codes(X: EncodedFeatures, feature: int, n_categories: int) -> np.ndarray:
    """Return each row's category code, or `n_categories` if it is missing."""
    column = get_column(X, feature)
    return np.where(column >= 0, column, np.intp(n_categories)).astype(np.intp)


def find_encoded_features(X: EncodedFeatures, n_categories: np.ndarray) -> list[int]:
    """Return the features with enough categories to encode. One without rows does not count."""
    return [
        feature
        for feature, size in enumerate(n_categories.tolist())
        if size
        and np.count_nonzero(np.bincount(_read_codes(X, feature, size))[:size])
        >= MIN_ENCODED_CATEGORIES
    ]


def estimate_prior_rows(counts: np.ndarray, sums: np.ndarray, total_squares: float) -> float:
    """Return the variance within categories over that between them, by the method of moments.

    `counts` and `sums` are those of centered values, for each category that has rows.
    """
    n_rows, n_categories = counts.sum(), len(counts)
    minimum, maximum = PRIOR_ROWS_RANGE
    if n_categories < 2 or n_rows - n_categories < MIN_WITHIN_FREEDOM:
        return maximum
    between_squares = (sums**2 / counts).sum()
    within = (total_squares - between_squares) / (n_rows - n_categories)
    between = (between_squares - (n_categories - 1) * within) / (n_rows - counts @ counts / n_rows)
    return max(within / between, minimum) if between * maximum > abs(within) else maximum


@dataclass
class TargetEncoding:
    """The statistic that replaces or is appended as each feature index of `statistics`.

    A statistic has a value for each category, and then one for a missing value. `sources` has
    each feature's original index.
    """

    n_original_features: int
    sources: list[int]
    statistics: dict[int, np.ndarray]

    def add_statistic(self, feature: int, values: np.ndarray) -> int:
        """Return the statistic's index. A feature's first statistic replaces it."""
        if feature in self.statistics:
            self.sources.append(feature)
            feature = len(self.sources) - 1
        self.statistics[feature] = values
        return feature

    def encode_features(self, X: EncodedFeatures) -> dict[int, np.ndarray]:
        return {
            feature: values[_read_codes(X, self.sources[feature], len(values) - 1)]
            for feature, values in self.statistics.items()
        }

    def restore_trees(self, trees: list[Tree]) -> list[Tree]:
        """Return trees that split on the categories themselves."""
        sizes = [len(self.statistics.get(feature, ())) for feature in range(len(self.sources))]
        sources, starts = np.array(self.sources), np.cumsum([0, *sizes])
        values = np.concatenate([each for _, each in sorted(self.statistics.items())])
        return [
            restore_category_splits(tree, sources, starts, values, self.n_original_features)
            for tree in trees
        ]


def _compute_means(
    codes: np.ndarray, counts: np.ndarray, inner_folds: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each category's mean, and each row's mean of its category in the other folds."""
    n_codes, is_seen = len(counts), counts > 0
    cells = inner_folds * n_codes + codes
    fold_sums, fold_weights = (
        np.bincount(cells, each, N_INNER_FOLDS * n_codes).reshape(-1, n_codes) for each in pairs
    )
    sums = fold_sums.sum(axis=0)
    prior_rows = estimate_prior_rows(counts[is_seen], sums[is_seen], (pairs[0] ** 2).sum())
    weights = fold_weights.sum(axis=0) + prior_rows
    return sums / weights, ((sums - fold_sums) / (weights - fold_weights)).take(cells)


def fit_target_encoding(
    X: EncodedFeatures,
    n_categories: np.ndarray,
    pairs: np.ndarray,
    rows: np.ndarray,
    inner_folds: np.ndarray,
) -> tuple[TargetEncoding, dict[int, np.ndarray]]:
    """Return the encoding that the training `rows` give, and the encoded columns of all rows.

    `pairs` has the weighted gradients and hessians, with shape (n_outputs, 2, n_rows). A category's
    mean is their shrunk Newton step. A training row gets the mean of the other `inner_folds`, so it
    never sees its own target.
    """
    pairs = pairs.take(rows, axis=2)
    pairs /= np.abs(pairs).mean(axis=2, keepdims=True) + 1e-300
    pairs[:, 0] -= pairs[:, 1] * pairs[:, :1].mean(axis=2)
    encoding = TargetEncoding(len(n_categories), list(range(len(n_categories))), {})
    training_means = {}
    for feature in find_encoded_features(X, n_categories):
        missing_code = int(n_categories[feature])
        codes = _read_codes(X, feature, missing_code)[rows]
        counts = np.bincount(codes, minlength=missing_code + 1)
        # An unseen category counts as missing, and that as a category of at least one row.
        seen_codes = np.where(counts > 0, np.arange(len(counts)), missing_code)
        for output_pairs in pairs:
            means, row_means = _compute_means(codes, counts, inner_folds[rows], output_pairs)
            training_means[encoding.add_statistic(feature, means[seen_codes])] = row_means
        if np.count_nonzero(counts) >= MIN_COUNTED_CATEGORIES:
            encoding.add_statistic(feature, np.maximum(counts, 1.0)[seen_codes])
    columns = encoding.encode_features(X)
    for feature, row_means in training_means.items():
        columns[feature][rows] = row_means
    return encoding, columns
