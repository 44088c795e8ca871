"""Every array layout and dtype gives the same model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.inputs.assertions import assert_identical, predict_outputs
from tests.support.estimators import make_noisy_dataset


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def make_unaligned(X):
    shifted = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


# Each takes a matrix or a vector.
CONVERTERS = {
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0)[..., None], 3, -1)[::2, ..., 0],
    "reversed": lambda X: np.flip(np.flip(X).copy()),
    "fortran": np.asfortranarray,
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "lists": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(X) if X.ndim == 2 else pd.Series(X),
    "unmasked": lambda X: np.ma.array(X, mask=False),
} | {
    dtype: lambda X, dtype=dtype: X.astype(dtype)
    for dtype in (">f8", ">f2", ">i4", "float16", "float32", "int8", "uint16", "int64", "object")
}
X, Y = make_noisy_dataset(100)
INTEGER_X = np.round(X * 10 + 50)
WEIGHTS = np.arange(len(Y)) % 4.0


@cache
def fit_reference_model(estimator_case, is_weighted):
    return estimator_case().fit(INTEGER_X, Y, WEIGHTS if is_weighted else None)


@pytest.mark.slow
@pytest.mark.parametrize("converter", CONVERTERS)
def test_any_array_gives_the_same_model(estimator_case, converter):
    rows, y, weights = map(CONVERTERS[converter], (INTEGER_X, Y * 1.0, WEIGHTS))
    assert_identical(
        estimator_case().fit(rows, Y), fit_reference_model(estimator_case, False), rows, INTEGER_X
    )
    assert_identical(
        estimator_case().fit(rows, y, weights),
        fit_reference_model(estimator_case, True),
        rows,
        INTEGER_X,
    )


def test_booleans_are_zero_and_one(estimator_case):
    flags, numbers = X > 0, (X > 0) * 1.0
    model = estimator_case().fit(flags, Y)
    assert_allclose(predict_outputs(model, flags), predict_outputs(model, numbers))
    if estimator_case.family == "multiway":  # A boolean is a category, so the nodes differ.
        assert_allclose(
            predict_outputs(model, flags),
            predict_outputs(estimator_case().fit(numbers, Y), numbers),
        )
    elif "Bayes" in str(estimator_case):  # A boolean feature is modeled as categorical.
        expected = estimator_case(categorical_features=range(4)).fit(numbers, Y)
        assert_allclose(predict_outputs(model, flags), predict_outputs(expected, numbers))
    else:
        assert_identical(model, estimator_case().fit(numbers, Y), flags, numbers)


def test_object_arrays_and_lists_may_mix_strings_and_numbers(estimator_case):
    frame = pd.DataFrame({"a": np.where(X[:, 0] > 0, "up", "down"), "b": X[:, 3]})
    expected = estimator_case().fit(frame, Y)
    for rows in frame.to_numpy(object), frame.to_numpy(object).tolist():
        assert_identical(estimator_case().fit(rows, Y), expected, rows, frame)


def test_masked_values_are_missing(estimator_case):
    masked = np.ma.masked_greater(X, 1)
    filled = masked.filled(np.nan)
    assert_identical(
        estimator_case().fit(masked, Y), estimator_case().fit(filled, Y), masked, filled
    )


@pytest.mark.parametrize("order", "CF")
def test_input_arrays_are_not_modified(estimator_case, order):
    rows = np.array(X, order=order)
    rows[::7, 0], rows[::5, 1] = np.nan, -0.0
    arrays = [rows, Y.astype(float), np.arange(len(Y)) % 3 * 1e-3]
    before = [array.tobytes() for array in arrays]
    predict_outputs(estimator_case().fit(*arrays), rows)
    assert [array.tobytes() for array in arrays] == before
    assert all(array.flags.writeable for array in arrays)


def test_model_does_not_reference_input_arrays(estimator_case):
    arrays = INTEGER_X.copy(), Y * 1.0, WEIGHTS.copy()
    model = estimator_case().fit(*arrays)
    for array in arrays:
        array[:] = 7
    assert_identical(model, fit_reference_model(estimator_case, True), INTEGER_X)
