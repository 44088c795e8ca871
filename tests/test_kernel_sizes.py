"""Kernels run without bounds checks, so they reject arguments whose sizes do not match."""

import re

import numpy as np
import pytest

from treefast import DecisionTreeClassifier, DecisionTreeRegressor
from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.predict import dispatch
from treefast._engine.predict.ensemble_predictor import EnsemblePredictor
from treefast._engine.support.thread_pool import ThreadPool
from treefast.baselines import (
    _column_statistics,
    _log_likelihood,
    _neighbor_heap,
    _optimizers,
    _ripper,
)
from treefast.ensemble.adaboost import _aggregation, _sample_weights
from treefast.inspection import _permutation_loss
from treefast.pruning import _validation_loss

X = np.arange(8.0).reshape(4, 2)
STUMP = DecisionTreeRegressor(max_depth=1).fit(X, [0, 0, 1, 1])
PREDICTOR, MATRIX = STUMP._predictor, FeatureMatrix(X)
CLASS_PREDICTOR = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])._predictor
ROWS = np.arange(4)


def ones(*shape, dtype=np.float64):
    return np.ones(shape, dtype)


def sum_losses(rows=ROWS, node_count=3):
    arguments = rows, ones(4, 1), ones(4), ones(node_count, 1)
    return _validation_loss.sum_losses(STUMP.tree_, MATRIX, *arguments, "squared_error", None, 1)


def measure_permuted_losses(weight_count=4, bounds=(0, 4), shifts=(1, 1)):
    predictions = _permutation_loss.get_leaf_values(PREDICTOR)[:, :, 0]
    arguments = predictions, X, ROWS, ones(4, 1), ones(weight_count), False
    with ThreadPool(1) as thread_pool:
        losses = _permutation_loss.PermutationLoss(PREDICTOR, *arguments)
        return losses.compute_increases(np.array(bounds), np.array(shifts), thread_pool, 0)


def make_heaps(query_width=2):
    codes = ones(4, 0, dtype=np.int32)
    return _neighbor_heap.NeighborHeaps((X, codes), (ones(4, query_width), codes), ones(2), 1)


def run_perceptron_epoch(order, plane_size):
    order, plane, lag = np.array(order, np.int32), ones(plane_size), ones(plane_size)
    return _optimizers.run_perceptron_epoch(X, ones(4), order, 1, 1, plane, lag, 0)


CASES = {
    "class code=4 must be in [0, 1]": lambda: _aggregation.sum_votes(4 * ones(1, 3), ones(1), 2),
    "class code=-1": lambda: _aggregation.sum_votes(-ones(1, 3), ones(1), 2),
    "weights.shape[0]=2 must equal predictions.shape[0]=1": lambda: _aggregation.sum_votes(
        ones(1, 3), ones(2), 2
    ),
    "weights.shape[0]=3 must be in [1, 2]": lambda: _aggregation.compute_weighted_medians(
        ones(2, 3), ones(3)
    ),
    "stop=5 must be in [0, 4]": lambda: EnsemblePredictor((PREDICTOR,)).predict_per_tree(
        MATRIX, 0, 5
    ),
    "value_size=2": lambda: EnsemblePredictor((CLASS_PREDICTOR,)).predict_per_tree(MATRIX, 0, 4),
    "predictions.shape[0]=2 must equal weights.shape[0]=3": lambda: (
        _sample_weights.sum_weights_by_correctness(ones(2), ones(3, dtype=np.int32), ones(3))
    ),
    "labels.shape[0]=2 must equal weights.shape[0]=3": lambda: (
        _sample_weights.update_sample_weights(ones(3), ones(2, dtype=np.int32), ones(3), 1, 1, 0)
    ),
    "weights.shape[0]=0": lambda: _sample_weights.count_draws(ones(0), ones(1) / 2),
    "X.shape[1]=3 must equal n_features=2": lambda: dispatch.find_leaves(
        (PREDICTOR,), ones(1, 3), 1
    ),
    "value_size=2 must equal": lambda: dispatch.average_values((PREDICTOR, CLASS_PREDICTOR), X, 1),
    "sums.shape[0]=3 must equal X.shape[0]=4": lambda: dispatch.add_values(
        (PREDICTOR,), X, 1, ones(3, 1)
    ),
    "leaves[1]=-1 must be in [0, 2]": lambda: dispatch.compute_decision_paths(
        STUMP.tree_, np.array([1, -1])
    ),
    "rows[3]=4": lambda: sum_losses(rows=ROWS + 1),
    "predictions.shape[0]=2 must equal tree.node_count=3": lambda: sum_losses(node_count=2),
    "weights.shape[0]=3 must equal rows.shape[0]=4": lambda: measure_permuted_losses(3),
    "bounds[1]=5": lambda: measure_permuted_losses(bounds=(0, 5)),
    "shifts[1]=4": lambda: measure_permuted_losses(shifts=(1, 4)),
    "coef.shape[0]=2": lambda: run_perceptron_epoch([0], 2),
    "order[0]=4": lambda: run_perceptron_epoch([4], 3),
    "velocity.shape[0]=2": lambda: _optimizers.apply_momentum_step(
        ones(3), ones(3), ones(2), 1, 1, 1
    ),
    "squares.shape[0]=2": lambda: _optimizers.apply_adam_step(*ones(3, 3), ones(2), 1, 1, 1, 1, 1),
    "len(labels)=3 must equal ranks.shape[1]=4": lambda: _ripper.FoilSearch(
        ones(2, 4, dtype=np.int32), ROWS[:2], ones(2) > 0, ones(4), ones(3, dtype=np.uint8), 0
    ),
    "labels.shape[0]=1": lambda: _ripper.drop_rules([], ones(2), ones(1, dtype=np.uint8), 1, 1),
    "scores.shape[0]=2 must equal means.shape[0]=3": lambda: _log_likelihood.subtract_squares(
        X, ones(3, 2), ones(3, 2), ones(2, 4)
    ),
    "entries.shape[0]=0": lambda: _log_likelihood.sum_entries(ones(0, 2), ROWS[None]),
    "inputs.shape[1]=1": lambda: _column_statistics.scale_rows(X, ones(2), ones(2), ones(4, 1)),
    "maximums.shape[0]=1": lambda: _column_statistics.update_min_max(X, ones(2), ones(1)),
    "groups[3]=3": lambda: _column_statistics.accumulate_sums(
        X, ROWS, ones(4), *ones(2, 2), *ones(2, 3, 2)
    ),
    "means.shape[0]=3": lambda: _column_statistics.accumulate_squares(
        X, ROWS, ones(4), *ones(2, 2), ones(3, 2), ones(4, 2)
    ),
    "pooled_mean.shape[0]=1": lambda: _column_statistics.finalize_means(*ones(2, 3, 2), ones(1)),
    "unit.shape[0]=1": lambda: _column_statistics.finalize_deviations(
        *ones(2, 3, 2), ones(2), ones(1), 0, 0
    ),
    "query_numbers.shape[1]=1": lambda: make_heaps(query_width=1),
    "points[3]=4": lambda: make_heaps().push_candidates(ROWS[:, None] + 1),
    "start=2": lambda: make_heaps().push_within_bounds(2, ones(4, 3, dtype=np.float32), ones(4), 1),
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_argument_and_its_value(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        CASES[message]()
