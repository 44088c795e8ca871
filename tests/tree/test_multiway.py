"""ID3 and C4.5 choose the splits that their definitions give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.support.datasets import WEIGHT_GENERATORS, make_problem
from tests.support.estimators import MULTIWAY_TYPES, fit_fully_grown
from tests.support.tree_assertions import assert_tree_matches_oracle
from treefast import C45Classifier, ID3Classifier, export_text

MIXED = [("category", 4), "real", ("ordered", 3), ("boolean", 2), ("number", 5)]
TABLES = {
    "categories": {"columns": [("category", 3), ("category", 6), ("ordered", 4), ("boolean", 2)]},
    "numbers": {"columns": ["real", ("number", 6), "real"], "n_classes": 3},
    "missing": {"columns": MIXED, "missing_fraction": 0.15, "n_classes": 3},
    "outputs": {"columns": MIXED, "missing_fraction": 0.05, "n_outputs": 2},
}


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio"])
def test_every_id3_node(criterion, table):
    for seed, weights in enumerate(WEIGHT_GENERATORS):
        problem = make_problem(criterion, seed, 40, weights=weights, **TABLES[table])
        assert_tree_matches_oracle(problem.fit(ID3Classifier, criterion=criterion), problem)


@pytest.mark.slow
@pytest.mark.parametrize(
    "limit",
    [{}, {"min_gain": 0.12}, {"max_depth": 2}, {"min_samples_split": 12}, {"min_samples_leaf": 5}],
    ids=str,
)
@pytest.mark.parametrize("missing", ["learn", "fractional"])
@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio"])
def test_every_id3_node_within_limits(criterion, missing, limit):
    problem = make_problem(criterion, 4, 60, **TABLES["missing"])
    model = problem.fit(ID3Classifier, criterion=criterion, missing=missing, **limit)
    assert model.get_depth() > 1
    assert_tree_matches_oracle(model, problem)


@pytest.mark.parametrize(
    ("criterion", "min_gain", "depth"),
    [("entropy", 1, 1), ("entropy", 1.01, 0), ("gain_ratio", 0.5, 1), ("gain_ratio", 0.51, 0)],
)
def test_a_score_of_exactly_min_gain_is_enough(criterion, min_gain, depth):
    model = ID3Classifier(criterion=criterion, min_gain=min_gain)
    assert model.fit([["a"], ["b"], ["c"], ["d"]], [0, 0, 1, 1]).get_depth() == depth


@pytest.mark.parametrize("learner", MULTIWAY_TYPES)
def test_a_split_without_gain_is_not_made(learner):
    X = [["a", "a"], ["a", "b"], ["b", "a"], ["b", "b"]]
    assert fit_fully_grown(learner(), X, [0, 1, 1, 0]).get_n_leaves() == 1


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("weights", WEIGHT_GENERATORS)
def test_every_c45_node(weights, table):
    for seed, min_samples_leaf in enumerate([2, 4.5]):
        problem = make_problem("entropy", seed, 100, weights=weights, **TABLES[table])
        assert_tree_matches_oracle(
            problem.fit(C45Classifier, min_samples_leaf=min_samples_leaf, pruning=None), problem
        )


def test_c45_counts_a_heavy_fractional_row_as_many_rows():
    X = [["a", "p"], ["b", "p"], ["b", "q"], ["b", "q"], [None, "q"]]
    y, counts = [0, 1, 1, 1, 1], 20
    expected = C45Classifier(pruning=None).fit(X * counts, y * counts)
    model = C45Classifier(pruning=None).fit(X, y, counts)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


def test_large_c45_nodes_searched_by_two_threads():
    problem = make_problem("entropy", 0, 4000, MIXED * 4, missing_fraction=0.05, weights="integer")
    assert_tree_matches_oracle(
        problem.fit(C45Classifier, max_depth=2, pruning=None, n_jobs=2), problem
    )


@pytest.mark.parametrize(("n_rows", "side"), [(30, 2), (200, 10), (2000, 25)])
def test_the_minimum_child_size_of_a_c45_threshold_grows_with_the_node(n_rows, side):
    X = np.arange(n_rows).clip(max=30)[:, None]
    y = np.arange(n_rows) < max(side - 1, 2)
    tree = C45Classifier(max_depth=1, pruning=None).fit(X, y).tree_
    assert tree.weighted_n_node_samples.tolist() == [n_rows, side, n_rows - side]


def test_a_c45_threshold_is_a_value_from_the_whole_table():
    X = [["a", 0]] * 9 + [["a", 10]] * 9 + [["b", x] for x in (0, 3, 6, 10)] * 9
    tree = C45Classifier().fit(X, [0] * 9 + [1] * 9 + [2] * 36).tree_
    assert tree.threshold[tree.feature == 1].tolist() == [3]


@pytest.mark.parametrize("columns", [[("category", 20)] * 2, [("category", 20), *MIXED]], ids=len)
def test_c45_leaves_columns_of_many_categories_out_of_the_average(columns):
    for seed in range(4):
        problem = make_problem("entropy", seed, 60, columns, n_classes=3)
        assert_tree_matches_oracle(problem.fit(C45Classifier, pruning=None), problem)


@pytest.mark.parametrize("learner", MULTIWAY_TYPES)
@pytest.mark.parametrize(("n_categories", "n_leaves"), [(4, 4), (1024, 1024), (1025, 3)])
def test_absent_categories_predict_as_their_parent(learner, n_categories, n_leaves):
    def make_column(codes):
        return pd.DataFrame({"x": pd.Categorical.from_codes(codes, range(n_categories))})

    model = fit_fully_grown(learner(), make_column([1, 1, 1, 3]), [0, 0, 0, 1])
    assert model.get_n_leaves() == n_leaves
    probabilities = model.predict_proba(make_column([1, 3, 0, 2]))
    assert_allclose(probabilities, [[1, 0], [0, 1], [0.75, 0.25], [0.75, 0.25]])


def test_missing_values_and_absent_categories_get_separate_branches():
    def make_column(codes):
        return pd.DataFrame({"x": pd.Categorical.from_codes(codes, range(2000))})

    model = ID3Classifier().fit(make_column([1, 1, 1999, -1]), list("aabc"))
    assert_allclose(model.predict_proba(make_column([-1, 7])), [[0, 0, 1], [0.5, 0.25, 0.25]])
    assert export_text(model).splitlines()[::2] == [
        "|--- x = 1",
        "|--- x = 1999",
        "|--- x is missing",
        "|--- x not in {1, 1999}",
    ]


@pytest.mark.parametrize("learner", MULTIWAY_TYPES)
def test_the_oracle_check_detects_a_second_best_split_and_an_early_leaf(learner):
    problem = make_problem("entropy", 0, 200, MIXED)
    degraded = problem.X.copy()
    degraded[:, problem.fit(learner, pruning=None).tree_.feature[0]] = 0
    with pytest.raises(AssertionError):
        assert_tree_matches_oracle(replace(problem, X=degraded).fit(learner, pruning=None), problem)
    with pytest.raises(AssertionError, match="has_acceptable_split"):
        assert_tree_matches_oracle(
            problem.fit(learner, max_depth=1, pruning=None).set_params(max_depth=None), problem
        )
