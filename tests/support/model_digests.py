"""Prints hashes of each kind of model and of its predictions, to compare processors.

The data comes from arithmetic on uniform draws, which every platform rounds in the same way.
"""

import hashlib
import pickle

import numpy as np
import pandas as pd

import treefast as tf

N_ROWS = 3000
N_TRAINING_ROWS = 2000
FOREST = {"n_estimators": 3, "random_state": 0}
BOOSTER = {"n_estimators": 10, "random_state": 0}
HISTOGRAM = {"max_iter": 10, "random_state": 0}
# Each estimator, and the name of its target.
CASES = [
    (tf.DecisionTreeClassifier(), "binary"),
    (tf.DecisionTreeClassifier(criterion="entropy", missing="surrogate"), "multiclass"),
    (tf.DecisionTreeRegressor(), "continuous"),
    (tf.DecisionTreeRegressor(criterion="poisson", missing="fractional", max_depth=6), "positive"),
    (tf.DecisionTreeRegressor(criterion="absolute_error", max_depth=4), "continuous"),
    (tf.ID3Classifier(), "multiclass"),
    (tf.C45Classifier(), "binary"),
    (tf.RandomForestClassifier(max_features=2, **FOREST), "binary"),
    (tf.RandomForestClassifier(criterion="entropy", **FOREST), "multiclass"),
    (tf.RandomForestClassifier(oblique=True, **FOREST), "binary"),
    (tf.RandomForestRegressor(n_jobs=2, **FOREST), "continuous"),
    (tf.RandomForestQuantileRegressor(max_depth=7, max_samples_leaf=30, **BOOSTER), "continuous"),
    (tf.ExtraTreesClassifier(max_features=3, **FOREST), "multiclass"),
    (tf.ExtraTreesRegressor(**FOREST), "continuous"),
    (tf.IsolationForest(contamination=0.1, **BOOSTER), "binary"),
    (tf.BaggingRegressor(**FOREST), "continuous"),
    (tf.AdaBoostClassifier(**BOOSTER), "multiclass"),
    (tf.AdaBoostRegressor(**BOOSTER), "continuous"),
    (tf.GradientBoostingClassifier(subsample=0.5, **BOOSTER), "binary"),
    (tf.GradientBoostingRegressor(loss="huber", **BOOSTER), "continuous"),
    (tf.GradientBoostingRegressor(loss="tweedie", l1_regularization=2, **BOOSTER), "positive"),
    (tf.HistGradientBoostingClassifier(**HISTOGRAM), "binary"),
    (tf.HistGradientBoostingClassifier(**HISTOGRAM), "multiclass"),
    (tf.HistGradientBoostingRegressor(n_jobs=2, **HISTOGRAM), "continuous"),
    (tf.HistGradientBoostingRegressor(loss="poisson", **HISTOGRAM), "positive"),
    (tf.HistGradientBoostingRegressor(loss="quantile", quantile=0.8, **HISTOGRAM), "continuous"),
    (tf.AutoBoostingRegressor(max_iter=4, random_state=0), "continuous"),
]


def make_datasets():
    """Return the feature tables and the targets, by name."""
    generator = np.random.default_rng(0)
    X = generator.random((N_ROWS, 9)) - generator.random((N_ROWS, 9))
    X[:, 1::2] = X[:, 1::2].round(1)
    signal = X[:, 0] + 2 * X[:, 1] * X[:, 2] + generator.random(N_ROWS) - 0.5
    mixed = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical((X[:, 0] * 9).round()))
    targets = {
        "binary": signal > 0,
        "multiclass": np.digitize(signal, [-0.4, 0, 0.4]),
        "continuous": signal,
        "positive": signal * signal,
    }
    return {"numeric": X, "mixed": mixed.mask(generator.random(mixed.shape) < 0.05)}, targets


def compute_digest(value):
    return hashlib.sha256(pickle.dumps(value)).hexdigest()[:16]


def describe_models():
    """Yield a line with both hashes for each case and table."""
    tables, targets = make_datasets()
    for index, (estimator, target) in enumerate(CASES):
        for name, X in tables.items():
            estimator.fit(X[:N_TRAINING_ROWS], targets[target][:N_TRAINING_ROWS])
            model = compute_digest(estimator)
            predictions = compute_digest(estimator.predict(X))
            yield f"{index} {type(estimator).__name__} {target} {name} {model=} {predictions=}"


if __name__ == "__main__":
    print(*describe_models(), sep="\n")
