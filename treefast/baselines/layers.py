"""The layers of a feed-forward network: forward pass, loss and backpropagation."""

import math
from typing import Any, NamedTuple

import numpy as np

from treefast.baselines.activations import ACTIVATIONS, sigmoid

INITIAL_PRELU_SLOPE = 0.25


def list_shapes(activation: str, sizes: list[int]) -> list[list[tuple[int, ...]]]:
    """Return the shapes of `coefs`, `intercepts` and `slopes`. `sizes` includes both end layers."""
    hidden = sizes[1:-1]
    widths = [*(size * ACTIVATIONS[activation].n_pieces for size in hidden), sizes[-1]]
    return [
        list(zip(sizes, widths, strict=False)),
        [(width,) for width in widths],
        [(size,) for size in hidden if activation == "prelu"],
    ]


def compute_probabilities(scores: np.ndarray, n_classes: int) -> np.ndarray:
    """Apply the sigmoid or softmax, and return an array of shape (n_samples, n_classes)."""
    if n_classes == 2:
        return sigmoid(np.hstack([-scores, scores]))
    exponentials = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -60))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def compute_loss(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[float, np.ndarray]:
    """Return the weighted cross-entropy, and its gradient with respect to `scores`."""
    flat_indices = np.arange(len(labels)) * n_classes + labels
    delta = compute_probabilities(scores, n_classes)
    loss = -float(weights @ np.log(delta.take(flat_indices)))
    delta.ravel()[flat_indices] -= 1
    return loss, delta[:, -scores.shape[1] :] * weights[:, None]


class Layers(NamedTuple):
    activation: str
    coefs: list[np.ndarray]
    intercepts: list[np.ndarray]
    slopes: list[np.ndarray]

    @staticmethod
    def allocate(activation: str, sizes: list[int], dtype: Any) -> tuple[np.ndarray, Layers]:
        """Return a flat zero parameter vector, and layers that are views of it, `coefs` first."""
        groups = list_shapes(activation, sizes)
        ends = np.cumsum([math.prod(shape) for group in groups for shape in group])
        values = np.zeros(ends[-1], dtype)
        segments = iter(np.split(values, ends[:-1]))
        views = [[next(segments).reshape(shape) for shape in group] for group in groups]
        return values, Layers(activation, *views)

    def initialize(self, init: str, random: np.random.RandomState) -> None:
        """Uniform draws, of variance 2 / (fan in + fan out) for Xavier and 2 / fan in for He."""
        for coef, intercept in zip(self.coefs, self.intercepts, strict=True):
            fan = sum(coef.shape) if init == "xavier" else max(len(coef), 1)
            bound = math.sqrt(6 / fan)
            coef[:] = random.uniform(-bound, bound, coef.shape)
            intercept[:] = random.uniform(-bound, bound, intercept.shape)
        for slopes in self.slopes:
            slopes[:] = INITIAL_PRELU_SLOPE

    def forward(self, inputs: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return each layer's inputs and pre-activations. The last of those are the scores."""
        activate = ACTIVATIONS[self.activation].forward
        activations, z = [inputs], []
        for layer, coef in enumerate(self.coefs):
            z.append(activations[-1].dot(coef))
            z[-1] += self.intercepts[layer]
            if layer + 1 < len(self.coefs):
                activations.append(activate(z[-1], self.slopes and self.slopes[layer]))
        return activations, z

    def score(self, inputs: np.ndarray) -> np.ndarray:
        return self.forward(inputs)[1][-1]

    def backpropagate(
        self,
        inputs: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        penalty: float,
        gradient: Layers,
    ) -> float:
        """Fill `gradient`, and return the loss plus `penalty` times half the squared `coefs`."""
        backward = ACTIVATIONS[self.activation].backward
        activations, z = self.forward(inputs)
        loss, delta = compute_loss(z[-1], labels, weights, n_classes)
        ones = np.ones(len(inputs), inputs.dtype)
        for layer in reversed(range(len(self.coefs))):
            coef = self.coefs[layer]
            np.dot(activations[layer].T, delta, out=gradient.coefs[layer])
            np.dot(ones, delta, out=gradient.intercepts[layer])
            gradient.coefs[layer] += penalty * coef
            loss += penalty / 2 * float(np.vdot(coef, coef))
            if layer > 0:
                delta, previous_z = delta.dot(coef.T), z[layer - 1]
                slopes = self.slopes and self.slopes[layer - 1]
                if self.slopes:
                    np.dot(ones, delta * np.minimum(previous_z, 0), out=gradient.slopes[layer - 1])
                delta = backward(delta, previous_z, activations[layer], slopes)
        return loss
