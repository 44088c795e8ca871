"""Each cell of the manual's table of supported models and formats is correct."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

import treefast as tf


def save_and_load(model, X):
    with TemporaryDirectory() as directory:
        tf.save(model, Path(directory, "model"))
        return tf.load(Path(directory, "model"))


def plot_root(model, X):
    axes = pytest.importorskip("matplotlib.figure").Figure().add_subplot()
    return tf.plot_tree(model, max_depth=0, ax=axes)


# For each column heading, a call that takes a model and rows, and returns a result or raises.
FORMATS = {
    "`to_sql`": lambda model, X: tf.to_sql(model),
    "`to_onnx`": lambda model, X: tf.to_onnx(model),
    "`to_sklearn`": lambda model, X: tf.to_sklearn(model),
    "`shap_values`": lambda model, X: tf.shap_values(model, X[:2]),
    "`save`": save_and_load,
    "`extract_rules`": lambda model, X: tf.extract_rules(model),
    "`plot_tree`": plot_root,
}
SINGLE_TREE_FORMATS = "`extract_rules`", "`plot_tree`"

NUMERIC = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "c"])
NUMERIC["c"] += 3 * NUMERIC["a"]
MIXED = NUMERIC.assign(a=np.array(["u", "v", "w"])[np.digitize(NUMERIC["a"], [0, 1])])
Y = (NUMERIC["a"] + NUMERIC["b"] > 0).astype(int)
MODELS = {
    "CART on numbers": (NUMERIC, [tf.DecisionTreeClassifier(), tf.DecisionTreeRegressor()]),
    "CART with categories": (MIXED, [tf.DecisionTreeClassifier(), tf.DecisionTreeRegressor()]),
    'Multiway splits: ID3, and C4.5 with `missing="learn"`': (
        MIXED,
        [tf.ID3Classifier(), tf.C45Classifier(missing="learn")],
    ),
    "Surrogates": (NUMERIC, [tf.DecisionTreeClassifier(missing="surrogate")]),
    "Fractional routing, as in C4.5 by default": (
        NUMERIC,
        [tf.C45Classifier(), tf.DecisionTreeRegressor(missing="fractional")],
    ),
    "A cost matrix": (NUMERIC, [tf.DecisionTreeClassifier(cost_matrix=[[0, 1], [3, 0]])]),
    "Random forests and extra trees on numbers": (
        NUMERIC,
        [tf.RandomForestClassifier(3), tf.ExtraTreesRegressor(3)],
    ),
    "Forests with categories": (MIXED, [tf.RandomForestRegressor(3), tf.ExtraTreesClassifier(3)]),
    "Hard voting": (NUMERIC, [tf.RandomForestClassifier(3, voting="hard")]),
    "Hard voting over fractional trees": (
        NUMERIC,
        [tf.BaggingClassifier(tf.C45Classifier(), 3, voting="hard")],
    ),
    "Oblique splits": (NUMERIC, [tf.RandomForestClassifier(5, oblique=True, random_state=0)]),
    "Bagging of treefast's trees": (MIXED, [tf.BaggingClassifier(), tf.BaggingRegressor()]),
    "Bagging or AdaBoost of other estimators": (
        NUMERIC,
        [
            tf.BaggingClassifier(LogisticRegression(), 2),
            tf.AdaBoostRegressor(LinearRegression(), n_estimators=2),
        ],
    ),
    "Gradient boosting: exact, histogram or auto": (
        MIXED,
        [
            tf.GradientBoostingRegressor(n_estimators=3),
            tf.HistGradientBoostingClassifier(max_iter=3),
            tf.AutoBoostingRegressor(max_iter=2, random_state=0),
        ],
    ),
    "Boosting from another library's `init`": (
        NUMERIC,
        [tf.GradientBoostingRegressor(n_estimators=3, init=LinearRegression())],
    ),
    "`IsolationForest`": (MIXED, [tf.IsolationForest(n_estimators=2)]),
    "AdaBoost of treefast's trees": (
        NUMERIC,
        [tf.AdaBoostClassifier(n_estimators=3), tf.AdaBoostRegressor(n_estimators=3)],
    ),
    "`AdaBoostClassifier` of fractional trees": (
        NUMERIC,
        [tf.AdaBoostClassifier(tf.C45Classifier(max_depth=2), n_estimators=3)],
    ),
    "`AdaBoostRegressor` of fractional trees": (
        NUMERIC,
        [tf.AdaBoostRegressor(tf.DecisionTreeRegressor(missing="fractional"), n_estimators=3)],
    ),
}


def read_table():
    page = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text(encoding="utf-8")
    lines = page[page.index("| Model |") :].split("\n\n")[0].splitlines()
    (_, *formats), _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {(row[0], f): cell for row in rows for f, cell in zip(formats, row[1:], strict=True)}


TABLE = read_table()


@cache
def fit_row(row):
    X, models = MODELS[row]
    return X, [model.fit(X, Y) for model in models]


def test_the_table_is_complete():
    assert TABLE.keys() == {(row, column) for row in MODELS for column in FORMATS}
    assert set(TABLE.values()) == {"yes", "each tree", "no"}


@pytest.mark.slow
@pytest.mark.parametrize(("row", "column"), TABLE)
def test_each_cell(row, column):
    X, models = fit_row(row)
    for model in models:
        if TABLE[row, column] == "yes":
            assert FORMATS[column](model, X) is not None
        elif column in SINGLE_TREE_FORMATS:
            with pytest.raises(TypeError):
                FORMATS[column](model, X)
            members = model.estimators_
            member = members[0, 0] if isinstance(members, np.ndarray) else members[0]
            if TABLE[row, column] == "each tree":
                assert FORMATS[column](member, X) is not None
            else:
                with pytest.raises(TypeError):
                    FORMATS[column](member, X)
        else:
            with pytest.raises(ValueError, match="cannot"):
                FORMATS[column](model, X)


@pytest.mark.parametrize("column", [column for column in FORMATS if column != "`save`"])
def test_an_unfitted_model_is_an_error(column):
    model = (
        tf.DecisionTreeClassifier()
        if column in SINGLE_TREE_FORMATS
        else tf.RandomForestClassifier()
    )
    with pytest.raises(NotFittedError):
        FORMATS[column](model, NUMERIC)
