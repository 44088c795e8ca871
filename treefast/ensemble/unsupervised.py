"""The base of the forests that take no target, whose nodes split at random on a random feature."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from treefast.data import Schema
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.feature_matrix import count_rows
from treefast.data.training_set import TrainingSet
from treefast.data.type_inference import read_features
from treefast.data.weights import read_weights
from treefast.ensemble.forest import BaseTreeEnsemble
from treefast.ensemble.tree_trainer import TreeTrainer

# A node takes the first valid split that it draws, so the targets do not affect its choice.
RANDOM_TREE_PARAMETERS = {"max_features": 1, "category_penalty": 0.0}


class RandomTreeTrainer(TreeTrainer):
    def _count_member_values(self, bags: Sequence[Any]) -> int:
        return bags[0].n_draws if bags else 0

    def _compute_bag_weights(self, bag: Any) -> np.ndarray | None:
        """Unless a subclass samples rows, every bag holds all the rows of positive weight."""
        return self.data.weights


class BaseUnsupervisedForest(BaseTreeEnsemble):
    """Grows regression trees on random targets, so that no node of several rows is pure."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. If that fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array, sparse matrix, list of rows, or pandas, polars or Arrow table
            Numeric, text, categorical and datetime columns, with or without missing values.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Zero excludes a row.
        """
        return self._fit(X, y, sample_weight, {}, {})

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None
    ) -> TrainingSet:
        if schema is None:
            schema, encoded = read_features(X, self.categorical_features, n_jobs=self.n_jobs)
        else:
            encoded = schema.encode(X, type(self).__name__, is_training=True)
        warn_if_reordered(X, sample_weight=sample_weight)
        n_rows = count_rows(encoded)
        weights = read_weights(sample_weight, n_rows)
        targets = np.random.default_rng(0).random((n_rows, 1))
        if weights is not None:  # Rows of zero weight do not shift the targets of the others.
            targets = targets[np.cumsum(weights > 0) - 1]
        return TrainingSet(schema, encoded, targets, weights, None)
