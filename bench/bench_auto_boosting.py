"""AutoBoosting against default CatBoost on the quality datasets: held-out error and fit time.

Every library runs on one thread. The peers get the columns as treefast types them, with categories
declared and dates as numbers, and that conversion is not timed.
"""

import warnings
from functools import lru_cache
from statistics import geometric_mean, median

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import treefast
from bench.bench_quality import compute_squared_errors, make_splits
from bench.datasets import DataSplit
from bench.quality_datasets import DATASETS
from bench.targets import Target, make_metric_ratio, make_speedup_metric
from treefast.data.feature_matrix import get_column
from treefast.data.training_set import read_training_set

GROUP = "AutoBoosting against default boosters"
PEERS = ["CatBoost", "chimeraboost", "LightGBM"]
# The constants of AutoBoosting were chosen on the first half, without fitting the second.
HALVES = {"development half": DATASETS[::2], "test half": DATASETS[1::2]}
MIN_HELD_OUT_ROWS = 2500
MAX_SPLITS = 4

ERROR_RATIO = make_metric_ratio("error", "CatBoost")
SPEEDUP = make_speedup_metric("CatBoost")
TARGETS = [
    Target(f"AutoBoosting, {tag or 'all datasets'}: {name}", [GROUP], *measure, tag=tag, **bound)
    for tag in (None, "test half")
    for name, measure, bound in [
        (
            "error over CatBoost's, geometric mean",
            (ERROR_RATIO, geometric_mean),
            {"maximum": 0.975},
        ),
        ("error over CatBoost's, median", (ERROR_RATIO, median), {"maximum": 0.99}),
        ("error over CatBoost's, worst dataset", (ERROR_RATIO, max), {"maximum": 1.04}),
        ("fit speedup over CatBoost, geometric mean", (SPEEDUP, geometric_mean), {"minimum": 10}),
    ]
]


@lru_cache(maxsize=1)
def get_splits(dataset):
    """Return the first folds of the quality benchmark that hold out enough rows."""
    splits = make_splits(dataset, held_out_row_count=1)
    return splits[: min(-(-MIN_HELD_OUT_ROWS // len(splits[0].y_test)), MAX_SPLITS)]


def convert_for_peers(split):
    """Return the split with numbers and category codes, and the names of the latter columns."""
    with warnings.catch_warnings(action="ignore"):
        schema = read_training_set(
            split.X_train,
            split.y_train,
            None,
            is_classification=not split.is_regression,
            categorical_features="from_dtype",
        ).schema
        parts = [schema.encode(X, "peer") for X in (split.X_train, split.X_test)]
    names = [f"x{index}" for index in range(schema.n_features)]
    categorical = [
        names[index] for index in np.flatnonzero(schema.n_categories * ~schema.is_ordered)
    ]
    frames = []
    for X in parts:
        frame = pd.DataFrame({name: get_column(X, index) for index, name in enumerate(names)})
        frame = frame.astype(float).fillna(dict.fromkeys(categorical, -1))
        frames.append(frame.astype(dict.fromkeys(categorical, int)))
    return DataSplit(*frames, split.y_train, split.y_test, split.is_regression), categorical


def make_fit(implementation, split, seed):
    """Return a function that fits a default model, and the split in the form that it takes."""
    task = "Regressor" if split.is_regression else "Classifier"
    if implementation == "treefast":
        model = getattr(treefast, f"AutoBoosting{task}")(random_state=seed, n_jobs=1)
        return lambda: model.fit(split.X_train, split.y_train), split
    library = pytest.importorskip(
        implementation.lower(), reason=f"{implementation} is not installed"
    )
    split, categorical = convert_for_peers(split)
    arguments = {"cat_features": categorical or None}
    if implementation == "CatBoost":
        model = getattr(library, f"CatBoost{task}")(
            random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
        )
    elif implementation == "chimeraboost":
        model = getattr(library, f"ChimeraBoost{task}")(random_state=seed, thread_count=1)
    else:
        model = getattr(library, f"LGBM{task}")(random_state=seed, n_jobs=1, verbose=-1)
        arguments = {"categorical_feature": categorical}
    return lambda: model.fit(split.X_train, split.y_train, **arguments), split


@pytest.mark.parametrize("implementation", ["treefast", *PEERS])
@pytest.mark.parametrize("dataset", DATASETS)
def test_auto_boosting(measure_call, dataset, implementation):
    splits = get_splits(dataset)
    fits = [make_fit(implementation, split, seed) for seed, split in enumerate(splits)]
    if implementation == "chimeraboost":  # Its first fit of each kind compiles its kernels.
        make_fit(implementation, splits[0].head(1200), 0)[0]()

    def compute_metrics(models):
        errors = map(compute_squared_errors, models, (split for _, split in fits), strict=True)
        return {"error": float(np.sqrt(np.concatenate(list(errors)).mean()))}

    with threadpool_limits(1):
        measure_call(
            lambda: [fit() for fit, _ in fits],
            GROUP,
            dataset,
            implementation,
            rounds=1,
            compute_metrics=compute_metrics,
            tags=[half for half, datasets in HALVES.items() if dataset in datasets],
        )
