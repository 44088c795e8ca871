"""The random splitter and `max_features` are seeded, fair, and still grow valid trees."""

import numpy as np
import pytest
from scipy import sparse, stats

from tests.support import oracle
from tests.support.datasets import make_problem
from tests.support.estimators import (
    CRITERIA,
    assert_identical,
    assert_same_splits,
    make_noisy_dataset,
    make_tree,
)
from treefast import ExtraTreesRegressor

RANDOM = [{"splitter": "random"}, {"max_features": 2}]


def fit_stumps(X, y, **parameters):
    return [
        make_tree("gini", max_depth=1, random_state=seed, **parameters).fit(X, y).tree_
        for seed in range(400)
    ]


@pytest.mark.parametrize("options", RANDOM, ids=str)
def test_the_seed_decides_the_tree(cart, options):
    X, y = make_noisy_dataset()
    first, again, from_state, other = (
        cart(random_state=seed, **options).fit(X, y) for seed in (1, 1, np.random.RandomState(1), 2)
    )
    assert_identical(first, again)
    assert_identical(first, from_state)
    assert first.tree_.threshold.tolist() != other.tree_.threshold.tolist()


def test_the_seed_does_nothing_to_an_exact_tree(cart):
    X, y = make_noisy_dataset()
    assert_identical(cart(random_state=1).fit(X, y), cart(random_state=2).fit(X, y))


def test_random_thresholds_are_uniform_over_the_range():
    X = np.geomspace(1, 101, 30)[:, None]
    thresholds = [tree.threshold[0] for tree in fit_stumps(X, np.arange(30) % 2, splitter="random")]
    assert stats.kstest(thresholds, "uniform", (1, 100)).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("pair", [(0, 1), (0, 8), (3, 4)], ids=str)
def test_random_thresholds_are_uniform_and_independent_between_features(pair):
    fractions = []
    for feature in pair:  # A draw depends only on the node's seed and the feature's index.
        X = np.zeros((2, 9))
        X[:, feature] = [-3, 5]
        forest = ExtraTreesRegressor(1000, max_depth=1, random_state=0).fit(X, [0, 1])
        fractions.append([(each.tree_.threshold[0] + 3) / 8 for each in forest.estimators_])
        assert stats.kstest(fractions[-1], "uniform").pvalue > 1e-3
    counts = np.histogram2d(*fractions, bins=5, range=[(0, 1), (0, 1)])[0]
    assert stats.chisquare(counts.ravel()).pvalue > 1e-3


def test_random_splits_send_missing_values_either_way():
    trees = fit_stumps([[0], [1], [np.nan]], [0, 1, 1], splitter="random")
    assert 0.4 < np.mean([tree.missing_child[0] for tree in trees]) < 0.6


def test_random_subsets_reach_every_partition():
    trees = fit_stumps([["a"], ["b"], ["c"], ["d"]], [0, 1, 0, 1], splitter="random")
    sides = [tree.branches_of(0)["child"] for tree in trees]
    assert len({tuple(side ^ side[0]) for side in sides}) == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "expected_ratios"), [(1, [1, 1, 1, 1]), (2, [3, 2, 1]), (3, [3, 1])]
)
def test_the_best_of_a_uniform_draw_of_features_wins(count, expected_ratios):
    y = np.arange(40) % 2
    X = np.column_stack([y ^ (np.arange(40) < n_wrong) for n_wrong in (0, 4, 8, 12)])
    wins = np.bincount([tree.feature[0] for tree in fit_stumps(X, y, max_features=count)])
    assert len(wins) == len(expected_ratios)
    assert (
        stats.chisquare(wins, 400 * np.array(expected_ratios) / sum(expected_ratios)).pvalue > 1e-3
    )


def test_two_row_nodes_draw_the_same_features_with_and_without_skip_flags():
    """A shrunk subset is valid but not perfect, so the draw continues up to `max_features`."""
    rng = np.random.default_rng(0)
    X = np.zeros((300, 260))
    X[:, 0] = rng.integers(150, size=300)
    X[:, 1] = rng.normal(size=300)
    y = rng.normal(size=150)[X[:, 0].astype(int)] + rng.normal(size=300) / 10
    parameters = {"max_features": 130, "category_penalty": 1, "categorical_features": [0]}
    for seed in range(3):
        # The nodes of a sparse X with over 256 columns do not flag its constant features.
        dense_model, sparse_model = (
            make_tree("squared_error", random_state=seed, **parameters).fit(matrix, y)
            for matrix in (X, sparse.csr_array(X))
        )
        assert_same_splits(dense_model, sparse_model)


def test_more_features_are_drawn_until_one_can_be_split(cart):
    X, y = np.zeros((20, 30)), np.arange(20) % 2
    X[:, 17] = np.arange(20)
    assert cart(max_features=1, random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_random_nodes_describe_the_rows_that_reach_them(criterion):
    columns = ["real", ("category", 5), ("ordered", 4), ("number", 3)]
    problem = make_problem(criterion, 0, 150, columns, missing_fraction=0.1, weights="fractional")
    model = problem.fit(splitter="random", random_state=0, min_samples_leaf=3)
    tree, paths = model.tree_, model.decision_path(problem.to_frame()).toarray().T == 1
    assert tree.node_count > 10
    for index, rows in enumerate(paths):
        node = problem.take(rows)
        assert tree.n_node_samples[index] == rows.sum() >= 3
        assert tree.impurity[index] == pytest.approx(oracle.compute_impurity(node), abs=1e-9)
        if tree.n_children[index]:
            gain = oracle.compute_gain(node, paths[tree.first_child[index], rows])
            fraction = node.weights.sum() / problem.weights.sum()
            assert tree.gain[index] == pytest.approx(gain * fraction, abs=1e-9)
