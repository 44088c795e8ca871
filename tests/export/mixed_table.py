"""A DataFrame with every kind of column, and every kind of model that is a sum of trees."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

import treefast as tf

COSTS = [[0, 1, 4], [2, 0, 1], [1, 3, 0]]
SIZES = pd.CategoricalDtype(["small", "medium", "large", "unused", "huge"], ordered=True)


def make_frame(seed, n_rows=150, has_unseen=False):
    random = np.random.default_rng(seed)

    def draw(*values):
        return random.choice(np.array(values, object), n_rows)

    microseconds = random.integers(-3 * 10**6, 3 * 10**6, (3, n_rows))
    instants = pd.DatetimeIndex(microseconds[0].view("M8[us]"))
    X = pd.DataFrame(
        {
            "number": random.normal(size=n_rows),
            "single": random.normal(size=n_rows).astype(np.float32),
            "extreme": draw(-np.inf, -1.5e308, 0.0, 5e-324, 1.5e308, np.inf).astype(float),
            "id": pd.array(2**62 + random.integers(9, size=n_rows), "Int64"),
            "flag": pd.array(draw(True, False), "boolean"),
            "color": draw("red", "green", "blue", "", *["mauve"] * has_unseen),
            "town": draw(*[f"town {index}" for index in range(70 + 9 * has_unseen)]),
            "size": pd.Categorical(draw("small", "medium", "large", "huge"), dtype=SIZES),
            "code": pd.Categorical(draw(0, 7, -3, 2.5, *[11] * has_unseen).astype(float)),
            "naive": instants,
            "zoned": (instants[::-1] + pd.Timedelta(days=20_000)).tz_localize("Europe/Paris"),
            "day": pd.Series(random.integers(-9, 9, n_rows).view("M8[D]").astype(object)),
            "wait": microseconds[1].view("m8[us]"),
        }
    )
    return X.mask(random.random(X.shape) < 0.12)


def make_targets(X):
    random = np.random.default_rng(0)
    signal = X["number"].fillna(1) + X["color"].isin(["red", ""]) + X["flag"].isna()
    signal = (signal + random.normal(size=len(X))).to_numpy()
    three = np.array(["low", "mid", "high"])[np.digitize(signal, [0, 1.2])]
    return {
        "number": np.exp(signal / 2),
        "numbers": np.c_[signal, random.normal(size=len(X))],
        "two": signal > 0.5,
        "three": three,
        "several": np.c_[np.digitize(signal, [0, 1, 2]) * 10, random.integers(2, size=len(X))],
    }


def make_bagging(tree, **settings):
    return tf.BaggingClassifier(tree, n_estimators=4, max_features=0.7, **settings)


def make_booster(booster, **settings):
    if booster.__name__.startswith("Hist"):
        return booster(max_iter=4, min_samples_leaf=5, learning_rate=0.5, **settings)
    return booster(n_estimators=4, learning_rate=0.5, **settings)


SINGLE_PATH_MODELS = {
    "CART": (tf.DecisionTreeClassifier(), "three"),
    "CART, costs": (tf.DecisionTreeClassifier(max_depth=3, cost_matrix=COSTS), "three"),
    "CART, one against the rest": (
        tf.DecisionTreeRegressor(categorical_split="one_vs_rest"),
        "number",
    ),
    "CART, several labels": (tf.DecisionTreeClassifier(), "several"),
    "CART, several numbers": (tf.DecisionTreeRegressor(), "numbers"),
    "ID3": (tf.ID3Classifier(), "two"),
    "C4.5, learned missing values": (tf.C45Classifier(missing="learn", pruning=None), "three"),
    "forest": (tf.RandomForestClassifier(6, min_samples_leaf=3), "three"),
    "forest, votes": (tf.RandomForestClassifier(4, voting="hard", max_depth=4), "several"),
    "forest, numbers": (tf.RandomForestRegressor(3, max_features=1), "numbers"),
    "extra trees": (tf.ExtraTreesRegressor(3, max_features=1), "number"),
    "bagged ID3": (make_bagging(tf.ID3Classifier()), "three"),
    "bagged costs": (
        make_bagging(tf.DecisionTreeClassifier(max_depth=3, cost_matrix=COSTS)),
        "three",
    ),
    "votes by cost": (
        make_bagging(tf.DecisionTreeClassifier(max_depth=3, cost_matrix=COSTS), voting="hard"),
        "three",
    ),
    "exact, identity": (make_booster(tf.GradientBoostingRegressor, loss="huber"), "number"),
    "exact, log": (make_booster(tf.GradientBoostingRegressor, loss="gamma"), "number"),
    "exact, logit": (make_booster(tf.GradientBoostingClassifier, init="zero"), "two"),
    "exact, half logit": (make_booster(tf.GradientBoostingClassifier, loss="exponential"), "two"),
    "exact, softmax": (make_booster(tf.GradientBoostingClassifier), "three"),
    "auto, identity": (tf.AutoBoostingRegressor(max_iter=3), "number"),
    "auto, softmax": (tf.AutoBoostingClassifier(max_iter=2), "three"),
    "histogram, identity": (make_booster(tf.HistGradientBoostingRegressor), "number"),
    "histogram, log": (make_booster(tf.HistGradientBoostingRegressor, loss="poisson"), "number"),
    "histogram, logit": (make_booster(tf.HistGradientBoostingClassifier), "two"),
    "histogram, softmax": (make_booster(tf.HistGradientBoostingClassifier), "three"),
}
SURROGATE_AND_FRACTIONAL_MODELS = {
    "surrogates": (tf.DecisionTreeRegressor(missing="surrogate"), "number"),
    "bagged surrogates": (make_bagging(tf.DecisionTreeClassifier(missing="surrogate")), "three"),
    "fractional": (tf.DecisionTreeRegressor(missing="fractional", max_depth=4), "numbers"),
    "C4.5": (tf.C45Classifier(), "three"),
    "C4.5, costs": (tf.C45Classifier(cost_matrix=COSTS), "three"),
    "bagged C4.5": (make_bagging(tf.C45Classifier(max_depth=3)), "two"),
    "blended votes": (
        make_bagging(tf.C45Classifier(max_depth=3, cost_matrix=COSTS), voting="hard"),
        "three",
    ),
}
X_TRAIN = make_frame(0)
X_TEST = pd.concat([X_TRAIN, make_frame(1, has_unseen=True)], ignore_index=True)
X_TEST = X_TEST.mask(np.broadcast_to(X_TEST.index.to_numpy()[:, None] == 0, X_TEST.shape))


@cache
def get_fitted_model(name):
    model, target = (SINGLE_PATH_MODELS | SURROGATE_AND_FRACTIONAL_MODELS)[name]
    model = clone(model)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return model.fit(X_TRAIN, make_targets(X_TRAIN)[target])
