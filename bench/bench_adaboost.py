"""AdaBoost with default trees against scikit-learn: fit time, predict time and test score."""

from functools import cache
from statistics import fmean, geometric_mean

import pandas as pd
import pytest
import sklearn.ensemble

import treefast
from bench import datasets
from bench.implementations import make_ensemble
from bench.targets import Target, make_score_difference, make_speedup_metric

FIT = "AdaBoost: fit on one thread"
BATCH = f"AdaBoost: predict {datasets.HELD_OUT_ROWS:,} rows"
ONE_ROW = "AdaBoost: predict one row"

CASES = [
    (20_000, "gini"),
    (20_000, "squared_error"),
    # fashion_20k (784 features) is excluded because scikit-learn is too slow on it.
    *((name, None) for name in datasets.REAL_DATASETS if name != "fashion_20k"),
]
PREDICTION_TRAINING_ROWS = 5_000

TARGETS = [
    Target(
        "AdaBoost: speedup over scikit-learn, geometric mean",
        [FIT],
        make_speedup_metric("scikit-learn"),
        geometric_mean,
        minimum=15,
    ),
    *(
        Target(
            f"AdaBoost, {tag}: speedup over scikit-learn, geometric mean",
            [FIT],
            make_speedup_metric("scikit-learn"),
            geometric_mean,
            minimum=15,
            tag=tag,
        )
        for tag in ("continuous features", "real regression", "real classification")
    ),
    Target(
        "AdaBoost: held-out score minus scikit-learn's, mean",
        [FIT],
        make_score_difference("scikit-learn"),
        fmean,
        minimum=-0.002,
    ),
    *(
        Target(
            f"{group}: speedup over scikit-learn, worst case",
            [group],
            make_speedup_metric("scikit-learn"),
            min,
            minimum=bound,
        )
        for group, bound in [(BATCH, 4), (ONE_ROW, 10)]
    ),
]

pytestmark = pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
parametrize_criterion = pytest.mark.parametrize("criterion", ["gini", "squared_error"])
parametrize_container = pytest.mark.parametrize("container", ["array", "frame"])


def prepare_estimator(implementation, split):
    """Return the estimator, X_train and X_test. scikit-learn needs encoded, imputed input."""
    if implementation == "treefast":
        estimator = make_ensemble(treefast, split, "AdaBoost", n_jobs=1)
        return estimator, split.X_train, split.X_test
    return make_ensemble(sklearn.ensemble, split, "AdaBoost"), *split.imputed


@pytest.mark.parametrize(("source", "criterion"), CASES)
def test_fit(measure_call, source, criterion, implementation):
    split = datasets.load_dataset(source, criterion)
    estimator, X_train, X_test = prepare_estimator(implementation, split)
    task = "regression" if split.is_regression else "classification"
    is_real = isinstance(source, str)
    measure_call(
        lambda: estimator.fit(X_train, split.y_train),
        FIT,
        f"{source if is_real else f'{source:,} rows'}, {task}",
        implementation,
        rounds=1,
        compute_metrics=lambda model: {"score": split.score(model.predict(X_test))},
        tags=[f"real {task}" if is_real else "continuous features"],
    )


@cache
def get_fitted_model(implementation, container, criterion):
    split = datasets.load_dataset(PREDICTION_TRAINING_ROWS, criterion)
    estimator, X_train, X_test = prepare_estimator(implementation, split)
    if container == "frame":
        X_train, X_test = (pd.DataFrame(X, copy=True).add_prefix("x") for X in (X_train, X_test))
    return estimator.fit(X_train, split.y_train), X_test


@parametrize_criterion
@parametrize_container
def test_batch(measure_call, container, criterion, implementation):
    model, X = get_fitted_model(implementation, container, criterion)
    measure_call(
        lambda: model.predict(X), BATCH, f"{container}, {criterion}", implementation, rounds=3
    )


@parametrize_criterion
@parametrize_container
def test_one_row(measure_call, container, criterion, implementation):
    model, X = get_fitted_model(implementation, container, criterion)
    row, case = X[:1], f"{container}, {criterion}"
    measure_call(lambda: model.predict(row), ONE_ROW, case, implementation, rounds=5, iterations=10)
