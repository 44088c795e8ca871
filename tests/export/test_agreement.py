"""Exported SQL, in each database, and ONNX, in onnxruntime, predict as the model does."""

import numpy as np
import pandas as pd
import pytest

import treefast as tf
from tests.export.mixed_table import SINGLE_PATH_MODELS, X_TEST, X_TRAIN, get_fitted_model
from treefast.export import UnsupportedModelError

SPECIAL_NAMES = [
    "it's",
    'a "b"',
    "back\\",
    "\\'; DROP TABLE data; --",
    "?%s:x$1",
    "/*\n",
    "名前🌳",
    "x_0",
]


def fit_memorizing_tree(X, tree=tf.DecisionTreeRegressor, **settings):
    """Fit a tree with a leaf for each distinct row."""
    return tree(**settings).fit(X, np.random.default_rng(0).permutation(len(X)))


@pytest.mark.slow
@pytest.mark.parametrize("name", SINGLE_PATH_MODELS)
def test_every_model_on_every_kind_of_column(runner, name):
    runner.check(get_fitted_model(name), X_TEST)


@pytest.mark.slow
@pytest.mark.parametrize("column", X_TRAIN)
def test_each_kind_of_column_alone(runner, column):
    runner.check(fit_memorizing_tree(X_TRAIN[[column]]), X_TEST[[column]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_next_to_a_threshold(runner, dtype):
    random = np.random.default_rng(0)
    values = np.frombuffer(random.bytes(1600), dtype)
    values = np.r_[values[np.isfinite(values)], random.random(60).astype(dtype)]
    values = np.r_[values, np.nextafter(values[::3], np.inf), np.array([0, -np.inf, np.inf], dtype)]
    model = fit_memorizing_tree(values[:, None])
    thresholds = model.tree_.threshold[model.tree_.n_children > 0].astype(dtype)
    with np.errstate(over="ignore"):
        near = np.r_[
            thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf), -values
        ]
    runner.check(model, near[:, None].astype(float if runner.name == "onnx" else dtype))


@pytest.mark.parametrize("start", [-(2**63) + 1, 2**53, 2**63 - 10, 2**64 - 10])
@pytest.mark.parametrize("categorical_features", [None, [0]])
def test_huge_integers(runner, start, categorical_features):
    X = pd.DataFrame({"id": [start + step for step in range(10)]})
    model = fit_memorizing_tree(X[1:-1], categorical_features=categorical_features)
    if runner.name == "sqlite" and start > 2**63:
        with pytest.raises(UnsupportedModelError, match="SQLite has no integer type"):
            runner.check(model, X)
    else:
        runner.check(model, X)


@pytest.mark.parametrize("start", ["1969-12-31 23:59:59.999995", "2024-02-29 23:59:59.999995"])
@pytest.mark.parametrize("categorical_features", [None, [0]])
def test_adjacent_instants(runner, start, categorical_features):
    unit = "us" if runner.name == "postgres" or categorical_features else "ns"
    X = pd.DataFrame({"at": np.datetime64(start, unit) + np.arange(-20, 20).view(f"m8[{unit}]")})
    runner.check(fit_memorizing_tree(X[::2], categorical_features=categorical_features), X)


def test_booleans_and_durations_as_categories(runner):
    columns = ["flag", "wait"]
    runner.check(
        fit_memorizing_tree(X_TRAIN[columns], categorical_features=columns), X_TEST[columns]
    )


def test_names_categories_and_labels_are_escaped(runner):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {name: random.choice(SPECIAL_NAMES, 80) for name in [*SPECIAL_NAMES, "label", "source"]}
    )
    model = tf.RandomForestClassifier(3, random_state=0).fit(X, random.choice(SPECIAL_NAMES, 80))
    assert model.feature_importances_.all()
    runner.check(model, X)


def test_an_array_of_numbers_and_text(runner):
    X = X_TRAIN[["number", "color"]].to_numpy(object)
    runner.check(fit_memorizing_tree(X), X)


@pytest.mark.parametrize("model", [tf.DecisionTreeClassifier(), tf.RandomForestRegressor(2)])
def test_a_model_with_no_splits(runner, model):
    X = pd.DataFrame({"blank": pd.Categorical([None] * 3, ["a"][:0]), "same": 1.0})
    runner.check(model.fit(X, [7, 7, 7]), X.assign(blank=["a", "b", None]))


@pytest.mark.slow
def test_a_chain_of_depth_10000(runner):
    X = np.arange(10_001.0)[:, None]
    model = tf.DecisionTreeClassifier().fit(X, np.arange(10_001) % 2)
    assert model.get_depth() == 10_000
    runner.check(model, X[::333])


@pytest.mark.slow
def test_more_than_a_thousand_trees(runner):
    X = np.random.default_rng(0).normal(size=(40, 2))
    runner.check(tf.GradientBoostingRegressor(n_estimators=1100, max_depth=1).fit(X, X[:, 0]), X)


def test_hundreds_of_categories_and_classes(runner):
    X = pd.DataFrame({"category": [f"category {index}" for index in range(300)]})
    y = np.arange(300) % 130
    model = tf.BaggingClassifier(tf.ID3Classifier(), n_estimators=2, random_state=0)
    runner.check(model.fit(X, y), X)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_class_ties_are_broken_identically(runner, seed):
    random = np.random.default_rng(seed)
    X = random.integers(4, size=(60, 3)).astype(float)
    model = tf.RandomForestClassifier(6, max_depth=4, random_state=seed)
    runner.check(
        model.fit(X, random.integers(3, size=60)), np.indices((4, 4, 4)).reshape(3, -1).T * 1.0
    )


def test_categories_of_mixed_types_are_rejected(runner):
    X = pd.DataFrame({"mixed": ["a", 1, "2"]})
    with pytest.raises(UnsupportedModelError, match=r"'mixed' \(int and str\)"):
        runner.check(fit_memorizing_tree(X), X)


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]"])
def test_categories_with_nanoseconds_are_rejected(runner, dtype):
    X = pd.DataFrame({"at": np.array([1, 2]).view(dtype)})
    with pytest.raises(UnsupportedModelError, match=r"'at'.*nanoseconds"):
        runner.check(fit_memorizing_tree(X, categorical_features=["at"]), X)


@pytest.mark.parametrize(
    ("training", "test_values"),
    [
        (np.float64([0.1, 0.2, 0.7]), np.float32([0.1, 0.2, 0.7])),
        (np.float32([0.1, 0.2, 0.7]), np.float64([0.1, 0.2, 0.7])),
        (["10", "11.0", "12"], ["10.0", "11", "12.0"]),
    ],
)
def test_equivalent_categories_are_matched(runner, training, test_values):
    model = fit_memorizing_tree(pd.DataFrame({"x": training}), categorical_features=["x"])
    X = pd.DataFrame({"x": test_values})
    assert len(set(model.predict(X))) == 3
    runner.check(model, X)


def test_expected_costs_that_differ_by_rounding_are_tied(runner):
    model = tf.DecisionTreeClassifier(cost_matrix=[[0, 0.3], [0.1 + 0.2, 0]])
    X = np.zeros((2, 1))
    assert model.fit(X, ["first", "second"]).predict(X).tolist() == ["first", "first"]
    runner.check(model, X)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_targets_beyond_float32(runner, scale):
    X = np.arange(8.0)[:, None]
    runner.check(tf.GradientBoostingRegressor(n_estimators=2).fit(X, scale * X[:, 0]), X)
