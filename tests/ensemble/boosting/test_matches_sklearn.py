"""The textbook's boosting tree, and scikit-learn's predictions, curves and interface."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.ensemble.boosting.boosters import (
    CLASSIFICATION_LOSSES,
    ESTIMATOR_CLASSES,
    REGRESSION_LOSSES,
    make_booster,
    make_numeric_data,
    parametrize_search,
    predict_raw,
)
from tests.support.estimators import get_estimator_name

EXACT_LOSSES = REGRESSION_LOSSES[:4] + CLASSIFICATION_LOSSES


def get_sklearn_class(kind):
    return getattr(sklearn.ensemble, get_estimator_name(kind))


def fit_with_sklearn(model, X, y, weights):
    reference = get_sklearn_class(type(model))()
    reference.set_params(**{name: getattr(model, name) for name in reference.get_params()})
    return model.fit(X, y, weights), reference.fit(X, y, weights)


@parametrize_search
def test_the_textbook_boosting_tree(search):
    """Li Hang, Statistical Learning Methods, example 8.2."""
    X = np.arange(1.0, 11)[:, None]
    y = np.array([5.56, 5.70, 5.91, 6.40, 6.80, 7.05, 8.90, 8.70, 9.00, 9.05])
    start = {"init": "zero"} if search == "exact" else {}
    model = make_booster(search, n_rounds=6, max_depth=1, learning_rate=1, **start).fit(X, y)
    trees = model.stages_.trees
    assert [tree.threshold[0] for tree in trees] == [6.5, 3.5, 6.5, 4.5, 6.5, 2.5]
    assert_allclose(trees[0].value.ravel()[1:] + model.stages_.baseline, [6.24, 8.91], atol=0.01)
    assert_allclose(trees[1].value.ravel()[1:], [-0.52, 0.22], atol=0.01)
    losses = [((y - each) ** 2).sum() for each in model.staged_predict(X)]
    assert_allclose(losses, [1.93, 0.79, 0.47, 0.30, 0.23, 0.17], atol=0.015)
    assert_allclose(model.predict(X), [5.63, 5.63, 5.82, 6.55, 6.82, 6.82] + [8.95] * 4, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("loss", EXACT_LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "zero"},
        {"max_leaf_nodes": 6, "max_depth": None},
        {"ccp_alpha": 0.003},
        {"min_impurity_decrease": 0.003},
        {"min_weight_fraction_leaf": 0.15, "min_samples_split": 0.4},
    ],
    ids=str,
)
def test_exact_boosting_with_weights(loss, options):
    X, y, weights = make_numeric_data(loss)
    actual, reference = fit_with_sklearn(
        make_booster("exact", loss, min_samples_leaf=25, **options), X, y, weights
    )
    assert_allclose(predict_raw(actual, X), predict_raw(reference, X), atol=1e-9)
    assert_allclose(actual.train_score_, reference.train_score_, rtol=1e-9)
    assert_allclose(actual.feature_importances_, reference.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("loss", EXACT_LOSSES)
def test_exact_boosting_without_weights_stage_by_stage_on_new_rows(loss):
    X, y, _ = make_numeric_data(loss, 1001)
    actual, reference = fit_with_sklearn(
        make_booster("exact", loss, max_depth=2, min_samples_leaf=60), X, y, None
    )
    X = make_numeric_data(seed=1)[0]
    assert actual.apply(X).shape == reference.apply(X).shape
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(reference, name):
            assert_allclose(getattr(actual, name)(X), getattr(reference, name)(X), atol=1e-9)
        if hasattr(reference, staged := f"staged_{name}"):
            expected = list(getattr(reference, staged)(X))
            assert_allclose(list(getattr(actual, staged)(X)), expected, atol=1e-9)
    for one, other in zip(actual.estimators_.flat, reference.estimators_.flat, strict=True):
        assert_allclose(one.predict(X), other.predict(X), atol=1e-9)


@pytest.mark.parametrize("loss", EXACT_LOSSES)
def test_exact_boosting_from_another_estimator(loss):
    X, y, weights = make_numeric_data(loss)
    init = LogisticRegression() if loss in CLASSIFICATION_LOSSES else LinearRegression()
    actual, reference = fit_with_sklearn(
        make_booster("exact", loss, min_samples_leaf=25, init=init), X, y, weights
    )
    assert_allclose(
        predict_raw(actual, X), predict_raw(reference, X), atol=1e-4
    )  # Their `init` sees float32.


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "log_loss", "multiclass"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_leaf_nodes": 9, "max_depth": None, "l2_regularization": 3.0},
        {"interaction_cst": [{0, 1}, {1, 2}]},
        {"categorical_features": [2]},
    ],
    ids=str,
)
def test_histogram_boosting_on_few_values(loss, options):
    X, y, weights = make_numeric_data(loss, 3000, n_values=8)
    X -= X.min()
    X *= 4
    X[::7, 0] = np.nan
    depth = (
        {"max_depth": 1} if "categorical_features" in options else {}
    )  # scikit-learn smooths categories.
    model = make_booster("histogram", loss, min_samples_leaf=30, **options | depth)
    actual, reference = fit_with_sklearn(model, X, y, weights)
    assert_allclose(
        predict_raw(actual, X), predict_raw(reference, X), atol=1e-5
    )  # Their gradients are float32.


@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_histogram_boosting_of_quantiles_scores_like_sklearn(loss):
    X, y, _ = make_numeric_data(loss, 4000, n_values=12)
    actual, reference = fit_with_sklearn(
        make_booster("histogram", loss, 30), X[:2000], y[:2000], None
    )
    assert actual.score(X[2000:], y[2000:]) == pytest.approx(
        reference.score(X[2000:], y[2000:]), abs=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "log_loss", "multiclass"])
@pytest.mark.parametrize("scoring", ["loss", None])
def test_histogram_curves_and_stopping(loss, scoring):
    X, y, weights = make_numeric_data(loss, 2000, n_values=8)
    options = {"n_iter_no_change": 2, "tol": 0.03, "validation_fraction": None, "scoring": scoring}
    model = make_booster("histogram", loss, 40, min_samples_leaf=30, **options)
    actual, reference = fit_with_sklearn(model, X, y, weights)
    if scoring == "loss" and loss in ("squared_error", "poisson"):  # Here tol is relative.
        unit = np.average(y, weights=weights) if loss == "poisson" else -actual.train_score_[-3]
        reference.set_params(tol=0.03 * unit).fit(X, y, weights)
    assert actual.n_iter_ == reference.n_iter_ < 40
    assert_allclose(actual.train_score_, reference.train_score_, atol=1e-5)
    assert_array_equal(actual.validation_score_, reference.validation_score_)


@pytest.mark.slow
@parametrize_with_checks(
    [kind(n_estimators=5, learning_rate=0.5) for kind in ESTIMATOR_CLASSES[:2]]
    + [kind(max_iter=5, learning_rate=0.5, min_samples_leaf=1) for kind in ESTIMATOR_CLASSES[2:]]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATOR_CLASSES, ids=get_estimator_name)
def test_parameters_and_defaults(kind):
    actual, reference = kind().get_params(), get_sklearn_class(kind)().get_params()
    assert {name: actual[name] for name in reference} == reference


@parametrize_search
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "multiclass"])
def test_fitted_attributes_and_methods(search, loss):
    X, y, _ = make_numeric_data(loss)
    X = pd.DataFrame(X, columns=list("abcd"))
    extra = {"subsample": 0.5} if search == "exact" else {}
    actual, reference = fit_with_sklearn(
        make_booster(search, loss, n_iter_no_change=20, **extra), X, y, None
    )
    for name in dir(reference):
        if name.startswith("_") or not hasattr(reference, name):
            continue
        if callable(getattr(reference, name)):
            assert hasattr(actual, name), name
        if name.endswith("_"):
            assert np.shape(getattr(actual, name)) == np.shape(getattr(reference, name)), name
        elif name.startswith("staged_"):
            assert (
                next(getattr(actual, name)(X)).shape == next(getattr(reference, name)(X)).shape
            ), name
