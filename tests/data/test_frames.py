"""Frames of every library are taken as they are, and matched by name."""

import pickle
from datetime import date, time, timedelta
from decimal import Decimal

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from treefast.data import read_features
from treefast.data.feature_matrix import get_column

TABLE = pa.table(
    {
        "float": [0.5, None, np.inf],
        "integer": [3, None, -1],
        "small": pa.array([3, None, 255], pa.uint8()),
        "flag": [True, None, False],
        "text": ["b", None, "a"],
        "category": pa.array(["z", None, "y"]).dictionary_encode(),
        "binary": [b"b", None, b"a"],
        "price": [Decimal("0.10"), None, Decimal("1234.57")],
        "day": [date(2020, 1, 2), None, date(2020, 1, 1)],
        "instant": pa.array([1500, None, 1000], pa.timestamp("ms", "Asia/Tokyo")),
        "wait": [timedelta(days=1), None, timedelta(milliseconds=-250)],
        "clock": [time(1), None, time(0, 0, 1, 500_000)],
        "nothing": pa.nulls(3),
    }
)
KINDS = ["number"] * 3 + ["boolean"] + ["category"] * 3 + ["number"]
KINDS += ["datetime"] * 2 + ["duration"] * 2 + ["number"]
ENCODED = [
    [0.5, np.nan, np.inf],
    [3, np.nan, -1],
    [3, np.nan, 255],
    [1, np.nan, 0],
    *[[1, -1, 0]] * 3,
    [0.1, np.nan, 1234.57],
    [86_400, np.nan, 0],
    [0.5, np.nan, 0],
    [86_400, np.nan, -0.25],
    [3600, np.nan, 1.5],
    [np.nan] * 3,
]
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
NULLABLE |= {pa.float64(): pd.Float64Dtype(), pa.string(): pd.StringDtype("python")}
CONVERTERS = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "chunked": lambda table: pa.concat_tables([table[:1], table[:0], table[1:]]),
    "polars": pl.from_arrow,
    "narwhals": narwhals.from_native,
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
}
every_library = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)


def encode_first_row(schema, X):
    encoded = schema.encode(X, "Tree")
    return [get_column(encoded, index)[0] for index in range(schema.n_features)]


@every_library
def test_every_library_gives_the_same_features_and_encoding(convert):
    schema, encoded = read_features(convert(TABLE))
    assert [feature.kind for feature in schema.features] == KINDS
    assert schema.features == read_features(TABLE)[0].features
    assert_array_equal(encoded, ENCODED)
    assert schema.names.dtype == object
    assert schema.names.tolist() == TABLE.column_names
    assert schema.n_categories.dtype == np.int32
    assert_array_equal(schema.n_categories, 2 * schema.is_categorical)


@every_library
@pytest.mark.parametrize("row", range(3))
def test_one_row_is_encoded_as_at_fit(convert, row):
    schema = pickle.loads(pickle.dumps(read_features(TABLE)[0]))
    encoded = schema.encode(convert(TABLE.slice(row, 1)), "Tree")
    assert_array_equal(encoded, np.array(ENCODED)[:, [row]])


@pytest.mark.slow
@every_library
@pytest.mark.parametrize("source", TABLE.column_names)
def test_a_column_of_nulls_is_missing_whatever_its_dtype(convert, source):
    nulls = pa.table(dict.fromkeys(TABLE.column_names, TABLE[source].slice(1, 1)))
    encoded = read_features(TABLE)[0].encode(convert(nulls), "Tree")
    assert_array_equal(encoded, np.array(ENCODED)[:, [1]])


@pytest.mark.parametrize(
    "marker",
    [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")],
)
@pytest.mark.parametrize(
    ("value", "encoded"), [("a", [-1, 0]), (2, [np.nan, 2]), (date.min, [np.nan, 0])]
)
def test_every_marker_is_missing(marker, value, encoded):
    frame = pd.DataFrame({"x": pd.Series([marker, value], dtype=object)})
    assert_array_equal(read_features(frame)[1], [encoded])


def test_polars_nan_and_null_are_both_missing():
    assert_array_equal(
        read_features(pl.DataFrame({"x": [np.nan, None, 1]}))[1], [[np.nan, np.nan, 1]]
    )


@pytest.mark.parametrize("later", ["text", 1.5, date(2020, 1, 1)])
@pytest.mark.parametrize("dtype", [object, float, "string", "datetime64[s]"])
def test_a_column_without_values_at_fit_accepts_any_type(dtype, later):
    schema, _ = read_features(
        pd.DataFrame({"x": pd.Series([None, None], dtype=dtype), "n": [1, 2]})
    )
    assert schema.features[0].is_blank
    for n_rows in (1, 2):
        encoded = schema.encode(pd.DataFrame({"x": [later] * n_rows, "n": 7}), "Tree")
        assert get_column(encoded, 1).tolist() == [7] * n_rows


def test_less_common_pandas_dtypes():
    frame = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([np.nan, 2.0]),
            "period": pd.period_range("2020-01", periods=2, freq="M"),
            "half": np.array([1, 2], np.float16),
            "interval": pd.interval_range(0, 2),
        }
    )
    assert_array_equal(read_features(frame)[1], [[np.nan, 2], [0, 31 * 86_400], [1, 2], [0, 1]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_columns_are_not_copied(make):
    frame = make({"a": np.arange(5.0), "b": np.arange(5, dtype=np.int32)})
    for name, column in zip("ab", read_features(frame)[1], strict=True):
        assert np.shares_memory(column, frame[name].to_numpy())


def test_a_frame_of_one_block_is_one_matrix():
    frame = pd.DataFrame(np.arange(6.0).reshape(3, 2), columns=["a", "b"])
    schema, encoded = read_features(frame)
    assert encoded.shape == (3, 2)
    assert np.shares_memory(encoded, frame["a"].to_numpy())
    swapped = pd.DataFrame(encoded[:, ::-1], columns=["b", "a"])
    assert_array_equal(schema.encode(swapped, "Tree"), encoded.T)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name_and_extra_ones_are_not_read(make):
    first, second = '名前 "a" [b]', "\\<b>'^.*$"
    schema, _ = read_features(make({first: [1], second: ["x"]}))
    assert [feature.name for feature in schema.features] == [first, second]
    later = make({"nested": [[1, 2]], second: ["x"], first: [7]})
    assert encode_first_row(schema, later) == [7, 0]


@pytest.mark.parametrize("labels", [[0, 1], [7, 3], ["a", 1], [("a", "x"), ("a", "y")], [0.5, 1.5]])
def test_labels_that_are_not_strings_are_matched_too(labels):
    frame = pd.DataFrame([[1, "x"]], columns=labels)
    schema, _ = read_features(frame)
    assert schema.names is None
    expected = ["feature_0", "feature_1"] if labels == [0, 1] else list(map(str, labels))
    assert [feature.name for feature in schema.features] == expected
    assert encode_first_row(schema, frame.iloc[:, ::-1]) == [1, 0]


def test_input_without_names_is_matched_by_position():
    rows = [[1, "x"]]
    forms = [rows, pd.DataFrame(rows), pd.DataFrame(rows, columns=["a", "b"])]
    for training in forms:
        for later in forms:
            assert encode_first_row(read_features(training)[0], later) == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("library", ["dask.dataframe", "duckdb"])
def test_a_lazy_frame_is_rejected_and_not_read_by_position(library):
    frame, module = pd.DataFrame({"a": [1.0], "b": [2.0]}), pytest.importorskip(library)
    make_lazy = module.from_df if library == "duckdb" else module.from_pandas
    schema, _ = read_features(frame)
    with pytest.raises(TypeError, match="X is a lazy frame"):
        schema.encode(make_lazy(frame[["b", "a"]]), "Tree")


def test_periods_are_the_same_datetimes_when_taken_out_of_their_frame():
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2020-03", None, "2020-01"], freq="M")})
    schema, encoded = read_features(frame)
    for rows in frame.to_dict("records"), frame.to_numpy(), frame.astype("category"):
        assert_array_equal(schema.encode(rows, "Tree"), encoded)
    with pytest.raises(ValueError, match="holds text, such as 'soon'"):
        schema.encode([[frame["month"][0]], ["soon"]], "Tree")
