"""The quantile forest against the quantile-forest package: time and held-out pinball loss."""

from functools import lru_cache
from statistics import fmean, geometric_mean

import pytest
from sklearn.metrics import mean_pinball_loss

import treefast
from bench import datasets
from bench.targets import Target, make_metric_ratio, make_speedup_metric

PEER = "quantile-forest"
FIT = "Quantile forest: fit on one thread"
PREDICT = "Quantile forest: predict three quantiles"
BOTH = "Quantile forest: fit and predict"
ONE_ROW = "Quantile forest: predict one row"

QUANTILES = [0.05, 0.5, 0.95]
SETTINGS = {"defaults": {}, "whole leaves": {"min_samples_leaf": 5, "max_samples_leaf": None}}
# The peer's fit time limits the number of training rows.
CASES = [
    ("california_housing", 16_000, "defaults"),
    ("california_housing", 8_000, "whole leaves"),
    ("diamonds", 10_000, "defaults"),
    ("diamonds", 10_000, "whole leaves"),
]

TARGETS = [
    *(
        Target(
            f"{group}: speedup over {PEER}, geometric mean",
            [group],
            make_speedup_metric(PEER),
            geometric_mean,
            minimum=8,
        )
        for group in (FIT, PREDICT, BOTH, ONE_ROW)
    ),
    Target(
        f"Quantile forest: held-out pinball loss over that of {PEER}, worst case",
        [BOTH],
        make_metric_ratio("pinball_loss", PEER),
        max,
        maximum=1.02,
    ),
]


def compute_loss(y, predictions):
    pairs = zip(QUANTILES, predictions.T, strict=True)
    return fmean(mean_pinball_loss(y, column, alpha=quantile) for quantile, column in pairs)


@lru_cache(maxsize=1)
def prepare_case(implementation, name, n_rows, settings):
    """Return a forest that consecutive tests share, and its data. The peer needs encoded input."""
    split = datasets.load_real(name).head(n_rows)
    library = treefast if implementation == "treefast" else pytest.importorskip("quantile_forest")
    forest = library.RandomForestQuantileRegressor(n_jobs=1, random_state=0, **SETTINGS[settings])
    return forest, split, *split.imputed


# The first decorator's parameter varies fastest, so that each case's groups share one forest.
@pytest.mark.parametrize("group", [FIT, BOTH, PREDICT, ONE_ROW])
@pytest.mark.parametrize("implementation", ["treefast", PEER])
@pytest.mark.parametrize(("name", "n_rows", "settings"), CASES)
def test_quantile_forest(measure_call, name, n_rows, settings, implementation, group):
    forest, split, X_train, X_test = prepare_case(implementation, name, n_rows, settings)

    def fit():
        return forest.fit(X_train, split.y_train)

    if group in (PREDICT, ONE_ROW) and not hasattr(forest, "estimators_"):
        fit()
    call, rounds = {
        FIT: (fit, 1),
        BOTH: (lambda: fit().predict(X_test, QUANTILES), 1),
        PREDICT: (lambda: forest.predict(X_test, QUANTILES), 3),
        ONE_ROW: (lambda: forest.predict(X_test[:1], QUANTILES), 20),
    }[group]
    measure_call(
        call,
        group,
        f"{name}, {n_rows:,} rows, {settings}",
        implementation,
        rounds=rounds,
        compute_metrics=lambda result: (
            {"pinball_loss": compute_loss(split.y_test, result)} if group == BOTH else {}
        ),
    )
