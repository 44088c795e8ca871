"""The float32 estimates for nodes of up to 64 rows never change which split is chosen."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from tests.support.datasets import make_problem
from tests.support.estimators import assert_same_splits, make_tree
from treefast import BaggingClassifier, GradientBoostingRegressor
from treefast._engine.split import small_node

ESTIMATED_CRITERIA = ["gini", "entropy", "squared_error"]
# A classifier presorts "real" columns if they are the majority. Estimates cover 30 categories.
MIXED_COLUMNS = ["real", ("number", 3), ("number", 17), ("category", 5), ("category", 30), "real"]
REAL_COLUMNS = ["real"] * 4 + [("category", 31)]
DATA_OPTIONS = {
    "plain": {},
    "missing values and zero weights": {"missing_fraction": 0.2, "weights": "zero"},
    "three classes or targets": {"n_classes": 3, "n_targets": 3, "missing_fraction": 0.05},
    "many classes and fractional weights": {"n_classes": 20, "weights": "fractional"},
}
TREE_PARAMETERS = [
    {},
    {"category_penalty": 1},
    {"min_samples_leaf": 3},
    {"max_leaf_nodes": 25},
    {"max_depth": 4},
    {"max_features": 2, "random_state": 0},
    {"categorical_split": "one_vs_rest"},
]


def assert_matches_general_search(fit):
    """Assert that `fit()` returns the same model with and without the small-node search."""
    actual = fit()
    previous = small_node.set_max_rows(0)
    try:
        expected = fit()
    finally:
        small_node.set_max_rows(previous)
    assert previous == 64
    assert_same_splits(actual, expected)


@pytest.mark.parametrize("columns", [MIXED_COLUMNS, REAL_COLUMNS], ids=["mixed", "real"])
@pytest.mark.parametrize("options", DATA_OPTIONS)
@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_single_trees_match_the_general_search(criterion, options, columns):
    problem = make_problem(criterion, 0, 200, columns, **DATA_OPTIONS[options])
    for parameters in TREE_PARAMETERS:
        assert_matches_general_search(partial(problem.fit, **parameters))


@pytest.mark.parametrize("options", DATA_OPTIONS)
@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_forest_members_match_the_general_search(criterion, options):
    problem = make_problem(criterion, 1, 200, MIXED_COLUMNS, **DATA_OPTIONS[options])
    for parameters in ({}, {"max_features": 1.0, "category_penalty": 0}, {"oblique": True}):
        assert_matches_general_search(partial(problem.fit_forest, **parameters))


def test_bagged_trees_with_feature_subsets_match_the_general_search():
    problem = make_problem("gini", 2, 200, MIXED_COLUMNS + REAL_COLUMNS, missing_fraction=0.1)
    model = partial(BaggingClassifier, n_estimators=4, max_features=0.5, random_state=0)
    assert_matches_general_search(partial(problem.fit, model))


def test_boosting_with_interaction_constraints_matches_the_general_search():
    problem = make_problem("squared_error", 3, 400, REAL_COLUMNS, missing_fraction=0.1)
    parameters = {"n_estimators": 3, "max_depth": 9, "interaction_cst": "pairwise"}

    def fit():
        model = GradientBoostingRegressor(random_state=0, **parameters)
        return model.fit(problem.to_frame(), problem.y[:, 0]).estimators_[-1, 0]

    assert_matches_general_search(fit)


@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_root_sizes_around_each_vector_boundary(criterion):
    problem = make_problem(criterion, 4, 65, MIXED_COLUMNS, missing_fraction=0.1)
    for n_rows in (2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 63, 64, 65):
        assert_matches_general_search(problem.take(np.arange(n_rows)).fit)


@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_ties_between_feature_batches(criterion):
    problem = make_problem(criterion, 5, 60, ["real", ("number", 4)] * 35, missing_fraction=0.05)
    problem.X[:, 40:] = -problem.X[:, :30]
    assert_matches_general_search(problem.fit)


@pytest.mark.parametrize("ratio", [2047.3, 2048, 2049, 1e6])
@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_weight_ratios_around_the_limit_of_the_estimates(criterion, ratio):
    problem = make_problem(criterion, 6, 300, MIXED_COLUMNS, n_classes=3)
    weights = np.where(np.arange(300) % 9 == 0, ratio, 1.0)
    assert_matches_general_search(replace(problem, weights=weights).fit)


@pytest.mark.parametrize("transform", ["offset", "outliers", "near ties"])
def test_targets_that_float32_cannot_represent(transform):
    problem = make_problem("squared_error", 7, 300, MIXED_COLUMNS)
    indexes = np.arange(300)[:, None]
    y = {
        "offset": problem.y + 1e9,
        "outliers": problem.y + 1e7 * (indexes % 40 == 0),
        "near ties": np.round(problem.y) + 1e-9 * (indexes % 3),
    }[transform]
    assert_matches_general_search(replace(problem, y=y).fit)


@pytest.mark.parametrize("n_copies", [1, 5, 21])
@pytest.mark.parametrize(("offset", "expected_threshold"), [(1e-9, 1.5), (0, 0.5), (-1e-9, 0.5)])
def test_near_tie_between_thresholds_is_resolved_exactly(offset, expected_threshold, n_copies):
    X = np.tile([0.0, 1, 2], n_copies)[:, None]
    y = np.tile([0, 1, 2 + offset], n_copies)
    model = make_tree("squared_error", max_depth=1).fit(X, y)
    assert model.tree_.threshold[0] == expected_threshold


@pytest.mark.parametrize(("offset", "expected_feature"), [(1e-9, 1), (0, 0), (-1e-9, 0)])
@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_near_tie_between_features_is_resolved_exactly(criterion, offset, expected_feature):
    # Each feature isolates one row of class 1, and isolating the heavier row gains more.
    X, y = np.eye(4, 2), [1, 1, 0, 0]
    model = make_tree(criterion, max_depth=1).fit(X, y, [1, 1 + offset, 1, 1])
    assert model.tree_.feature[0] == expected_feature


@pytest.mark.parametrize("criterion", ESTIMATED_CRITERIA)
def test_wide_sparse_matrix_of_dense_columns_matches_the_dense_array(criterion):
    """With over 256 columns all nodes share their skip flags, so no node may write to them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 260)) * (rng.random((150, 260)) < 0.4)
    y = rng.integers(5, size=150)
    assert_same_splits(
        make_tree(criterion).fit(sparse.csr_array(X), y), make_tree(criterion).fit(X, y)
    )
