"""Isolation forests: an outlier is a row that few random splits separate from the others."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import OutlierMixin

from treefast._param_validation import (
    BOOLEAN,
    fraction,
    generate_init,
    integer,
    is_integer,
    number,
    one_of,
)
from treefast._snapshot import take_snapshot
from treefast.data import EncodedFeatures
from treefast.data.feature_matrix import take_rows
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet
from treefast.ensemble._isolation_tree import convert_to_isolation_tree, get_expected_path_length
from treefast.ensemble.averaging import average_trees
from treefast.ensemble.bags import RowSample, draw_features, iter_row_samples, list_bag_features
from treefast.ensemble.tree_trainer import MemberQueue
from treefast.ensemble.unsupervised import (
    RANDOM_TREE_PARAMETERS,
    BaseUnsupervisedForest,
    RandomTreeTrainer,
)
from treefast.tree import ExtraTreeRegressor

AUTO_MAX_SAMPLES = 256
AUTO_OFFSET = -0.5
TREES_PER_BATCH = 25
# The trees read few of the values, so converting them to another layout would not pay.
RAW_LAYOUT = 0, "raw"


class IsolationTrainer(RandomTreeTrainer):
    """Grows each tree on the distinct rows of a `RowSample`."""

    def train(self, bags: Sequence[Any], n_jobs: int | None, queue: MemberQueue) -> None:
        """A tree takes time for each row of X, so each batch of trees gets a copy of its rows."""
        data = self.data
        n_draws = self._count_member_values(bags)
        if len(data.y) <= n_draws * (TREES_PER_BATCH + data.schema.n_features):
            return super().train(bags, n_jobs, queue)
        for batch in itertools.batched(bags, TREES_PER_BATCH, strict=False):
            rows, indexes = np.unique([bag.rows for bag in batch], return_inverse=True)
            subset = replace(data, X=take_rows(data.X, rows), y=data.y[rows])
            subset_bags = [
                replace(bag, rows=bag_rows) for bag, bag_rows in zip(batch, indexes, strict=True)
            ]
            super(IsolationTrainer, replace(self, data=subset)).train(subset_bags, n_jobs, queue)
            if queue.is_stopped:
                break
        return None

    def _compute_bag_weights(self, bag: Any) -> np.ndarray:
        weights = np.zeros(len(self.data.y))
        weights[bag.rows] = 1
        return weights

    def grow_member(self, *arguments: Any, **member_params: Any) -> Any:
        member = super().grow_member(*arguments, **member_params)
        member.tree_ = convert_to_isolation_tree(member.tree_, self.data.schema.is_categorical)
        return member


@generate_init(kw_only=True)
class IsolationForest(OutlierMixin, BaseUnsupervisedForest):
    """Detects outliers by their short paths in random trees.

    Parameters
    ----------
    n_estimators : int, default=100
    max_samples : "auto", int or float, default="auto"
        How many rows to draw for each tree; a float is a fraction of the rows, and "auto" is at
        most 256. Rows are drawn in proportion to `sample_weight`.
    contamination : "auto" or float in (0, 0.5], default="auto"
        The fraction of the training rows that are outliers. With "auto", `offset_` is -0.5.
    max_features : int or float, default=1.0
        How many features to draw for each tree; a float is a fraction of the features.
    bootstrap : bool, default=False
        Draw the rows with replacement. A row that is drawn twice counts once in its tree.
    n_jobs, random_state, verbose, warm_start, categorical_features
        As in the forests. At a split on a categorical feature, a category that the node did not
        see in training goes to the child with fewer rows, which shortens its path.

    Attributes
    ----------
    estimators_ : list of ExtraTreeRegressor
        Each takes all the columns of X, and predicts a row's path length: the depth of its leaf,
        plus the expected depth of a fully grown tree on that leaf's training rows.
    expected_path_length_ : float
        The expected depth of a fully grown tree on `max_samples_` rows.
    offset_, max_samples_, estimators_samples_, estimators_features_, n_features_in_,
    feature_names_in_ : as in scikit-learn.

    Examples
    --------
    >>> from treefast import IsolationForest
    >>> X = [["card", 10 + index % 3] for index in range(99)] + [["wire", 500]]
    >>> model = IsolationForest(contamination=0.01, random_state=0).fit(X)
    >>> model.predict([["card", 11], ["wire", 600]]).tolist()
    [1, -1]
    """

    n_estimators: int = 100
    max_samples: float | str = "auto"
    contamination: float | str = "auto"
    max_features: float = 1.0
    bootstrap: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    warm_start: bool = False
    categorical_features: Any = "from_dtype"

    _constraints: ClassVar = BaseUnsupervisedForest._constraints | {
        "max_samples": one_of("auto") | integer(1) | fraction(),
        "contamination": one_of("auto") | number(0, 0.5, open_ends="("),
        "max_features": integer(1) | fraction(),
        "bootstrap": BOOLEAN,
    }

    def _count_draws(self, data: TrainingSet) -> int:
        max_samples: Any = AUTO_MAX_SAMPLES if self.max_samples == "auto" else self.max_samples
        if is_integer(max_samples):
            return min(int(max_samples), data.n_active_rows)
        return max(int(max_samples * data.n_active_rows), 1)

    def _draw_bags(self, data: TrainingSet, n_fitted: int) -> tuple[list[Any], np.ndarray | None]:
        n_draws, seeds = self._count_draws(data), self._draw_seeds()
        if is_integer(self.max_samples) and self.max_samples != n_draws:
            # The warning filters of scikit-learn's users look for the last clause.
            warnings.warn(
                f"max_samples={self.max_samples} exceeds the {n_draws} rows of positive weight, so "
                "max_samples will be set to n_samples for estimation.",
                stacklevel=4,
            )
        samples = iter_row_samples(data, n_draws, bool(self.bootstrap), seeds[0])
        n_features = data.schema.n_features
        bags = [
            RowSample(rows, seed, draw_features(seed, n_features, self.max_features, False))
            for seed, rows in zip(seeds, samples, strict=False)
        ]
        return bags[n_fitted:], data.weights

    def _make_trainer(self, data: TrainingSet) -> IsolationTrainer:
        prototype = self._make_prototype(ExtraTreeRegressor, ["categorical_features"])
        max_depth = max((self._count_draws(data) - 1).bit_length(), 1)  # The ceiling of log2.
        prototype.set_params(max_depth=max_depth, **RANDOM_TREE_PARAMETERS)
        return IsolationTrainer(prototype, replace(data, weights=None), {}, layout=RAW_LAYOUT)

    def _compute_attributes(self, members: list[Any], data: TrainingSet) -> dict[str, Any]:
        # After a warm start, the trees can have different sample sizes.
        sizes = [member.bag_.n_draws for member in members]
        fitted = {
            "estimators_": members,
            "max_samples_": sizes[-1],
            "expected_path_length_": sum(map(get_expected_path_length, sizes)) / len(sizes),
            "offset_": AUTO_OFFSET,
        }
        if self.contamination != "auto":
            scores = self._with_attributes(fitted)._compute_scores(data.X)
            scores = scores if data.weights is None else scores[data.weights > 0]
            fitted["offset_"] = float(np.percentile(scores, 100.0 * float(self.contamination)))
        return fitted

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The features that each tree may split on."""
        self = take_snapshot(self)
        return list_bag_features(self.bags_, self.n_features_in_)

    def _compute_scores(self, X: EncodedFeatures) -> np.ndarray:
        lengths = average_trees(self.estimators_, X, None, False, self.n_jobs).ravel()
        if self.expected_path_length_ == 0:  # Each tree has one row.
            return np.full(len(lengths), AUTO_OFFSET)
        return -np.exp2(lengths / -self.expected_path_length_)

    @accept_dask
    def score_samples(self, X: Any) -> np.ndarray:
        """Return ``-2 ** (-mean path length / expected_path_length_)``. Outliers score lower."""
        self = take_snapshot(self)
        return self._compute_scores(self._encode_features(X))

    @accept_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """Return ``score_samples(X) - offset_``, which is negative for an outlier."""
        self = take_snapshot(self)
        return self.score_samples(X) - self.offset_

    @accept_dask
    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for each outlier, and 1 for each inlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)
