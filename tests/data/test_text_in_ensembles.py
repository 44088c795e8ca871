"""Validation sets, warm starts and arrays parse text as a first fit on a frame does."""

import numpy as np
import pytest

from tests.inputs.assertions import assert_identical
from tests.inputs.test_text import TEXT, TYPED, Y
from treefast import GradientBoostingRegressor, RandomForestRegressor


def test_validation_rows_may_be_text():
    first, second = (
        GradientBoostingRegressor(n_estimators=20, n_iter_no_change=2, learning_rate=1).fit(
            TYPED[::2], Y[::2], X_val=X[1::2], y_val=Y[1::2]
        )
        for X in (TEXT, TYPED)
    )
    assert_identical(first, second, TYPED)


def test_warm_start_rows_may_be_text():
    first, second = (
        RandomForestRegressor(2, warm_start=True, random_state=0)
        .fit(TYPED[:60], Y[:60])
        .set_params(n_estimators=4)
        .fit(X, Y)
        for X in (TEXT, TYPED)
    )
    assert_identical(first, second, TYPED)


@pytest.mark.parametrize("dtype", [str, "T", object])
def test_an_array_of_numbers_as_text_is_numeric(dtype):
    X = np.c_[TYPED["price"], np.arange(120)]
    first, second = (
        RandomForestRegressor(2, random_state=0).fit(each, Y)
        for each in (X.astype(str).astype(dtype), X)
    )
    assert_identical(first, second, X)
