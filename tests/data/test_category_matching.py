"""Categories match across types and precisions, and a batch that matches none warns."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from treefast.data import Feature, Schema, read_features


def encode_column(training_values, values, is_training=False):
    schema, _ = read_features({"x": training_values}, ["x"])
    return np.ravel(schema.encode({"x": values}, "Tree", is_training)).tolist()


def test_a_number_and_its_text_are_one_category():
    X = {"x": [10, "10", 10.0, 11, "x", 2134, "02134"]}
    schema, encoded = read_features(X)
    assert schema.features[0].levels == (11, "02134", "10", "x")
    assert_array_equal(encoded, [[2, 2, 2, 0, 3, 1, 1]])
    assert_array_equal(schema.encode(X, "Tree"), encoded)
    assert_array_equal(schema.encode({"x": [10, 11]}, "Tree"), [[2, 0]])
    assert_array_equal(schema.encode({"x": ["10", "11"]}, "Tree"), [[2, 0]])


def test_a_stored_schema_keeps_a_number_and_its_text_distinct():
    schema = Schema(1, None, {0: Feature("x", "category", (10, "10"))})
    assert_array_equal(schema.encode([["10"], [10]], "Tree"), [[1, 0]])


@pytest.mark.parametrize(
    ("training_values", "values", "expected"),
    [
        ([0.1, 0.2], np.float32([0.2, 0.1, 0.3]), [1, 0, -1]),
        (np.float32([0.1, 0.2]), [0.2, 0.1, 0.3], [1, 0, -1]),
        (["0.1", "0.2"], np.float32([0.2, 0.1]), [1, 0]),
        (np.float32([0.1, 0.2]), ["0.2", "0.1"], [1, 0]),
        ([0.1, 0.2], [0.1 + 1e-12, 0.2], [-1, 1]),
        ([0.1, 0.1 + 1e-12, 0.5], np.float32([0.1, 0.5]), [-1, 2]),
        ([2**24, 1], [2**24 + 1, 1], [-1, 0]),
        (["10", "11"], ["11.0", "10.0", "10.5"], [1, 0, -1]),
        (["10.0", "11.0"], ["11", "10"], [1, 0]),
        (["10", "11"], [11.0, 10.0, 12.0], [1, 0, -1]),
        ([10, 11], ["11", "10.0", "12", "?"], [1, 0, -1, -1]),
        (["007", "1.1", "1.2"], ["7", "1.10", "1.2.0", "007"], [-1, -1, -1, 0]),
        (["07", "7"], [7, 8], [1, -1]),
        (["EU", "NA"], ["NA", "N/A"], [1, -1]),
        ([False, True], ["True", "false"], [1, 0]),
        ([date(2020, 1, 1), date(2020, 1, 2)], ["2020-01-02", "2020-01-03"], [1, -1]),
        (["2020-01-01", "2020-01-02"], [date(2020, 1, 2), date(2020, 1, 3)], [1, -1]),
    ],
)
def test_equivalent_values_match(training_values, values, expected):
    assert encode_column(training_values, values) == expected


@pytest.mark.parametrize(
    ("training_values", "values"),
    [
        (["a", "b"], ["A", "B", None] * 5),
        (["a", "b"], pd.Categorical(["A", "B"] * 5, ["a", "A", "B"])),
        (pd.Categorical(["a", "b"], ordered=True), ["A", "B"] * 5),
        ([1, 2], np.array([3.0, 4.0, np.nan] * 5)),
    ],
)
def test_a_batch_of_unseen_categories_warns(training_values, values):
    with pytest.warns(UserWarning, match=r"'x'.*unseen.*('A'.*'a'|3.*1)"):
        encode_column(training_values, values)


def test_a_matrix_of_unseen_categories_warns():
    schema, _ = read_features(np.array([[1, 1], [2, 2]]), [0, 1])
    with pytest.warns(UserWarning, match="'feature_1'.*unseen.*3"):
        schema.encode(np.array([[1, 3], [1, 4]] * 5), "Tree")
    schema.encode(np.array([[1, np.nan]] * 10), "Tree")


@pytest.mark.parametrize(
    "values",
    [
        ["A", "B"] * 4,
        ["A"] * 20,
        ["A", "B"] * 9 + ["a"],
        [None] * 20,
        [f"id{index}" for index in range(50)],
    ],
)
def test_ordinary_unseen_categories_do_not_warn(values):
    assert encode_column(["a", "b"], values)[0] == -1


def test_a_listed_enum_is_unordered_and_declares_its_categories():
    values = pl.Series(["c", "a"], dtype=pl.Enum(["c", "b", "a"]))
    assert read_features({"x": values}, ["x"])[0].features[0].kind == "category"
    assert encode_column(values, ["b", "c"], is_training=True) == [1, 2]
    with pytest.raises(ValueError, match=r"'x'.*'d'.*polars\.Enum.*categorical_features"):
        encode_column(values, ["d"], is_training=True)


def test_a_listed_ordered_category_keeps_its_order():
    values = pd.Categorical(["c", "a"], ["c", "a"], ordered=True)
    assert read_features({"x": values}, ["x"])[0].features[0].kind == "ordered"
