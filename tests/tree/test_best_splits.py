"""Small trees agree, node by node, with the naive oracle."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import array_oracle, oracle
from tests.support.datasets import WEIGHT_GENERATORS, make_problem
from tests.support.estimators import CRITERIA, MISSING_MODES, make_tree
from tests.support.tree_assertions import assert_tree_matches_oracle

TIED = [("number", 2), ("number", 4), ("number", 4)]
MIXED = [("category", 4), "real", ("ordered", 4)]
TABLES = {
    "continuous": {"columns": ["real", "real"]},
    "ties": {"columns": TIED, "n_targets": 3},
    "missing": {
        "columns": ["real", ("number", 1), ("number", 4)],
        "missing_fraction": 0.3,
        "n_targets": 4,
    },
    "many classes": {"columns": ["real", ("number", 5)], "n_classes": 5, "n_targets": 5},
    "categories": {"columns": [("category", 5), ("category", 3)], "missing_fraction": 0.1},
    "categories and classes": {"columns": [("category", 5)] * 2, "n_classes": 4, "n_targets": 4},
    "ordered": {"columns": [("ordered", 6), ("ordered", 3)], "missing_fraction": 0.15},
    "outputs": {"columns": MIXED, "n_outputs": 2, "n_classes": 3, "missing_fraction": 0.1},
}
LIMITS = [
    {"max_depth": 2},
    {"min_samples_split": 9},
    {"min_samples_leaf": 4},
    {"min_weight_fraction_leaf": 0.15},
]


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_node_is_the_best(criterion, table):
    for seed, weights in enumerate(WEIGHT_GENERATORS):
        problem = make_problem(criterion, seed, 26, weights=weights, **TABLES[table])
        assert_tree_matches_oracle(problem.fit(), problem)


@pytest.mark.slow
@pytest.mark.parametrize("limit", LIMITS, ids=lambda limit: next(iter(limit)))
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_node_is_the_best_within_limits(criterion, limit):
    for seed, weights in enumerate(WEIGHT_GENERATORS):
        problem = make_problem(
            criterion,
            seed,
            30,
            MIXED,
            weights=weights,
            missing_fraction=0.15,
            n_classes=2 + seed % 2,
        )
        assert_tree_matches_oracle(problem.fit(**limit), problem)


@pytest.mark.parametrize("criterion", [each for each in CRITERIA if each != "gain_ratio"])
def test_small_gains_are_rejected(criterion):
    problem = make_problem(criterion, 0, 40, ["real", ("number", 5)], weights="fractional")
    full_tree = problem.fit().tree_
    min_gain = 1.01 * np.median(full_tree.gain[full_tree.n_children > 0])
    model = problem.fit(min_impurity_decrease=min(min_gain, 0.99 * full_tree.gain[0]))
    assert 1 < model.tree_.node_count < full_tree.node_count
    assert_tree_matches_oracle(model, problem)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_full_tree_is_the_naive_tree(criterion):
    problem = make_problem(
        criterion, 7, 40, TIED, missing_fraction=0.1, weights="integer", n_targets=3
    )
    model = problem.fit()
    tree, leaves = model.tree_, model.apply(problem.to_frame())

    def to_nested_tuples(node):
        if tree.n_children[node] == 0:
            return np.flatnonzero(leaves == node).tolist()
        return (
            tree.feature[node],
            to_nested_tuples(tree.children_left[node]),
            to_nested_tuples(tree.children_right[node]),
        )

    assert to_nested_tuples(0) == oracle.grow_tree(problem)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_ties_go_to_the_first_column_and_the_lowest_threshold(criterion):
    x = np.arange(4.0)
    tree = make_tree(criterion).fit(np.column_stack([-x, x]), [1, 2, 2, 1]).tree_
    assert (tree.feature[0], tree.threshold[0]) == (0, -2.5)


@pytest.mark.parametrize("criterion", [each for each in CRITERIA if each != "poisson"])
def test_missing_values_go_right_on_a_tie(criterion):
    tree = make_tree(criterion).fit([[0], [1], [np.nan], [np.nan]], [1, 2, 1, 2]).tree_
    assert (tree.threshold[0], tree.missing_child[0]) == (0.5, 1)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_split_without_gain_is_made_so_that_xor_is_learned(criterion):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 2, 2, 1]
    model = make_tree(criterion).fit(X, y)
    assert model.tree_.gain[0] == pytest.approx(0)
    assert model.predict(X).tolist() == y


@pytest.mark.slow
@pytest.mark.parametrize("missing", MISSING_MODES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_one_category_against_the_rest(criterion, missing):
    columns = [("category", 5), ("category", 3), ("ordered", 3)]
    for seed, weights in enumerate([None, None if missing == "fractional" else "fractional"]):
        problem = make_problem(
            criterion, seed, 30, columns, missing_fraction=0.15, weights=weights, n_classes=2 + seed
        )
        assert_tree_matches_oracle(
            problem.fit(categorical_split="one_vs_rest", missing=missing), problem
        )


def test_the_rest_branch_takes_a_category_that_its_node_lacks_but_not_an_unseen_one():
    X = [["a", "p"]] * 3 + [["a", "q"], ["a", "r"]] + [["b", "s"]] * 9
    model = make_tree("gini", categorical_split="one_vs_rest").fit(X, [0, 0, 0, 1, 1] + [2] * 9)
    assert model.predict([["a", "s"], ["a", "new"]]).tolist() == [1, 0]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_node_below_min_impurity_split_is_a_leaf(criterion):
    problem = make_problem(criterion, 0, 40, MIXED, weights="fractional", n_classes=3)
    full_tree = problem.fit().tree_
    model = problem.fit(
        min_impurity_split=1.001 * np.median(full_tree.impurity[full_tree.n_children > 0])
    )
    assert 1 < model.tree_.node_count < full_tree.node_count
    assert_tree_matches_oracle(model, problem)


@pytest.mark.parametrize(("min_impurity_split", "n_leaves"), [(0.5, 2), (0.5001, 1)])
def test_a_node_at_min_impurity_split_is_split(min_impurity_split, n_leaves):
    model = make_tree("gini", min_impurity_split=min_impurity_split).fit([[0], [1]], [0, 1])
    assert model.get_n_leaves() == n_leaves


def test_a_poisson_child_never_sums_to_zero():
    model = make_tree("poisson").fit(np.arange(5.0)[:, None], [0, 0, 0, 2, 9])
    assert model.predict([[0], [3], [4]]).tolist() == pytest.approx([0.5, 0.5, 9])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_two_oracles_agree(criterion):
    problem = make_problem(
        criterion,
        3,
        30,
        MIXED,
        missing_fraction=0.2,
        weights="fractional",
        n_outputs=2,
        n_classes=3,
    )
    for column, search in [(0, "subsets"), (0, "prefixes"), (1, "thresholds"), (2, "thresholds")]:
        naive = oracle.find_best_splits(problem, column, search, 3, 2.0)[0]
        fast = array_oracle.find_best_splits(problem, column, search, 3, 2.0)[0]
        assert fast.gain == pytest.approx(naive.gain)
        assert oracle.compute_gain(problem, fast.goes_left) == pytest.approx(naive.gain)


@pytest.mark.parametrize("searcher", [oracle, array_oracle], ids=["naive", "array"])
def test_the_oracle_check_detects_a_second_best_split_and_an_early_leaf(searcher):
    problem = make_problem("gini", 0, 40, ["real", "real"])
    degraded = problem.X.copy()
    degraded[:, problem.fit().tree_.feature[0]] = 0
    with pytest.raises(AssertionError, match="should win node 0"):
        assert_tree_matches_oracle(replace(problem, X=degraded).fit(), problem, searcher)
    with pytest.raises(AssertionError, match="has_acceptable_split"):
        assert_tree_matches_oracle(
            problem.fit(max_depth=1).set_params(max_depth=None), problem, searcher
        )
