"""A DataFrame with strings and missing values, small models, and a cross-validation loop."""

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold

import treefast

N_ROWS = 150
FOLDS = KFold(2)
SMALL = {
    "n_estimators": 4,
    "max_iter": 4,
    "learning_rate": 0.7,
    "max_depth": 4,
    "max_features": 1.0,
    "min_samples_leaf": 3,
    "random_state": 0,
}


def make_small_model(name):
    model = getattr(treefast, name)()
    return model.set_params(**{key: SMALL[key] for key in SMALL.keys() & model.get_params()})


MODELS = [
    make_small_model(name)
    for name in treefast.__all__
    if name.endswith(("Classifier", "Regressor"))
]

_random = np.random.default_rng(0)
COLUMNS = {
    "size": _random.choice([1.0, 2.0, 4.0, 8.0, None], N_ROWS).tolist(),
    "color": _random.choice(["red", "green", "blue", None], N_ROWS).tolist(),
    "noise": _random.choice([0.5, 1.5], N_ROWS).tolist(),
    "shop": _random.choice(["north", "south"], N_ROWS).tolist(),
}


def make_frame(library):
    return library.DataFrame(COLUMNS)


def make_target(model):
    """The target depends only on size and color, including their missingness."""
    is_large = np.array([size is None or size > 3 for size in COLUMNS["size"]])
    is_warm = np.array([color in ("red", None) for color in COLUMNS["color"]])
    if is_classifier(model):
        return np.where(is_large & is_warm, "yes", "no")
    return 3.0 * is_large + 2.0 * is_warm


def take_rows(X, rows):
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def fit_folds(model, X, y):
    """Return each fold's fitted model and test indices."""
    return [
        (clone(model).fit(take_rows(X, train), y[train]), test) for train, test in FOLDS.split(y)
    ]
