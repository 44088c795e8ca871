"""The multilayer perceptron."""

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, field
from itertools import count
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from treefast._param_validation import (
    BOOLEAN,
    Constraint,
    fraction,
    generate_init,
    integer,
    number,
    one_of,
    with_shared_parameters,
)
from treefast.baselines._optimizers import apply_adam_step, apply_momentum_step
from treefast.baselines.activations import ACTIVATIONS
from treefast.baselines.base import ProbabilisticBaseline
from treefast.baselines.encoding import iterate_row_blocks
from treefast.baselines.gradient_descent import (
    DESCENT_CONSTRAINTS,
    DESCENT_PARAMETERS,
    POSITIVE,
    ConvergenceMonitor,
    DescentBaseline,
    count_scores,
)
from treefast.baselines.layers import Layers, compute_loss, compute_probabilities
from treefast.data import EncodedFeatures
from treefast.data.training_set import TrainingSet

MIN_ROWS_FOR_EARLY_STOPPING = 2000
DECAY = number(0, 1, open_ends=")")
SIZES = integer(1) | Constraint(
    "a sequence of such ints",
    lambda value: (
        (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1))
        and all(map(integer(1).accepts, value))
    ),
)


@with_shared_parameters(DESCENT_PARAMETERS)
@generate_init()
class MLPClassifier(DescentBaseline, ProbabilisticBaseline):
    """A feed-forward network, trained on cross-entropy by backpropagation.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
    activation : str, default="relu"
        "sigmoid" (or "logistic"), "tanh", "relu", "leaky_relu", "prelu", "elu", "swish", "glu",
        "maxout" or "identity". A GLU or maxout unit has two weighted sums.
    init : {"xavier", "he"}, default="xavier"
    solver : {"adam", "adagrad", "sgd"}, default="adam"
    alpha : float, default=1e-4
        The L2 penalty on `coefs_`, which is divided by the batch size.
    batch_size : int or "auto", default="auto"
        "auto" is 200.
    learning_rate_init : float or "auto", default="auto"
        "auto" is 0.001 for Adam, and 0.03 for AdaGrad and SGD.
    momentum : float, default=0.9
    nesterovs_momentum : bool, default=True
        These two are for SGD.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999 and 1e-8
        Adam's constants. AdaGrad uses `epsilon` too.
    max_iter : int, default=200
        The epoch limit. Reaching it gives a `ConvergenceWarning`, unless `tol` is None.
    tol : float or None, default=1e-4
    n_iter_no_change : int, default=10
        Stop after more than this many epochs in which the loss has not improved by `tol`.
    early_stopping : bool or "auto", default="auto"
        Monitor the loss on held-out rows, and restore the best epoch. "auto" does so if there are
        at least 2,000 rows.
    validation_fraction : float, default=0.1
        The fraction of each class to hold out, rounded down.
    dtype : {"float32", "float64"}, default="float32"
        The precision of the network. Features are scaled in float64 first.
    random_state : int, RandomState or None, default=None
    {shared}

    Attributes
    ----------
    coefs_, intercepts_, slopes_ : lists of arrays
        One for each layer. `slopes_` is empty unless the activation is PReLU.
    activation_ : str
    loss_curve_, validation_loss_curve_ : arrays
        One loss for each epoch. The second is empty if no rows were held out.
    n_iter_ : int
    encoding_ : Encoding

    Examples
    --------
    >>> X, y = [["a", 0], ["a", 1], ["b", 0], ["b", 1]], [0, 1, 1, 0]
    >>> model = MLPClassifier(8, "tanh", learning_rate_init=0.1, random_state=0).fit(X, y)
    >>> model.predict(X).tolist()
    [0, 1, 1, 0]
    """

    _constraints: ClassVar[dict[str, Constraint]] = DESCENT_CONSTRAINTS | {
        "hidden_layer_sizes": SIZES,
        "activation": one_of(*ACTIVATIONS),
        "init": one_of("xavier", "he"),
        "solver": one_of("adam", "adagrad", "sgd"),
        "alpha": number(0),
        "batch_size": one_of("auto") | integer(1),
        "learning_rate_init": one_of("auto") | POSITIVE,
        "momentum": number(0, 1),
        "nesterovs_momentum": BOOLEAN,
        "beta_1": DECAY,
        "beta_2": DECAY,
        "epsilon": POSITIVE,
        "early_stopping": one_of("auto") | BOOLEAN,
        "validation_fraction": fraction(open_ends="()"),
        "dtype": one_of("float32", "float64"),
    }

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    init: str = "xavier"
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: Any = "auto"
    learning_rate_init: Any = "auto"
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    max_iter: int = 200
    tol: float | None = 1e-4
    n_iter_no_change: int = 10
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    dtype: str = "float32"
    random_state: Any = None
    shuffle: bool = True
    class_weight: Any = None
    max_categories: int | None = 100
    scaling: str | None = "standard"
    categorical_features: Any = "from_dtype"
    activation_: str = field(init=False)
    coefs_: list[np.ndarray] = field(init=False)
    intercepts_: list[np.ndarray] = field(init=False)
    slopes_: list[np.ndarray] = field(init=False)

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        encoding, inputs, labels, weights = self._read_inputs(data, self.dtype)
        weights = np.ones(len(labels)) if weights is None else weights / weights.max()
        with np.errstate(all="ignore"):
            fitted = self._train(inputs, labels, weights / weights.mean(), data.n_classes)
        return fitted | {"encoding_": encoding, "activation_": self.activation}

    def _train(
        self, inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
    ) -> dict[str, Any]:
        hidden = map(int, np.atleast_1d(self.hidden_layer_sizes))
        sizes = [inputs.shape[1], *hidden, count_scores(n_classes)]
        values, layers = Layers.allocate(self.activation, sizes, self.dtype)
        gradient, gradient_layers = Layers.allocate(self.activation, sizes, self.dtype)
        random = check_random_state(self.random_state)
        layers.initialize(self.init, random)
        order, validation = self._split_validation(labels, random)
        step = self._make_solver(values, gradient)
        batch_size = 200 if self.batch_size == "auto" else self.batch_size

        def train_batch(rows: np.ndarray) -> float:
            total = float(weights[rows].sum())
            batch_weights = (weights[rows] / total).astype(self.dtype)
            batch, penalty = inputs.take(rows, axis=0), float(self.alpha) / len(rows)
            loss = layers.backpropagate(
                batch, labels[rows], batch_weights, n_classes, penalty, gradient_layers
            )
            step()
            return loss * total

        def compute_validation_loss(rows: np.ndarray) -> float:
            scores = layers.score(inputs[rows])
            return compute_loss(scores, labels[rows], weights[rows], n_classes)[0]

        monitor, best = ConvergenceMonitor(self.tol), values
        curve, validation_curve = [], []
        for _ in range(self.max_iter):
            if self.shuffle:
                order = order[random.permutation(len(order))]
            starts = range(0, len(order), batch_size)
            loss = sum(train_batch(order[start : start + batch_size]) for start in starts)
            curve.append(loss / weights[order].sum())
            if not (math.isfinite(loss) and np.isfinite(values).all()):
                raise ValueError(
                    f"Training diverged with learning_rate_init={self.learning_rate_init!r} and "
                    f"scaling={self.scaling!r}. Lower the learning rate, or scale the features."
                )
            if len(validation):
                loss = sum(
                    compute_validation_loss(validation[rows])
                    for rows in iterate_row_blocks(len(validation), sum(sizes))
                )
                validation_curve.append(loss / weights[validation].sum())
            if monitor.record((validation_curve or curve)[-1]) and len(validation):
                best = values.copy()
            if monitor.n_epochs_no_change > self.n_iter_no_change:
                break
        else:
            if self.tol is not None:
                message = f"The loss was still decreasing after max_iter={self.max_iter} epochs."
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
        values[:] = best
        return {
            "coefs_": layers.coefs,
            "intercepts_": layers.intercepts,
            "slopes_": layers.slopes,
            "loss_curve_": np.array(curve, np.float64),
            "validation_loss_curve_": np.array(validation_curve, np.float64),
            "n_iter_": len(curve),
        }

    def _split_validation(
        self, labels: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training rows and the stratified validation rows."""
        is_validation = np.zeros(len(labels), bool)
        is_large = len(labels) >= MIN_ROWS_FOR_EARLY_STOPPING
        if is_large if self.early_stopping == "auto" else self.early_stopping:
            order = np.lexsort([random.permutation(len(labels)), labels])
            for rows in np.split(order, np.bincount(labels).cumsum()[:-1]):
                is_validation[rows[: int(len(rows) * self.validation_fraction)]] = True
            if self.early_stopping != "auto" and not is_validation.any():
                raise ValueError(
                    f"validation_fraction={self.validation_fraction} selects no rows: the largest "
                    f"class has only {np.bincount(labels).max()}."
                )
        return np.flatnonzero(~is_validation), np.flatnonzero(is_validation)

    def _make_solver(self, values: np.ndarray, gradient: np.ndarray) -> Callable[[], None]:
        """Return a function that updates `values` by one step, from the current `gradient`."""
        rate = self.learning_rate_init
        if rate == "auto":
            rate = 0.001 if self.solver == "adam" else 0.03
        means, squares, steps = np.zeros_like(values), np.zeros_like(values), count(1)
        state = values, gradient, means, squares

        def step_sgd() -> None:
            apply_momentum_step(*state[:3], rate, self.momentum, self.nesterovs_momentum)

        def step_adagrad() -> None:
            apply_adam_step(*state, rate, 0, 1, 1, self.epsilon)

        def step_adam() -> None:
            beta_1, beta_2, step = self.beta_1, self.beta_2, next(steps)
            corrected_rate = rate * math.sqrt(1 - beta_2**step) / (1 - beta_1**step)
            apply_adam_step(*state, corrected_rate, beta_1, beta_2, 1 - beta_2, self.epsilon)

        return {"sgd": step_sgd, "adagrad": step_adagrad, "adam": step_adam}[self.solver]

    def _compute_block_scores(self, X: EncodedFeatures) -> np.ndarray:
        layers = Layers(self.activation_, self.coefs_, self.intercepts_, self.slopes_)
        return layers.score(self.encoding_.transform(X, self.coefs_[0].dtype))

    def _compute_probabilities(self, X: EncodedFeatures) -> np.ndarray:
        scores = self._compute_scores(X, sum(map(len, self.intercepts_)))
        return compute_probabilities(scores.astype(np.float64), len(self.classes_))
