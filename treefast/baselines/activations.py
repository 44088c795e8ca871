"""Activation functions of hidden layers, and their derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

LEAKY_RELU_SLOPE = 0.01


class Activation(NamedTuple):
    """An activation function and its derivative.

    `forward(z, slopes)` maps the pre-activations `z` to outputs. Only PReLU reads `slopes`.
    `backward(delta, z, out, slopes)` maps `delta`, the gradient with respect to the outputs, to
    that with respect to `z`. If `n_pieces` is 2, each unit reads one column from each half of `z`.
    """

    forward: Callable[[np.ndarray, Any], np.ndarray]
    backward: Callable[[np.ndarray, np.ndarray, np.ndarray, Any], np.ndarray]
    n_pieces: int = 1


def sigmoid(z: np.ndarray) -> np.ndarray:
    # Clipping prevents overflow and subnormal results.
    denominator = np.exp(-z.clip(-60, 60))
    denominator += 1
    return np.reciprocal(denominator, out=denominator)


def _split_halves(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middle = z.shape[1] // 2
    return z[:, :middle], z[:, middle:]


def _relu(z: np.ndarray) -> np.ndarray:
    # np.maximum is faster with a row than with a scalar.
    return np.maximum(z, np.zeros(z.shape[1], z.dtype))


def _leaky_relu(z: np.ndarray, slopes: Any) -> np.ndarray:
    positive = _relu(z)
    return positive + slopes * (z - positive)


def _leaky_relu_backward(delta: np.ndarray, z: np.ndarray, slopes: Any) -> np.ndarray:
    positive = delta * (z > 0)
    return positive + slopes * (delta - positive)


def _elu(z: np.ndarray, slopes: Any) -> np.ndarray:
    positive = _relu(z)
    return positive + (np.exp(z - positive) - 1)


def _swish_backward(delta: np.ndarray, z: np.ndarray, out: np.ndarray, slopes: Any) -> np.ndarray:
    return delta * (out + sigmoid(z) * (1 - out))


def _glu(z: np.ndarray, slopes: Any) -> np.ndarray:
    values, gates = _split_halves(z)
    return values * sigmoid(gates)


def _glu_backward(delta: np.ndarray, z: np.ndarray, out: np.ndarray, slopes: Any) -> np.ndarray:
    gates = sigmoid(_split_halves(z)[1])
    return np.hstack([delta * gates, delta * out * (1 - gates)])


def _maxout_backward(delta: np.ndarray, z: np.ndarray, out: np.ndarray, slopes: Any) -> np.ndarray:
    first = delta * (_split_halves(z)[0] == out)
    return np.hstack([first, delta - first])


_SIGMOID = Activation(lambda z, _: sigmoid(z), lambda delta, z, out, _: delta * out * (1 - out))
ACTIVATIONS = {
    "identity": Activation(lambda z, _: z, lambda delta, z, out, _: delta),
    "sigmoid": _SIGMOID,
    "logistic": _SIGMOID,
    "tanh": Activation(lambda z, _: np.tanh(z), lambda delta, z, out, _: delta * (1 - out * out)),
    "relu": Activation(
        lambda z, _: _relu(z),
        lambda delta, z, out, _: np.multiply(delta, z > 0, out=delta),
    ),
    "leaky_relu": Activation(
        lambda z, _: _leaky_relu(z, LEAKY_RELU_SLOPE),
        lambda delta, z, out, _: _leaky_relu_backward(delta, z, LEAKY_RELU_SLOPE),
    ),
    "prelu": Activation(
        _leaky_relu, lambda delta, z, out, slopes: _leaky_relu_backward(delta, z, slopes)
    ),
    "elu": Activation(_elu, lambda delta, z, out, _: delta * (out - _relu(out) + 1)),
    "swish": Activation(lambda z, _: z * sigmoid(z), _swish_backward),
    "glu": Activation(_glu, _glu_backward, 2),
    "maxout": Activation(lambda z, _: np.maximum(*_split_halves(z)), _maxout_backward, 2),
}
