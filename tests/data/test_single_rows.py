"""Dicts and records, and the fast path that reads one row."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression

from treefast import BaggingRegressor, DecisionTreeRegressor

COLUMNS = {
    "size": [1.5, None, 3.0, -np.inf, 0.1, 7.0],
    "count": [3, 2**53, 0, -4, 5, 6],
    "flag": [True, False, None, True, False, True],
    "kind": ["a", "b", None, "", "a", "é"],
}
Y = np.arange(6.0)
ROWS = {
    "dict": lambda columns, row: {name: values[row] for name, values in reversed(columns.items())},
    "record": lambda columns, row: [{name: values[row] for name, values in columns.items()}],
    "lists": lambda columns, row: {name: values[row : row + 1] for name, values in columns.items()},
    "list": lambda columns, row: [[values[row] for values in columns.values()]],
    "pandas": lambda columns, row: pd.DataFrame(columns)[row : row + 1],
    "nullable": lambda columns, row: pd.DataFrame(columns).convert_dtypes()[row : row + 1],
    "polars": lambda columns, row: pl.DataFrame(columns)[row : row + 1],
    "arrow": lambda columns, row: pa.table(columns)[row : row + 1],
}


@pytest.mark.parametrize("form", ROWS)
@pytest.mark.parametrize("more", [{}, {"at": [datetime(2020, 1, day) for day in range(1, 7)]}])
def test_one_row_is_encoded_as_in_a_table(form, more):
    columns = COLUMNS | more
    schema = DecisionTreeRegressor().fit(pd.DataFrame(columns), Y).schema_
    table = np.column_stack(schema.encode(pd.DataFrame(columns), "test"))
    for row, expected in enumerate(table):
        encoded = np.ravel(schema.encode(ROWS[form](columns, row), "test")).astype(float)
        is_missing_category = schema.is_categorical & np.isnan(encoded)
        assert_array_equal(np.where(is_missing_category, -1, encoded), expected)


def test_dicts_of_columns_and_records_are_frames():
    expected = DecisionTreeRegressor().fit(pd.DataFrame(COLUMNS), Y)
    records = [ROWS["record"](COLUMNS, row)[0] for row in range(6)]
    del records[1]["size"]
    for X in (COLUMNS, records):
        model = DecisionTreeRegressor().fit(X, Y)
        assert model.schema_.features == expected.schema_.features
        assert_array_equal(model.predict(X), Y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "big"}, "'size'.*text"),
        ({"kind": 3}, "'kind'.*not text"),
        ({"size": [1, 2]}, "one value for each column.*differs"),
        ({"size": 1j}, "'size'.*Complex"),
    ],
)
def test_a_bad_value_is_named(change, message):
    model = DecisionTreeRegressor().fit(COLUMNS, Y)
    with pytest.raises(ValueError, match=message):
        model.predict(ROWS["dict"](COLUMNS, 0) | change)


def test_an_absent_key_is_an_error_and_an_unseen_category_is_a_missing_value():
    model = DecisionTreeRegressor().fit({"kind": ["a", "b", None]}, [1, 2, 3])
    assert model.predict({"kind": "z", "other": 1}).tolist() == [3]
    with pytest.raises(ValueError, match=r"lacks.*'kind'"):
        model.predict({"other": 1})


@pytest.mark.parametrize(
    "model",
    [DecisionTreeRegressor(), BaggingRegressor(LinearRegression(), 2, bootstrap=False)],
    ids=["built-in", "external"],
)
def test_a_list_of_series_is_matched_by_name(model):
    X = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [7.0, 4, 5, 1]})
    rows = [X.iloc[0, ::-1], X.iloc[1], X.iloc[2, ::-1], X.iloc[3]]
    assert model.fit(X, X["a"]).predict(rows) == pytest.approx([0, 1, 2, 3])
    assert model.fit(rows, X["a"]).predict(X) == pytest.approx([0, 1, 2, 3])


def test_series_with_other_labels_in_each_row_go_by_position():
    series = pd.Series([0.0, 1, 2, 3], list("abcd"))
    windows = [series[start : start + 2] for start in range(3)]
    model = DecisionTreeRegressor().fit(windows, [5, 6, 7])
    assert model.predict([[0, 1], [2, 3]]).tolist() == [5, 7]
