"""DataFrames of any library, and columns of any type, need no preprocessing."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.inputs.assertions import (
    LIBRARIES,
    assert_identical,
    assert_predicts,
    assert_same_outputs,
    count_leaves,
    make_mixed_dataset,
    predict_outputs,
)
from tests.inputs.exemptions import supervised_only
from tests.support.estimators import make_noisy_dataset
from tests.support.out_of_bag_oracle import ignore_missing_oob_scores

DAYS = [dt.date(2020, 1, day) for day in (1, 2, 3)]
TIMESTAMPS = [dt.datetime(2020, 1, 1, 0, 0, second) for second in range(3)]
DURATIONS = [dt.timedelta(milliseconds=count) for count in range(3)]
DECIMALS = [Decimal("0.10"), Decimal("0.11"), Decimal("0.12")]
STRINGS = ["a", "b", "c"]
TYPED_COLUMNS = {
    "pandas": [
        (STRINGS, "string"),
        (STRINGS, "category"),
        (STRINGS, object),
        ([True, False], "boolean"),
        ([1, 2, 3], "Int64"),
        ([0.5, 1.5], "Float32"),
        ([1, 2, 3], "int64[pyarrow]"),
        (DECIMALS, object),
        (DAYS, object),
        (TIMESTAMPS, "datetime64[ns]"),
        (DURATIONS, "timedelta64[ms]"),
    ],
    "polars": [
        (STRINGS, pl.String),
        (STRINGS, pl.Categorical),
        (STRINGS, pl.Enum(STRINGS[::-1])),
        ([True, False], pl.Boolean),
        ([1, 2, 3], pl.Int16),
        (DECIMALS, pl.Decimal(5, 2)),
        (DAYS, pl.Date),
        (TIMESTAMPS, pl.Datetime("us")),
        (DURATIONS, pl.Duration("ms")),
    ],
    "arrow": [
        (STRINGS, pa.string()),
        (STRINGS, pa.dictionary(pa.int8(), pa.string())),
        ([True, False], pa.bool_()),
        ([1, 2, 3], pa.uint8()),
        (DECIMALS, pa.decimal128(5, 2)),
        (DAYS, pa.date32()),
        (TIMESTAMPS, pa.timestamp("s")),
        (DURATIONS, pa.duration("us")),
    ],
}
SERIES = {
    "pandas": lambda values, dtype: pd.Series(values, dtype=dtype),
    "polars": lambda values, dtype: pl.Series(values, dtype=dtype),
    "arrow": pa.array,
}


@pytest.mark.slow
@pytest.mark.parametrize("library", TYPED_COLUMNS)
def test_typed_columns_with_missing_values_are_supported(estimator_case, library):
    for values, dtype in TYPED_COLUMNS[library]:
        frame = LIBRARIES[library]({"x": SERIES[library]([*values, None], dtype)})
        rows, y = [[value] for value in [*values, None]], np.arange(len(values) + 1)
        if estimator_case.is_baseline:  # A linear model can separate only two groups here.
            y = np.minimum(y, 1)
        model = estimator_case.fit_fully_grown(frame, y)
        assert_same_outputs(model, rows, frame)
        if not estimator_case.is_supervised:
            assert min(count_leaves(model)) > 1, dtype
        elif estimator_case.learns_missing:
            assert_predicts(model, frame, y)
        elif estimator_case.is_baseline:
            assert_predicts(model, rows[:-1], y[:-1])
        else:
            assert len(set(model.apply(rows[:-1]))) == len(values), dtype


@pytest.mark.slow
def test_libraries_are_interchangeable(estimator_case):
    X, y = make_noisy_dataset(100)
    columns = {"word": [None if x > 1 else "abc"[int(x * 3) % 3] for x in X[:, 0]], "size": X[:, 3]}
    frames = [library(columns) for library in LIBRARIES.values()]
    expected = estimator_case().fit(frames[0], y)
    for train_frame in frames:
        model = estimator_case().fit(train_frame, y)
        assert_identical(model, expected, train_frame)
        for test_frame in frames:
            assert_same_outputs(model, test_frame, train_frame)
    if estimator_case.learns_missing and estimator_case.family not in ("auto", "unsupervised"):
        assert_predicts(estimator_case.fit_fully_grown(frames[1], y), frames[2], y)


@pytest.mark.slow
@ignore_missing_oob_scores
def test_other_containers_support_validation_and_oob_subsets(estimator_case):
    X, y, _ = make_mixed_dataset(100, ["real", ("number", 5)])
    X["rare"] = [1.0] + [np.nan] * 99
    options = (
        {"oob_score": True, "bootstrap": True} if estimator_case.has_parameter("oob_score") else {}
    )
    options |= {"n_iter_no_change": 2} if estimator_case.is_booster else {}
    options |= (
        {"early_stopping": True, "scoring": None} if estimator_case.has_parameter("scoring") else {}
    )
    expected = estimator_case(**options).fit(X, y)
    records = [row.dropna().to_dict() for _, row in X.iterrows()]
    records[0] = X.iloc[0].to_dict()
    for container in X.to_dict("list"), records, X.to_records(index=False), pa.record_batch(X):
        model = estimator_case(**options).fit(container, y)
        assert_identical(model, expected, container, X)
        for name in "validation_score_", "oob_score_":
            assert_array_equal(getattr(model, name, 0), getattr(expected, name, 0))


@pytest.mark.slow
def test_the_target_and_the_weights_may_be_columns_of_the_frame(estimator_case):
    X, y, weights = make_mixed_dataset(100, ["real", ("number", 5)], weights="zero")
    expected = estimator_case().fit(X, y, weights)
    # The pandas index must not affect the row order.
    table = X.assign(y=y, w=weights).set_axis(np.arange(100)[::-1] // 2)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    chunked = pa.concat_tables([arrow[:30], arrow[30:30], arrow[30:]])
    for features, columns in [
        (table[["x0", "x1"]], table.reset_index(drop=True).convert_dtypes()),
        (pl.from_arrow(chunked, rechunk=False)["x0", "x1"], pl.from_arrow(chunked, rechunk=False)),
        (chunked.select(["x0", "x1"]), chunked),
    ]:
        assert_identical(
            estimator_case().fit(features, columns["y"], columns["w"]), expected, features, X
        )


def test_unpickled_model_encodes_frames_identically(estimator_case):
    X, y, _ = make_mixed_dataset(100)
    model = estimator_case().fit(X, y)
    assert_identical(pickle.loads(pickle.dumps(model)), model, X)


def test_one_row_is_read_as_in_a_batch(estimator_case):
    X, y, _ = make_mixed_dataset(100)
    model = estimator_case().fit(X, y)
    expected = predict_outputs(model, X)[:6]
    records = X[:6].astype(object).to_dict("records")
    for rows in [X[index : index + 1] for index in range(6)], records:
        actual = [predict_outputs(model, row)[0] for row in rows]
        assert_allclose(actual, expected, atol=1e-5 if estimator_case.is_baseline else 1e-15)


@supervised_only
def test_timestamps_are_independent_of_unit_and_time_zone(estimator_case):
    timestamps = pd.Series(TIMESTAMPS).dt.tz_localize("America/New_York")
    X, y = pd.DataFrame({"at": timestamps}), [0, 1, 1 if estimator_case.is_baseline else 2]
    model = estimator_case.fit_fully_grown(X, y)
    assert_predicts(model, X, y)
    for zone, unit in ("UTC", "s"), ("Asia/Tokyo", "ms"), ("Asia/Tokyo", "ns"), ("UTC", "ns"):
        converted = pd.DataFrame({"at": timestamps.dt.tz_convert(zone).dt.as_unit(unit)})
        assert_array_equal(predict_outputs(model, converted), predict_outputs(model, X))
