"""Large integers and times stay distinct, and thresholds are formatted in their units."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from treefast.data import Feature, read_features

BIG = 2**60 + 1


@pytest.mark.parametrize("first", [BIG, -BIG, -(2**63), 2**63 - 3, 2**64 - 3, 10**30])
def test_huge_integers_are_offset_by_an_origin(first):
    rows = [[first + 2], [first], [first + 1]]
    for X in (rows, np.array(rows), pd.DataFrame(rows)):
        schema, (encoded,) = read_features(X)
        assert_array_equal(encoded, [2, 0, 1])
        assert_array_equal(schema.encode(X, "Tree"), [encoded])
        assert schema.features[0].format_threshold(1.0, 1) == f"{first + 1}.0"


@pytest.mark.parametrize(
    "X",
    [
        [[BIG], [None], [BIG + 1]],
        [[BIG], [np.nan], [BIG + 1]],
        pd.DataFrame({"x": pd.array([BIG, None, BIG + 1], "Int64")}),
        pl.DataFrame({"x": [BIG, None, BIG + 1]}),
        pl.DataFrame({"x": [BIG, None, BIG + 1]}, {"x": pl.Int128}),
        pl.DataFrame({"x": [Decimal(BIG), None, Decimal(BIG + 1)]}),
        pa.table({"x": [BIG, None, BIG + 1]}),
        pa.table({"x": [Decimal(BIG), None, Decimal(BIG + 1)]}),
    ],
)
def test_missing_values_do_not_round_huge_integers(X):
    assert_array_equal(read_features(X)[1], [[0, np.nan, 1]])


@pytest.mark.parametrize(
    "values",
    [
        [-(2**63), 0, 1, 2],
        [0, 1, 2, 2**63 - 1],
        [-1, BIG, BIG + 1, BIG + 2],
        [0.5, BIG, BIG + 1, np.inf],
    ],
)
def test_a_distant_sentinel_does_not_merge_the_other_values(values):
    _, (encoded,) = read_features([[value] for value in values])
    assert (np.diff(encoded.astype(np.float64)) > 0).all()


def test_later_values_of_any_dtype_share_the_origin():
    schema, _ = read_features(np.array([[2**60], [2**60 + 1]]))
    for value, dtype in [
        (2**60 + 256, float),
        (-(2**63), np.int64),
        (2**64 - 1, np.uint64),
        (1, "i1"),
    ]:
        assert schema.encode(np.array([[value]], dtype), "Tree")[0][0] == float(value - 2**60)


def test_integers_that_still_collapse_are_rejected():
    with pytest.raises(ValueError, match=r"'id'.*too large"):
        read_features(pd.DataFrame({"id": [0, 1, BIG, BIG + 1]}))


def test_nanosecond_differences_are_preserved():
    instants = np.datetime64("2024-05-01T12:00:00", "ns") + np.arange(10).astype("m8[ns]")
    objects = [[pd.Timestamp(instant)] for instant in instants]
    for X in (instants[:, None], objects):
        schema, (encoded,) = read_features(X)
        assert_array_equal(encoded, np.arange(10) / 1e9)
        assert schema.features[0].format_threshold(encoded[3], 9) == "2024-05-01T12:00:00.000000003"


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "America/New_York"])
def test_a_datetime_is_the_same_in_any_unit_and_zone(unit, zone):
    milliseconds = np.random.default_rng(0).integers(-(10**12), 2 * 10**12, 200)
    instants = pd.Series(milliseconds.astype("M8[ms]")).dt.tz_localize("UTC")
    schema, encoded = read_features(instants.to_frame("x"))
    frame = instants.dt.as_unit(unit).dt.tz_convert(zone).to_frame("x")
    for X in (frame, pl.from_pandas(frame), pa.table(frame), frame.astype(object)):
        assert_array_equal(schema.encode(X, "Tree"), encoded)
        assert read_features(X)[0].features == schema.features


@pytest.mark.parametrize("unit", ["W", "D", "h", "s", "10ms", "ns"])
def test_a_duration_is_seconds_in_any_unit(unit):
    X = np.array([[-7], [14], ["NaT"]], "m8[D]").astype(f"m8[{unit}]")
    assert_array_equal(read_features(X)[1], [[-604_800, 1_209_600, np.nan]])


def test_dates_are_midnight_across_the_whole_calendar():
    schema, encoded = read_features([[date(1, 1, 1)], [date(9999, 12, 1)]])
    later = [[datetime(1, 1, 1)], [np.datetime64("9999-12")]]
    assert_array_equal(schema.encode(later, "Tree"), encoded)
    assert schema.features[0].format_threshold(encoded[0][1], 2) == "9999-12-01T00:00:00"


def test_the_repeated_hour_of_autumn_is_two_datetimes():
    first = datetime(2023, 11, 5, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    assert_array_equal(read_features([[first], [first.replace(fold=1)]])[1], [[0, 3600]])


def test_naive_and_aware_datetimes_do_not_mix():
    naive, aware = [datetime(2020, 1, 1)], [datetime(2020, 1, 1, tzinfo=UTC)]
    for training, later in [(naive, aware), (aware, naive)]:
        with pytest.raises(ValueError, match=r"'feature_0'.*time zone"):
            read_features([training])[0].encode([later], "Tree")
    with pytest.raises(ValueError, match=r"'feature_0'.*time zone"):
        read_features([naive, aware])


@pytest.mark.parametrize(
    ("feature", "threshold", "decimals", "text"),
    [
        (Feature("x"), 2.456, 2, "2.46"),
        (Feature("x", origin=-BIG), 0.25, 2, f"-{BIG - 1}.75"),
        (Feature("x", origin=BIG), 1.0, 0, f"{BIG + 1}"),
        (Feature("x", "datetime"), np.inf, 2, "inf"),
        (Feature("x", "datetime", origin=-1), 0.25, 2, "1969-12-31T23:59:59.25"),
        (Feature("x", "datetime", is_zone_aware=True), 59.999, 2, "1970-01-01T00:01:00Z"),
        (Feature("x", "duration"), timedelta(2, 3.5).total_seconds(), 2, "2 days, 0:00:03.5"),
        (Feature("x", "duration"), -0.5, 2, "-0:00:00.5"),
        (Feature("x", "duration"), 1e18, 2, f"{10**18} s"),
    ],
)
def test_thresholds_are_formatted_in_the_column_units(feature, threshold, decimals, text):
    assert feature.format_threshold(threshold, decimals) == text
