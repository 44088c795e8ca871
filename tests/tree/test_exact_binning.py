"""Exact bins grow the trees that the presorted search does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.estimators import assert_same_splits
from treefast import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from treefast.tree import exact_binning

N_ROWS = 3000
MODELS = {
    "squared": lambda: GradientBoostingRegressor(n_estimators=4),
    "huber": lambda: GradientBoostingRegressor(n_estimators=4, loss="huber", min_samples_leaf=30),
    "bagged": lambda: GradientBoostingRegressor(n_estimators=4, subsample=0.6, random_state=0),
    "leaves": lambda: GradientBoostingRegressor(n_estimators=4, max_leaf_nodes=6, max_depth=None),
    "pairwise": lambda: GradientBoostingRegressor(n_estimators=4, interaction_cst="pairwise"),
    "classes": lambda: GradientBoostingClassifier(n_estimators=4, min_samples_leaf=20),
    "stumps": lambda: AdaBoostClassifier(n_estimators=6),
    "pruned": lambda: AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=3, pruning="error_based"), n_estimators=3
    ),
    "drawn": lambda: AdaBoostRegressor(n_estimators=4, random_state=0),
}


@pytest.fixture
def fit_both_ways(monkeypatch):
    """Fits by exact bins, and checks that they were used; then by the presorted search."""

    def fit(make, *data):
        calls = []
        make_bins = exact_binning.BinnedMatrix
        monkeypatch.setattr(
            exact_binning,
            "BinnedMatrix",
            lambda *arguments: calls.append(1) or make_bins(*arguments),
        )
        binned = make().fit(*data)
        monkeypatch.setattr(exact_binning, "MIN_ROWS", np.inf)
        presorted = make().fit(*data)
        assert len(calls) == 1
        return binned, presorted

    return fit


def assert_same_trees(first, second):
    for one, other in zip(np.ravel(first.estimators_), np.ravel(second.estimators_), strict=True):
        assert_same_splits(one, other)
        assert_array_equal(one.tree_.n_node_samples, other.tree_.n_node_samples)
        for name in ("impurity", "weighted_n_node_samples", "gain"):
            assert_allclose(getattr(one.tree_, name), getattr(other.tree_, name), 1e-7, 1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_mixed_table(fit_both_ways, name, is_weighted):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "fine": rng.normal(size=N_ROWS).round(3),
            "coarse": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.integers(9, size=N_ROWS)),
            "flag": rng.random(N_ROWS) < 0.3,
            "kind": rng.choice([*"abcde", None], N_ROWS),
            "town": rng.integers(40, size=N_ROWS).astype(str),
        }
    )
    y = X.fine + X.coarse.fillna(7) / 3 + X.flag * X.kind.isin(["a", None]) + X.town.map(int) % 3
    y += rng.normal(size=N_ROWS)
    if hasattr(MODELS[name](), "predict_proba"):
        y = y > y.median()
    weights = rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) > 0.1) if is_weighted else None
    is_even = not is_weighted and not hasattr(MODELS[name](), "estimator")

    def make():
        return MODELS[name]().set_params(category_penalty=1.0 * is_even)

    assert_same_trees(*fit_both_ways(make, X, y, weights))


def test_a_split_that_gains_nothing_leads_to_one_that_does(fit_both_ways):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (N_ROWS // 4, 1))
    y = X[:, 0] ^ X[:, 1]
    binned, presorted = fit_both_ways(MODELS["squared"], X, y)
    assert_same_trees(binned, presorted)
    assert_array_equal(binned.predict(X) > 0.5, y)


def test_rows_with_one_target_stay_in_one_leaf(fit_both_ways):
    rng = np.random.default_rng(0)
    X = rng.integers(10, size=(N_ROWS, 3))
    y, weights = 1e10 + (X[:, 1] > 6), rng.exponential(size=N_ROWS)
    for model in fit_both_ways(MODELS["squared"], X, y, weights):
        assert [tree.get_n_leaves() for tree in model.estimators_[:, 0]] == [2] * 4


def test_a_column_of_more_values_than_two_bytes_can_index(fit_both_ways):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=70_000), rng.integers(3, size=(70_000, 4))])
    y = np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(size=len(X))

    def make():
        return AdaBoostRegressor(DecisionTreeRegressor(max_depth=2), n_estimators=2, random_state=0)

    assert_same_trees(*fit_both_ways(make, X, y))


@pytest.mark.parametrize("rare_class", [0, 1])
def test_an_id_column_is_rejected_under_any_class_weights(fit_both_ways, rare_class):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": "id" + rng.integers(500, size=N_ROWS).astype(str)})
    X["size"] = rng.integers(20, size=N_ROWS)
    y = (rng.random(N_ROWS) < 0.02 + X["size"] / 200) == rare_class
    stump = DecisionTreeClassifier(max_depth=1)
    for model in fit_both_ways(lambda: AdaBoostClassifier(stump, class_weight="balanced"), X, y):
        assert model.feature_importances_[0] < 0.1


def test_a_constant_column_is_not_split_where_no_split_has_gain(fit_both_ways):
    X = np.tile([[7, 0, 0], [7, 0, 1], [7, 1, 0], [7, 1, 1]], (N_ROWS // 4, 1))
    for model in fit_both_ways(MODELS["squared"], X, X[:, 1] ^ X[:, 2]):
        assert model.estimators_[0, 0].tree_.feature[:3].tolist() == [1, 2, 2]
