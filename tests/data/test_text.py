"""Numbers and dates that are stored as text."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from treefast.data import read_features

NAN = np.nan
MARKERS = ["", "?", "NA", "N/A", "NaN", "null", " ? ", "n/a", "NULL", "None", "<NA>", "#N/A", "NaT"]
CONTAINERS = {
    "pandas": lambda values: pd.DataFrame({"x": values}),
    "objects": lambda values: pd.DataFrame({"x": values}, dtype=object),
    "polars": lambda values: pl.DataFrame({"x": values}),
    "arrow": lambda values: pa.table({"x": values}),
    "dict": lambda values: {"x": values},
    "records": lambda values: [{"x": value} for value in values],
    "lists": lambda values: [[value] for value in values],
    "str": lambda values: np.array(values, str)[:, None],
    "bytes": lambda values: np.array([value.encode() for value in values])[:, None],
    "object-array": lambda values: np.array(values, object)[:, None],
    "StringDType": lambda values: np.array(values, "T")[:, None],
}
each_container = pytest.mark.parametrize("make_table", CONTAINERS.values(), ids=CONTAINERS)
FLOATS = [str(index + 0.25) for index in range(150)]
DATES = np.arange("2022-01-01", "2022-06-01", dtype="M8[D]").astype(str).tolist()


def read_column(values, categorical_features="from_dtype"):
    schema, (encoded,) = read_features({"x": values}, categorical_features)
    return schema.features[0], encoded


def encode_column(training_values, values):
    schema, _ = read_features({"x": training_values})
    return np.ravel(schema.encode({"x": values}, "Tree"))


@each_container
def test_numeric_text_is_parsed(make_table):
    texts = ["1.5", "2e3", " -.5\t", "+7", "1E-05", "-inf", "Infinity", "\N{MINUS SIGN}3.", "1.50"]
    expected = [1.5, 2000, -0.5, 7, 1e-5, -np.inf, np.inf, -3, 1.5] + [NAN] * len(MARKERS)
    X = make_table(texts + MARKERS)
    schema, encoded = read_features(X)
    assert schema.features[0].kind == "number"
    assert_array_equal(encoded, [expected])
    assert_array_equal(read_features([[0]])[0].encode(X, "Tree"), [expected])


@each_container
def test_iso_dates_are_parsed(make_table):
    X = make_table(["2024-02-28", "2024-03-01T00:00:01.5", " 2024-02-29 01:00", "?", "9999-12-31"])
    last = (date.max - date(2024, 2, 28)).total_seconds()
    expected = [[0, 2 * 86_400 + 1.5, 90_000, NAN, last]]
    schema, encoded = read_features(X)
    assert schema.features[0].kind == "datetime"
    assert_array_equal(encoded, expected)
    assert_array_equal(read_features([[date(2024, 2, 28)]])[0].encode(X, "Tree"), expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-02", "2023-12"],
        ["2024-02-29T10:00:00.000000001", "2024-02-29T10:00:00.000000002"],
        ["2024-03-31T01:30Z", "2024-03-31T03:30+02:00", "2024-03-31 00:10:00-0330"],
        ["2024-03-31 01:30:00+00", "2024-03-31 01:30:00 +0545"],
    ],
)
def test_dates_equal_those_that_pandas_parses(texts):
    parsed = pd.to_datetime(pd.Series(texts), format="ISO8601", utc="-03-31" in texts[0])
    feature, encoded = read_column(texts)
    expected_feature, expected = read_column(parsed)
    assert feature == expected_feature
    assert_array_equal(encoded, expected)
    assert_array_equal(encode_column(parsed, texts), expected)


def test_time_zones_must_be_present_everywhere_or_nowhere():
    with pytest.raises(ValueError, match=r"'x'.*with and without a time zone.*'2024-01-02'"):
        read_column(["2024-01-01T00:00Z", "2024-01-02"])
    with pytest.raises(ValueError, match=r"'x'.*have a time zone"):
        encode_column(["2024-01-02"], ["2024-01-01T00:00Z"])


def test_large_integers_as_text_stay_distinct():
    texts = [str(2**60 + offset) for offset in (0, 1, 3)]
    assert_array_equal(read_column([*texts, "?"], None)[1], [0, 1, 3, NAN])
    assert_array_equal(encode_column([2**60], texts), [0, 1, 3])


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, "2.5", Decimal("0.1"), None, NAN, pd.NA], "number", [1, 2.5, 0.1, NAN, NAN, NAN]),
        ([1, "?", 2], "number", [1, NAN, 2]),
        (["1.0", "2.0"], "number", [1, 2]),
        ([True, "", False], "boolean", [1, NAN, 0]),
        ([datetime(2020, 1, 1), "2020-01-02", pd.NaT], "datetime", [0, 86_400, NAN]),
        (["nan", "nan"], "number", [NAN, NAN]),
    ],
)
def test_text_may_be_mixed_with_typed_values(values, kind, expected):
    feature, encoded = read_column(np.array(values, object))
    assert feature.kind == kind
    assert_array_equal(encoded, expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["10", "11", "?"],
        ["007", "07", "7"],
        ["101", "2E3", "inf"],
        ["EU", "NA", ""],
        ["NA", ""],
        ["3.1", "3.9", "3.10"],
        ["1.2", "1.3", "1.4", "1.4.1"],
        ["250.01", "401.9", "038.9", "V45.81"],
        ["7", "7.5", "8", "8.5", "S", "M", "L"],
        ["2024_01", "2024_02"],
        ["2010-11", "2011-12", "2012-13"],
        ["1234-56-78", "1234-56-79"],
        ["12.50", "13.25", "1,234.50"],
    ],
)
def test_codes_stay_categories(texts):
    assert read_column(texts)[0].levels == tuple(sorted(texts))


@pytest.mark.parametrize("texts", [FLOATS, DATES, [*FLOATS, "unknown"], list(map(str, range(150)))])
def test_declared_categories_are_not_parsed(texts):
    columns = pd.Categorical(texts), pl.Series(texts, dtype=pl.Categorical)
    for values in (*columns, pa.array(texts).dictionary_encode()):
        assert read_column(values)[0].levels == tuple(sorted(texts))
    assert read_column(texts, ["x"])[0].levels == tuple(sorted(texts))


def test_text_excluded_from_categorical_features_is_parsed():
    assert_array_equal(read_column(["007", "?", "12"], None)[1], [7, NAN, 12])
    assert read_column(DATES, [])[0].kind == "datetime"
    with pytest.raises(ValueError, match=r"'x'.*'many'.*not in categorical_features"):
        read_column(["1", "many"], None)


@pytest.mark.parametrize("convert", [np.array, lambda rows: np.array(rows, object), list])
def test_integers_are_numeric_only_in_an_array_of_numbers(convert):
    schema, encoded = read_features(convert([["10", "1", "nan"], ["9", "nan", "nan"]]))
    assert not schema.is_categorical.any()
    assert_array_equal(encoded, [[10, 9], [1, NAN], [NAN, NAN]])
    schema, _ = read_features(convert([["10", "1.5", "a"], ["9", "2", "b"]]))
    assert schema.is_categorical.tolist() == [True, False, True]


@each_container
@pytest.mark.parametrize("valid", [FLOATS, FLOATS[:2], DATES], ids=["many", "few", "dates"])
def test_an_invalid_word_is_named(make_table, valid):
    X = make_table([valid[0], "unknown", "?", *valid])
    with pytest.raises(ValueError, match=r"Column '(x|feature_0)'.*'unknown'.*categorical_feat"):
        read_features(X)
    with pytest.raises(ValueError, match=r"Column '(x|feature_0)'.*'unknown'.*at fit"):
        read_features(make_table(valid))[0].encode(X, "Tree")


def test_an_impossible_date_is_named():
    with pytest.raises(ValueError, match=r"'x'.*2023-02-30"):
        read_column([*DATES, "2023-02-30"])


@pytest.mark.parametrize(
    "template",
    [
        *("{},5", "1,{:03}.50", "${}", "{} kg", "{}%", "{}", "{:05}", "{},00 €", "USD {}"),
        *("03/04/2{:03}", "4.3.2{:03} 10:00", "Mar 4, 2{:03}", "4-Mar-2{:03}"),
    ],
)
def test_ambiguous_text_warns_above_100_distinct_values(template):
    texts = list(map(template.format, range(101)))
    assert read_column(texts[:100])[0].kind == "category"
    with pytest.warns(UserWarning, match="'x'.*101 categories.*categorical_features") as warned:
        assert read_column(texts)[0].kind == "category"
    assert repr(texts[0]) in str(warned[0].message)
    assert warned[0].filename == __file__


def test_thousands_separators_in_few_values_warn():
    with pytest.warns(UserWarning, match=r"'1,234\.50'"):
        assert read_column([*FLOATS, "1,234.50"])[0].kind == "category"


@pytest.mark.parametrize("template", ["id{}", "N{}AA", "{} Main Street", "{}@example.org"])
def test_ordinary_text_does_not_warn(template):
    assert read_column(list(map(template.format, range(300))))[0].kind == "category"


def test_one_record_may_hold_text():
    schema, _ = read_features({"price": [1.0], "day": [date(2020, 1, 1)], "count": [1]})
    record = {"price": "2.5", "day": "2020-01-02", "count": "N/A"}
    assert_array_equal(np.ravel(schema.encode(record, "Tree")), [2.5, 86_400, NAN])
    with pytest.raises(ValueError, match=r"'day'.*'03/04/2024'.*ISO 8601"):
        schema.encode(record | {"day": "03/04/2024"}, "Tree")
