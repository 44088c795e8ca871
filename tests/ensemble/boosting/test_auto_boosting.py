"""AutoBoosting: what it chooses, what it reports, and the options that it takes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.callback import ScoringMonitor
from sklearn.metrics import mean_pinball_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import treefast
from treefast import AutoBoostingClassifier, AutoBoostingRegressor
from treefast.ensemble.boosting.auto.search import choose_weights


def make_dataset(n_rows=600, seed=0, n_shops=40):
    """Return X, the noise-free signal, and standard normal noise."""
    rng = np.random.default_rng(seed)
    shops, X = rng.integers(n_shops, size=n_rows), rng.normal(size=(n_rows, 3))
    effects = np.random.default_rng(0).normal(size=n_shops)
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + effects[shops]
    X[rng.random(n_rows) < 0.1, 2] = np.nan
    frame = pd.DataFrame(X, columns=list("abc")).assign(shop=[f"s{shop}" for shop in shops])
    return frame, signal, rng.normal(size=n_rows)


def fit_regressor(X, y, *, max_iter=1500, loss="squared_error", **arguments):
    return AutoBoostingRegressor(loss, max_iter=max_iter, random_state=0).fit(X, y, **arguments)


def compute_squared_error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.mark.slow
@parametrize_with_checks(
    [AutoBoostingClassifier(max_iter=6), AutoBoostingRegressor(max_iter=6)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Repeated rows fall in different folds."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_the_model_beats_the_default_booster_and_its_score_is_not_optimistic():
    X, signal, noise = make_dataset(1500)
    X_test, test_signal, test_noise = make_dataset(5000, seed=1)
    model = fit_regressor(X, signal + noise)
    default = treefast.HistGradientBoostingRegressor().fit(X, signal + noise)
    errors = [compute_squared_error(each, X_test, test_signal) for each in (model, default)]
    assert errors[0] < 0.7 * errors[1]
    assert 0 < model.score(X_test, test_signal + test_noise) - model.oof_score_ < 0.08
    # Every row is held out once, so the loss and R² determine each other.
    assert 2 * model.oof_loss_ / np.var(signal + noise) == pytest.approx(1 - model.oof_score_)


@pytest.mark.slow
def test_candidates_describe_the_trees():
    X, signal, noise = make_dataset()
    model = fit_regressor(X, signal + noise)
    table = pd.DataFrame(model.candidates_)
    assert table.weight.sum() == pytest.approx(1)
    assert table.n_iter.sum() == model.n_iter_ == len(model.estimators_)
    assert_array_equal(table.n_iter > 0, table.weight > 0)
    expected_rates = np.repeat(table.weight * table.learning_rate, table.n_iter)
    assert sorted(model.stages_.rates) == sorted(expected_rates)
    assert model.oof_loss_ <= table.oof_loss.min()
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.slow
def test_noise_gets_few_rounds_and_signal_many():
    X, signal, noise = make_dataset()
    on_noise, on_signal = fit_regressor(X, noise), fit_regressor(X, signal)
    assert 10 * on_noise.n_iter_ < on_signal.n_iter_
    assert on_noise.predict(make_dataset(seed=1)[0]).std() < 0.15
    assert on_noise.oof_score_ < 0.02


def test_weights_mix_candidates_whose_errors_cancel():
    predictions = [np.array([error]) for error in (5.0, -2.0, 3.0)]
    weights = choose_weights(predictions, lambda mean: abs(mean[0]))
    assert weights @ np.ravel(predictions) == pytest.approx(0, abs=0.21)
    assert weights[1] >= 0.6


@pytest.mark.slow
def test_an_identifier_is_harmless_and_small_categories_are_used():
    X, signal, noise = make_dataset(4000, n_shops=500)
    X_test, test_signal, _ = make_dataset(4000, seed=1, n_shops=500)
    error = compute_squared_error(fit_regressor(X, signal + noise), X_test, test_signal)
    assert error < 0.3  # The shops' variance is 1, and 1/9 of it cannot be estimated from 8 rows.
    rng = np.random.default_rng(0)
    for n_ids in 4000, 10**9:
        X["id"], X_test["id"] = np.char.add("u", rng.integers(n_ids, size=(2, 4000)).astype(str))
        X_test.loc[:2000, "id"] = X.id
        with_id = compute_squared_error(fit_regressor(X, signal + noise), X_test, test_signal)
        assert 1 + with_id < 1.03 * (1 + error)


@pytest.mark.slow
def test_groups_keep_the_search_from_memorizing_them():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X, y = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    assert fit_regressor(X, y, max_iter=60).oof_score_ > 0.9
    weights = np.arange(600) >= 15
    assert fit_regressor(X, y, groups=groups.astype(str), sample_weight=weights).oof_score_ < 0.1


@pytest.mark.slow
def test_a_validation_set_decides_the_rounds():
    X, signal, noise = make_dataset()
    X_val, validation_signal, _ = make_dataset(seed=1)
    model = fit_regressor(X, signal + noise, X_val=X_val, y_val=validation_signal)
    assert model.oof_score_ == pytest.approx(model.score(X_val, validation_signal), abs=0.05)
    opposed = fit_regressor(X, signal + noise, X_val=X_val, y_val=-validation_signal)
    assert opposed.oof_score_ < 0
    assert 5 * opposed.n_iter_ < model.n_iter_


def compute_squared_error_derivatives(y, raw):
    return raw - y, 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "loss",
    ["absolute_error", "huber", "poisson", "gamma", "tweedie", compute_squared_error_derivatives],
)
def test_every_loss_learns_the_signal_in_any_units(loss):
    X, signal, noise = make_dataset()
    y = np.exp((signal + noise / 2) / 4)
    model, scaled = (fit_regressor(X, y * unit, loss=loss, max_iter=30) for unit in (1, 2.0**-30))
    X_test, test_signal, _ = make_dataset(seed=1)
    assert model.score(X_test, np.exp(test_signal / 4)) > 0.8
    assert scaled.score(X_test, np.exp(test_signal / 4) * 2.0**-30) > 0.8


@pytest.mark.slow
def test_quantiles_cover_their_fractions():
    X, signal, noise = make_dataset(2000)
    X_test, test_signal, test_noise = make_dataset(3000, seed=1)
    model = AutoBoostingRegressor("quantile", quantile=[0.2, 0.8], max_iter=60, random_state=0)
    predicted, y_test = model.fit(X, signal + noise).predict(X_test), test_signal + test_noise
    assert_allclose((y_test[:, None] < predicted).mean(axis=0), [0.2, 0.8], atol=0.07)
    ideal = mean_pinball_loss(y_test, test_signal + 0.8416, alpha=0.8)
    assert mean_pinball_loss(y_test, predicted[:, 1], alpha=0.8) < 1.15 * ideal


@pytest.mark.slow
def test_an_offset_is_added_to_the_scores():
    X, signal, noise = make_dataset()
    offset = np.round(100 * noise)
    y = np.round(64 * signal) / 64  # So that the offset is added and subtracted exactly.
    shifted = fit_regressor(X, y + offset, offset=offset, max_iter=20)
    expected = fit_regressor(X, y, max_iter=20).predict(X)
    assert_allclose(shifted.predict(X, offset=offset) - offset, expected, atol=0.2)
    with pytest.raises(ValueError, match="fitted with an offset"):
        shifted.predict(X)


@pytest.mark.slow
def test_monotonic_constraints_hold():
    X, signal, noise = make_dataset()
    model = AutoBoostingRegressor(monotonic_cst={"a": 1, "b": -1}, max_iter=60, random_state=0)
    model.fit(X, signal + noise)
    for name, direction in model.monotonic_cst.items():
        curves = [model.predict(X.assign(**{name: value})) for value in np.linspace(-3, 3, 40)]
        assert (direction * np.diff(curves, axis=0) >= -1e-12).all()
    assert model.oof_score_ > 0.4


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_do_not_change_the_model(n_classes):
    X, signal, noise = make_dataset(20_000)
    y = pd.qcut(signal + noise, n_classes, labels=False)
    first, *others = (
        AutoBoostingClassifier(max_iter=4, random_state=0, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2, 9)
    )
    for other in others:
        assert other.candidates_ == first.candidates_
        assert_array_equal(other.decision_function(X), first.decision_function(X))


def test_thirty_rows_and_a_class_of_one_row():
    X, signal, _ = make_dataset(30)
    y = np.where(X.a > 0, "up", "down").astype(object)
    y[0] = "rare"
    model = AutoBoostingClassifier(max_iter=20, random_state=0).fit(X, y)
    assert model.classes_.tolist() == ["down", "rare", "up"]
    assert model.oof_score_ > 0.8
    assert fit_regressor(X, signal, max_iter=20).oof_score_ > 0


def test_without_held_out_rows_there_is_no_score():
    model = AutoBoostingClassifier(max_iter=20, random_state=0).fit(
        [[0], [1], [2]], ["a", "b", "c"]
    )
    assert np.isnan([model.oof_score_, model.oof_loss_]).all()
    assert model.predict([[0], [1], [2]]).tolist() == ["a", "b", "c"]


@pytest.mark.slow
@pytest.mark.parametrize(("base", "step"), [(1e10, 1), (1, 1e-13), (0, 1e-200)])
def test_a_small_step_in_the_target_is_found(base, step):
    X = np.arange(400)[:, None] % 10 + 16_777_216
    y = base + step * (X[:, 0] > 16_777_219)
    assert_allclose(fit_regressor(X, y, max_iter=60).predict(X), y, rtol=0, atol=step / 20)


def test_sparse_input_with_categories_gives_the_same_model():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(20, size=300), rng.normal(size=(300, 5)) * (rng.random((300, 5)) < 0.1)]
    y = X[:, 0] % 3 + X[:, 1] + rng.normal(size=300)
    model = AutoBoostingRegressor(max_iter=6, categorical_features=[0], random_state=0)
    expected = model.fit(X, y).predict(X)
    assert any(each["has_target_means"] and each["weight"] for each in model.candidates_)
    assert_allclose(model.fit(sparse.csr_array(X), y).predict(X), expected, atol=1e-9)


def test_shap_values_add_up():
    X, signal, noise = make_dataset()
    model = fit_regressor(X, signal + noise, max_iter=8)
    explanation = treefast.shap_values(model, X[:50])
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(X[:50]))


def test_verbose_shows_both_phases(capsys):
    X, signal, _ = make_dataset(50)
    AutoBoostingRegressor(max_iter=2).fit(X, signal)
    assert capsys.readouterr().err == ""
    AutoBoostingRegressor(max_iter=2, verbose=1).fit(X, signal)
    output = capsys.readouterr().err
    assert "search" in output
    assert "100%" in output.partition("refit")[2]


@pytest.mark.parametrize("used_categories", [["b", "d"], [None]])
def test_unused_categories_do_not_change_the_model(used_categories):
    X, signal, _ = make_dataset(200)
    values = np.random.default_rng(0).choice(used_categories, len(X))
    declared = X.assign(kind=pd.Categorical(values, list("abcde")))
    used = declared.assign(kind=declared["kind"].cat.remove_unused_categories())
    actual, expected = (
        fit_regressor(each, signal, max_iter=10).predict(each) for each in (declared, used)
    )
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("estimator_class", [AutoBoostingClassifier, AutoBoostingRegressor])
def test_a_constant_target_stops_the_search(estimator_class):
    X = make_dataset(100)[0]
    model = estimator_class(random_state=0).fit(X, np.full(len(X), 3))
    assert model.n_iter_ < 30
    assert_array_equal(model.predict(X), 3)


def test_callbacks_receive_the_validation_set():
    X, y, _ = make_dataset(200)
    X_val, y_val, _ = make_dataset(50, seed=1)
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val="r2")
        model = AutoBoostingRegressor(max_iter=5).set_callbacks(monitor)
        model.fit(X, y, X_val=X_val, y_val=y_val)
    scores = monitor.get_logs().val_scores_as_pandas["r2"]
    assert_allclose(scores, [model.score(X_val, y_val)], strict=True)


def test_plot_boosting_curve_names_the_missing_curve():
    with pytest.raises(ValueError, match="AutoBoosting, which records no curve"):
        treefast.plot_boosting_curve(AutoBoostingRegressor())
