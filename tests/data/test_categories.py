"""Categories are matched by value, never by code."""

import enum
import uuid
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from treefast.data import read_features

TEXT_COLUMNS = {
    "pandas": lambda values: pd.DataFrame({"x": pd.array(values, "string[pyarrow]")}),
    "objects": lambda values: pd.DataFrame({"x": values}, dtype=object),
    "category": lambda values: pd.DataFrame({"x": pd.Categorical(values, list_distinct(values))}),
    "polars": lambda values: pl.DataFrame({"x": values}, {"x": pl.String}),
    "polars-sliced": lambda values: pl.DataFrame({"x": ["cut off by the slice", *values]})[1:],
    "polars-category": lambda values: pl.DataFrame({"x": values}, {"x": pl.Categorical}),
    "arrow": lambda values: pa.table({"x": pa.array(["cut", *values])[1:]}),
    "views": lambda values: pa.table({"x": pa.array(["cut", *values], pa.string_view())[1:]}),
    "dictionaries": lambda values: pa.table({"x": encode_in_chunks(values)}),
}
every_text_column = pytest.mark.parametrize("make", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)


def list_distinct(values):
    return [value for value in dict.fromkeys(values) if value is not None]


def encode_in_chunks(values):
    head, tail = pa.array(values[:2], pa.string()), pa.array(values[2:], pa.string())
    return pa.chunked_array([head.dictionary_encode("encode"), tail.dictionary_encode()])


def assert_sorted_codes(X, texts):
    schema, (codes,) = read_features(X)
    categories = sorted(list_distinct(texts))
    code_of_category = {category: code for code, category in enumerate(categories)}
    assert schema.features[0].levels == tuple(categories)
    assert codes.tolist() == [code_of_category.get(text, -1) for text in texts]


@pytest.mark.slow
@every_text_column
@settings(max_examples=40, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_text_is_coded_in_sorted_order(make, data):
    # Long shared prefixes put the difference at every position that the hash table special-cases.
    text = st.builds(lambda n, end: "p" * n + end, st.integers(0, 45), st.text("aé名", max_size=2))
    pool = data.draw(st.lists(st.none() | text, min_size=1, max_size=12))
    texts = data.draw(st.lists(st.sampled_from(pool), max_size=80))
    texts.append("last")
    assert_sorted_codes(make(texts), texts)


@pytest.mark.parametrize("library", ["objects", "polars", "arrow"])
def test_empty_strings_and_trailing_zero_bytes_are_categories(library):
    texts = ["", "\0", "a", "a\0", "nan", "None", "a" + "\0" * 20] * 10
    assert_sorted_codes(TEXT_COLUMNS[library](texts), texts)


@pytest.mark.slow
@every_text_column
@pytest.mark.parametrize(
    ("n_categories", "dtype"), [(128, np.int8), (129, np.int16), (50_000, np.int32)]
)
def test_codes_take_the_smallest_type(make, n_categories, dtype):
    texts = [f"id{number}" for number in range(n_categories)] * 2
    X = make(texts)
    assert_sorted_codes(X, texts)
    schema, (codes,) = read_features(X)
    assert codes.dtype == dtype
    assert_array_equal(schema.encode(X[7:9], "Tree"), [codes[7:9]])


@every_text_column
def test_unseen_categories_are_missing(make):
    schema, _ = read_features(pd.DataFrame({"x": ["a", "b", "c"]}))
    assert_array_equal(schema.encode(make(["c", "new", None, "a"]), "Tree"), [[2, -1, -1, 0]])


@pytest.mark.parametrize("dtype", [np.int8, ">i4", np.uint64, np.float32, object])
def test_equal_numbers_are_one_category(dtype):
    schema, encoded = read_features(np.array([[3.0], [np.nan], [-0.0], [0.0], [2.5]]), [0])
    assert repr(schema.features[0].levels) == "(0, 2.5, 3)"
    assert_array_equal(encoded, [[2, -1, 0, 0, 1]])
    assert_array_equal(schema.encode(np.array([[3], [0], [7]], dtype), "Tree"), [[2, 0, -1]])


def test_mixed_categories_have_one_order():
    values = ["b", 10, date(2020, 1, 1), 2.5, "11", b"\xff", np.int8(10), np.str_("b")]
    for order in (values, values[::-1]):
        categories = read_features([[value] for value in order])[0].features[0].levels
        assert repr(categories) == repr((2.5, 10, b"\xff", datetime(2020, 1, 1), "11", "b"))


def test_objects_are_identified_by_their_text():
    class Color(str, enum.Enum):  # noqa: UP042
        RED = "red"

    identifier = uuid.UUID(int=1)
    schema, _ = read_features([[Color.RED, identifier]])
    assert [feature.levels for feature in schema.features] == [("red",), (str(identifier),)]


def test_datetimes_as_categories_match_in_any_unit_and_zone():
    instants = pd.Series(pd.to_datetime([10**9, 10**9 + 1, 2 * 10**9], utc=True))
    schema, (codes,) = read_features(instants.to_frame("x"), ["x"])
    assert len(set(codes)) == 3
    later = instants[::2].dt.as_unit("s").dt.tz_convert("Asia/Tokyo").astype("category")
    assert_array_equal(schema.encode(later.to_frame("x"), "Tree"), [codes[::2]])


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_declared_categories_are_kept_and_their_order_on_request(convert):
    X = convert(
        pd.DataFrame({"x": pd.Categorical(["z", "a"], ["z", "unused", "a"]), "s": ["z", "a"]})
    )
    schema, encoded = read_features(X)
    assert schema.features[0].levels == ("a", "unused", "z")
    assert_array_equal(encoded, [[2, 0], [1, 0]])
    schema, encoded = read_features(X, declared_order=True)
    assert schema.features[0].levels == ("z", "unused", "a")
    assert_array_equal(encoded, [[0, 2], [1, 0]])


SIZES = ["small", "medium", "large"]
ORDERED = pd.DataFrame({"x": pd.Categorical(["large", None, "small"], SIZES, ordered=True)})


@pytest.mark.parametrize(
    "X",
    [
        ORDERED,
        pa.table(ORDERED),
        pl.DataFrame({"x": ["large", None, "small"]}, {"x": pl.Enum(SIZES)}),
    ],
)
def test_ordered_categories_keep_their_order(X):
    schema, (codes,) = read_features(X)
    assert (schema.features[0].kind, schema.features[0].levels) == ("ordered", tuple(SIZES))
    assert schema.is_ordered[0]
    assert schema.is_categorical[0]
    assert codes.dtype == np.float32
    assert_array_equal(codes, [2, np.nan, 0])
    assert_array_equal(schema.encode([["medium"], ["huge"]], "Tree"), [[1, np.nan]])


def test_binned_numbers_are_ordered_by_interval():
    schema, encoded = read_features(pd.DataFrame({"x": pd.cut([50, 1, 7], [0, 5, 10, 100])}))
    assert schema.features[0].levels == ("(0, 5]", "(5, 10]", "(10, 100]")
    assert_array_equal(encoded, [[2, 0, 1]])


def test_bins_match_whether_their_ends_are_integers_or_floats():
    frame = pd.DataFrame({"x": pd.cut([50, 1, np.nan], [0, 5, 100])})
    records = frame.to_dict("records")  # With a missing value, the bounds become floats.
    assert_array_equal(read_features(frame)[0].encode(records, "Tree"), [[1, 0, np.nan]])
    schema, encoded = read_features(records)
    assert_array_equal(schema.encode(frame, "Tree"), encoded)
    others = [[pd.Interval(0.0, 5.0, "left")], [pd.Interval(0.5, 5.0)], [pd.Interval(5.0, np.inf)]]
    assert_array_equal(read_features(frame)[0].encode(others, "Tree"), [[np.nan] * 3])


def test_codes_outside_the_declared_categories_are_missing():
    broken = pd.Categorical.from_codes([0, 9, -5], ["a", "b"], validate=False)
    assert_array_equal(read_features(pd.DataFrame({"x": broken}))[1], [[0, -1, -1]])


FRAME = pd.DataFrame({"zip": [20, 10], "size": pd.Categorical([5, None]), "text": ["a", "b"]})


@pytest.mark.parametrize(
    "listed",
    [[0, 2], np.array([2, 0]), [True, False, True], ["zip", "text"], pd.Index(["zip", "text"])],
)
def test_listed_columns_are_the_only_categorical_ones(listed):
    schema, encoded = read_features(FRAME, listed)
    assert schema.is_categorical.tolist() == [True, False, True]
    assert_array_equal(encoded, [[1, 0], [5, np.nan], [0, 1]])
    assert_array_equal(schema.encode(FRAME, "Tree"), encoded)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (None, "'text'.*holds text.*not in categorical_features"),
        ([], "'text'.*holds text"),
        (["zip"], "'text'.*holds text"),
        (["absent"], "'absent', not a column"),
        ([3], r"must be in \[0, n_features - 1\]"),
        ([-1], r"must be in \[0, n_features - 1\]"),
        ([True], "boolean mask must have shape"),
        *((bad, "categorical_features must be") for bad in ("zip", 0, [0.0], [0, "zip"], [[0]])),
    ],
)
def test_a_wrong_list_is_rejected(listed, message):
    with pytest.raises(ValueError, match=message):
        read_features(FRAME, listed)


def test_names_cannot_be_listed_for_an_array():
    with pytest.raises(ValueError, match="without feature names"):
        read_features([[1]], ["a"])
