"""Boosting that scores a validation set or calls a callback in every round, against LightGBM."""

from statistics import fmean, geometric_mean

import pytest
from sklearn.callback import FitCallback

import treefast
from bench import datasets
from bench.boosters import convert_to_categorical
from bench.implementations import make_ensemble
from bench.targets import Target, make_score_difference, make_speedup_metric

METRICS = "Histogram boosting: fit with a validation metric, one thread"
CALLBACKS = "Histogram boosting: fit with a callback, one thread"
ROUNDS = 100

# The dataset, scikit-learn's scorer, and LightGBM's name for the same metric.
CASES = [
    ("adult", "roc_auc", "auc"),
    ("adult", "accuracy", "binary_error"),
    ("bank_marketing", "average_precision", "average_precision"),
    ("bank_marketing", "neg_log_loss", "binary_logloss"),
    ("higgs_7k", "roc_auc", "auc"),
    ("flights_late", "roc_auc", "auc"),
    ("covertype_93k", "neg_log_loss", "multi_logloss"),
    ("california_housing", "neg_root_mean_squared_error", "rmse"),
    ("california_housing", "neg_mean_absolute_error", "l1"),
    ("diamonds", "neg_mean_squared_error", "l2"),
]

TARGETS = [
    *(
        Target(
            f"Boosting with a validation metric: speedup over LightGBM, {name}",
            [METRICS],
            make_speedup_metric("lightgbm"),
            aggregate,
            minimum=2,
        )
        for name, aggregate in [("geometric mean", geometric_mean), ("worst case", min)]
    ),
    Target(
        "Boosting with a validation metric: held-out score minus LightGBM's, mean",
        [METRICS],
        make_score_difference("lightgbm"),
        fmean,
        minimum=-0.002,
    ),
    Target(
        "Boosting with an empty callback: speed relative to none, worst case",
        [CALLBACKS],
        make_speedup_metric("default fit"),
        min,
        minimum=0.9,
        tag="empty hook",
    ),
]


class EmptyHook(FitCallback):
    def on_fit_task_end(self, estimator, context):
        pass


# The base class's hook takes `fitted_estimator`, so a model is assembled in every round.
CALLBACK_TYPES = {"empty hook": EmptyHook, "hook with fitted_estimator": FitCallback}


def make_estimator(implementation, split, scoring="loss", metric=None):
    if implementation == "lightgbm":
        lightgbm = pytest.importorskip("lightgbm", reason="lightgbm is not installed")
        estimator_type = lightgbm.LGBMRegressor if split.is_regression else lightgbm.LGBMClassifier
        return estimator_type(n_estimators=ROUNDS, metric=metric, n_jobs=1, verbose=-1)
    # Both libraries run every round, so that neither gains by stopping sooner.
    settings = {"max_iter": ROUNDS, "scoring": scoring, "early_stopping": False, "n_jobs": 1}
    return make_ensemble(treefast, split, "HistGradientBoosting", **settings)


@pytest.mark.parametrize("implementation", ["treefast", "lightgbm"])
@pytest.mark.parametrize(("name", "scoring", "metric"), CASES)
def test_metric(measure_call, name, scoring, metric, implementation):
    split = datasets.load_real(name)
    estimator = make_estimator(implementation, split, scoring, metric)
    X, X_test = convert_to_categorical(split)
    y, n_rows = split.y_train, len(X) * 4 // 5
    keywords = ("eval_X", "eval_y") if implementation == "lightgbm" else ("X_val", "y_val")
    validation = dict(zip(keywords, (X[n_rows:], y[n_rows:]), strict=True))
    measure_call(
        lambda: estimator.fit(X[:n_rows], y[:n_rows], **validation),
        METRICS,
        f"{name}, {scoring}",
        implementation,
        rounds=2,
        compute_metrics=lambda model: {"score": split.score(model.predict(X_test))},
    )


@pytest.mark.parametrize("implementation", ["treefast", "default fit", "lightgbm"])
@pytest.mark.parametrize("name", ["california_housing", "adult"])
@pytest.mark.parametrize("hook", CALLBACK_TYPES)
def test_callback(measure_call, hook, name, implementation):
    split = datasets.load_real(name)
    estimator, (X, X_test) = make_estimator(implementation, split), convert_to_categorical(split)
    arguments = {"callbacks": [lambda environment: None]} if implementation == "lightgbm" else {}
    if implementation == "treefast":
        estimator.set_callbacks(CALLBACK_TYPES[hook]())
    measure_call(
        lambda: estimator.fit(X, split.y_train, **arguments),
        CALLBACKS,
        f"{name}, {hook}",
        implementation,
        rounds=3,
        tags=[hook],
        compute_metrics=lambda model: {"score": split.score(model.predict(X_test))},
    )
