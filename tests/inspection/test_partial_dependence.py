"""Partial dependence equals the mean of `predict` on modified copies of X."""

from datetime import UTC, datetime
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.ensemble
import sklearn.inspection
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

import treefast
from treefast.inspection import dependence_methods
from treefast.inspection.dependence import partial_dependence


def make_frame(n_rows=150):
    rng = np.random.default_rng(0)
    size, kind, days = (
        rng.normal(size=n_rows),
        rng.integers(4, size=n_rows),
        rng.permutation(n_rows),
    )
    X = pd.DataFrame(
        {
            "size": size,
            "proxy": size + rng.normal(size=n_rows) / 2,
            "kind": np.array(list("abcd"), object)[kind],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        }
    )
    y = np.exp((size + kind % 2 + days / n_rows * size + rng.normal(size=n_rows) / 3) / 3)
    return X.mask(rng.random(X.shape) < 0.15), y


FRAME, TARGET = make_frame()
TARGETS = {
    "number": TARGET,
    "pair": np.column_stack([TARGET, -(TARGET**2)]),
    "binary": np.where(TARGET > 1.2, "high", "low"),
    "classes": np.digitize(TARGET, [1, 1.4]),
}
GRID = {
    "size": [0.5, -1.0, np.nan, 0.0, 2.0],
    "proxy": [-1.0, np.nan, 1.0],
    "kind": ["c", "a", None, "unseen", "b"],
    "day": pd.to_datetime(["2020-02-01", None, "2020-05-01"]),
}
FRACTIONAL_TREE = treefast.DecisionTreeClassifier(missing="fractional", max_depth=4)
SUMS = [
    (treefast.DecisionTreeRegressor(), "pair"),
    (treefast.DecisionTreeRegressor(missing="surrogate"), "number"),
    (treefast.DecisionTreeClassifier(categorical_split="one_vs_rest"), "binary"),
    (FRACTIONAL_TREE, "classes"),
    (treefast.ID3Classifier(), "classes"),
    (treefast.C45Classifier(), "binary"),
    (treefast.RandomForestClassifier(5, voting="hard"), "classes"),
    (treefast.ExtraTreesRegressor(5), "number"),
    (treefast.BaggingRegressor(n_estimators=5, max_features=2), "number"),
    (treefast.GradientBoostingClassifier(n_estimators=5, loss="exponential"), "binary"),
    (treefast.HistGradientBoostingClassifier(max_iter=5), "classes"),
    (treefast.HistGradientBoostingRegressor(max_iter=5), "pair"),
    (treefast.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), "number"),
    (treefast.HistGradientBoostingRegressor("quantile", quantile=[0.4, 0.5], max_iter=5), "number"),
]
OTHERS = [
    (treefast.AdaBoostClassifier(n_estimators=5), "classes"),
    (treefast.AdaBoostRegressor(n_estimators=5), "number"),
    (treefast.RandomForestQuantileRegressor(5), "number"),
    (treefast.RandomForestRegressor(5, oblique=True), "number"),
    (treefast.BaggingClassifier(FRACTIONAL_TREE, n_estimators=3, voting="hard"), "binary"),
]


def fit(model, target, X=FRAME, **arguments):
    model = clone(model)
    model.set_params(**dict.fromkeys(model.get_params().keys() & {"random_state"}, 0))
    return model.fit(X, TARGETS[target], **arguments)


def predict_curves(model, X, grid, method=None, **arguments):
    """Return an array of shape (n_outputs, n_rows, *grid_shape)."""
    method = method or ("predict_proba" if is_classifier(model) else "predict")
    points = pd.DataFrame(product(*grid.values()), columns=list(grid))
    changed = X.drop(columns=list(grid)).merge(points, how="cross")[X.columns]
    predictions = getattr(model, method)(changed, **arguments).reshape(len(changed), -1)
    if method == "predict_proba" and predictions.shape[1] == 2:
        predictions = predictions[:, 1:]
    return predictions.T.reshape(-1, len(X), *map(len, grid.values()))


@pytest.mark.parametrize(
    "features", [["size"], ["kind", "proxy"], ["day", "size", "kind"]], ids=str
)
@pytest.mark.parametrize("case", SUMS + OTHERS, ids=lambda case: type(case[0]).__name__)
def test_equals_modified_predictions(case, features, monkeypatch):
    monkeypatch.setattr(dependence_methods, "MAX_BLOCK_ROWS", 149 if len(features) > 1 else 400)
    monkeypatch.setattr(dependence_methods, "MAX_BATCH_NODES", 100)
    model, weights = fit(*case), np.arange(len(FRAME)) % 3
    expected = predict_curves(model, FRAME, {name: GRID[name] for name in features})
    average = np.average(expected, axis=1, weights=weights)
    for method in "brute", "recursion" if case in SUMS else "auto":
        arguments = {"custom_values": GRID, "sample_weight": weights, "method": method}
        both = partial_dependence(model, FRAME, features, kind="both", **arguments)
        assert_allclose(both.individual, expected, atol=1e-12)
        assert_allclose(both.average, average, atol=1e-12)
        result = partial_dependence(model, FRAME, features, **arguments)
        assert_allclose(result.average, average, atol=1e-12)


@pytest.mark.parametrize("method", ["recursion", "brute"])
@pytest.mark.parametrize("response_method", ["predict_proba", "decision_function"])
def test_offsets_and_raw_scores(response_method, method):
    offset = np.linspace(-1, 2, len(FRAME))
    model = fit(treefast.HistGradientBoostingClassifier(max_iter=5), "binary", offset=offset)
    grid = {"size": GRID["size"]}
    expected = predict_curves(model, FRAME, grid, response_method, offset=offset.repeat(5))
    arguments = {"custom_values": grid, "response_method": response_method, "method": method}
    for kind, values in ("individual", expected), ("average", expected.mean(axis=1)):
        result = partial_dependence(model, FRAME, "size", offset=offset, kind=kind, **arguments)
        assert_allclose(result[kind], values, atol=1e-12)
    with pytest.raises(ValueError, match="offset=None"):
        partial_dependence(model, FRAME, "size")


@pytest.mark.parametrize("convert", [np.asarray, csr_array, np.ndarray.tolist])
@pytest.mark.parametrize("features", [[0], [2, 0]])
def test_grid_and_shapes_are_those_of_scikit_learn(features, convert):
    X = np.random.default_rng(0).normal(size=(len(TARGET), 3)).round(1)
    X[:, 2] = X[:, 2].round()
    model = fit(treefast.RandomForestClassifier(3), "classes", X)
    arguments = {"grid_resolution": 9, "percentiles": (0.1, 0.8), "kind": "both"}
    expected = sklearn.inspection.partial_dependence(model, X, features, **arguments)
    for method in "recursion", "brute":
        result = partial_dependence(model, convert(X), features, method=method, **arguments)
        assert_allclose(np.hstack(result.grid_values), np.hstack(expected.grid_values))
        assert_allclose(result.individual, expected.individual, atol=1e-12)
        assert_allclose(result.average, expected.average, atol=1e-12)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda X: X.assign(id=1).iloc[:, ::-1]]
)
def test_frames_give_the_same_result(convert):
    model = fit(treefast.DecisionTreeRegressor(), "number")
    result = partial_dependence(model, convert(FRAME), ["kind", "day"], grid_resolution=4)
    kinds, days = result.grid_values
    assert kinds.tolist() == list("abcd")
    assert_array_equal(days[[0, -1]], FRAME["day"].quantile([0.05, 0.95]).dt.round("s"))
    expected = predict_curves(model, FRAME, {"kind": kinds, "day": days})
    assert_allclose(result.average, expected.mean(axis=1))


@pytest.mark.parametrize(
    "values",
    [
        [False, True],
        [2**60 + 1, 2**60 + 2],
        [-np.inf, 1e-300, np.inf],
        ["NA", "None"],
        pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
        pd.Categorical([1, 2.5]),
        pd.Categorical([datetime(2020, 1, day, tzinfo=UTC) for day in (1, 2)]),
        np.array([10**18 + 1, 10**18 + 2], "datetime64[ns]"),
        np.array([-1500, 100], "timedelta64[ms]"),
    ],
    ids=str,
)
def test_few_distinct_values_are_the_grid(values):
    X, y = pd.DataFrame({"x": values}), np.arange(len(values))
    result = partial_dependence(treefast.DecisionTreeRegressor().fit(X, y), X, "x")
    assert list(result.grid_values[0]) == list(values)
    assert result.average.tolist() == [y.tolist()]


def test_times_with_a_zone_are_in_utc():
    X = pd.DataFrame({"at": pd.date_range("2020-01-01 09:00", periods=2, tz="Asia/Tokyo")})
    model = treefast.DecisionTreeRegressor().fit(X, [0, 1])
    for custom_values in None, {"at": X["at"]}:
        result = partial_dependence(model, X, "at", custom_values=custom_values)
        assert_array_equal(result.grid_values[0], np.array(["2020-01-01", "2020-01-02"], "M8[s]"))
        assert result.average.tolist() == [[0, 1]]


def test_a_dominant_value_does_not_collapse_the_grid():
    X = np.append(np.zeros(500), np.arange(1, 11))[:, None]
    model = treefast.DecisionTreeRegressor().fit(X, X[:, 0])
    assert_allclose(partial_dependence(model, X, 0, grid_resolution=3).grid_values, [[0.5, 5, 9.5]])
    arguments = {"feature_names": ["n"], "categorical_features": ["n"], "grid_resolution": 3}
    assert_allclose(partial_dependence(model, X, "n", **arguments).average, [np.arange(11)])


def test_zero_weight_deletes_a_row():
    model, is_kept = fit(treefast.DecisionTreeRegressor(), "number"), TARGET > 1
    result = partial_dependence(model, FRAME, "size", sample_weight=is_kept)
    expected = partial_dependence(model, FRAME[is_kept], "size")
    assert_array_equal(result.grid_values, expected.grid_values)
    assert_allclose(result.average, expected.average)


@pytest.mark.parametrize("case", [SUMS[7], SUMS[10]], ids=["forest", "booster"])
def test_threads_do_not_change_the_result(case, monkeypatch):
    monkeypatch.setattr(dependence_methods, "MAX_BLOCK_ROWS", 100)
    model, X = fit(*case), pd.concat([FRAME] * 10)
    one, two = (partial_dependence(model.set_params(n_jobs=n), X, "size") for n in (1, 2))
    assert_array_equal(one.average, two.average)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": "weight"}, "'weight', which is neither"),
        ({"features": [-1]}, r"index in \[0, 4\]"),
        ({"features": ["size", 0]}, "distinct"),
        ({"features": []}, "one or more"),
        ({"features": "extra"}, "not fitted on that column"),
        ({"X": FRAME.assign(size=np.nan)}, "only missing values"),
        ({"custom_values": {"size": []}}, "not empty"),
        ({"custom_values": {"size": ["big"]}}, "'size'.*text"),
        ({"percentiles": (0.9, 0.1)}, "percentiles"),
        ({"response_method": "predict_proba"}, "response_method"),
        ({"offset": 1}, "only to gradient boosters"),
        ({"estimator": Ridge()}, "sklearn.inspection"),
        ({"estimator": treefast.DecisionTreeRegressor()}, "not fitted"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    model = fit(treefast.DecisionTreeRegressor(max_depth=1), "number")
    defaults = {"estimator": model, "X": FRAME.assign(extra=1), "features": "size"}
    with pytest.raises(ValueError, match=message):
        partial_dependence(**defaults | arguments)


@pytest.mark.parametrize(
    "model",
    [
        treefast.BaggingRegressor(Ridge(), n_estimators=2),
        treefast.GradientBoostingRegressor(init=Ridge(), n_estimators=2),
    ],
)
def test_models_with_other_estimators_are_refused(model):
    X = TARGET[:, None]
    with pytest.raises(ValueError, match=r"sklearn\.inspection"):
        partial_dependence(fit(model, "number", X), X, 0)


@pytest.mark.parametrize("prefix", ["", "Hist"])
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_what_the_default_call_of_scikit_learn_returns(prefix, task):
    """For its own boosters it is the raw score minus a constant; for treefast's, the prediction."""
    X = np.array(list(product(range(4), range(5))) * 10, float)
    y = 100 + X[:, 0] if task == "Regressor" else X[:, 0] > 2
    name, grid = f"{prefix}GradientBoosting{task}", {0: [0.0, 1.0, 2.0, 3.0]}
    settings = {"max_iter" if prefix else "n_estimators": 3}
    model, peer = (
        getattr(each, name)(**settings).fit(X, y) for each in (treefast, sklearn.ensemble)
    )
    result, peer_result = (
        sklearn.inspection.partial_dependence(each, X, [0]).average for each in (model, peer)
    )
    assert_allclose(result, predict_curves(model, pd.DataFrame(X), grid).mean(axis=1))
    assert_allclose(result, partial_dependence(model, X, [0]).average)
    raw_method = "predict" if task == "Regressor" else "decision_function"
    raw = predict_curves(model, pd.DataFrame(X), grid, raw_method).mean(axis=1)
    assert_allclose(peer_result, raw - model.stages_.baseline, atol=1e-6)


def test_integer_labels_are_names_unless_they_are_ambiguous():
    X = pd.DataFrame({2020: [0, 1, 0, 1], 0: [0, 0, 1, 1]})
    model = treefast.DecisionTreeRegressor().fit(X, 10 * X[2020])
    assert partial_dependence(model, X, [2020]).average.tolist() == [[0, 10]]
    with pytest.raises(ValueError, match="both an index and the label of column 1"):
        partial_dependence(model, X, [0])
