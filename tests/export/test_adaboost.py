"""AdaBoost's weighted vote and weighted median in SQL and ONNX."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import treefast as tf
from tests.export.mixed_table import COSTS, X_TEST, X_TRAIN, make_targets
from tests.export.runners import Database, OnnxReference

GRID = np.indices((4, 4, 4)).reshape(3, -1).T.astype(float)
RANDOM_LABELS = np.random.default_rng(0).integers(3, size=len(GRID))
MODELS = {
    "two classes": (tf.AdaBoostClassifier(), "two"),
    "costs": (
        tf.AdaBoostClassifier(tf.DecisionTreeClassifier(max_depth=3, cost_matrix=COSTS)),
        "three",
    ),
    "median": (tf.AdaBoostRegressor(), "number"),
}


def check_all_methods(runner, model, X):
    runner.check(model, X)
    if isinstance(runner, Database):
        runner.check_scores(model, X)
    else:
        OnnxReference().check(model, X[:8])


def fit_mixed_table(model, target):
    model = clone(model).set_params(n_estimators=4, random_state=0)
    assert len(model.fit(X_TRAIN, make_targets(X_TRAIN)[target])) == 4
    return model


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_column(runner, name):
    check_all_methods(runner, fit_mixed_table(*MODELS[name]), X_TEST[::3])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (tf.AdaBoostClassifier(tf.C45Classifier(max_depth=1)), "three"),
        (
            tf.AdaBoostRegressor(tf.DecisionTreeRegressor(max_depth=2, missing="surrogate")),
            "number",
        ),
    ],
)
def test_fractional_routing_and_surrogates(database, model, target):
    database.check(fit_mixed_table(model, target), X_TEST[::3])


@pytest.mark.parametrize("model_type", [tf.AdaBoostClassifier, tf.AdaBoostRegressor])
@pytest.mark.parametrize(
    "weights",
    [[1.0] * 6, [0.1, 0.2, 0.3, 0.3, 0.2, 0.1], [0.1, 0.2, 0.1, 0.3, 0.2, 0.1 + 1e-9]],
    ids=["exact ties", "ties up to rounding", "total of 1 in float32"],
)
def test_ties_are_broken_identically(runner, model_type, weights):
    model = model_type(n_estimators=6, random_state=0).fit(GRID, RANDOM_LABELS)
    tree = tf.DecisionTreeClassifier() if is_classifier(model) else tf.DecisionTreeRegressor()
    random = np.random.default_rng(0)
    model.estimators_ = [clone(tree).fit(GRID, random.permutation(RANDOM_LABELS)) for _ in weights]
    model.estimator_weights_ = np.array(weights)
    runner.check(model, GRID)


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["sqlite", "postgres", "onnx"], indirect=True)
def test_a_median_of_more_trees_than_one_subquery_adds(runner):
    tree = tf.DecisionTreeRegressor(max_depth=1)
    model = tf.AdaBoostRegressor(tree, n_estimators=210, learning_rate=0.002, random_state=0)
    assert len(model.fit(GRID, GRID[:, 0] > 1 + RANDOM_LABELS / 2)) == 210
    runner.check(model, GRID)


def test_a_class_with_zero_weight(runner):
    model = tf.AdaBoostClassifier(n_estimators=3).fit(GRID, GRID[:, 0], GRID[:, 0] != 1)
    check_all_methods(runner, model, GRID)


@pytest.mark.parametrize("model_type", [tf.AdaBoostClassifier, tf.AdaBoostRegressor])
def test_a_model_with_no_splits(runner, model_type):
    check_all_methods(runner, model_type().fit(np.zeros((3, 1)), [1, 2, 2]), np.zeros((2, 1)))
