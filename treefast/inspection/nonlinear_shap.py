"""Interventional SHAP values of a nonlinear function of a booster's raw scores."""

from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np
from scipy.special import exprel, log_softmax

from treefast.data import EncodedFeatures, count_rows
from treefast.data.feature_matrix import take_rows
from treefast.ensemble.additive_model import AdditiveModel
from treefast.ensemble.boosting.links import LOGIT_SCALES, apply_inverse_link
from treefast.inspection._tree_shap import add_hybrid_values

# Exact values take time in proportion to 2 ** (the number of features that the trees use).
MAX_EXACT_FEATURES = 16
CHUNK_SIZE = 1 << 20  # elements of a temporary array


class NonlinearOutput:
    """A booster's probabilities, log loss or `predict`, explained against `background`.

    In the methods, `offsets` has shape (n_rows, n_scores) and `labels` holds each row's class
    index, which only the log loss uses. The first axis of `scores` is the rows.
    """

    def __init__(
        self, additive_model: AdditiveModel, model_output: str, background: EncodedFeatures
    ) -> None:
        self.additive_model, self.link = additive_model, additive_model.link
        self.background, self.is_loss = background, model_output == "log_loss"
        is_positive_only = model_output == "probability" and self.link in LOGIT_SCALES
        self.columns = slice(1 if is_positive_only else 0, None)
        self.background_scores = self.predict_scores(background)
        self.n_outputs = len(self.compute_expected_value(0))

    def predict_scores(self, X: EncodedFeatures) -> np.ndarray:
        model = self.additive_model.model
        return model.stages_.add_predictions(model.stages_.predict_baseline(X), X, model.n_jobs)

    def read_labels(self, y: Any, n_rows: int) -> np.ndarray:
        if not self.is_loss:
            return np.zeros(n_rows, np.intp)
        if y is None or np.size(y) != n_rows:
            size = None if y is None else np.size(y)
            raise ValueError(f'model_output="log_loss" requires y of size {n_rows}, got {size}.')
        classes = self.additive_model.model.classes_.tolist()
        indexes = {label: index for index, label in enumerate(classes)}
        try:
            return np.array([indexes[label] for label in np.ravel(y).tolist()])
        except KeyError as error:
            raise ValueError(f"y has the label {error}, which is not in classes_.") from None

    def compute_expected_value(self, label: int) -> np.ndarray:
        return self.transform(self.background_scores[None], np.array([label]))[0].mean(axis=0)

    def compute_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.link == "softmax":
            return log_softmax(scores, axis=-1)
        return -np.logaddexp(0, LOGIT_SCALES[self.link] * scores * [1, -1])

    def transform(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Map scores of shape (n_rows, n, n_scores) to outputs of shape (n_rows, n, n_outputs)."""
        if self.is_loss:
            log_probabilities = self.compute_log_probabilities(scores)
            return -np.take_along_axis(log_probabilities, labels[:, None, None], axis=2)
        outputs = apply_inverse_link(self.link, scores.reshape(-1, scores.shape[2]))
        return outputs.reshape(*scores.shape[:2], -1)[..., self.columns]

    def compute_slopes(
        self, scores: np.ndarray, references: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """Return matrices that map `scores - references` exactly to the change in the outputs.

        The shape is (n_rows, n_background_rows, n_outputs, n_scores). A probability changes by its
        logarithmic mean times the change in its logarithm. Those changes sum to zero, which
        determines the change in the softmax's normalizer.
        """
        if self.link == "log":
            return _compute_logarithmic_mean(scores, references)[..., None] * np.eye(self.n_outputs)
        means = _compute_logarithmic_mean(
            self.compute_log_probabilities(scores), self.compute_log_probabilities(references)
        )
        fractions = means / means.sum(axis=2, keepdims=True)
        identity = np.eye(means.shape[2])
        if self.is_loss:
            slopes = fractions[:, :, None] - identity[labels, None, None]
        else:
            slopes = means[..., self.columns, None] * (
                identity[self.columns] - fractions[:, :, None]
            )
        return slopes if self.link == "softmax" else LOGIT_SCALES[self.link] * slopes[..., 1:]

    def compute_rescaled_values(
        self,
        X: EncodedFeatures,
        offsets: np.ndarray,
        labels: np.ndarray,
        explain_scores: Callable[..., np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (values, base values): the mean of each pair's raw values times its slopes."""
        if self.link == "sorted":
            raise ValueError('approximate=True cannot explain sorted quantiles. Explain "raw".')
        values, base_values = self.allocate_results(len(offsets))
        scores = self.predict_scores(X) + offsets
        for rows in _list_chunks(len(values), self.background_scores.size * self.n_outputs):
            references = self.background_scores + offsets[rows, None]
            base_values[rows] = self.transform(references, labels[rows]).mean(axis=1)
            slopes = self.compute_slopes(scores[rows, None], references, labels[rows])
            for output, pair_weights in enumerate(slopes.transpose(2, 0, 3, 1).copy()):
                by_score = explain_scores(take_rows(X, rows), pair_weights=pair_weights)
                values[rows, :, output] = by_score.sum(axis=2)
        return values, base_values

    def compute_exact_values(
        self, X: EncodedFeatures, offsets: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (values, base values), from the mean output of every coalition."""
        terms = list(self.additive_model.iter_terms())
        players = sorted(
            {int(each) for tree, *_ in terms for each in tree.feature[tree.feature >= 0]}
        )
        if len(players) > MAX_EXACT_FEATURES:
            raise ValueError(
                f"Exact SHAP values of a nonlinear model_output take exponential time, and are "
                f"limited to {MAX_EXACT_FEATURES} features, but the trees use {len(players)}. Pass "
                "approximate=True to rescale the raw score's values as shap does, or use "
                'model_output="raw", which is exact for any number of features.'
            )
        values, base_values = self.allocate_results(len(offsets))
        player_bits = np.zeros(values.shape[1], np.intp)
        player_bits[players] = 1 << np.arange(len(players))
        n_background, n_scores = self.background_scores.shape
        n_coalitions, n_jobs = 1 << len(players), self.additive_model.model.n_jobs
        for rows in _list_chunks(len(values), n_background * n_coalitions * n_scores):
            n_rows = len(offsets[rows])
            sums = np.zeros((n_rows, n_coalitions, self.n_outputs))
            for chunk in _list_chunks(n_background, n_coalitions * n_scores):
                background = take_rows(self.background, chunk)
                scores = np.zeros((n_rows, count_rows(background), n_coalitions, n_scores))
                add_hybrid_values(
                    scores, terms, take_rows(X, rows), background, n_jobs, player_bits=player_bits
                )
                scores += (self.additive_model.baseline + offsets[rows])[:, None, None]
                outputs = self.transform(scores.reshape(n_rows, -1, n_scores), labels[rows])
                sums += outputs.reshape(n_rows, -1, *sums.shape[1:]).sum(axis=1)
            sums /= n_background
            base_values[rows] = sums[:, 0]
            values[rows, players] = _compute_shapley_values(sums, len(players))
        return values, base_values

    def allocate_results(self, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        n_features = self.additive_model.schema.n_features
        return np.zeros((n_rows, n_features, self.n_outputs)), np.zeros((n_rows, self.n_outputs))


def _list_chunks(count: int, item_size: int) -> list[slice]:
    step = max(CHUNK_SIZE // item_size, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def _compute_logarithmic_mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return (exp(first) - exp(second)) / (first - second), or its limit."""
    return np.exp(np.maximum(first, second)) * exprel(-np.abs(first - second))


def _compute_shapley_values(coalition_values: np.ndarray, n_players: int) -> np.ndarray:
    """Map (n_rows, 2**n_players, n_outputs) to (n_rows, n_players, n_outputs)."""
    n_rows, n_coalitions, n_outputs = coalition_values.shape
    counts = np.array([n_players * comb(n_players - 1, size) for size in range(n_players)])
    weights = 1 / counts[np.bitwise_count(np.arange(n_coalitions // 2)), None]
    values = np.empty((n_rows, n_players, n_outputs))
    for player in range(n_players):
        halves = coalition_values.reshape(n_rows, -1, 2, 1 << player, n_outputs)
        gains = (halves[:, :, 1] - halves[:, :, 0]).reshape(n_rows, -1, n_outputs)
        values[:, player] = (weights * gains).sum(axis=1)
    return values
