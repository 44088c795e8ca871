"""The best round, the units of `tol`, and warm starts after early stopping."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.ensemble.boosting.boosters import (
    REGRESSION_LOSSES,
    assert_same_model,
    get_round_parameter,
    make_booster,
    make_numeric_data,
    parametrize_loss,
    parametrize_search,
)
from tests.persistence.test_old_files import FIXTURE_DIRECTORY, load_fixture
from treefast import load, save


@parametrize_search
@pytest.mark.parametrize("n_iter_no_change", [10, 100])
def test_the_model_ends_at_the_best_round(search, n_iter_no_change):
    X, y, _ = make_numeric_data(n_rows=200)
    y = y + np.random.default_rng(0).normal(size=200)
    X_val, y_val, _ = make_numeric_data(seed=1)
    complete = make_booster(search, n_rounds=60, learning_rate=0.5).fit(X, y)
    errors = [np.mean((y_val - values) ** 2) for values in complete.staged_predict(X_val)]
    best_round = np.argmin(errors) + 1
    model = make_booster(search, n_rounds=60, learning_rate=0.5, n_iter_no_change=n_iter_no_change)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    assert complete.best_iteration_ == 60
    assert model.best_iteration_ == best_round < len(model.curves_.points) - 1
    assert_same_model(
        model, complete.set_params(**get_round_parameter(search, best_round)).fit(X, y)
    )
    assert len(model.estimators_) == len(list(model.staged_predict(X))) == best_round
    assert (model.n_estimators_ if search == "exact" else model.n_iter_) == best_round
    assert len(model.validation_score_) == best_round + (search == "histogram")
    factor = 1 if search == "exact" else -0.5
    assert model.validation_score_[-1] == pytest.approx(factor * min(errors))


@parametrize_search
def test_the_huber_validation_loss_uses_the_limit_of_the_validation_errors(search):
    X, y, _ = make_numeric_data()
    X_val, y_val, _ = make_numeric_data(n_rows=101, seed=1)
    model = make_booster(search, "huber", 30, learning_rate=0.5).fit(X, y, X_val=X_val, y_val=y_val)
    errors = abs(y_val - model.predict(X_val))
    slopes = errors.clip(max=np.quantile(errors, 0.8, method="inverted_cdf"))
    expected = np.mean(slopes * (errors - slopes / 2))
    assert abs(model.validation_score_[-1]) == pytest.approx(expected)


def assert_scale_invariant(model, loss):
    X, y, _ = make_numeric_data(loss)
    expected = clone(model).fit(X, y)
    assert 5 < len(expected.curves_.points) < 100
    for scale in 2.0**-20, 2.0**20:
        model.fit(X, scale * y)
        assert len(model.curves_.points) == len(expected.curves_.points)
        assert_allclose(model.predict(X) / scale, expected.predict(X), rtol=1e-7)


@parametrize_search
@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_early_stopping_ignores_the_scale_of_y(search, loss):
    model = make_booster(search, loss, 100, learning_rate=0.3, n_iter_no_change=3, tol=1e-2)
    assert_scale_invariant(model, loss)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_early_stopping_by_a_scorer_ignores_the_scale_of_y(scoring):
    options = {"learning_rate": 0.5, "n_iter_no_change": 3, "tol": 1e-2, "scoring": scoring}
    assert_scale_invariant(make_booster("histogram", n_rounds=100, **options), "squared_error")


def assert_warm_start_equals_one_fit(search, loss, **options):
    X, y, weights = make_numeric_data(loss, 200)
    expected = make_booster(search, loss, 60, learning_rate=0.8, **options).fit(X, y, weights)
    last_round = len(expected.curves_.points) - 1
    assert last_round < 60
    model = make_booster(search, loss, learning_rate=0.8, warm_start=True, **options)
    for count in sorted({1, max(last_round - 1, 1), last_round, last_round + 1, 60}):
        model.set_params(**get_round_parameter(search, count)).fit(X, y, weights)
    assert_same_model(model, expected)
    assert_array_equal(model.curves_.points, expected.curves_.points)


@pytest.mark.slow
@parametrize_search
@parametrize_loss
@pytest.mark.parametrize("n_iter_no_change", [1, 4])
def test_a_warm_start_after_early_stopping_equals_one_fit(search, loss, n_iter_no_change):
    options = {"n_iter_no_change": n_iter_no_change, "subsample": 0.7, "tol": 0.01}
    assert_warm_start_equals_one_fit(search, loss, **options)


@pytest.mark.parametrize("subsample", [0.7, 1.0])
def test_a_warm_start_that_monitors_the_training_loss_equals_one_fit(subsample):
    options = {"n_iter_no_change": 2, "tol": 0.2, "validation_fraction": None}
    assert_warm_start_equals_one_fit("histogram", "squared_error", subsample=subsample, **options)


@parametrize_search
def test_members_keep_the_parameters_that_they_were_grown_with(search, tmp_path):
    X, y, _ = make_numeric_data("multiclass")
    model = make_booster(search, "multiclass", 2, max_depth=1, warm_start=True).fit(X, y)
    model.set_params(max_depth=4, **get_round_parameter(search, 3)).fit(X, y).set_params(
        max_depth=9
    )
    save(model, tmp_path / "model")
    for restored in model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert [tree.max_depth for tree in restored.estimators_.flat] == [1] * 6 + [4] * 3


@pytest.mark.parametrize("suffix", [".treefast", ".pickle"])
@pytest.mark.parametrize("name", ["stopped_exact_booster", "stopped_histogram_booster"])
def test_a_format_1_booster_keeps_all_its_rounds(name, suffix):
    model = load_fixture(FIXTURE_DIRECTORY / "format-1-v0.2.0" / f"{name}{suffix}")
    assert model.best_iteration_ == len(model.estimators_) == len(model.curves_.points) - 1
    assert model.estimators_[0, 0].max_depth == model.max_depth


@parametrize_search
def test_a_pipeline_routes_the_validation_set_under_auto_requests(search):
    X, y, _ = make_numeric_data()
    X_val, y_val, _ = make_numeric_data(seed=1)
    with sklearn.config_context(enable_metadata_routing=True, enable_metadata_auto_requests=True):
        pipeline = make_pipeline(StandardScaler(), make_booster(search))
        pipeline.fit(X, y, X_val=X_val, y_val=y_val)
    factor = 1 if search == "exact" else -0.5
    expected = factor * np.mean((y_val - pipeline.predict(X_val)) ** 2)
    assert pipeline[-1].validation_score_[-1] == pytest.approx(expected)
