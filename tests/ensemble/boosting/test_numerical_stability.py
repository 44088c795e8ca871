"""Rare classes, isolated values, tied gains and concurrent refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, xlogy
from sklearn.base import clone

from tests.ensemble.boosting.boosters import (
    assert_same_model,
    make_booster,
    make_numeric_data,
    parametrize_search,
)
from treefast import HistGradientBoostingClassifier
from treefast.data import Schema


@parametrize_search
@pytest.mark.parametrize("loss", ["log_loss", "multiclass", "poisson"])
def test_a_rare_class_is_predicted_better_than_by_a_constant(search, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 3)).round(2)
    probabilities = expit(1.2 * X[:, 0] - 6.5)
    is_rare = rng.random(len(X)) < probabilities
    y = np.where(is_rare, 1, 2 * (X[:, 1] > 0) * (loss == "multiclass"))
    model = make_booster(search, loss, 25).fit(X[:20_000], y[:20_000])
    predicted = getattr(model, "predict_proba", model.predict)(X[20_000:])
    predicted = predicted if loss == "poisson" else predicted[:, 1]

    def compute_loss(values):
        expected = probabilities[20_000:]
        if loss == "poisson":
            return np.mean(values - xlogy(expected, values))
        return -np.mean(xlogy(expected, values) + xlogy(1 - expected, 1 - values))

    assert compute_loss(predicted) < compute_loss(is_rare.mean())


@parametrize_search
def test_a_separable_rare_class_is_learned_in_few_rounds(search):
    X = np.arange(10_000)[:, None] // 30
    y = X[:, 0] == 0
    assert_array_equal(make_booster(search, "log_loss", 10).fit(X, y).predict(X), y)


@parametrize_search
def test_a_skewed_gamma_target_is_predicted_better_than_by_a_constant(search):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 3)).round(2)
    means = np.exp(X[:, 0])
    y = rng.gamma(0.1, means[:5000] / 0.1)
    predicted = make_booster(search, "gamma", 30).fit(X[:5000], y).predict(X[5000:])
    loss, constant_loss = (np.mean(np.log(p) + means[5000:] / p) for p in (predicted, y.mean()))
    assert loss < constant_loss


@pytest.mark.parametrize("sentinels", [[-9999], [9999], [-9999, -999, -1], [500.25], [998.5]])
@pytest.mark.parametrize("kind", ["continuous", "integer", "weighted", "sparse"])
def test_an_isolated_value_gets_its_own_bin(sentinels, kind):
    values = np.random.default_rng(0).uniform(0, 1000, 100_000)
    if kind == "integer":  # Each of the other values is as frequent as a sentinel.
        values = np.where(values < 500, values // 1 - 100, values // 1 + 100)
        sentinels = [value if abs(value) > 998.5 else 500.25 for value in sentinels]
    if kind == "sparse":
        values[10_000:] = 0
    values[: 100 * len(sentinels)] = np.repeat(sentinels, 100)
    weights = None
    if kind == "weighted":
        values, weights = np.unique(values[:20_000], return_counts=True)
    X = np.column_stack([values, np.zeros(len(values))])
    y = 1.0 * (values == sentinels[-1])
    model = make_booster("histogram", n_rounds=1, learning_rate=1)
    model.fit(csr_array(X) if kind == "sparse" else X, y, weights)
    assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("seed", [8, 16, 20])
def test_integer_weights_equal_repeated_rows_with_three_classes(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 4))
    y = np.digitize(X[:, 0] + 50 * rng.normal(size=150), [-0.5, 0.5])
    weights = rng.integers(3, size=150)
    model = HistGradientBoostingClassifier(min_samples_leaf=1, max_iter=25)
    expected = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    assert_allclose(model.fit(X, y, weights).predict_proba(X), expected, atol=1e-8)


def test_sparse_and_dense_input_give_the_same_exact_booster():
    rng = np.random.default_rng(11)
    X = rng.normal(size=(2500, 8)) * (rng.random((2500, 8)) < 0.05)
    y = (X[:, 0] + X[:, 1] - X[:, 2] > 0) ^ (rng.random(2500) < 0.003)
    model = make_booster("exact", "log_loss", 500)
    assert_same_model(clone(model).fit(csr_array(X), y), model.fit(X, y))


@parametrize_search
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "decision_function", "staged_predict_proba"]
)
def test_a_refit_during_a_prediction_does_not_change_it(search, method, monkeypatch):
    X, y, _ = make_numeric_data("log_loss")
    model = make_booster(search, "log_loss").fit(X, y)
    expected = list(getattr(model, method)(X))
    encode = Schema.encode

    def refit_and_encode(schema, *arguments, **keywords):
        monkeypatch.undo()
        model.fit(X, make_numeric_data("multiclass")[1] + 5)
        return encode(schema, *arguments, **keywords)

    monkeypatch.setattr(Schema, "encode", refit_and_encode)
    assert_array_equal(list(getattr(model, method)(X)), expected)
    assert len(model.classes_) == 3
