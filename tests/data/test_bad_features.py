"""Bad features get an error that names the cause and the column."""

import tracemalloc
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from treefast.data import read_features

SCHEMA, _ = read_features(pd.DataFrame({"age": [1.0], "day": [date(2020, 1, 1)]}))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([], ValueError, "no rows"),
        (np.empty((0, 2)), ValueError, "no rows"),
        (pl.DataFrame(), ValueError, "no rows"),
        (np.empty((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1"),
        (pd.DataFrame(index=[1]), ValueError, "0 feature"),
        ([[]], ValueError, "0 feature"),
        (np.ones(2), ValueError, "Reshape your data"),
        (["a", 1], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "3 dimensions"),
        ([[1, 2], [3]], ValueError, "differ in length.*row 1 has 1"),
        ([["a", "b"], "cd"], ValueError, "differ in length"),
        (None, TypeError, "not NoneType"),
        ("data.csv", TypeError, "not str"),
        ({1, 2}, TypeError, "not set"),
        (pl.LazyFrame({"a": [1]}), TypeError, r"collect\(\)"),
    ],
)
def test_what_is_not_a_table_is_rejected(X, error, message):
    with pytest.raises(error, match=message):
        read_features(X)
    with pytest.raises(error, match=message):
        read_features(np.eye(2))[0].encode(X, "Tree")


@pytest.mark.parametrize("dtype", [float, np.float16, np.int64, object, "U1"])
def test_too_many_rows_are_rejected_before_allocating(dtype):
    X = np.broadcast_to(np.ones((1, 1), dtype), (2**31, 1))
    schema, _ = read_features([[1.0]])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="at most 2,147,483,647"):
            read_features(X)
        with pytest.raises(ValueError, match="at most 2,147,483,647"):
            schema.encode(X, "Tree")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("neighbor", [1.0, "text"])
@pytest.mark.parametrize("value", [{"a": 1}, [1], (1, 2), {1}, np.ones(2), object()])
def test_nested_values_are_rejected(value, neighbor):
    with pytest.raises(TypeError, match=r"'feature_1'.*argument must be .* string.* number"):
        read_features([[0, neighbor], [0, value]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("value", [[1, 2], {"a": 1}])
def test_nested_columns_are_rejected(make, value):
    with pytest.raises(TypeError, match=r"'tags'.*Nested"):
        read_features(make({"tags": [value]}))


@pytest.mark.parametrize("X", [np.array([[1j]]), [[1j]], [["a"], [1j]], pd.DataFrame([[1j]])])
def test_complex_numbers_are_rejected(X):
    with pytest.raises(ValueError, match=r"'feature_0'.*Complex data not supported"):
        read_features(X)


def test_values_of_incompatible_kinds_are_rejected():
    with pytest.raises(TypeError, match=r"'feature_0'.*mixes dates or timestamps and numbers"):
        read_features([[1], [date(2020, 1, 1)]])
    with pytest.raises(ValueError, match=r"'feature_0'.*too large"):
        read_features([[10**400]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"age": [1]}), ValueError, "lacks 1 column.*Tree.*'day'"),
        (pd.DataFrame({"a": [1], "b": [1]}), ValueError, "lacks 2 column.*'age', 'day'"),
        (
            pd.DataFrame([[1, None, 2]], columns=["age", "day", "age"]),
            ValueError,
            "duplicated.*'age'",
        ),
        (
            np.ones((1, 1)),
            ValueError,
            "X has 1 features, but Tree is expecting 2 features as input",
        ),
        ([["12 kg", None]], ValueError, "'age'.*text, such as '12 kg', but held numbers"),
        ([[1, "01/02/2020"]], ValueError, "'day'.*text"),
        (np.ones((1, 2)), TypeError, "'day'.*numbers, but held dates"),
        ([[timedelta(1), None]], TypeError, "'age'.*durations, but held numbers"),
    ],
)
def test_data_unlike_the_training_data_is_rejected(X, error, message):
    with pytest.raises(error, match=message):
        SCHEMA.encode(X, "Tree")


def test_an_unnamed_frame_cannot_have_extra_columns():
    with pytest.raises(ValueError, match="X has 3 features"):
        read_features(pd.DataFrame(np.eye(2)))[0].encode(pd.DataFrame(np.eye(3)), "Tree")


def test_only_columns_in_use_must_be_unique():
    frame = pd.DataFrame([[1, None, 0, 0]], columns=["age", "day", "extra", "extra"])
    assert len(SCHEMA.encode(frame, "Tree")) == 2
    with pytest.raises(ValueError, match=r"duplicated.*'extra'"):
        read_features(frame)
