"""Splits that gain nothing, and features whose best splits tie."""

import numpy as np
import pytest

import treefast as tf


def test_mostly_zero_targets_give_a_shallow_tree_under_absolute_error():
    random = np.random.default_rng(0)
    X, y = random.random((5000, 3)), random.random(5000) * (random.random(5000) > 0.85)
    model = tf.DecisionTreeRegressor(criterion="absolute_error").fit(X, y)
    assert model.get_depth() < 40
    assert np.array_equal(model.predict(X), y)


@pytest.mark.parametrize("value_count", [8, 4096])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
def test_zero_gain_splits_are_balanced(criterion, value_count):
    X, y = np.repeat(np.arange(value_count), 2)[:, None], [0, 1] * value_count
    model = tf.DecisionTreeClassifier(criterion=criterion).fit(X, y)
    assert model.get_depth() == np.log2(value_count)


def test_the_most_balanced_feature_wins_among_zero_gain_splits():
    values = np.repeat(np.arange(1500), 2)
    X, y = np.c_[values < 10, values % 7 == 0, values < 700], [0, 1] * 1500
    assert tf.DecisionTreeClassifier().fit(X, y).tree_.feature[0] == 2
    booster = tf.GradientBoostingClassifier(n_estimators=1, max_depth=1).fit(X, y)
    assert booster.estimators_[0, 0].tree_.feature[0] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "ensemble", [tf.RandomForestRegressor, tf.ExtraTreesRegressor, tf.BaggingRegressor]
)
def test_importances_do_not_depend_on_column_order(ensemble):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(200, 10)), random.normal(size=200)
    X[:, 9] = X[:, 8]
    model = ensemble(n_estimators=300, random_state=0).fit(X, y)
    importances = np.mean([tree.feature_importances_ for tree in model.estimators_], axis=0)
    assert importances[9] == pytest.approx(importances[8], rel=0.3)
    reversed_model = model.fit(X[:, ::-1], y)
    reversed_importances = [tree.feature_importances_[::-1] for tree in reversed_model.estimators_]
    assert np.mean(reversed_importances, axis=0)[:8] == pytest.approx(importances[:8], rel=0.12)
