"""Rosenblatt's perceptron."""

import warnings
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from treefast._param_validation import (
    BOOLEAN,
    NONE,
    Constraint,
    generate_init,
    integer,
    one_of,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast.baselines._optimizers import run_perceptron_epoch, shuffle
from treefast.baselines.float32_argmax import compute_float32_argmax, should_use_float32
from treefast.baselines.gradient_descent import (
    DESCENT_CONSTRAINTS,
    DESCENT_PARAMETERS,
    POSITIVE,
    ConvergenceMonitor,
    DescentBaseline,
    count_scores,
)
from treefast.data import EncodedFeatures
from treefast.data.training_set import TrainingSet

MIN_ROWS_NO_CHANGE = 10_000


@with_shared_parameters(DESCENT_PARAMETERS)
@generate_init(kw_only=True)
class Perceptron(DescentBaseline):
    """A linear classifier updated on each misclassified row, one-vs-rest for multiclass targets.

    The weights start at zero, and a row on the hyperplane counts as misclassified. If training ends
    with misclassified rows, `fit` issues a `ConvergenceWarning`.

    Parameters
    ----------
    batch_size : int or None, default=1
        The number of rows per update. 1 is stochastic, and None is full-batch.
    eta0 : float, default=1.0
        The learning rate.
    fit_intercept : bool, default=True
    average : bool, default=True
        If a class is not separated, use the average of the weights over training, not the last.
    max_iter : int, default=1000
        The maximum number of epochs. Training stops after an epoch with no misclassification.
    tol : float or None, default=1e-3
    n_iter_no_change : int or "auto", default="auto"
        Stop after this many epochs in which the mean loss has not improved by `tol`. "auto" is 5,
        or enough epochs to process 10,000 rows, since the loss on a small dataset is noisy.
    random_state : int, RandomState or None, default=0
    {shared}

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (n_planes, n_inputs) and (n_planes,)
        They apply to the encoded inputs. Two classes have one hyperplane.
    separated_ : bool array of shape (n_planes,)
        Whether each hyperplane classifies every training row correctly.
    n_iter_ : int
    encoding_ : Encoding

    Examples
    --------
    >>> model = Perceptron(scaling=None, shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> model.coef_.tolist(), model.intercept_.tolist(), model.separated_.tolist()
    ([[1.0, 1.0]], [-3.0], [True])
    """

    _constraints: ClassVar[dict[str, Constraint]] = DESCENT_CONSTRAINTS | {
        "batch_size": NONE | integer(1),
        "eta0": POSITIVE,
        "n_iter_no_change": one_of("auto") | integer(1),
        "fit_intercept": BOOLEAN,
        "average": BOOLEAN,
    }

    batch_size: int | None = 1
    eta0: float = 1.0
    fit_intercept: bool = True
    average: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    n_iter_no_change: Any = "auto"
    random_state: Any = 0
    shuffle: bool = True
    class_weight: Any = None
    max_categories: int | None = 100
    scaling: str | None = "standard"
    categorical_features: Any = "from_dtype"
    coef_: np.ndarray = field(init=False)
    intercept_: np.ndarray = field(init=False)

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        encoding, inputs, labels, weights = self._read_inputs(data, np.float64)
        step_sizes = float(self.eta0) * (np.ones(len(labels)) if weights is None else weights)
        seed = int(check_random_state(self.random_state).randint(2**31)) if self.shuffle else 0
        targets = np.arange(data.n_classes)[-count_scores(data.n_classes) :]
        runs = [
            self._train(inputs, np.where(labels == each, step_sizes, -step_sizes), seed)
            for each in targets
        ]
        coefs, separated, n_epochs = map(np.array, zip(*runs, strict=True))
        if not np.isfinite(coefs).all():
            raise ValueError(
                f"The perceptron's weights overflowed with eta0={self.eta0} and "
                f"scaling={self.scaling!r}. Lower eta0, or scale the features."
            )
        if not separated.all():
            warnings.warn(
                f"No hyperplane was found for {np.count_nonzero(~separated)} of the "
                f"{len(coefs)} needed in {n_epochs.max()} epochs: the data is not linearly "
                "separable, or only by a narrow margin. tol=None searches for all max_iter epochs.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return {
            "encoding_": encoding,
            "coef_": coefs[:, :-1].copy(),
            "intercept_": coefs[:, -1].copy(),
            "separated_": separated,
            "n_iter_": int(n_epochs.max()),
        }

    def _train(
        self, inputs: np.ndarray, steps: np.ndarray, seed: int
    ) -> tuple[np.ndarray, bool, int]:
        """Return one hyperplane, whether it separates the classes, and the number of epochs."""
        n_rows, width = inputs.shape
        coef, weighted_updates = np.zeros(width + 1), np.zeros(width + 1)
        order = np.arange(n_rows, dtype=np.int32)
        batch_size = min(self.batch_size or n_rows, n_rows)
        monitor, n_iter_no_change = ConvergenceMonitor(self.tol), self.n_iter_no_change
        if n_iter_no_change == "auto":
            n_iter_no_change = max(5, MIN_ROWS_NO_CHANGE // n_rows)
        for epoch in range(self.max_iter):
            if self.shuffle and batch_size < n_rows:
                shuffle(order, seed << 32 | epoch)
            n_misclassified, loss = run_perceptron_epoch(
                inputs,
                steps,
                order,
                batch_size,
                self.fit_intercept,
                coef,
                weighted_updates,
                epoch * n_rows,
            )
            if n_misclassified == 0:
                return coef, True, epoch + 1
            # The initial zero weights misclassify every row, yet have a loss of 0.
            if loss > 0 or epoch > 0:
                monitor.record(loss / n_rows)
            if monitor.n_epochs_no_change >= n_iter_no_change:
                break
        with np.errstate(all="ignore"):
            is_separated = bool((np.sign(steps) * (inputs @ coef[:-1] + coef[-1]) > 0).all())
            if self.average and not is_separated:
                coef -= weighted_updates / ((epoch + 1) * n_rows)
        return coef, is_separated, epoch + 1

    def _compute_block_scores(self, X: EncodedFeatures) -> np.ndarray:
        return self.encoding_.transform(X) @ self.coef_.T + self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each row's score for each class or, with two classes, for `classes_[1]`."""
        self = take_snapshot(self)
        scores = self._compute_scores(self._encode(X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class of highest score. The first in `classes_` wins a tie."""
        self = take_snapshot(self)
        X = self._encode(X)
        is_identity = self.encoding_.changes_nothing and len(self.classes_) > 1
        if not (is_identity and isinstance(X, np.ndarray) and should_use_float32(X)):
            return self.classes_.take(self._predict_codes(X))
        best, uncertain = compute_float32_argmax(X, self.coef_, self.intercept_)
        if len(uncertain):
            best[uncertain] = self._predict_codes(X[uncertain])
        return self.classes_.take(best)

    def _predict_codes(self, X: EncodedFeatures) -> np.ndarray:
        scores = self._compute_scores(X)
        return scores[:, 0] > 0 if len(self.classes_) == 2 else scores.argmax(axis=1)
