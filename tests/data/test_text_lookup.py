"""Text that is looked up among the categories directly, without being factorized first."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from treefast import DecisionTreeRegressor
from treefast.data.type_inference import read_features

CATEGORIES = sorted(["", "7", *(f"é{'x' * (index % 40)}{index}" for index in range(200))])
DECLARED = ["unseen", *reversed(CATEGORIES), "7.0"]


def make_dictionary(values, declared):
    indexes = pa.array([None if value is None else declared.index(value) for value in values], "i4")
    return pa.DictionaryArray.from_arrays(indexes, declared)


FRAMES = {
    "objects": lambda values, _: pd.DataFrame({"x": values}, dtype=object),
    "records": lambda values, _: [{"x": value} for value in values],
    "pandas": lambda values, _: pd.DataFrame({"x": pd.array(values, "string[pyarrow]")}),
    "pandas category": lambda values, declared: pd.DataFrame(
        {"x": pd.Categorical(values, declared)}
    ),
    "polars": lambda values, _: pl.DataFrame({"x": values}),
    "polars category": lambda values, _: pl.DataFrame({"x": values}, {"x": pl.Categorical}),
    "polars enum": lambda values, declared: pl.DataFrame({"x": values}, {"x": pl.Enum(declared)}),
    "arrow chunks": lambda values, _: pa.table(
        {"x": pa.chunked_array([values[:1], [], values[1:]], "string")}
    ),
    "arrow views": lambda values, _: pa.table({"x": pa.array([None, *values], "string_view")[1:]}),
    "arrow dictionary": lambda values, declared: pa.table({"x": make_dictionary(values, declared)}),
}


def fit_schema(is_ordered=False):
    X = pd.DataFrame({"x": pd.Categorical(CATEGORIES, CATEGORIES, is_ordered)})
    return DecisionTreeRegressor(max_depth=1).fit(X, np.arange(len(X))).schema_


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("n_rows", [5, 400])
@pytest.mark.parametrize("has_equivalent", [False, True])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_codes_are_indexes_of_the_categories(frame, n_rows, has_equivalent, is_ordered):
    declared = DECLARED if has_equivalent else DECLARED[:-1]
    values = [
        None,
        "unseen",
        declared[-1],
        *np.random.default_rng(0).choice(declared, n_rows).tolist(),
    ]
    codes = {category: code for code, category in enumerate(CATEGORIES)}
    codes["7.0"] = codes["7"]
    (encoded,) = fit_schema(is_ordered).encode(FRAMES[frame](values, declared), "test")
    assert_array_equal(
        encoded, [codes.get(value, np.nan if is_ordered else -1) for value in values]
    )


@pytest.mark.parametrize("frame", FRAMES)
def test_a_batch_of_unseen_categories_is_reported(frame):
    with pytest.warns(UserWarning, match="unseen category"):
        fit_schema().encode(FRAMES[frame](["a", "b"] * 6, ["a", "b", *CATEGORIES]), "test")


@pytest.mark.slow
@pytest.mark.parametrize("frame", ["polars", "arrow chunks"])
def test_threads_give_the_same_codes(frame):
    codes = np.random.default_rng(0).integers(len(CATEGORIES), size=170_000)
    codes[:50_000] %= 100  # The other categories first occur in a later block.
    X = FRAMES[frame]([CATEGORIES[code] for code in codes], None)
    assert_array_equal(fit_schema().encode(X, "test", n_jobs=2)[0], codes)
    schema, (encoded,) = read_features(X, n_jobs=2)
    assert list(schema.features[0].levels) == CATEGORIES
    assert_array_equal(encoded, codes)
