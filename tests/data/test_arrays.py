"""Arrays and lists of every layout give the same encoded features."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from treefast.data import Feature, count_rows, read_features

NUMBERS = np.arange(12.0).reshape(4, 3)


def to_matrix(encoded):
    """Read encoded features as the engine does, checking that it can."""
    columns = encoded if isinstance(encoded, list) else list(encoded.T)
    for column in columns:
        assert type(column) is np.ndarray
        assert column.dtype.char in "?bBhHiIlLqQfd"
        assert column.dtype.isnative
        assert column.flags.aligned
    return np.column_stack(columns).astype(np.float64)


def misalign(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return NUMBERS


@pytest.mark.parametrize(
    "X",
    [
        *(NUMBERS.astype(code) for code in "?bBhHiIlLqQfd"),
        np.asfortranarray(NUMBERS),
        NUMBERS[::-2, ::2],
        np.broadcast_to(NUMBERS[0], (5, 3)),
        np.array([[np.inf, -np.inf, np.nan, 1.5e308, -0.0, 5e-324]]),
    ],
)
def test_a_plain_array_is_not_copied(X):
    schema, encoded = read_features(X)
    assert encoded is X
    assert schema.encode(X, "Tree") is X
    assert count_rows(encoded) == len(X)


@pytest.mark.parametrize(
    "X",
    [
        *(NUMBERS.astype(dtype) for dtype in (">f8", ">i4", "f2", np.longdouble, object)),
        misalign(NUMBERS),
        NUMBERS.view(np.matrix),
        np.ma.array(NUMBERS),
        np.ma.array(NUMBERS, mask=False),
        np.ma.array(NUMBERS.view(np.matrix), mask=False),
        NUMBERS.tolist(),
        tuple(map(tuple, NUMBERS)),
        list(NUMBERS),
        [[Decimal(value) for value in row] for row in NUMBERS],
        np.rec.fromarrays(NUMBERS.T),
        ArrayLike(),
    ],
)
def test_every_layout_gives_the_same_encoding(X):
    schema, encoded = read_features(X)
    assert_array_equal(to_matrix(encoded), NUMBERS)
    assert_array_equal(to_matrix(schema.encode(X, "Tree")), NUMBERS)
    assert_array_equal(to_matrix(schema.encode(NUMBERS, "Tree")), NUMBERS)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64, object])
def test_masked_values_are_missing_and_the_data_is_untouched(dtype):
    X = np.ma.array(NUMBERS.astype(dtype), mask=NUMBERS % 5 == 0)
    expected = np.where(X.mask, np.nan, NUMBERS)
    assert_array_equal(to_matrix(read_features(X)[1]), expected)
    assert_array_equal(to_matrix(read_features(list(X))[1]), expected)
    assert_array_equal(read_features(NUMBERS)[0].encode(X, "Tree"), expected.T)
    assert_array_equal(X.data, NUMBERS)


@pytest.mark.parametrize("dtype", ["U", ">U4", "S", "T", object])
def test_text_arrays_are_categorical(dtype):
    X = np.array([["b", "x"], ["a", "x"], ["c", "y"]], dtype)
    schema, encoded = read_features(X)
    assert [feature.levels for feature in schema.features] == [("a", "b", "c"), ("x", "y")]
    assert_array_equal(encoded, [[1, 0, 2], [0, 0, 1]])

    schema, encoded = read_features(np.ma.array(X, mask=[[0, 0], [1, 0], [0, 0]]))
    assert schema.features[0].levels == ("b", "c")
    assert_array_equal(encoded[0], [0, -1, 1])


@pytest.mark.parametrize("marker", [None, np.nan])
def test_the_missing_marker_of_a_string_dtype_is_missing(marker):
    X = np.array([["a"], [marker]], np.dtypes.StringDType(na_object=marker))
    assert_array_equal(read_features(X)[1], [[0, -1]])


def test_each_column_of_mixed_rows_has_its_own_kind():
    day = np.datetime64("2020-01-01", "ns")
    schema, encoded = read_features(
        [[1.5, None, True, day], [None, "10", None, day], [3, "9", False, None]]
    )
    assert [feature.kind for feature in schema.features] == [
        "number",
        "category",
        "boolean",
        "datetime",
    ]
    assert_array_equal(encoded, [[1.5, np.nan, 3], [-1, 0, 1], [1, np.nan, 0], [0, 0, np.nan]])


def test_a_wide_array_has_numbered_features():
    schema, _ = read_features(np.zeros((1, 20_000)))
    assert schema.names is None
    assert schema.n_features == len(schema.features) == len(schema.n_categories) == 20_000
    assert schema.features[-1] == Feature("feature_19999", "number")
    assert not schema.is_categorical.any()
    assert len(pickle.dumps(schema)) < 1000
    assert read_features(np.eye(2, dtype=bool))[0].features[0].kind == "boolean"


@pytest.mark.slow
def test_frame_libraries_are_optional():
    program = """
import sys
sys.modules.update(pandas=None, polars=None, pyarrow=None)
from treefast.data import read_classes, read_features
read_features([[1, "a"], [None, b"b"]])
read_classes(memoryview(b"ab"), 2)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
