"""Sample weights and class weights."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight

from treefast.data import apply_class_weight, read_classes, read_weights

LABELS = np.array(["a", "a", "b", "c"])
TARGETS = read_classes(LABELS, 4)


@pytest.mark.parametrize(
    "given", [2, [2, 2], np.full(4, 2.0)[::2], pd.Series([2, 2]), pl.Series([2, 2])]
)
def test_weights_become_contiguous_floats(given):
    weights = read_weights(given, 2)
    assert weights.flags.c_contiguous
    assert_array_equal(weights, np.array([2.0, 2.0]), strict=True)


def test_weights_keep_their_scale():
    assert read_weights([0, 1e-15, 1e15], 3).tolist() == [0, 1e-15, 1e15]


def test_no_weights_stay_none():
    assert read_weights(None, 4) is None
    assert apply_class_weight(None, TARGETS, None) is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, -1], "negative"),
        ([1, np.nan], "NaN"),
        ([1, None], "missing"),
        ([1, np.inf], "infinity"),
        ([0, 0], "zero"),
        ([1e308, 1e308], "more than float64"),
        (["1", "2"], "text"),
        ([1, 1, 1], r"shape \(3,\)"),
        (np.ones((2, 2)), r"shape \(2, 2\)"),
    ],
)
def test_bad_weights_are_rejected(given, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        read_weights(given, 2)


@pytest.mark.parametrize(
    ("class_weight", "y"),
    [
        ("balanced", LABELS),
        ({"a": 2}, LABELS),
        ({"a": 2, "b": 0, "c": 1, "absent": 5}, LABELS),
        ("balanced", [[0, 1], [0, 2], [0, 2], [1, 2]]),
        ([{0: 2}, {2.0: 3}], [[0, 1], [0, 2], [0, 2], [1, 2]]),
    ],
)
def test_class_weights_are_those_of_scikit_learn(class_weight, y):
    weights = apply_class_weight(class_weight, read_classes(y, 4), None)
    assert_allclose(weights, compute_sample_weight(class_weight, y))


def test_balancing_reads_weights_as_repeated_and_deleted_rows():
    counts = np.array([3, 1, 0, 2])
    weights = counts.astype(float)
    balanced = apply_class_weight("balanced", TARGETS, weights)
    repeated = apply_class_weight("balanced", read_classes(LABELS.repeat(counts), 6), None)
    assert_allclose(balanced, np.bincount(np.arange(4).repeat(counts), repeated))
    assert_array_equal(weights, counts)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "must be None, 'balanced'"),
        ([1, 2, 3], "must be None, 'balanced'"),
        ([{}, {}], "one dict for each"),
        ({"a": -1}, "not negative"),
        ({"a": np.nan}, "finite"),
        ({"a": "1"}, "finite"),
        ({"A": 2, "b": 1, "c": 1}, r"\['a'\], are not in class_weight"),
        ({"a": 0}, "zero for every row"),
        ({"a": 1e308}, "more than float64"),
    ],
)
def test_bad_class_weights_are_rejected(class_weight, message):
    with pytest.raises(ValueError, match=message):
        apply_class_weight(class_weight, TARGETS, np.array([1.0, 9, 0, 0]))


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
@pytest.mark.parametrize(
    "labels",
    [
        [date(2020, 1, 1), date(2020, 1, 2)],
        [datetime(2020, 1, 1, hour) for hour in (1, 2)],
        [datetime(2020, 1, 1, hour, tzinfo=ZoneInfo("Asia/Tokyo")) for hour in (1, 2)],
        [time(1), time(2)],
        [timedelta(1), timedelta(2)],
    ],
    ids=["date", "datetime", "zoned", "time", "duration"],
)
def test_class_weights_are_keyed_by_times_of_any_type(container, labels):
    targets = read_classes(container(labels), 2)
    for key in labels[1], targets.classes[0][1]:
        assert apply_class_weight({key: 3}, targets, None).tolist() == [1, 3]
