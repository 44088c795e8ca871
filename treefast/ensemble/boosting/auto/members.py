"""Creates the boosters that the search compares, and those that the final model averages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.growth.tree_params import TreeParams
from treefast._engine.hist.bin_mapper import find_bin_thresholds
from treefast._engine.hist.binned_matrix import BinnedMatrix
from treefast._engine.support.thread_pool import ThreadPool
from treefast.data.cross_validation import compute_stratified_ranks
from treefast.data.feature_matrix import replace_columns
from treefast.data.training_set import get_weights
from treefast.ensemble.boosting.auto.candidates import Candidate
from treefast.ensemble.boosting.auto.target_encoding import (
    N_INNER_FOLDS,
    TargetEncoding,
    find_encoded_features,
    fit_target_encoding,
)
from treefast.ensemble.boosting.booster import Booster
from treefast.ensemble.boosting.datasets import BoostingDataset, FitInput
from treefast.ensemble.boosting.histogram import MIN_LEAF_HESSIAN
from treefast.ensemble.boosting.learners import HistogramRoundLearner, Regularization
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.stages import Stages
from treefast.tree.learner import BinnedLearner, count_categories

MAX_BINS = 255
MAX_STATISTIC_BINS = 64
MAX_ENCODED_OUTPUTS = 10
L2_ROWS = 3.0


class BinnedFeatures(NamedTuple):
    """The training matrix of a booster, and the validation set in the same features."""

    matrix: BinnedMatrix
    validation: FitInput | None
    encoding: TargetEncoding | None


@dataclass
class MemberFactory:
    """What the boosters of one fit share. The mean weight of `training` must be 1."""

    training: FitInput
    validation: FitInput | None
    groups: np.ndarray | None
    make_loss: Callable[[], Loss]
    monotonic_cst: np.ndarray | None
    thread_pool: ThreadPool

    def __post_init__(self) -> None:
        data, loss = self.training.data, self.make_loss()
        self.initial_stages = Stages(loss.link, loss.compute_baseline(data, self.training.offset))
        dataset = self.create_dataset(self.training, None, loss, self.thread_pool)
        self._hessian_units = loss.compute_hessian_units(dataset, self.initial_stages.baseline)
        self._n_categories = count_categories(data.schema, is_multiway=False)
        X = FeatureMatrix(data.X)
        self._feature_bins = self._find_bins(X, self._n_categories, MAX_BINS)
        self.is_constant = all(len(thresholds) <= 1 for thresholds, _ in self._feature_bins)
        matrix = BinnedMatrix(X, self._n_categories, self._feature_bins, self.thread_pool)
        self.original_features = BinnedFeatures(matrix, self.validation, None)
        has_categories = bool(find_encoded_features(data.X, self._n_categories))
        self.allows_target_means = has_categories and loss.n_outputs <= MAX_ENCODED_OUTPUTS
        if self.allows_target_means:
            self._pairs = _compute_initial_pairs(loss, dataset)

    def create_dataset(
        self, source: FitInput, is_validation: np.ndarray | None, loss: Loss, pool: ThreadPool
    ) -> BoostingDataset:
        """Return `source` with the raw predictions before round one."""
        values = np.repeat(self.initial_stages.baseline[:, None], len(source.data.y), axis=1)
        if source.offset is not None:
            values += source.offset.T
        return BoostingDataset(source, is_validation, loss.kind, values, pool)

    def _find_bins(self, X: FeatureMatrix, n_categories: np.ndarray, max_bins: int) -> list:
        weights = self.training.data.weights
        feature_bins = find_bin_thresholds(
            X, n_categories, self.thread_pool, max_bins, weights=weights, drop_singletons=True
        )
        assert feature_bins is not None
        return feature_bins

    def encode_features(self, is_validation: np.ndarray | None, seed: int) -> BinnedFeatures:
        """Return the features with target means, which no row of `is_validation` affects."""
        data, validation = self.training.data, self.validation
        n_rows = len(data.y)
        ranks = compute_stratified_ranks(np.ones(n_rows), None, self.groups, seed % 2**32)[0]
        rows = np.arange(n_rows) if is_validation is None else np.flatnonzero(~is_validation)
        encoding, columns = fit_target_encoding(
            data.X, self._n_categories, self._pairs, rows, ranks % N_INNER_FOLDS
        )
        n_added = len(encoding.sources) - len(self._n_categories)
        n_categories = np.pad(self._n_categories, (0, n_added))
        n_categories[list(columns)] = 0
        statistic_bins = self._find_bins(
            FeatureMatrix(list(columns.values())), n_categories[list(columns)], MAX_STATISTIC_BINS
        )
        bins = dict(enumerate(self._feature_bins)) | dict(zip(columns, statistic_bins, strict=True))
        X = FeatureMatrix(replace_columns(data.X, columns))
        matrix = BinnedMatrix(X, n_categories, list(bins.values()), self.thread_pool)
        if validation is not None:
            X_val = replace_columns(validation.data.X, encoding.encode_features(validation.data.X))
            validation = replace(validation, data=replace(validation.data, X=X_val))
        return BinnedFeatures(matrix, validation, encoding)

    def create_booster(
        self,
        candidate: Candidate,
        features: BinnedFeatures,
        is_validation: np.ndarray | None,
        seed: int,
        thread_pool: ThreadPool,
    ) -> Booster:
        loss, matrix, monotonic_cst = self.make_loss(), features.matrix, self.monotonic_cst
        if monotonic_cst is not None:
            monotonic_cst = np.pad(monotonic_cst, (0, matrix.n_features - len(monotonic_cst)))
        tree_params = TreeParams(
            max_leaves=candidate.max_leaf_nodes,
            min_leaf_rows=candidate.min_samples_leaf,
            needs_gain=True,
            monotonic_cst=monotonic_cst,
            category_penalty=1.0,
        )
        learner_by_unit = {
            unit: BinnedLearner(
                matrix,
                tree_params,
                Regularization(
                    0, L2_ROWS * unit, 0, MIN_LEAF_HESSIAN * unit
                ).create_histogram_params(
                    feature_fraction=candidate.max_features,
                    has_random_thresholds=candidate.has_random_thresholds,
                    max_value=loss.max_step,
                ),
            )
            for unit in set(self._hessian_units)
        }
        learners = [learner_by_unit[unit] for unit in self._hessian_units]
        dataset = self.create_dataset(self.training, is_validation, loss, thread_pool)
        learner = HistogramRoundLearner(loss, dataset, learners[0], monotonic_cst, learners)
        validation_set = None
        if features.validation is not None:
            validation_set = self.create_dataset(features.validation, None, loss, thread_pool)
        return Booster(learner, validation_set, self.initial_stages, seed)


def _compute_initial_pairs(loss: Loss, dataset: BoostingDataset) -> np.ndarray:
    """Return the weighted gradients and hessians before round one: (n_outputs, 2, n_rows).

    The gradient of a robust loss is little more than a sign, so the residual's rank replaces it.
    Several quantiles of one target have the same ranks.
    """
    loss.update_from_predictions(dataset)
    loss.prepare_round(dataset, None)
    pairs = np.empty((1 if loss.link == "sorted" else loss.n_outputs, 2, len(dataset.y)))
    for output, output_pairs in enumerate(pairs):
        each, index = dataset.get_output(output)
        output_pairs[:] = each.predictions.compute_gradient_pairs(index, dataset.thread_pool).T
        if loss.needs_leaf_update:
            output_pairs[0] = rankdata(each.residuals)
    return pairs * get_weights(dataset.data)
