"""Shared by the perceptron and the MLP: input encoding, blockwise scoring and stopping."""

import math
from typing import Any

import numpy as np

from treefast._param_validation import BOOLEAN, CLASS_WEIGHT, NONE, RANDOM_STATE, integer, number
from treefast.baselines.base import Baseline
from treefast.baselines.encoding import (
    ENCODING_PARAMETERS,
    MAX_CATEGORIES,
    SCALING,
    Encoding,
    drop_zero_weight_rows,
    iterate_row_blocks,
    learn_encoding,
)
from treefast.data import EncodedFeatures, count_rows
from treefast.data.feature_matrix import take_rows
from treefast.data.training_set import TrainingSet

POSITIVE = number(0, open_ends="(")
DESCENT_CONSTRAINTS = {
    "max_iter": integer(1),
    "tol": NONE | number(0),
    "n_iter_no_change": integer(1),
    "shuffle": BOOLEAN,
    "random_state": RANDOM_STATE,
    "class_weight": CLASS_WEIGHT,
    "max_categories": MAX_CATEGORIES,
    "scaling": SCALING,
}
DESCENT_PARAMETERS = f"""\
    shuffle : bool, default=True
        Whether to shuffle the rows before each epoch.
    class_weight : dict or "balanced", optional
    max_categories : int or None, default=100
        Categorical features are one-hot encoded. A feature with more categories keeps the most
        frequent that occur at least twice, and treats the rest as missing.
{ENCODING_PARAMETERS}"""


def count_scores(n_classes: int) -> int:
    """Two classes need only the score of the second."""
    return 1 if n_classes == 2 else n_classes


class ConvergenceMonitor:
    """Counts consecutive epochs in which the loss did not improve by `tol`."""

    def __init__(self, tol: float | None) -> None:
        self.tol = tol
        self.best_loss = math.inf
        self.n_epochs_no_change = 0

    def record(self, loss: float) -> bool:
        """Return whether the loss is the lowest so far."""
        is_unchanged = self.tol is not None and loss > self.best_loss - self.tol
        self.n_epochs_no_change = self.n_epochs_no_change + 1 if is_unchanged else 0
        is_best = loss < self.best_loss
        self.best_loss = min(loss, self.best_loss)
        return is_best


class DescentBaseline(Baseline):
    """A classifier that computes class scores from encoded numeric inputs."""

    max_iter: int
    tol: float | None
    n_iter_no_change: Any
    shuffle: bool
    random_state: Any
    max_categories: int | None
    scaling: str | None
    encoding_: Encoding

    def _read_inputs(
        self, data: TrainingSet, dtype: Any
    ) -> tuple[Encoding, np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the fitted encoding, and the inputs, class codes and weights of weighted rows."""
        X, labels, weights = drop_zero_weight_rows(data)
        encoding = learn_encoding(data.schema, X, weights, self.scaling, self.max_categories)
        return encoding, encoding.transform(X, dtype), labels, weights

    def _compute_block_scores(self, X: EncodedFeatures) -> np.ndarray:
        """Return an array of shape (n_samples, count_scores(n_classes))."""
        raise NotImplementedError

    def _compute_scores(self, X: EncodedFeatures, width: int = 0) -> np.ndarray:
        blocks = iterate_row_blocks(count_rows(X), self.encoding_.n_inputs + width)
        return np.concatenate([self._compute_block_scores(take_rows(X, rows)) for rows in blocks])
