"""An offset gives the same model in any container, and an invalid one is named."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.inputs.exemptions import boosters_only

pytestmark = boosters_only
X = pd.DataFrame({"size": np.arange(60.0) % 7, "color": ["r", "g", None] * 20})
Y = np.arange(60) % 7 // 4
OFFSET = np.arange(60) % 4


def fit_and_predict(estimator_case, offset, rows=slice(None), weights=None):
    model = estimator_case().fit(X[rows], Y[rows], weights, offset=offset)
    return getattr(model, "decision_function", model.predict)(X, offset=OFFSET)


def test_containers(estimator_case):
    expected = fit_and_predict(estimator_case, OFFSET * 1.0)
    for offset in (
        OFFSET.tolist(),
        OFFSET.astype(">f4")[:, None],
        OFFSET.repeat(2)[::2],
        pd.Series(OFFSET, dtype="Int64"),
        pd.DataFrame({"exposure": OFFSET}),
        pl.Series(OFFSET),
        pa.array(OFFSET),
    ):
        assert_array_equal(fit_and_predict(estimator_case, offset), expected)


def test_the_offset_of_a_zero_weight_row_is_ignored(estimator_case):
    rows = np.arange(60) % 5 > 0
    actual = fit_and_predict(estimator_case, np.where(rows, OFFSET, -np.inf), weights=rows * 1.0)
    assert_array_equal(actual, fit_and_predict(estimator_case, OFFSET[rows], rows, np.ones(48)))


def test_a_reordered_index_warns(estimator_case):
    with pytest.warns(UserWarning, match="X and offset"):
        fit_and_predict(estimator_case, pd.Series(OFFSET)[::-1])


def test_invalid_offsets(estimator_case):
    model = estimator_case().fit(X, Y, offset=OFFSET)
    for offset, message in [
        (OFFSET[1:], r"offset must have shape \(60,\), got \(59,\)"),
        (np.zeros((60, 2)), r"offset must have shape \(60,\), got \(60, 2\)"),
        ([0, None] * 30, r"offset must be finite.*got nan in row 1"),
        (pd.Series([0, 1, pd.NA] * 20, dtype="Float64"), "got nan in row 2"),
        (np.ma.masked_equal(OFFSET, 3), "got nan in row 3"),
        (["a"] * 60, r"offset.*text, such as 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, Y, offset=offset)
        with pytest.raises(ValueError, match=message):
            model.predict(X, offset=offset)
