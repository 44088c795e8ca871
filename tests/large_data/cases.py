"""A table with every kind of column, the fits to compare on it, and the comparison."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from sklearn.base import clone

from treefast import HistGradientBoostingClassifier, HistGradientBoostingRegressor

TARGETS = ["number", "amount", "flag", "label", "weight", "exposure"]
# Skewed, with empty partitions and partitions of one row.
BOUNDARIES = [0, 0, 1, 40, 41, 41, 700, 2600, 3000]


def make_table(n_rows=3000):
    """Later rows have categories, classes and missing values that earlier ones lack."""
    rng = np.random.default_rng(0)
    position = np.linspace(0, 1, n_rows)
    real, shop = rng.normal(size=n_rows), (rng.random(n_rows) * position * 400).astype(int)
    signal = real + np.sin(shop) + position
    number = signal + rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "real": real,
            "late_missing": np.where(position > 0.95, np.nan, rng.random(n_rows)),
            "hundreds": rng.integers(600, size=n_rows),
            "few": rng.integers(3, size=n_rows),
            "constant": 1.0,
            "shop": pd.Series([f"s{each}" for each in shop]).where(rng.random(n_rows) > 0.05),
            "text_number": np.where(
                position > 0.5, "1.5", rng.integers(9, size=n_rows).astype(str)
            ),
            "day": pd.Timestamp("2020-01-01") - pd.to_timedelta(shop // 3, "D"),
            "number": number,
            "amount": np.exp(number / 3) * (position > 0.02),
            "flag": number > 0.5,
            "label": np.where(number > 2.5, "high", np.where(number > 0, "mid", "low")),
            "weight": rng.random(n_rows) * (rng.random(n_rows) > 0.1) * (position > 0.2),
            "exposure": rng.normal(size=n_rows) / 3,
        }
    )


def make_case(target, sample_weight=None, offset=None, **parameters):
    is_classifier = target in ("flag", "label")
    estimator = HistGradientBoostingClassifier if is_classifier else HistGradientBoostingRegressor
    defaults = {"max_iter": 3, "max_leaf_nodes": 10, "early_stopping": True, "random_state": 0}
    arguments = {"y": target, "sample_weight": sample_weight, "offset": offset}
    return estimator(**defaults | parameters), arguments


CASES = {
    "squared error": make_case("number", max_leaf_nodes=31, early_stopping=False),
    "constraints": make_case(
        "number", "weight", monotonic_cst={"real": 1}, interaction_cst="pairwise", max_features=0.5
    ),
    "stopped early": make_case("number", learning_rate=1.5, max_iter=50, n_iter_no_change=2),
    "two classes": make_case("flag", "weight", "exposure", subsample=0.6),
    "three classes": make_case("label", "weight", class_weight="balanced", max_iter=2),
    "tweedie": make_case("amount", "weight", "exposure", loss="tweedie"),
    "poisson": make_case("amount", loss="poisson", l1_regularization=1),
    "absolute error": make_case("number", loss="absolute_error", subsample=0.5),
    "huber": make_case("number", "weight", loss="huber", max_iter=2),
    "quantiles": make_case("amount", "weight", loss="quantile", quantile=[0.1, 0.9], max_iter=2),
    "two targets": make_case(["number", "amount"], max_iter=2),
}


def select_columns(table, arguments):
    """Return the features, and the columns that `arguments` name."""
    used = np.hstack([name for name in arguments.values() if name])
    return table.drop(columns=[name for name in TARGETS if name not in used])


def fit_in_memory(model, table, arguments):
    columns = {key: table[name] for key, name in arguments.items() if name}
    return clone(model).fit(table.drop(columns=TARGETS), **columns)


def divide_table(table, boundaries=BOUNDARIES):
    parts = [dask.delayed(table[start:end]) for start, end in pairwise(boundaries)]
    return dd.from_delayed(parts, meta=table[:0], verify_meta=False)


def assert_same_model(actual, expected):
    assert actual.schema_.features == expected.schema_.features
    assert_array_equal(getattr(actual, "classes_", 0), getattr(expected, "classes_", 0))
    assert actual.stages_.baseline.tobytes() == expected.stages_.baseline.tobytes()
    for tree, expected_tree in zip(actual.stages_.trees, expected.stages_.trees, strict=True):
        for name in "nodes", "value", "branches":
            assert getattr(tree, name).tobytes() == getattr(expected_tree, name).tobytes(), name
    assert_array_equal(actual.train_score_, expected.train_score_)
    assert_array_equal(actual.validation_score_, expected.validation_score_)
    assert actual.tree_parameters_ == expected.tree_parameters_
