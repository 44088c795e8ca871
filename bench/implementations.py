"""Tree and forest factories for each library. Each prepares its input and returns a ``Learner``.

``TREES`` take ``(split, criterion, max_depth)`` and grow one exact, unpruned tree on one thread.
A criterion of ``None`` means the default: Gini, or squared error for regression.
``FORESTS`` take ``(split, kind, **parameters)``, the kind being "RandomForest" or "ExtraTrees".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree

import treefast


class Learner(NamedTuple):
    """`fit()` is the timed call. `predict(model)` returns predictions for the test set."""

    fit: Callable
    predict: Callable


def _make_estimator(classifier, regressor, split, criterion, **parameters):
    if criterion:
        parameters["criterion"] = criterion
    return (regressor if split.is_regression else classifier)(random_state=0, **parameters)


def _make_learner(estimator, X_train, y_train, X_test):
    return Learner(lambda: estimator.fit(X_train, y_train), lambda model: model.predict(X_test))


def make_treefast_estimator(split, criterion, max_depth, n_jobs=1):
    classes = treefast.DecisionTreeClassifier, treefast.DecisionTreeRegressor
    return _make_estimator(*classes, split, criterion, max_depth=max_depth, n_jobs=n_jobs)


def make_treefast_tree(split, criterion, max_depth, n_jobs=1):
    estimator = make_treefast_estimator(split, criterion, max_depth, n_jobs)
    return _make_learner(estimator, split.X_train, split.y_train, split.X_test)


def make_sklearn_estimator(split, criterion, max_depth):
    classes = sklearn.tree.DecisionTreeClassifier, sklearn.tree.DecisionTreeRegressor
    return _make_estimator(*classes, split, criterion, max_depth=max_depth)


def make_sklearn_tree(split, criterion, max_depth):
    estimator = make_sklearn_estimator(split, criterion, max_depth)
    return _make_learner(estimator, split.encoded.X_train, split.y_train, split.encoded.X_test)


def make_ydf_tree(split, criterion, max_depth):
    """ydf has no Gini: it classifies by entropy whatever the criterion."""
    ydf = pytest.importorskip("ydf", reason="ydf is not installed")

    def to_column_dict(X):
        return {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(X.T)}

    train = to_column_dict(split.encoded.X_train) | {"y": split.y_train}
    test = to_column_dict(split.encoded.X_test)
    learner = ydf.CartLearner(
        label="y",
        task=ydf.Task.REGRESSION if split.is_regression else ydf.Task.CLASSIFICATION,
        max_depth=max_depth + 1 if max_depth else -1,  # ydf's root has depth 1.
        min_examples=1,
        validation_ratio=0.0,  # No validation set, so no pruning.
        num_threads=1,
    )

    def predict(model):
        return model.predict(test) if split.is_regression else model.predict_class(test).astype(int)

    return Learner(lambda: learner.train(train, verbose=0), predict)


def _import_onedal_ensemble():
    return pytest.importorskip("sklearnex.ensemble", reason="scikit-learn-intelex is not installed")


def _make_onedal_learner(estimator, split):
    """Impute missing values, because oneDAL silently falls back to scikit-learn on NaN."""
    X_train, X_test = split.imputed

    def predict(model):
        assert hasattr(model, "_onedal_estimator"), "oneDAL fell back to scikit-learn"
        return model.predict(X_test)

    return Learner(lambda: estimator.fit(X_train, split.y_train), predict)


def make_onedal_tree(split, criterion, max_depth):
    ensemble = _import_onedal_ensemble()
    if criterion == "entropy":
        pytest.skip("oneDAL has no entropy criterion")
    estimator = _make_estimator(
        ensemble.RandomForestClassifier,
        ensemble.RandomForestRegressor,
        split,
        criterion,
        max_depth=max_depth,
        n_estimators=1,
        bootstrap=False,
        max_features=None,
        max_bins=len(split.X_train),
        min_bin_size=1,
        n_jobs=1,
    )
    return _make_onedal_learner(estimator, split)


def make_ensemble(library, split, kind, **parameters):
    classes = getattr(library, f"{kind}Classifier"), getattr(library, f"{kind}Regressor")
    return _make_estimator(*classes, split, None, **parameters)


def make_treefast_forest(split, kind, **parameters):
    estimator = make_ensemble(treefast, split, kind, **parameters)
    return _make_learner(estimator, split.X_train, split.y_train, split.X_test)


def make_sklearn_forest(split, kind, **parameters):
    estimator = make_ensemble(sklearn.ensemble, split, kind, **parameters)
    return _make_learner(estimator, split.encoded.X_train, split.y_train, split.encoded.X_test)


def make_onedal_forest(split, kind, **parameters):
    """oneDAL uses its default of 256 bins per feature; the other libraries are exact."""
    return _make_onedal_learner(
        make_ensemble(_import_onedal_ensemble(), split, kind, **parameters), split
    )


TREES = {
    "treefast": make_treefast_tree,
    "scikit-learn": make_sklearn_tree,
    "ydf": make_ydf_tree,
    "oneDAL": make_onedal_tree,
}
FORESTS = {
    "treefast": make_treefast_forest,
    "scikit-learn": make_sklearn_forest,
    "oneDAL": make_onedal_forest,
}
