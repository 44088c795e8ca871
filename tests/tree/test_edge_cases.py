"""Inputs on which a naive implementation would be slow or wrong."""

import numpy as np
import pandas as pd
import pytest

from tests.inputs.assertions import assert_fit_rejected
from tests.support.estimators import make_forest, make_tree
from treefast import DecisionTreeClassifier, DecisionTreeRegressor, export_text


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "absolute_error"])
def test_categories_that_all_tie_do_not_grow_a_chain(criterion):
    rows = np.arange(20_000)
    X = pd.DataFrame({"pair": pd.Categorical(rows // 2)})
    assert make_tree(criterion).fit(X, rows % 2).get_depth() < 30


def test_monotonic_trees_stay_finite_under_very_uneven_weights():
    rng = np.random.default_rng(0)
    X = np.arange(4.0)[:, None]
    for _ in range(200):
        weights, y = 10.0 ** rng.uniform(-15, 15, 4), rng.permutation([0, 1, 1, rng.integers(2)])
        numbers = DecisionTreeRegressor(monotonic_cst=[1]).fit(X, y, weights).predict(X)
        probabilities = (
            DecisionTreeClassifier(monotonic_cst=[1]).fit(X, y, weights).predict_proba(X)
        )
        assert np.isfinite(numbers).all()
        assert (np.diff(numbers) >= 0).all()
        assert ((probabilities >= 0) & (probabilities <= 1)).all()


def test_small_numbers_are_printed_with_enough_decimals():
    model = DecisionTreeRegressor().fit([[0.001], [0.002]], [1e-4, 3e-4])
    assert export_text(model).splitlines()[:2] == [
        "|--- feature_0 <= 0.0015",
        "|   |--- value: [0.00010]",
    ]


def test_friedman_mse_is_squared_error():
    X, y = np.arange(8.0)[:, None], [0, 1, 5, 6, 2, 2, 9, 8]
    models = [
        DecisionTreeRegressor(criterion=name, max_depth=2).fit(X, y)
        for name in ("friedman_mse", "squared_error")
    ]
    assert export_text(models[0]) == export_text(models[1])


@pytest.mark.parametrize(("y", "message"), [([1, -1, 1], "negative"), ([0, 0, 0], "not positive")])
@pytest.mark.parametrize("make", [make_tree, make_forest])
def test_bad_targets_for_poisson(make, y, message):
    X = [[1], [2], [3]]
    assert_fit_rejected(make("poisson").fit(X, [0, 1, 0]), (X, y), message)


def test_an_unforeseen_missing_value_takes_the_second_of_equal_children(missing_learner):
    assert missing_learner().fit([[0], [1]], [1, 0]).predict([[np.nan]]) == [0]
