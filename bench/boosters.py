"""Gradient boosting factories with equal settings. Each takes a split and returns a ``Learner``.

All grow best first to ``max_leaves``, or to ``max_depth``, with learning rate 0.1, 255 bins, no L2
penalty and no early stopping. Leaves have at least 20 rows; XGBoost and hessboost have no such
parameter, and use their default minimum hessian of 1. Classifiers predict probabilities.
"""

import pandas as pd
import pytest
import sklearn.ensemble
from threadpoolctl import threadpool_limits

import treefast
from bench.implementations import Learner, make_ensemble

SHRINKAGE = {"learning_rate": 0.1, "reg_lambda": 0}


def convert_to_categorical(split):
    """Convert string columns, which the peers reject, to the category dtype. Not timed."""
    if not isinstance(split.X_train, pd.DataFrame):
        return split.X_train, split.X_test
    frame = pd.concat([split.X_train, split.X_test])
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    return frame[: len(split.X_train)], frame[len(split.X_train) :]


def _make_learner(estimator, split, X_train, X_test):
    def predict(model):
        return model.predict(X_test) if split.is_regression else model.predict_proba(X_test)

    return Learner(lambda: estimator.fit(X_train, split.y_train), predict)


def _make_histogram_estimator(library, split, rounds, max_leaves, max_depth, **parameters):
    return make_ensemble(
        library,
        split,
        "HistGradientBoosting",
        max_iter=rounds,
        max_leaf_nodes=max_leaves,
        max_depth=max_depth,
        early_stopping=False,
        **parameters,
    )


def make_treefast_histogram(split, rounds, max_leaves, max_depth, n_jobs):
    estimator = _make_histogram_estimator(
        treefast, split, rounds, max_leaves, max_depth, n_jobs=n_jobs
    )
    return _make_learner(estimator, split, split.X_train, split.X_test)


def make_sklearn_histogram(split, rounds, max_leaves, max_depth, n_jobs):
    estimator = _make_histogram_estimator(sklearn.ensemble, split, rounds, max_leaves, max_depth)
    learner = _make_learner(estimator, split, *convert_to_categorical(split))

    def fit():
        with threadpool_limits(n_jobs, "openmp"):
            return learner.fit()

    return Learner(fit, learner.predict)


def make_lightgbm_histogram(split, rounds, max_leaves, max_depth, n_jobs):
    lightgbm = pytest.importorskip("lightgbm", reason="lightgbm is not installed")
    estimator = (lightgbm.LGBMRegressor if split.is_regression else lightgbm.LGBMClassifier)(
        n_estimators=rounds,
        num_leaves=max_leaves or 2**max_depth,
        max_depth=max_depth or -1,
        n_jobs=n_jobs,
        verbose=-1,
    )
    return _make_learner(estimator, split, *convert_to_categorical(split))


def _make_xgboost_estimator(split, **parameters):
    xgboost = pytest.importorskip("xgboost", reason="xgboost is not installed")
    estimator_class = xgboost.XGBRegressor if split.is_regression else xgboost.XGBClassifier
    return estimator_class(**SHRINKAGE, **parameters)


def _get_xgboost_parameters(split, rounds, max_leaves, max_depth, n_jobs):
    return {
        "n_estimators": rounds,
        "max_leaves": max_leaves or 0,
        "max_depth": max_depth or 0,
        "grow_policy": "lossguide" if max_leaves else "depthwise",
        "min_child_weight": 20 if split.is_regression else 1,
        "max_bin": 255,
        "n_jobs": n_jobs,
    }


def make_xgboost_histogram(split, *settings):
    parameters = _get_xgboost_parameters(split, *settings)
    estimator = _make_xgboost_estimator(split, enable_categorical=True, **parameters)
    return _make_learner(estimator, split, *convert_to_categorical(split))


def make_hessboost_histogram(split, *settings):
    """hessboost has XGBoost's parameters."""
    module = pytest.importorskip("hessboost.sklearn", reason="hessboost is not installed")
    estimator = (module.HessboostRegressor if split.is_regression else module.HessboostClassifier)(
        tree_method="hist", **SHRINKAGE, **_get_xgboost_parameters(split, *settings)
    )
    return _make_learner(estimator, split, *convert_to_categorical(split))


def _make_exact_estimator(library, split, rounds, max_depth, **parameters):
    return make_ensemble(
        library, split, "GradientBoosting", n_estimators=rounds, max_depth=max_depth, **parameters
    )


def make_treefast_exact(split, rounds, max_depth, n_jobs):
    estimator = _make_exact_estimator(treefast, split, rounds, max_depth, n_jobs=n_jobs)
    return _make_learner(estimator, split, split.X_train, split.X_test)


def make_sklearn_exact(split, rounds, max_depth, n_jobs):
    """scikit-learn's exact booster is single-threaded and rejects missing values."""
    estimator = _make_exact_estimator(sklearn.ensemble, split, rounds, max_depth)
    return _make_learner(estimator, split, *split.imputed)


def make_xgboost_exact(split, rounds, max_depth, n_jobs):
    """XGBoost's exact method does not support categories, so it gets ordinal codes."""
    estimator = _make_xgboost_estimator(
        split, n_estimators=rounds, max_depth=max_depth, tree_method="exact", n_jobs=n_jobs
    )
    return _make_learner(estimator, split, split.encoded.X_train, split.encoded.X_test)


EXACT = {
    "treefast": make_treefast_exact,
    "XGBoost": make_xgboost_exact,
    "scikit-learn": make_sklearn_exact,
}
HISTOGRAM = {
    "treefast": make_treefast_histogram,
    "LightGBM": make_lightgbm_histogram,
    "XGBoost": make_xgboost_histogram,
    "scikit-learn": make_sklearn_histogram,
    "hessboost": make_hessboost_histogram,
}
