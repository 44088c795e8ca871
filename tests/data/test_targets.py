"""Class labels and numeric targets."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from treefast.data import read_classes, read_numbers

TEXT = ["b", "a", "b"]
DTYPES = [bool, np.int8, np.uint8, ">i4", np.uint64, np.float16, float, "U", "S", "M8[D]"]


@pytest.mark.parametrize(
    "y",
    [
        *(np.array([100, 0, 100]).astype(dtype) for dtype in DTYPES),
        np.array([200, 0, 200], np.uint8),
        np.array([-1, -128, -1], np.int8),
        np.array([2**62 + 1, 2**62, 2**62 + 1]),
        np.arange(6)[::-2],
        [-0.0, -1.0, 0.0],
        [True, False, True],
        [b"b", b"a", b"b"],
        [["b"], ["a"], ["b"]],
        TEXT,
        np.array(TEXT, "T"),
        np.array(TEXT, object),
        pd.Series(TEXT),
        pd.Index(TEXT),
        pd.Categorical(TEXT, ["unused", "b", "a"], ordered=True),
        pd.Series(pd.Categorical([5, 3, 5], [9, 5, 3])),
        pd.Series(pd.cut([50, 1, 50], [0, 5, 10, 100])),
        pd.DataFrame({"y": TEXT}),
        pl.DataFrame({"y": TEXT}),
        pl.Series(TEXT, dtype=pl.Enum(["b", "unused", "a"])),
        pl.Series(TEXT, dtype=pl.Categorical),
        pa.array(TEXT),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:1], TEXT[1:])]),
    ],
)
def test_classes_are_those_of_numpy_unique(y):
    classes, codes = np.unique(np.asarray(y).ravel(), return_inverse=True)
    targets = read_classes(y, 3)
    assert targets.codes.flags.c_contiguous
    assert_array_equal(targets.codes, codes.astype(np.int32)[:, None], strict=True)
    assert_array_equal(targets.classes[0], classes, strict=True)


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]", object])
def test_integer_labels_stay_integers(dtype):
    targets = read_classes(pd.Series([2, 1], dtype=dtype), 2)
    assert_array_equal(targets.classes[0], np.array([1, 2]), strict=True)


def test_thousands_of_classes():
    y = np.random.default_rng(0).permutation(6000) % 2000
    assert_array_equal(read_classes(y, len(y)).codes[:, 0], y)


def test_each_output_has_its_own_classes():
    targets = read_classes(pd.DataFrame({"a": TEXT, "b": [7, 8, 9]}), 3)
    assert targets.codes.flags.c_contiguous
    assert targets.codes.tolist() == [[1, 0], [0, 1], [1, 2]]
    assert [classes.tolist() for classes in targets.classes] == [["a", "b"], [7, 8, 9]]


@pytest.mark.parametrize(
    "y",
    [
        [1, 0],
        [True, False],
        [[1.0], [0.0]],
        range(1, -1, -1),
        [Decimal(1), Decimal(0)],
        np.array([0, 1], ">f4")[::-1],
        pd.Series([1, 0], dtype="Int8"),
        pd.Series([1, 0], dtype="category"),
        pl.Series([1, 0]),
        pa.table({"y": [1, 0]}),
    ],
)
def test_numbers_become_one_float_column(y):
    numbers = read_numbers(y, 2)
    assert numbers.flags.c_contiguous
    assert_array_equal(numbers, np.array([[1.0], [0.0]]), strict=True)


def test_numbers_are_kept_exactly():
    y = np.asfortranarray([[1e10 + 1, 1e-13], [1e150, -0.1]])
    assert read_numbers(y, 2).flags.c_contiguous
    assert_array_equal(read_numbers(y, 2), y)
    assert read_numbers([2**60], 1)[0, 0] == 2**60


@pytest.mark.parametrize("read", [read_classes, read_numbers])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([1, 2, 3], "inconsistent numbers of samples: 2 and 3"),
        (np.empty((2, 0)), "empty"),
        (np.ones((2, 1, 1)), "3 dimensions"),
        ([1, np.nan], "Input y.*NaN"),
        ([1, None], "missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing"),
        (pd.Series([1, None], dtype="Int64"), "missing"),
        (pd.Series([1, None], dtype="category"), "missing"),
        (pl.DataFrame({"a": [1, 2], "b": [True, None]}), "Column 'b' of y.*missing"),
        ([1, -np.inf], "infinity"),
        (np.array([1j, 1]), "Complex data not supported"),
    ],
)
def test_bad_targets_are_rejected(read, y, message):
    with pytest.raises(ValueError, match=message):
        read(y, 2)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 0.5], "Unknown label type: continuous.*0.5"),
        (pd.Series([1, 0.5], dtype="category"), "continuous"),
        (["a", 1], r"Unknown label type.*\(int, str\)"),
        (["a", np.nan], "missing"),
        (["a", pd.NA], "missing"),
        (pl.Series(["a", None], dtype=pl.Categorical), "missing"),
    ],
)
def test_bad_labels_are_rejected(y, message):
    with pytest.raises(ValueError, match=message):
        read_classes(y, 2)


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (["1", "2"], ValueError, "text, such as '1'"),
        ([0, -1e151], ValueError, "too large"),
        ([0, 2**53 + 1], ValueError, "integers too large"),
        ([0.5, 2**53 + 1], ValueError, "integers too large"),
        (np.array([0, 2**64 - 1], np.uint64), ValueError, "integers too large"),
        ([date.min, date.max], TypeError, "dates"),
        (sparse.csr_array(np.eye(2)), TypeError, "Sparse"),
    ],
)
def test_bad_numbers_are_rejected(y, error, message):
    with pytest.raises(error, match=message):
        read_numbers(y, 2)
