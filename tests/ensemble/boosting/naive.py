"""Histogram boosting in plain float64, with one bin for each value, and the losses' formulas."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

LOSS_FUNCTIONS = {
    "squared": lambda y, score: (y - score) ** 2 / 2,
    "pinball": lambda y, score: np.maximum(0.8 * (y - score), 0.2 * (score - y)),
    "huber": lambda y, score: np.where(
        abs(y - score) < 1, (y - score) ** 2 / 2, abs(y - score) - 0.5
    ),
    "poisson": lambda y, score: np.exp(score) - y * score,
    "gamma": lambda y, score: score + y * np.exp(-score),
    "tweedie": lambda y, score: y * np.exp(-0.3 * score) / 0.3 + np.exp(0.7 * score) / 0.7,
    "logistic": lambda y, score: np.logaddexp(0, score) - y * score,
    "exponential": lambda y, score: np.exp(np.where(y == 1, -score, score)),
}
DERIVATIVES = {
    "squared_error": lambda y, score: (score - y, np.ones(len(y))),
    "poisson": lambda y, score: (np.exp(score) - y, np.exp(score)),
    "gamma": lambda y, score: (1 - y * np.exp(-score), y * np.exp(-score)),
    "log_loss": lambda y, score: (expit(score) - y, expit(score) * expit(-score)),
}
LINKS = {"squared_error": float, "poisson": np.log, "gamma": np.log, "log_loss": logit}


@dataclass
class NaiveBooster:
    loss: str = "squared_error"
    n_rounds: int = 3
    max_depth: int = 3
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    l2_regularization: float = 0
    l1_regularization: float = 0
    min_split_gain: float = 0
    min_child_weight: float | None = None
    monotonic_cst: list | None = None
    categorical_features: list | None = None

    def fit_raw_predictions(self, X, y, weights=None):
        """Return the raw predictions of the training rows, at a learning rate of 0.1."""
        weights = np.ones(len(y)) if weights is None else weights
        self.X, self.min_hessian = X, self.min_child_weight or 1e-3 * min(1, weights.mean())
        scores = np.full(len(y), LINKS[self.loss](np.average(y, weights=weights)))
        limit = np.inf if self.loss == "squared_error" else 30
        for _ in range(self.n_rounds):
            raw_gradients, hessians = DERIVATIVES[self.loss](y, scores)
            self.gradients, self.hessians = -weights * raw_gradients, weights * hessians
            for rows, bounds, *_ in self.grow_tree():
                scores[rows] += 0.1 * np.clip(self.evaluate_leaf(rows, bounds)[0], -limit, limit)
        return scores

    def grow_tree(self):
        leaves = [self.create_node(np.arange(len(self.X)), (-np.inf, np.inf), 0)]
        while len(leaves) != self.max_leaf_nodes:
            best = max(range(len(leaves)), key=lambda index: leaves[index][3])
            *_, depth, _, children = leaves[best]
            if not children:
                break
            leaves[best : best + 1] = [self.create_node(*child, depth + 1) for child in children]
        return leaves

    def evaluate_leaf(self, rows, bounds):
        """Return a leaf's value, and twice the resulting decrease in the loss."""
        gradient = self.gradients[rows].sum()
        hessian = self.hessians[rows].sum() + self.l2_regularization
        shrunk = np.sign(gradient) * max(abs(gradient) - self.l1_regularization, 0)
        value = min(max(shrunk / hessian, bounds[0]), bounds[1])
        penalty = 2 * self.l1_regularization * abs(value)
        return value, value * (2 * gradient - hessian * value) - penalty

    def list_left_masks(self, rows, feature):
        column = self.X[rows, feature]
        is_missing = np.isnan(column)
        if feature in (self.categorical_features or []):
            column = np.where(is_missing, np.inf, column)
            categories = np.unique(column)
            groups = [rows[column == category] for category in categories]
            order = np.argsort([self.gradients[g].sum() / self.hessians[g].sum() for g in groups])
            return [
                np.isin(column, categories[order[:count]]) for count in range(1, len(categories))
            ]
        # The lowest bin can be empty in this node, which sends only the missing rows left.
        values = np.unique([np.nanmin(self.X[:, feature]), *column[~is_missing]])
        sides = [column <= value for value in values]
        return sides + [side | is_missing for side in sides if is_missing.any()]

    def create_node(self, rows, bounds, depth):
        """A leaf's rows, bounds and depth, and the gain and the children of its best split."""
        parent_score = self.evaluate_leaf(rows, bounds)[1]
        best, children = max(1e-11 * abs(parent_score), self.min_split_gain), None
        for feature in range(self.X.shape[1] if depth < self.max_depth else 0):
            direction = self.monotonic_cst[feature] if self.monotonic_cst else 0
            for is_left in self.list_left_masks(rows, feature):
                sides = rows[is_left], rows[~is_left]
                if min(map(len, sides)) < self.min_samples_leaf:
                    continue
                if min(self.hessians[side].sum() for side in sides) < self.min_hessian:
                    continue
                (left, left_score), (right, right_score) = (
                    self.evaluate_leaf(side, bounds) for side in sides
                )
                gain = left_score + right_score - parent_score
                if direction * (right - left) >= 0 and gain > best * (1 + 1e-9):
                    halves = [(bounds[0], (left + right) / 2), ((left + right) / 2, bounds[1])]
                    narrowed = halves[::direction] if direction else [bounds, bounds]
                    best, children = gain, list(zip(sides, narrowed, strict=True))
        return rows, bounds, depth, best if children else -1, children
