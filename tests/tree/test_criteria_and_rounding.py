"""Under every criterion and splitter, precision is preserved and weights act as row counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.inputs.test_precision import FEATURES
from tests.support.datasets import make_problem
from tests.support.estimators import (
    CART_TYPES,
    CRITERIA,
    REGRESSION_CRITERIA,
    assert_same_splits,
    make_noisy_dataset,
    make_tree,
    predict_outputs,
)

COLUMNS = ["real", ("number", 5), ("category", 5), ("ordered", 4)]


@pytest.mark.parametrize("name", FEATURES)
@pytest.mark.parametrize("estimator", CART_TYPES)
def test_the_random_splitter_separates_close_values(estimator, name):
    X, y = FEATURES[name][:, None], np.arange(len(FEATURES[name])) % 2
    assert_array_equal(estimator(splitter="random", random_state=0).fit(X, y).predict(X), y)


@pytest.mark.parametrize(("base", "step"), [(1e10, 1), (0, 1e-13), (1, 1e-13), (1e140, 1e140)])
@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
def test_a_small_step_in_the_target_is_found(criterion, base, step):
    X = np.arange(100.0)[:, None]
    y = base + step * (1 + (X[:, 0] >= 37))
    model = make_tree(criterion).fit(X, y)
    assert (model.get_n_leaves(), model.tree_.threshold[0]) == (2, 36.5)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
def test_a_constant_target_gives_one_leaf(criterion):
    X, _ = make_noisy_dataset()
    model = make_tree(criterion).fit(X, np.full(len(X), 0.1), np.abs(X[:, 0]))
    assert (model.get_n_leaves(), model.predict(X[:1])[0]) == (1, 0.1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_zero_deletes_a_row_and_an_integer_repeats_it(criterion, n_classes):
    problem = make_problem(
        criterion, 0, 300, COLUMNS, missing_fraction=0.1, weights="zero", n_classes=n_classes
    )
    assert_same_splits(problem.fit(), problem.repeat_by_weight().fit())


@pytest.mark.parametrize("scale", [1e-15, 0.1, 3, 1e15, 1e-300, 1e300])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_scale_of_weights_is_ignored(criterion, scale):
    problem = make_problem(
        criterion, 1, 200, COLUMNS, missing_fraction=0.1, weights="integer", n_classes=3
    )
    expected = problem.fit()
    problem.weights[:] *= scale
    scaled = problem.fit()
    assert_same_splits(scaled, expected)
    assert_allclose(scaled.feature_importances_, expected.feature_importances_)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_weights_may_span_thirty_orders(criterion):
    X, y = make_noisy_dataset()
    weights = np.random.default_rng(0).permutation(np.logspace(-15, 15, len(y)))
    model = make_tree(criterion).fit(X, y + 1, weights)
    assert (model.feature_importances_ >= 0).all()
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert np.isfinite(predict_outputs(model, X)).all()
    assert_allclose(model.predict(X), y + 1)


def test_rounding_does_not_order_categories_of_equal_mean():
    X, y, weights = [["a"], ["b"], ["c"], ["d"]], [0, 0, 0, 1], np.array([2, 6, 5, 7])
    plain, scaled = (
        make_tree("squared_error", min_samples_leaf=2).fit(X, y, weights * scale)
        for scale in (1, 0.1)
    )
    assert_same_splits(scaled, plain)
