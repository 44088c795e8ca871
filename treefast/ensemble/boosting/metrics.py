"""scikit-learn's common scores, computed from raw predictions without validating them again.

A score is NaN or infinite where its formula is undefined, such as for an absent class.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from treefast.ensemble.boosting._ranking import sum_rank_statistics
from treefast.ensemble.boosting.links import apply_inverse_link

EPSILON = np.finfo(np.float64).eps

# Takes raw predictions of shape (n_rows, n_outputs). Higher is better.
type Metric = Callable[[np.ndarray], float]


class Metrics:
    """The scores of fixed targets `y`, which are numbers or class indexes."""

    def __init__(self, link: str, y: np.ndarray, weights: np.ndarray | None) -> None:
        self.link, self.y, self.weights = link, y, weights
        self.total_weight = len(y) if weights is None else weights.sum()

    def compute_mean(self, values: np.ndarray) -> float:
        # A dot product would round differently with another number of BLAS threads.
        return (values if self.weights is None else values * self.weights).sum() / self.total_weight

    def predict_values(self, raw_predictions: np.ndarray) -> np.ndarray:
        return apply_inverse_link(self.link, raw_predictions)


class RegressionMetrics(Metrics):
    def get_metrics(self) -> dict[str | None, Metric]:
        return {
            None: self.compute_r2,
            "r2": self.compute_r2,
            "neg_mean_squared_error": lambda raw: -self.compute_squared_error(raw),
            "neg_root_mean_squared_error": lambda raw: -np.sqrt(self.compute_squared_error(raw)),
            "neg_mean_absolute_error": lambda raw: -self.compute_mean(self.compute_errors(raw)),
            "neg_mean_absolute_percentage_error": lambda raw: -self.compute_relative_error(raw),
            "neg_mean_poisson_deviance": lambda raw: -self.compute_poisson_deviance(raw),
            "neg_mean_gamma_deviance": lambda raw: -self.compute_gamma_deviance(raw),
        }

    @cached_property
    def variance(self) -> float:
        return self.compute_mean((self.y - self.compute_mean(self.y)) ** 2)

    @cached_property
    def positive_y(self) -> np.ndarray:
        return np.where(self.y > 0, self.y, np.nan)

    @cached_property
    def log_y(self) -> np.ndarray:
        """Zero for a target of zero, where it is multiplied by that target."""
        return np.where(self.y == 0, 0, np.log(self.positive_y))

    def compute_errors(self, raw_predictions: np.ndarray) -> np.ndarray:
        return np.abs(self.y - self.predict_values(raw_predictions))

    def compute_squared_error(self, raw_predictions: np.ndarray) -> float:
        return self.compute_mean((self.y - self.predict_values(raw_predictions)) ** 2)

    def compute_r2(self, raw_predictions: np.ndarray) -> float:
        return 1 - self.compute_squared_error(raw_predictions) / self.variance

    def compute_relative_error(self, raw_predictions: np.ndarray) -> float:
        errors = self.compute_errors(raw_predictions)
        return self.compute_mean(errors / np.maximum(np.abs(self.y), EPSILON))

    def compute_poisson_deviance(self, raw_predictions: np.ndarray) -> float:
        means = self.predict_values(raw_predictions)
        log_means = raw_predictions[:, 0] if self.link == "log" else np.log(means)
        return 2 * self.compute_mean(self.y * (self.log_y - log_means - 1) + means)

    def compute_gamma_deviance(self, raw_predictions: np.ndarray) -> float:
        ratios = self.positive_y / self.predict_values(raw_predictions)
        return 2 * self.compute_mean(ratios - 1 - np.log(ratios))


class ClassificationMetrics(Metrics):
    def __init__(
        self, link: str, y: np.ndarray, weights: np.ndarray | None, classes: np.ndarray
    ) -> None:
        super().__init__(link, np.ascontiguousarray(y, np.int32), weights)
        self.classes, self.n_classes = classes, len(classes)
        self.row_weights = np.ones(len(y)) if weights is None else weights
        self.true_class_indexes = np.arange(len(y)), y.astype(np.intp)
        self.class_weights = np.bincount(y, self.row_weights, self.n_classes)

    def get_metrics(self) -> dict[str | None, Metric]:
        """Leave out the scorers that scikit-learn rejects for these classes."""
        metrics: dict[str | None, Metric] = {
            None: self.compute_accuracy,
            "accuracy": self.compute_accuracy,
            "balanced_accuracy": lambda raw: np.mean(self.sum_correct(raw) / self.class_weights),
            "f1_micro": self.compute_accuracy,
            "f1_macro": lambda raw: np.mean(self.compute_f1(raw)),
            "f1_weighted": lambda raw: np.average(self.compute_f1(raw), weights=self.class_weights),
            "neg_log_loss": self.compute_log_likelihood,
            "neg_brier_score": lambda raw: -self.compute_brier_score(raw),
        }
        if self.n_classes > 2:
            return metrics | {
                "roc_auc_ovr": lambda raw: self.compute_ovr_auc(raw, is_weighted=False),
                "roc_auc_ovr_weighted": lambda raw: self.compute_ovr_auc(raw, is_weighted=True),
                "roc_auc_ovo": lambda raw: self.compute_ovo_auc(raw, is_weighted=False),
                "roc_auc_ovo_weighted": lambda raw: self.compute_ovo_auc(raw, is_weighted=True),
                "average_precision": lambda raw: np.mean(
                    [self.compute_average_precision(*item) for item in enumerate(raw.T)]
                ),
            }
        if self.n_classes == 2:
            metrics["roc_auc"] = lambda raw: self.compute_binary_auc(raw[:, 0])
            for form in "ovr", "ovr_weighted", "ovo", "ovo_weighted":
                metrics[f"roc_auc_{form}"] = lambda raw: self.compute_binary_auc(
                    self.predict_values(raw)[:, 1]
                )
        if self.n_classes == 2 and 1 in (labels := self.classes.tolist()):
            positive = labels.index(1)  # These scorers have pos_label=1.
            metrics["f1"] = lambda raw: self.compute_f1(raw)[positive]
            metrics["average_precision"] = lambda raw: self.compute_average_precision(
                positive, raw[:, 0] if positive else -raw[:, 0]
            )
        return metrics

    def predict_classes(self, raw_predictions: np.ndarray) -> np.ndarray:
        is_softmax = self.link == "softmax"
        return raw_predictions.argmax(axis=1) if is_softmax else raw_predictions[:, 0] > 0

    def compute_accuracy(self, raw_predictions: np.ndarray) -> float:
        return self.compute_mean(self.predict_classes(raw_predictions) == self.y)

    def sum_correct(self, raw_predictions: np.ndarray) -> np.ndarray:
        is_correct = self.predict_classes(raw_predictions) == self.y
        return np.bincount(self.y, is_correct * self.row_weights, self.n_classes)

    def compute_f1(self, raw_predictions: np.ndarray) -> np.ndarray:
        predicted = np.bincount(self.predict_classes(raw_predictions), self.weights, self.n_classes)
        return 2 * self.sum_correct(raw_predictions) / (predicted + self.class_weights)

    def compute_log_likelihood(self, raw_predictions: np.ndarray) -> float:
        return self.compute_mean_log(self.predict_values(raw_predictions)[self.true_class_indexes])

    def compute_mean_log(self, probabilities: np.ndarray) -> float:
        return self.compute_mean(np.log(probabilities.clip(EPSILON, 1 - EPSILON)))

    def compute_brier_score(self, raw_predictions: np.ndarray) -> float:
        errors = self.predict_values(raw_predictions)
        if self.n_classes == 2:
            return self.compute_mean((errors[:, 1] - self.y) ** 2)
        errors[self.true_class_indexes] -= 1
        return self.compute_mean((errors**2).sum(axis=1))

    def sum_ranks(self, positive: int, scores: np.ndarray) -> tuple[np.ndarray, float]:
        scores = np.ascontiguousarray(scores)
        return sum_rank_statistics(scores, self.y, self.row_weights, self.n_classes, positive)

    def compute_average_precision(self, positive: int, scores: np.ndarray) -> float:
        return self.sum_ranks(positive, scores)[1] / self.class_weights[positive]

    def compute_binary_auc(self, scores: np.ndarray) -> float:
        return self.sum_ranks(1, scores)[0][0] / self.class_weights.prod()

    def compute_pair_aucs(self, raw_predictions: np.ndarray) -> np.ndarray:
        """Return the AUC of class i's probability on classes i and j, and zero where i == j."""
        columns = self.predict_values(raw_predictions).T
        concordances = np.array([self.sum_ranks(*item)[0] for item in enumerate(columns)])
        np.fill_diagonal(concordances, 0)
        return concordances / np.outer(self.class_weights, self.class_weights)

    def compute_ovr_auc(self, raw_predictions: np.ndarray, is_weighted: bool) -> float:
        rest_weights = self.class_weights * (1 - np.eye(self.n_classes))
        aucs = (self.compute_pair_aucs(raw_predictions) * rest_weights).sum(axis=1)
        aucs /= rest_weights.sum(axis=1)
        return np.average(aucs, weights=self.class_weights if is_weighted else None)

    def compute_ovo_auc(self, raw_predictions: np.ndarray, is_weighted: bool) -> float:
        weights = np.add.outer(self.class_weights, self.class_weights) if is_weighted else 1
        pair_weights = weights * (1 - np.eye(self.n_classes))
        return np.average(self.compute_pair_aucs(raw_predictions), weights=pair_weights)
