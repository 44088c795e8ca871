"""Each of the engine's search strategies finds the best split, and all grow the same tree."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.support import array_oracle, oracle
from tests.support.datasets import WEIGHT_GENERATORS, Problem, make_problem
from tests.support.estimators import (
    CLASSIFICATION_CRITERIA,
    CRITERIA,
    MISSING_MODES,
    MULTIWAY_TYPES,
    NON_DEFAULT_MISSING_MODES,
    assert_same_splits,
    make_tree,
)
from tests.support.tree_assertions import assert_tree_matches_oracle
from treefast.tree import learner

COLUMNS = ["real", ("number", 6), ("number", 300), ("category", 6), ("ordered", 9), "real"]
VARIANTS = {
    "plain": {},
    "missing values and zero weights": {"missing_fraction": 0.15, "weights": "zero"},
    "classes and fractional weights": {
        "n_classes": 6,
        "weights": "fractional",
        "missing_fraction": 0.02,
    },
    "outputs": {"n_outputs": 2, "n_classes": 3, "weights": "integer"},
}


def make_search_problem(criterion, seed, n_rows, columns, **options):
    n_targets = 24 if criterion == "absolute_error" else None
    return make_problem(criterion, seed, n_rows, columns, **{"n_targets": n_targets} | options)


def fit_with_layout(monkeypatch, problem, layout, **parameters):
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(learner, "choose_layout", lambda *_: calls.append(True) or layout)
        model = problem.fit(**parameters)
    assert calls
    return model


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_thousands_of_rows(criterion, variant):
    problem = make_search_problem(criterion, 1, 2000, COLUMNS, **VARIANTS[variant])
    assert_tree_matches_oracle(
        problem.fit(min_samples_split=120, max_depth=6), problem, array_oracle
    )


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_nodes_of_every_size_down_to_the_leaves(criterion):
    problem = make_search_problem(
        criterion, 2, 250, ["real", ("number", 5), ("number", 60)], missing_fraction=0.05
    )
    assert_tree_matches_oracle(problem.fit(), problem, array_oracle)


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, "fractional"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_pure_noise_where_many_thresholds_come_close(criterion, weights):
    problem = make_search_problem(
        criterion, 3, 4000, ["real"] * 3, weights=weights, n_classes=3 if weights else 2
    )
    problem = replace(problem, y=np.random.default_rng(0).permutation(problem.y))
    assert_tree_matches_oracle(problem.fit(max_depth=3), problem, array_oracle)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"min_samples_leaf": 170}, {"min_weight_fraction_leaf": 0.11}])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_leaf_limits_that_fall_inside_a_block(criterion, limit):
    problem = make_search_problem(
        criterion, 4, 1500, COLUMNS, missing_fraction=0.1, weights="fractional"
    )
    assert_tree_matches_oracle(problem.fit(**limit), problem, array_oracle)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_large_nodes_searched_by_two_threads(criterion):
    problem = make_search_problem(
        criterion, 5, 6000, COLUMNS * 4, missing_fraction=0.05, weights="integer"
    )
    problem.X[:, 12:18] = problem.X[:, :6]  # Columns searched apart must still tie in order.
    assert_tree_matches_oracle(problem.fit(max_depth=2, n_jobs=2), problem, array_oracle)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_columns_sorted_at_each_node(criterion):
    problem = make_search_problem(
        criterion, 6, 1200, COLUMNS * 2, missing_fraction=0.1, weights="zero"
    )
    model = problem.fit(max_features=1, random_state=0, min_samples_split=25)
    assert_tree_matches_oracle(model, problem, array_oracle)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_layout_grows_the_same_tree(monkeypatch, criterion, variant):
    problem = make_search_problem(criterion, 7, 900, COLUMNS, **VARIANTS[variant])
    counts = [0] if criterion == "absolute_error" else [0, 10, 300]
    for parameters in ({}, {"max_features": 2, "random_state": 0, "min_samples_leaf": 3}):
        expected = problem.fit(**parameters)
        for layout in product(counts, ["presorted", "ranked", "mixed"]):
            assert_same_splits(
                fit_with_layout(monkeypatch, problem, layout, **parameters), expected
            )


@pytest.mark.parametrize("n_real_columns", [2, 3])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_mixed_layout_with_at_most_and_over_half_real_columns(
    monkeypatch, criterion, n_real_columns
):
    columns = ["real"] * n_real_columns + [("number", 6), ("category", 6)]
    problem = make_search_problem(criterion, 13, 300, columns, missing_fraction=0.1)
    model = fit_with_layout(monkeypatch, problem, (10, "mixed"), min_samples_split=20)
    assert_tree_matches_oracle(model, problem, array_oracle)


@pytest.mark.parametrize("n_rows", [4095, 4096, 4097])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_ranked_nodes_around_the_limit_for_kept_ranks(monkeypatch, criterion, n_rows):
    weights = [None, "integer", "fractional"][n_rows % 3]
    problem = make_search_problem(
        criterion, 14, n_rows, COLUMNS, missing_fraction=0.05, weights=weights, n_classes=3
    )
    model = fit_with_layout(monkeypatch, problem, (10, "ranked"), max_depth=2)
    assert_tree_matches_oracle(model, problem, array_oracle)


@pytest.mark.parametrize("weight", [1e4 + 0.1, 1e5 + 0.1])
def test_boundary_that_sets_the_floor_is_found_despite_cancellation(monkeypatch, weight):
    """The best threshold separates a few light rows from a bucket with heavy ones."""
    X = np.r_[np.zeros(43), 1:53][:, None]
    for seed in range(20):
        rng = np.random.default_rng(seed)
        # Rows of zero weight widen the range of ranks, so that the histogram has buckets.
        weights = np.r_[np.where(rng.random(43) < 0.2, weight, 1), np.zeros(52)]
        weights[np.isin(X[:, 0], [40, 42, 49, 52])] = 1
        problem = Problem("gini", X, ["number"], rng.integers(3, size=(95, 1)), weights)
        # `min_weight_fraction_leaf` disables the small-node search.
        parameters = {"max_depth": 1, "min_weight_fraction_leaf": 1e-12}
        assert_same_splits(
            fit_with_layout(monkeypatch, problem, (0, "ranked"), **parameters),
            fit_with_layout(monkeypatch, problem, (0, "presorted"), **parameters),
        )


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_gain_rounded_above_the_loss_does_not_end_the_search(criterion):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.normal(size=100), rng.integers(2, size=(100, 5)), rng.normal(size=100)]
        X[:, 3] = y = (np.arange(100) == 0).astype(int)
        weights = np.where(y, 1e-13, rng.random(100) + 0.5)
        assert make_tree(criterion).fit(X, y, weights).tree_.node_count > 1


@pytest.mark.parametrize("missing", MISSING_MODES)
@pytest.mark.parametrize("criterion", CLASSIFICATION_CRITERIA)
def test_all_missing_columns_have_no_effect_on_cached_histograms(criterion, missing):
    """A sanitized build also detects a read beyond the counters of the last column."""
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(600, 6)).astype(float), rng.integers(20, size=600)
    X[:, [0, 2, 5]] = np.nan
    X[:, 1] = y < 2
    constant_X = np.nan_to_num(X)
    assert_same_splits(
        make_tree(criterion, missing=missing).fit(X, y),
        make_tree(criterion, missing=missing).fit(constant_X, y),
    )


@pytest.mark.slow
@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_known_rows_of_large_nodes_searched_by_two_threads(criterion, missing):
    problem = make_search_problem(
        criterion, 10, 4000, COLUMNS * 4, missing_fraction=0.1, weights="integer", n_classes=3
    )
    problem.X[:, 12:18] = problem.X[:, :6] * [-1, 1, 1, 1, 1, 1]  # Perfect surrogates, and ties.
    assert_tree_matches_oracle(
        problem.fit(missing=missing, max_depth=2, n_jobs=2), problem, array_oracle
    )


@pytest.mark.slow
@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_layout_treats_missing_values_alike(monkeypatch, criterion, missing):
    counts = [0] if criterion == "absolute_error" else [0, 10, 300]
    others = ["ranked"] if missing == "fractional" else ["presorted", "ranked"]
    parameters = {"missing": missing, "min_samples_split": 8}
    for options in VARIANTS.values():
        problem = make_search_problem(
            criterion, 11, 400, COLUMNS, **options | {"missing_fraction": 0.15}
        )
        expected = problem.fit(**parameters)
        for layout in [(count, rest) for count in counts for rest in others]:
            assert_same_splits(
                fit_with_layout(monkeypatch, problem, layout, **parameters), expected
            )


@pytest.mark.parametrize("missing", ["learn", "fractional"])
@pytest.mark.parametrize("learner", MULTIWAY_TYPES)
def test_every_layout_grows_the_same_multiway_tree(monkeypatch, learner, missing):
    for options in VARIANTS.values():
        problem = make_search_problem("entropy", 12, 600, COLUMNS, **options)
        expected = problem.fit(learner, missing=missing)
        for layout in [(0, "ranked"), (10, "ranked"), (300, "ranked")]:
            model = fit_with_layout(
                monkeypatch, problem, layout, estimator=learner, missing=missing
            )
            assert_same_splits(model, expected)


@pytest.mark.slow
@pytest.mark.parametrize("weights", WEIGHT_GENERATORS)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio", "squared_error", "poisson"])
def test_thousands_of_categories(criterion, weights):
    problem = make_search_problem(
        criterion, 8, 6000, [("category", 3000), "real"], missing_fraction=0.05, weights=weights
    )
    assert_tree_matches_oracle(problem.fit(max_depth=2), problem, array_oracle)


def test_thousands_of_categories_under_absolute_error():
    problem = make_search_problem(
        "absolute_error", 9, 6000, [("category", 2000)], weights="fractional"
    )
    distances = array_oracle.compute_row_statistics(
        "absolute_error", problem.y[:, 0], problem.weights
    )
    losses = array_oracle.sum_by_group(problem.X[:, 0].astype(int), distances)
    # Given the two medians, each category joins the one with the lower loss.
    min_loss = np.minimum(losses[:, :, None], losses[:, None, :]).sum(axis=0).min()
    best = oracle.compute_impurity(problem) - min_loss / problem.weights.sum()
    assert problem.fit(max_depth=1).tree_.gain[0] == pytest.approx(best)


@pytest.mark.parametrize("criterion", CLASSIFICATION_CRITERIA)
def test_twelve_categories_and_missing_values_are_searched_exhaustively(criterion):
    for seed in range(5):
        problem = make_search_problem(
            criterion, seed, 150, [("category", 12)], n_classes=7, missing_fraction=0.1
        )
        assert_tree_matches_oracle(problem.fit(max_depth=2), problem, array_oracle)


@pytest.mark.parametrize(
    ("criterion", "options"),
    [
        ("gini", {"n_classes": 6}),
        ("entropy", {"n_classes": 12}),
        ("squared_error", {"n_outputs": 3}),
        ("absolute_error", {"n_outputs": 2, "n_targets": 5}),
    ],
)
def test_heuristic_subsets_come_close_to_the_best(criterion, options):
    gain_ratios = []
    for seed in range(8):
        problem = make_search_problem(criterion, seed, 300, [("category", 14)], **options)
        best = array_oracle.find_best_splits(problem, 0, "subsets")[0].gain
        gain_ratios.append(problem.fit(max_depth=1).tree_.gain[0] / best)
    assert 0.8 < min(gain_ratios) <= max(gain_ratios) < 1 + 1e-9
    assert np.mean(gain_ratios) > 0.95


@pytest.mark.parametrize("direction", [1, -1])
def test_the_best_poisson_threshold_may_lie_alongside_a_run_of_zeros(direction):
    y = np.array(list("41503536618064136011221012624734310304232100"), float)
    X = direction * np.arange(len(y), dtype=float)
    problem = Problem("poisson", X[:, None], ["number"], y[:, None], np.ones(len(y)))
    assert_tree_matches_oracle(problem.fit(max_depth=1), problem)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_many_nodes_of_a_few_blocks_with_sparse_targets(criterion):
    rng = np.random.default_rng(0)
    for n_rows in rng.integers(33, 120, 150):
        X, y = rng.normal(size=(n_rows, 1)), rng.poisson(0.7, (n_rows, 1))
        problem = Problem(criterion, X, ["number"], y, np.ones(n_rows))
        assert_tree_matches_oracle(problem.fit(max_depth=1), problem, array_oracle)
