"""Work and memory scale with the input as expected. Tests count operations, not time."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import treefast
from tests.support.subprocess_runner import needs_linux, run_process_case
from treefast.baselines import KNeighborsClassifier, neighbor_search
from treefast.data import input_table, read_features, type_inference
from treefast.data.feature_matrix import get_column
from treefast.ensemble import bagging


def count_calls(monkeypatch, owner, name):
    """Return a list that gains the arguments of each later call."""
    calls, function = [], getattr(owner, name)

    def record_call(*arguments):
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(owner, name, record_call)
    return calls


@pytest.mark.parametrize("categories", [range(4), [3, 0]], ids=["all", "some"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float16, np.float64, ">f4"])
def test_integer_categories_are_not_read_column_by_column(monkeypatch, dtype, categories):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.choice([-3, 0, 1, 5], (300, 3)), np.arange(300)])
    schema, _ = read_features(rows, categories)
    X_test = rng.integers(-6, 305, (400, 4)) // [40, 40, 40, 1] - [4, 4, 4, 0]
    X_test = X_test.astype(dtype)
    if X_test.dtype.kind == "f":
        X_test[:6] = np.array([[0.5, np.nan, -np.inf, np.inf, -0.0, 6e4]]).T
    code_by_category = [
        {category: code for code, category in enumerate(np.unique(each).tolist())}
        for each in rows.T
    ]

    columns_read = count_calls(monkeypatch, input_table, "read_numpy_column")
    encoded = schema.encode(np.tile(X_test, (100, 1)), "Tree")  # More than one block of rows.
    assert columns_read == []
    for index, expected in enumerate(X_test.T):
        if index in categories:
            expected = [code_by_category[index].get(value, -1) for value in expected.tolist()]
        assert_array_equal(get_column(encoded, index), np.tile(expected, 100))


@pytest.mark.parametrize(
    "model",
    [
        treefast.RandomForestRegressor(3, random_state=0),
        treefast.HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=2),
    ],
    ids=["forest", "booster"],
)
def test_shap_values_of_integer_categories_match_object_input(model):
    rng = np.random.default_rng(0)
    X, X_test = rng.integers(5, size=(200, 3)), rng.integers(-1, 7, size=(300, 3))
    model.set_params(categorical_features=range(3)).fit(X, X[:, 0] % 2 + X[:, 1])
    assert_array_equal(model.predict(X_test), model.predict(X_test.astype(object)))
    actual, expected = (
        treefast.shap_values(model, each) for each in (X_test, X_test.astype(object))
    )
    assert_allclose(actual.values, expected.values)
    assert_array_equal(actual.data, np.where((X_test < 0) | (X_test > 4), np.nan, X_test))


def test_a_neighbor_search_does_not_read_every_copy_of_a_row(monkeypatch):
    sizes = []

    class RecordingKDTree(cKDTree):
        def query(self, *arguments):
            sizes.append(self.n)
            return super().query(*arguments)

    monkeypatch.setattr(neighbor_search, "cKDTree", RecordingKDTree)
    X = np.random.default_rng(0).integers(3, size=(5000, 2))
    KNeighborsClassifier(5).fit(X, X[:, 0]).predict(X[:20])
    assert max(sizes) == 9 * 5


def test_named_constraints_are_not_compared_with_every_column():
    comparisons = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    X = pd.DataFrame(np.eye(2, 300)).add_prefix("c")
    treefast.DecisionTreeRegressor(monotonic_cst=dict.fromkeys(map(Name, X), 1)).fit(X, [1, 0])
    assert 0 < len(comparisons) < 5 * 300


def test_a_warm_start_draws_only_the_new_bags(monkeypatch):
    X, y = np.eye(4), np.arange(4)
    model = treefast.BaggingRegressor(n_estimators=9, max_features=2, warm_start=True).fit(X, y)
    draws = count_calls(monkeypatch, bagging, "draw_features")
    model.set_params(n_estimators=10).fit(X, y)
    assert len(draws) == 1


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        (treefast.HistGradientBoostingRegressor(), (2**28 + 1, 1), "rows, .* most 268,435,456"),
        (treefast.DecisionTreeRegressor(), (1, 2**28), "columns, but at most 268,435,455"),
    ],
)
def test_oversized_input_is_rejected_before_allocating(model, shape, message):
    X, y = np.broadcast_to(1.0, shape), np.broadcast_to(1, shape[0])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_too_many_ordered_categories_are_rejected_before_they_are_read(monkeypatch):
    categories = pa.array(np.arange(2**24 + 1, dtype=np.int32))
    X = pa.table({"grade": pa.DictionaryArray.from_arrays([0, 1], categories, ordered=True)})
    read_calls = count_calls(monkeypatch, type_inference, "normalize_categories")
    with pytest.raises(ValueError, match=r"'grade'.* ordered categories.*16,777,216"):
        read_features(X)
    assert read_calls == []


@pytest.mark.slow
@needs_linux
def test_a_long_search_of_one_column_can_be_interrupted():
    run_process_case("check_interrupt_within_feature", ["DecisionTreeRegressor"])
