"""The shallow, deep and interleaved predictors must equal single-tree prediction bit for bit."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from treefast._engine.predict.deep_predictor import compile_deep
from treefast._engine.predict.shallow_compiler import compile_shallow

from treefast import (
    BaggingClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treefast.ensemble.averaging import get_ensemble_predictor


def make_dataset(n_rows, seed):
    """A nonzero seed adds categories that seed 0 lacks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "fine": rng.normal(size=n_rows),
            "nullable": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "huge": rng.choice([-np.inf, -1e308, -0.0, 0.0, 1e-310, 1e308, np.inf], n_rows),
            "kind": rng.choice([*"abcde", None, f"new{seed}"], n_rows),
            "town": "t" + rng.integers(400 + 50 * seed, size=n_rows).astype(str),
            "street": "s" + rng.integers(200 + 80 * seed, size=n_rows).astype(str),
            "grade": pd.Categorical(rng.choice([*"xyz", None], n_rows), [*"zyx"], ordered=True),
        }
    )
    y = np.sin(9 * X.fine) * 3 + X.nullable.fillna(2) + (X.huge > 0) + X.kind.isin(["a", None])
    y += X.town.str[1:].map(int) % 3 + X.grade.cat.codes + X.street.str[1:].map(int) % 2
    if seed:
        X.loc[::7, "fine"] = np.nan
    return X, y.to_numpy()


@pytest.fixture(scope="module")
def datasets():
    return *make_dataset(3000, 0), make_dataset(1200, 1)[0]


BOOSTERS = {
    "leaves": HistGradientBoostingRegressor(max_iter=40, category_penalty=0),
    "maximum leaves": HistGradientBoostingRegressor(
        max_iter=9, max_leaf_nodes=256, min_samples_leaf=1
    ),
    "many thresholds": GradientBoostingRegressor(n_estimators=60, max_depth=6),
    "single leaves": HistGradientBoostingRegressor(max_iter=9, min_samples_leaf=2000),
    "classes": HistGradientBoostingClassifier(max_iter=17, max_depth=4),
}


@pytest.mark.parametrize("name", BOOSTERS)
def test_boosting_predictions_match_the_staged_ones(datasets, name):
    X, y, X_test = datasets
    model = BOOSTERS[name].fit(X, np.digitize(y, [1, 3]) if name == "classes" else y)
    assert compile_shallow(model.stages_.ensemble_predictor, model.stages_.n_outputs) is not None
    *_, expected = model._staged_raw_predict(X_test)
    for n_rows in (1, 5, 30, 256, 257, 1200):
        assert_array_equal(model._raw_predict(X_test[:n_rows]), expected[:n_rows])


def test_values_adjacent_to_each_of_many_thresholds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 1))
    model = GradientBoostingRegressor(n_estimators=40, max_depth=7).fit(x, rng.normal(size=3000))
    thresholds = np.unique(np.concatenate([tree.threshold for tree in model.stages_.trees]))
    assert len(thresholds) > 2 * 254
    boundary_values = np.concatenate(
        [np.nextafter(thresholds, -np.inf), thresholds, np.nextafter(thresholds, np.inf), [np.nan]]
    )
    *_, expected = model.staged_predict(boundary_values[:, None])
    assert_array_equal(model.predict(boundary_values[:, None]), expected)


FORESTS = {
    "shallow": RandomForestClassifier(20, max_depth=5),
    "shallow regression": ExtraTreesRegressor(20, max_depth=6),
    "deep": RandomForestRegressor(9),
    "deep classes": RandomForestClassifier(5, category_penalty=0),
    "over a block of trees": RandomForestRegressor(260, max_depth=2),
    "oblique": RandomForestClassifier(9, max_depth=4, oblique=True),
    "multiway": BaggingClassifier(ID3Classifier(max_depth=2), 9),
    "fractional": BaggingClassifier(C45Classifier(max_depth=3), 9),
    "surrogate": BaggingClassifier(DecisionTreeClassifier(max_depth=3, missing="surrogate"), 9),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORESTS)
def test_forest_predictions_equal_the_mean_of_the_members(datasets, name):
    X, y, X_test = datasets
    model = FORESTS[name].set_params(random_state=0)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    model.fit(X[:600], np.digitize(y[:600], [1, 3]))
    expected = sum(getattr(member, method)(X_test) for member in model) / len(model)
    for n_rows in (1, 5, 30, 1200, 100):
        actual = getattr(model, method)(X_test[:n_rows])
        if name == "fractional":  # A row's fractions are added to the sum one by one.
            np.testing.assert_allclose(actual, expected[:n_rows], atol=1e-14)
        else:
            assert_array_equal(actual, expected[:n_rows])


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("scale", [1e-320, 1e-46, 1e-45, 1, 2**24, 1e37, 1e305])
def test_values_that_equal_a_threshold_in_float32(scale, has_missing):
    rng = np.random.default_rng(0)
    x = scale * (rng.integers(-30, 30, 1500) + 1e-9 * rng.integers(20, size=1500))
    x[::50], x[1::50], x[2::50] = np.inf, -np.inf, np.nan
    model = RandomForestRegressor(3, random_state=0).fit(x[:, None], rng.normal(size=len(x)))
    assert compile_deep(get_ensemble_predictor(model.estimators_)) is not None
    thresholds = np.concatenate([member.tree_.threshold for member in model])
    boundary_values = np.concatenate(
        [np.nextafter(thresholds, -np.inf), thresholds, np.nextafter(thresholds, np.inf), x]
    )
    boundary_values = (
        boundary_values if has_missing else boundary_values[boundary_values == boundary_values]
    )[:, None]
    assert_array_equal(
        model.apply(boundary_values),
        np.column_stack([tree.apply(boundary_values) for tree in model]),
    )
    assert_array_equal(
        model.predict(boundary_values), sum(tree.predict(boundary_values) for tree in model) / 3
    )


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_deep_chunks_whose_blocks_differ_in_missing_and_rounded_values(dtype, n_jobs):
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(14_003, 40)) / 10
    X[:1000] = X[:1000].astype(np.float32)
    X[9000:9100, 3] = np.nan
    X = X.astype(dtype)
    model = RandomForestRegressor(5, n_jobs=n_jobs, random_state=0).fit(X[::40], X[::40, 4] % 1)
    assert compile_deep(get_ensemble_predictor(model.estimators_)) is not None
    assert_array_equal(model.apply(X), np.column_stack([tree.apply(X) for tree in model]))
    assert_array_equal(model.predict(X), sum(tree.predict(X) for tree in model) / 5)


def test_changing_the_members_invalidates_the_cached_predictor():
    X, y = np.arange(100.0)[:, None], np.arange(100.0)
    model = RandomForestRegressor(10, max_depth=3, random_state=0).fit(X, y)
    assert get_ensemble_predictor(model.estimators_) is get_ensemble_predictor(model.estimators_)
    for change in (model.estimators_.pop, lambda: model.estimators_[3].fit(X, -y)):
        model.predict(X)
        change()
        assert_array_equal(model.predict(X), sum(tree.predict(X) for tree in model) / len(model))


def test_a_forest_that_has_predicted_is_freed_at_once():
    X = np.arange(100.0)[:, None]
    model = RandomForestRegressor(10, max_depth=3).fit(X, X[:, 0])
    model.predict(X)
    packed = weakref.ref(model[5].compact_tree_)
    gc.disable()
    try:
        del model
        assert packed() is None
    finally:
        gc.enable()
