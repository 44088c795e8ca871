"""pandas frames with sparse columns."""

import tracemalloc

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from treefast import DecisionTreeClassifier
from treefast.data import read_features
from treefast.data.feature_matrix import get_column


def test_dummies_are_not_converted_to_dense():
    codes = np.arange(20_000) % 500
    X = pd.get_dummies(pd.DataFrame({"c": codes, "x": codes / 2}), columns=["c"], sparse=True)
    tracemalloc.start()
    try:
        predicted = DecisionTreeClassifier().fit(X, codes == 7).predict(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < X.size / 2
    assert_array_equal(predicted, codes == 7)


def test_sparse_columns_equal_dense_ones():
    def make_sparse(values, fill_value):
        return pd.arrays.SparseArray([*values, *[fill_value] * 30], fill_value=fill_value)

    X = pd.DataFrame(
        {
            "flag": make_sparse([True, False], False),
            "with_nan": make_sparse([np.nan, 2.5], 0.0),
            "nan_filled": make_sparse([0.0, 2.5], np.nan),
            "one_filled": make_sparse([0, 2], 1),
            "large": make_sparse([2**60, 2**60 + 1], 0),
            "empty": make_sparse([0, 0], 0),
            "text": ["a", "b"] * 16,
        }
    )
    expected_schema, expected = read_features({name: np.asarray(X[name]) for name in X})
    schema, encoded = read_features(X)
    assert schema.features == expected_schema.features
    for actual in encoded, schema.encode(X.iloc[:, ::-1].assign(extra=1), "Tree"):
        for index, expected_column in enumerate(expected):
            assert_array_equal(get_column(actual, index), expected_column)
