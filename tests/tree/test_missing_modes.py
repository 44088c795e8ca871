"""Surrogate splits and fractional rows agree with the oracles, in fit and in predict."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import array_oracle
from tests.support.datasets import WEIGHT_GENERATORS, Problem, make_problem
from tests.support.estimators import (
    CRITERIA,
    NON_DEFAULT_MISSING_MODES,
    assert_same_splits,
    make_tree,
    predict_outputs,
)
from tests.support.tree_assertions import assert_tree_matches_oracle
from treefast import ID3Classifier

NAN = np.nan
MIXED = ["real", ("number", 4), ("category", 4), ("ordered", 4), ("boolean", 2)]
OPTIONS = [
    {"min_samples_leaf": 4},
    {"min_samples_split": 15},
    {"min_impurity_decrease": 0.01},
    {"max_leaf_nodes": 6},
    {"max_features": 2, "min_samples_leaf": 2},
    {"splitter": "random", "min_samples_leaf": 2},
]


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_split_and_surrogate_is_the_best(criterion):
    for seed, weights in enumerate(WEIGHT_GENERATORS):
        problem = make_problem(
            criterion,
            seed,
            36,
            MIXED,
            missing_fraction=0.2,
            weights=weights,
            n_classes=2 + seed % 2,
        )
        model = problem.fit(missing="surrogate", max_surrogates=4 - seed)
        assert len(model.tree_.surrogates)
        assert_tree_matches_oracle(model, problem, array_oracle)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_split_of_fractional_rows_is_the_best(criterion):
    for seed in range(2):
        problem = make_problem(criterion, seed, 30, MIXED, missing_fraction=0.2, n_classes=2 + seed)
        assert_tree_matches_oracle(problem.fit(missing="fractional"), problem)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_weighted_fractional_rows(criterion):
    problem = make_problem(
        criterion, 2, 100, MIXED, missing_fraction=0.2, weights="integer", n_classes=3
    )
    assert_tree_matches_oracle(
        problem.fit(missing="fractional", min_weight_fraction_leaf=0.05), problem, array_oracle
    )


@pytest.mark.slow
@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_several_outputs(criterion, missing):
    problem = make_problem(criterion, 3, 60, MIXED, missing_fraction=0.2, n_outputs=2, n_classes=3)
    assert_tree_matches_oracle(
        problem.fit(missing=missing, min_samples_leaf=3), problem, array_oracle
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: next(iter(options)))
@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
def test_limits_and_random_searches(missing, options):
    for seed, criterion in enumerate(CRITERIA):
        problem = make_problem(criterion, seed, 36, MIXED, missing_fraction=0.2)
        assert_tree_matches_oracle(
            problem.fit(missing=missing, random_state=0, **options), problem, array_oracle
        )


@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
def test_missing_values_reduce_the_gain_of_a_feature(missing):
    X = np.array([[0, 1, NAN, NAN, NAN, NAN, NAN, NAN], [0, 1, 0, 1, 0, 1, 0, 0]]).T
    y = [0, 1] * 4
    assert make_tree("gini", missing=missing).fit(X, y).tree_.feature[0] == 1
    tree = make_tree("gini", missing="fractional").fit(X[:, :1], y).tree_
    assert tree.gain[0] == pytest.approx(0.5 * 2 / 8)


@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
def test_missingness_itself_is_not_split_on(missing):
    model = make_tree("gini", missing=missing).fit([[1, "a"], [NAN, "a"], [1, None]], [0, 1, 2])
    assert model.get_n_leaves() == 1


@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
def test_without_missing_values_the_mode_changes_no_prediction(missing):
    problem = make_problem("squared_error", 0, 200, MIXED, weights="fractional")
    expected, model = problem.fit(), problem.fit(missing=missing)
    assert_array_equal(
        predict_outputs(model, problem.to_frame()), predict_outputs(expected, problem.to_frame())
    )


def test_a_row_follows_the_first_surrogate_that_can_route_it_and_then_the_majority():
    X = [[x, -x, "low" if x < 2 else "high"] for x in range(7)]
    model = make_tree("gini", missing="surrogate").fit(X, [0, 0, 0, 1, 1, 1, 1])
    surrogates = model.tree_.surrogates_of(0)
    assert surrogates["feature"].tolist() == [1, 2]
    assert_allclose(surrogates["agreement"], [1, 6 / 7])
    assert_allclose(surrogates["adjusted"], [1, 2 / 3])
    assert_allclose(model.feature_importances_, np.array([3, 3, 2]) / 8)
    rows = [[0, -6, "high"], [None, 0, "high"], [None, None, "low"], [None, None, "new"]]
    assert model.predict(rows).tolist() == [0, 0, 0, 1]


def test_without_surrogates_a_missing_value_goes_to_the_first_heaviest_child():
    X = [[0, 0], [1, 0], [NAN, 0]]
    model = make_tree("squared_error", missing="surrogate", max_surrogates=0)
    assert model.fit(X, [0, 9, 2]).predict(X).tolist() == [1, 9, 1]
    assert model.fit(X, [0, 9, 3], [1, 2, 1]).predict(X).tolist() == [0, 7, 7]


def test_a_row_with_no_feature_is_left_out_of_a_surrogate_fit():
    X, y = [[0, "a"], [1, "b"], [None, None]], [0, 1, 50]
    model = make_tree("squared_error", missing="surrogate")
    assert_same_splits(
        model.fit(X, y), make_tree("squared_error", missing="surrogate").fit(X[:2], y[:2])
    )
    assert model.fit([[NAN], [NAN]], [1, 3]).predict([[0]]) == 2


@pytest.mark.parametrize(("missing", "n_leaves"), [("surrogate", 1), ("fractional", 4)])
def test_a_split_without_gain_is_not_made_with_surrogates(missing, n_leaves):
    model = make_tree("gini", missing=missing).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert model.get_n_leaves() == n_leaves


def test_a_fractional_row_is_divided_in_fit_and_averaged_in_predict():
    model = make_tree("squared_error", missing="fractional")
    model.fit([[0], [0], [0], [1], [NAN]], [0, 0, 0, 10, 20])
    assert_allclose(model.tree_.weighted_n_node_samples, [5, 3.75, 1.25])
    assert_allclose(model.predict([[0], [1], [NAN]]), [4, 12, 6])
    assert model.decision_path([[NAN]]).toarray().tolist() == [[1, 1, 0]]


@pytest.mark.parametrize("learner", [None, ID3Classifier], ids=["CART", "ID3"])
def test_an_unshared_row_of_any_weight_may_be_a_leaf(learner):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 0], [NAN, 0]])
    y, weights = np.array([[0], [1], [2], [2], [2]]), np.array([4.0, 1, 4, 4, 1])
    problem = Problem("entropy", X, ["number"] * 2, y, weights)
    model = problem.fit(learner, missing="fractional")
    assert model.predict(problem.to_frame()[:2]).tolist() == [0, 1]


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "poisson"])
def test_a_pure_node_is_not_split_because_of_fractional_rows(criterion):
    X, y = [[0], [1], [2], [NAN]], [0, 0, 0, 1]
    assert make_tree(criterion, missing="fractional").fit(X, y).get_n_leaves() == 1


def test_every_subset_is_tried_where_fractional_rows_rule_out_the_ordered_ones():
    columns = ["real", ("number", 4), ("category", 5), ("ordered", 4), ("boolean", 2)]
    problem = make_problem("gini", 104, 50, columns, missing_fraction=0.3, n_classes=3)
    assert_tree_matches_oracle(problem.fit(missing="fractional"), problem, array_oracle)


def test_thousands_of_categories_as_a_surrogate():
    problem = make_problem("gini", 0, 4000, ["real", ("category", 1500)], missing_fraction=0.1)
    problem.y[:, 0] = np.nan_to_num(problem.X[:, 0]) > 0
    model = problem.fit(missing="surrogate", max_depth=1)
    assert model.tree_.surrogates["n_branches"][0] > 1024
    assert_tree_matches_oracle(model, problem, array_oracle)
