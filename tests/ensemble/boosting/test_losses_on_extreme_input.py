"""Extreme and invalid input under every loss, in training and validation sets."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.ensemble.boosting.boosters import (
    REGRESSION_LOSSES,
    assert_same_model,
    make_booster,
    make_mixed_data,
    make_numeric_data,
    make_target,
    parametrize_loss,
    parametrize_search,
    predict_raw,
)

pytestmark = parametrize_search


@pytest.mark.parametrize(("base", "step"), [(1e10, 1), (0, 1e-13), (1e140, 1e140), (0, 1e-200)])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES[:5])
def test_a_small_step_in_the_target_is_found(search, loss, base, step):
    X = np.repeat(np.arange(10.0), 20)[:, None]
    y = base + step * (X[:, 0] > 3)
    model = make_booster(search, loss, 20, learning_rate=0.5).fit(X, y)
    assert_allclose(model.predict(X), y, rtol=0, atol=step / 100)


@pytest.mark.parametrize("scale", [1e-13, 1e13])
def test_early_stopping_ignores_the_unit_of_the_target(search, scale):
    X, y, _ = make_numeric_data()
    options = {"n_iter_no_change": 3} | ({"tol": 0} if search == "exact" else {})
    plain, scaled = (
        make_booster(search, n_rounds=12, **options).fit(X, y * each) for each in (1, scale)
    )
    assert_allclose(scaled.predict(X) / scale, plain.predict(X), atol=1e-9)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_a_constant_target_gives_single_leaves(search, loss):
    X, _, weights = make_numeric_data()
    model = make_booster(search, loss).fit(X, np.full(len(X), 0.1), weights)
    assert {tree.n_leaves for tree in model.stages_.trees} == {1}
    assert_allclose(model.predict(X), 0.1, rtol=1e-15)


@parametrize_loss
def test_zero_deletes_a_row_and_an_integer_repeats_it(search, loss):
    X, y, _ = make_mixed_data(loss, n_categories=8)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted, repeated = make_booster(search, loss).fit(X, y, counts), make_booster(search, loss)
    assert_allclose(
        predict_raw(weighted, X), predict_raw(repeated.fit(X.iloc[rows], y[rows]), X), atol=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson", "log_loss", "multiclass"])
@pytest.mark.parametrize("scale", [1e-300, 1e-15, 1e15, 1e300])
def test_the_scale_of_weights_is_ignored(search, loss, scale):
    X, y, weights = make_mixed_data(loss)
    plain, scaled = (make_booster(search, loss).fit(X, y, weights * each) for each in (1, scale))
    assert_allclose(predict_raw(scaled, X), predict_raw(plain, X), atol=1e-9)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_equal_fractional_weights_are_no_weights(search, loss):
    X, y, _ = make_numeric_data()
    weighted = make_booster(search, loss).fit(X, y, np.full(len(y), 1e-15))
    assert_allclose(weighted.predict(X), make_booster(search, loss).fit(X, y).predict(X), atol=1e-9)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES[:4])
def test_maximum_targets_with_large_weights(search, loss):
    X, y, weights = make_numeric_data()
    plain = make_booster(search, loss).fit(X, y, weights)
    huge = make_booster(search, loss).fit(X, y * 2.0**490, weights * 2.0**160)
    assert huge.score(X, y * 2.0**490) == pytest.approx(plain.score(X, y), abs=0.05)
    assert huge.feature_importances_.sum() == pytest.approx(1)


@parametrize_loss
def test_weights_over_thirty_orders_of_magnitude(search, loss):
    X, y, _ = make_mixed_data(loss)
    weights = 10 ** np.random.default_rng(0).uniform(-15, 15, len(y))
    model = make_booster(search, loss, subsample=0.7).fit(X, y, weights)
    assert np.isfinite(predict_raw(model, X)).all()
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_a_scorer_reads_any_frame(search, convert):
    X, y, weights = make_mixed_data("log_loss")
    X = X.assign(size=pd.to_datetime(X["size"].astype(int), unit="D"), shop=X.shop.astype(object))
    weights[::9] = 0
    options = {"n_iter_no_change": 5} | ({"scoring": "roc_auc"} if search == "histogram" else {})
    model, expected = (
        make_booster(search, "log_loss", **options).fit(each, y, weights)
        for each in (convert(X), X)
    )
    assert_array_equal(predict_raw(model, X), predict_raw(expected, convert(X)))
    assert_array_equal(model.validation_score_, expected.validation_score_)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "n_categories"),
    [
        ("squared_error", 200),
        ("log_loss", 200),
        ("absolute_error", 200),
        ("absolute_error", 10_000),
    ],
)
def test_an_id_column_barely_increases_the_error(search, loss, n_categories):
    X, y, _ = make_numeric_data(loss, 20_000)
    ids = pd.Categorical(np.random.default_rng(1).integers(n_categories, size=len(y)))
    X = pd.DataFrame(X, columns=list("abcd"))

    def error(X, **options):
        model = make_booster(search, loss, 25, learning_rate=0.3, max_depth=4, **options)
        return np.mean((model.fit(X[:10_000], y[:10_000]).predict(X[10_000:]) - y[10_000:]) ** 2)

    without = error(X)
    assert error(X.assign(id=ids)) < 1.04 * without
    assert n_categories == 200 or error(X.assign(id=ids), category_penalty=0) > 1.2 * without


@parametrize_loss
@pytest.mark.parametrize("n_rows", [1, 30])
def test_one_row_or_one_class(search, loss, n_rows):
    X = np.arange(n_rows)[:, None]
    model = make_booster(search, loss).fit(X, [7] * n_rows)
    assert_allclose(model.predict(-X), 7)
    assert_array_equal(model.feature_importances_, [0])


@parametrize_loss
def test_a_pickle_predicts_the_same_and_can_warm_start(search, loss):
    X, y, _ = make_mixed_data(loss)
    model = make_booster(search, loss, warm_start=True).fit(X, y)
    size, expected = len(pickle.dumps(model)), predict_raw(model, X)
    getattr(model, "estimators_", None)
    assert len(pickle.dumps(model)) <= size + 100
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(predict_raw(loaded, X), expected)
    assert_same_model(loaded.fit(X, y), model)


@pytest.mark.parametrize(
    ("loss", "change", "message"),
    [
        ("squared_error", {"X_val": [[0]]}, "y_val"),
        ("squared_error", {"X_val": [[0, 1]], "y_val": [0]}, "features"),
        ("log_loss", {"X_val": [[0]], "y_val": [9]}, "y_val"),
        ("exponential", {}, "binary"),
        ("poisson", {"y": [-1, 1, 2]}, "negative"),
        ("poisson", {"y": [0, 0, 0]}, "not positive"),
        ("poisson", {"X_val": [[0]], "y_val": [-1]}, "y_val"),
        ("gamma", {"y": [0, 1, 2]}, "positive"),
        ("gamma", {"X_val": [[0]], "y_val": [0]}, "y_val"),
    ],
)
def test_invalid_data_is_rejected(search, loss, change, message):
    with pytest.raises(ValueError, match=message):
        make_booster(search, loss).fit(**{"X": [[0], [1], [2]], "y": [1, 2, 3]} | change)


@parametrize_loss
@pytest.mark.parametrize("rate", [50, 1e300])
def test_a_fit_that_diverges_raises_or_stays_finite(search, loss, rate):
    X, signal, _ = make_numeric_data(n_rows=100)
    model = make_booster(search, loss, 200, learning_rate=rate)
    try:
        model.fit(X, make_target(loss, signal))
    except ValueError as error:
        assert "learning rate" in str(error)  # noqa: PT017
    else:
        assert np.isfinite(model._raw_predict(X)).all()
