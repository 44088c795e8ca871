"""Training curves, early stopping, warm starts and monitoring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer, log_loss

from tests.ensemble.boosting.boosters import (
    assert_same_model,
    get_round_parameter,
    make_booster,
    make_mixed_data,
    make_numeric_data,
    parametrize_loss,
    parametrize_search,
    predict_raw,
)
from treefast.ensemble.boosting.booster import Booster


@pytest.fixture
def boosters(monkeypatch):
    """The `Booster` of each fit that has started."""
    seen, run = [], Booster.run
    monkeypatch.setattr(Booster, "run", lambda self, *rest: seen.append(self) or run(self, *rest))
    return seen


@pytest.mark.slow
@parametrize_search
@parametrize_loss
@pytest.mark.parametrize("n_categories", [20, 700])
def test_training_raw_predictions_match_predict(search, loss, n_categories, boosters):
    X, y, weights = make_mixed_data(loss, 1500, n_categories)
    options = {"subsample": 0.5, "max_depth": 5, "category_penalty": 0.01, "n_iter_no_change": 9}
    model = make_booster(search, loss, 4, **options).fit(X, y, weights)
    assert set(boosters[0].learner.dataset.subset_ids) == {0, 1, 2}
    assert_array_equal(boosters[0].learner.dataset.predictions.values.T, model._raw_predict(X))
    model.fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])
    assert_array_equal(boosters[1].validation_set.predictions.values.T, model._raw_predict(X[900:]))


@parametrize_search
@pytest.mark.parametrize("loss", ["log_loss", "multiclass"])
def test_curves_are_the_losses_of_the_stages(search, loss):
    X, y, weights = make_mixed_data(loss)
    X_val, y_val, weights_val = make_mixed_data(loss, seed=1)
    model = make_booster(search, loss)
    model.fit(X, y, weights, X_val=X_val, y_val=y_val, sample_weight_val=weights_val)
    factor = -1 if search == "histogram" else 2 if loss == "log_loss" else 1
    for curve, (features, labels, sample_weight) in [
        (model.train_score_, (X, y, weights)),
        (model.validation_score_, (X_val, y_val, weights_val)),
    ]:
        stages = model.staged_predict_proba(features)
        expected = [factor * log_loss(labels, each, sample_weight=sample_weight) for each in stages]
        assert len(curve) == 5 + (search == "histogram")
        assert_allclose(curve[-5:], expected)


def test_out_of_bag_scores_are_the_losses_of_out_of_bag_rows(boosters):
    X, y, _ = make_numeric_data()
    model = make_booster("exact", subsample=0.5).fit(X, y)
    squares, is_out = (y - model.predict(X)) ** 2, boosters[0].learner.dataset.subset_ids == 2
    assert model.oob_score_ == pytest.approx(squares[is_out].mean())
    assert model.train_score_[-1] == pytest.approx(squares[~is_out].mean())
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert not hasattr(model.set_params(subsample=1.0).fit(X, y), "oob_score_")


@parametrize_search
@pytest.mark.parametrize("has_validation_set", [False, True])
def test_a_fit_stops_at_the_first_round_that_the_rule_allows(search, has_validation_set):
    X, y, _ = make_numeric_data()
    X_val, y_val, _ = make_numeric_data(seed=1)
    model = make_booster(search, n_rounds=300, learning_rate=0.5, n_iter_no_change=3, tol=1e-3)
    model.fit(X, y, **{"X_val": X_val, "y_val": y_val} if has_validation_set else {})
    losses = model.curves_.to_array()[search == "exact" :, 1]
    windows = np.lib.stride_tricks.sliding_window_view(losses, 4)
    if search == "exact":
        stops = windows[:, 3] >= windows[:, :3].max(axis=1) * (1 - 1e-3)
    else:
        stops = windows[:, 1:].min(axis=1) >= windows[:, 0] * (1 - 1e-3)
    assert np.flatnonzero(stops).tolist() == [len(stops) - 1]
    assert model.stages_.trees[0].n_node_samples[0] == (400 if has_validation_set else 360)


@parametrize_search
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "poisson"])
def test_the_targets_of_held_out_rows_do_not_affect_training(search, loss, boosters):
    X, y, _ = make_numeric_data(loss)
    model = make_booster(search, loss, n_iter_no_change=9).fit(X, y)
    changed = np.where(boosters[0].learner.dataset.subset_ids == 1, y + 50, y)
    model.fit(X, changed)
    assert_allclose(*(fit.learner.dataset.predictions.values for fit in boosters), atol=1e-9)


@pytest.mark.parametrize(("n_rows", "expected"), [(10_000, False), (10_001, True)])
def test_auto_stops_early_on_large_data(n_rows, expected):
    model = make_booster("histogram", early_stopping="auto").fit(*make_numeric_data(n_rows=n_rows))
    assert model.do_early_stopping_ == expected
    assert len(model.validation_score_) == len(model.train_score_) == 6 * expected


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "accuracy"])
def test_a_scorer_receives_the_current_model(scoring):
    X, y, weights = make_mixed_data("log_loss")
    y, weights[::5] = np.array(["no", "yes"])[y], 0
    validation = {"X_val": X[400:], "y_val": y[400:], "sample_weight_val": weights[400:]}
    model = make_booster("histogram", "log_loss", 3, scoring=scoring, n_iter_no_change=9)
    model.fit(X[:400], y[:400], weights[:400], **validation)
    for curve, rows in [
        (model.train_score_, slice(400)),
        (model.validation_score_, slice(400, 600)),
    ]:
        expected = get_scorer(scoring)(model, X[rows], y[rows], sample_weight=weights[rows])
        assert curve[-1] == pytest.approx(expected)


def test_a_scorer_may_predict_other_rows():
    X, y, _ = make_numeric_data()
    model = make_booster("histogram", n_iter_no_change=9)
    model.set_params(scoring=lambda model, *rows: model.predict(X[:1])[0]).fit(X, y)
    assert_allclose(model.validation_score_[1:], np.ravel(list(model.staged_predict(X[:1]))))


@parametrize_search
def test_a_validation_set_may_lack_a_class_or_positive_counts(search):
    X, y, _ = make_numeric_data("multiclass")
    model = make_booster(search, "multiclass", class_weight="balanced")
    assert np.isfinite(model.fit(X, y, X_val=X[y > 0], y_val=y[y > 0]).validation_score_).all()
    model = make_booster(search, "poisson").fit(X, y, X_val=X[:9], y_val=np.zeros(9))
    assert abs(model.validation_score_[-1]) == pytest.approx(model.predict(X[:9]).mean())


@parametrize_search
@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_early_stopping_with_very_few_rows(search, loss, n_rows):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows)
    model = make_booster(search, loss, n_iter_no_change=2, subsample=0.5).fit(X, y)
    assert np.isfinite(predict_raw(model, X)).all()


@pytest.mark.slow
@parametrize_search
@parametrize_loss
def test_a_warm_start_equals_one_fit(search, loss):
    X, y, weights = make_mixed_data(loss)
    options = {"subsample": 0.7, "max_features": 0.6, "n_iter_no_change": 20}
    single_fit = make_booster(search, loss, 6, **options).fit(X, y, weights)
    model = make_booster(search, loss, warm_start=True, **options)
    for count in (2, 2, 3, 6):
        model.set_params(**get_round_parameter(search, count)).fit(X, y, weights)
    assert_same_model(model, single_fit)
    assert_array_equal(model.train_score_, single_fit.train_score_)
    assert_array_equal(model.validation_score_, single_fit.validation_score_)


@parametrize_search
def test_a_warm_start_keeps_the_earlier_rounds_and_their_rate(search):
    X, y, _ = make_mixed_data()
    model = make_booster(search, warm_start=True).fit(X, y)
    expected = model.predict(X)
    model.set_params(learning_rate=0.5, **get_round_parameter(search, 8)).fit(
        X[:200][X.columns[::-1]], y[:200]
    )
    assert_array_equal(list(model.staged_predict(X))[4], expected)
    with pytest.raises(ValueError, match="larger or equal"):
        model.set_params(**get_round_parameter(search, 7)).fit(X, y)
    with pytest.raises(ValueError, match="has the link 'log'"):
        model.set_params(loss="poisson", **get_round_parameter(search, 9)).fit(X, abs(y))


@parametrize_search
def test_early_stopping_may_begin_at_a_warm_start(search):
    X, y, _ = make_numeric_data()
    model = make_booster(search, warm_start=True).fit(X, y)
    stopping = {"early_stopping": True} if search == "histogram" else {}
    model.set_params(n_iter_no_change=3, **stopping, **get_round_parameter(search, 12))
    model.fit(X, y, X_val=X[:100], y_val=y[:100])
    assert len(model.stages_.rates) == 12
    assert len(model.validation_score_) == 12 + (search == "histogram")


def test_a_warm_start_compares_no_scores_of_different_kinds():
    X, y, _ = make_numeric_data()
    model = make_booster("histogram", warm_start=True, n_iter_no_change=3, scoring="r2").fit(X, y)
    assert model.set_params(scoring="loss", max_iter=15).fit(X, y).n_iter_ == 15


@parametrize_search
def test_a_warm_start_on_other_rows_ignores_the_earlier_losses(search):
    X, y, _ = make_numeric_data()
    model = make_booster(search, warm_start=True, n_iter_no_change=3).fit(X, y)
    assert (
        len(model.set_params(**get_round_parameter(search, 15)).fit(X, 10 * y).stages_.rates) == 15
    )


def test_a_monitor_sees_each_round_and_may_stop_the_fit():
    X, y, _ = make_numeric_data()
    seen = []

    def monitor(index, model, _):
        seen.append(model.predict(X))
        return index == 2

    model = make_booster("exact").fit(X, y, monitor=monitor)
    assert model.n_estimators_ == len(model.train_score_) == len(model) == 3
    assert_array_equal(seen, list(model.staged_predict(X)))


@parametrize_search
def test_verbose_shows_a_progress_bar(search, capsys):
    model = make_booster(search, warm_start=True).fit(*make_numeric_data())
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1, **get_round_parameter(search, 9)).fit(*make_numeric_data())
    out, progress = capsys.readouterr()
    assert not out
    assert type(model).__name__ in progress
    assert "9/9" in progress
