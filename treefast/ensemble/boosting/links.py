"""Link functions between predictions and raw predictions of shape (n_rows, n_outputs)."""

import numpy as np
from scipy.special import expit, logit

MIN_PROBABILITY = np.finfo(np.float64).eps
LOGIT_SCALES = {"logit": 1, "half_logit": 2}


def squeeze_outputs(raw_predictions: np.ndarray) -> np.ndarray:
    return raw_predictions[:, 0] if raw_predictions.shape[1] == 1 else raw_predictions


def apply_inverse_link(link: str, raw_predictions: np.ndarray) -> np.ndarray:
    """Return regression values, or probabilities of shape (n_rows, n_classes).

    "sorted" is the link of several quantiles, which keeps them from crossing.
    """
    if link == "identity":
        return squeeze_outputs(raw_predictions)
    if link == "log":
        return np.exp(squeeze_outputs(raw_predictions))
    if link == "sorted":
        return np.sort(raw_predictions, axis=1)
    if link == "softmax":
        probabilities = np.exp(raw_predictions - raw_predictions.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities
    probabilities = np.empty((len(raw_predictions), 2))
    expit(LOGIT_SCALES[link] * raw_predictions[:, 0], out=probabilities[:, 1])
    np.subtract(1, probabilities[:, 1], out=probabilities[:, 0])
    return probabilities


def apply_link(link: str, predictions: np.ndarray) -> np.ndarray:
    """Return finite raw predictions: the inverse of `apply_inverse_link`."""
    if link in ("identity", "sorted"):
        return predictions.reshape(len(predictions), -1)
    if link == "log":
        return np.log(predictions.clip(1e-300)).reshape(-1, 1)
    probabilities = predictions.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if link == "softmax":
        return np.log(probabilities) - np.log(probabilities).mean(axis=1, keepdims=True)
    return logit(probabilities[:, 1:]) / LOGIT_SCALES[link]
