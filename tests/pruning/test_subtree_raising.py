"""Error-based pruning against a recursive version that reroutes every row at every node."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import entropy

from tests.support.datasets import make_problem
from tests.support.estimators import assert_identical
from tests.support.pruning_oracle import (
    ErrorBasedOracle,
    compute_error_upper_bound,
    find_max_weight_index,
    get_children,
)
from treefast import C45Classifier, DecisionTreeClassifier, ID3Classifier, export_text
from treefast.pruning import ErrorBased
from treefast.pruning.error_based import compute_error_bounds

COLUMNS = ["real", ("category", 7), ("number", 5), ("category", 3), ("ordered", 4)]
COSTS = np.array([[0, 1, 2], [4, 0, 1], [2, 3, 0]])
CART = partial(DecisionTreeClassifier, criterion="entropy")
CASES = {
    "C4.5": (C45Classifier, {}),
    "C4.5 with missing values": (C45Classifier, {"missing_fraction": 0.1}),
    "ID3": (ID3Classifier, {"missing_fraction": 0.05}),
    "CART": (CART, {}),
    "learned missing direction": (CART, {"missing_fraction": 0.03, "weights": "integer"}),
    "surrogates": (partial(CART, missing="surrogate", max_surrogates=1), {"missing_fraction": 0.1}),
    "fractions": (
        partial(CART, missing="fractional"),
        {"missing_fraction": 0.05, "weights": "zero"},
    ),
    "one against the rest": (partial(CART, categorical_split="one_vs_rest"), {}),
    "costs": (partial(CART, cost_matrix=COSTS), {}),
    "outputs": (CART, {"n_outputs": 2}),
}


def assert_same_subtree(oracle, expected, tree, node=0, parent=0):
    weight, counts = expected.weights.sum(), oracle.count_classes(expected.weights)
    assert tree.n_children[node] == len(expected.children)
    assert tree.n_node_samples[node] == np.count_nonzero(expected.weights)
    assert tree.weighted_n_node_samples[node] == pytest.approx(weight)
    assert_allclose(tree.value[node], counts / weight if weight else tree.value[parent])
    impurity = entropy(counts, base=2, axis=1).mean() if weight else 0
    assert tree.impurity[node] == pytest.approx(impurity)
    if not expected.children:
        return
    grown, children = oracle.tree, get_children(tree, node)
    assert tree.feature[node] == grown.feature[expected.node]
    assert np.array_equal(tree.threshold[node], grown.threshold[expected.node], equal_nan=True)
    assert tree.branches_of(node).tolist() == grown.branches_of(expected.node).tolist()
    weights = tree.weighted_n_node_samples
    heaviest = find_max_weight_index(weights[children], oracle.missing_prefers_last(expected))
    learned = grown.missing_child[expected.node]
    assert tree.missing_child[node] == (learned if tree.saw_missing[node] else heaviest)
    if tree.missing == "learn" or weight != pytest.approx(
        grown.weighted_n_node_samples[expected.node]
    ):
        decrease = weight * impurity - weights[children] @ tree.impurity[children]
        assert tree.gain[node] == pytest.approx(decrease / weights[0])
    for expected_child, child in zip(expected.children, children, strict=True):
        assert_same_subtree(oracle, expected_child, tree, child, node)


@pytest.mark.slow
@pytest.mark.parametrize("raises", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_the_pruned_tree_is_that_of_the_recursive_version(name, raises):
    estimator, settings = CASES[name]
    n_raised = 0
    for seed, confidence in enumerate([0.25, 0.05, 0.5, 0.25, 0.1, 0.1] if raises else [0.25]):
        problem = make_problem("entropy", seed, 200, COLUMNS, n_classes=3, **settings)
        grown = problem.fit(estimator, pruning=None)
        oracle = ErrorBasedOracle(
            grown, problem.to_frame(), problem.y, confidence, raises, grown.cost_matrix_
        )
        expected = oracle.prune(oracle.distribute_rows(oracle.copy_subtree(), problem.weights))
        model = problem.fit(estimator, pruning=ErrorBased(confidence, raises))
        assert_same_subtree(oracle, expected, model.tree_)
        later = grown.prune(model.pruning, problem.to_frame(), problem.y, problem.weights)
        assert_identical(later, model)
        assert export_text(model)
        n_raised += oracle.n_raised
    assert (n_raised > 0) == raises


@pytest.mark.parametrize("count", [0.4, 1.2, 2, 16, 1e6])
@pytest.mark.parametrize("rate", [0, 0.01, 0.3, 0.5])
def test_the_upper_limit(count, rate):
    X, y, weights = [[0], [0], [1]], [0, 1, 1], [count * (1 - rate), count * rate, 100]
    tree = DecisionTreeClassifier().fit(X, y, weights).tree_
    assert compute_error_bounds(tree, None, 0.25)[1] == pytest.approx(
        compute_error_upper_bound(count * rate, count, 0.25)
    )


def test_rows_with_no_features_stay_out_of_a_tree_with_surrogates():
    problem = make_problem("gini", 0, 200, COLUMNS, missing_fraction=0.1)
    problem.X[:20] = np.nan
    fit = {"missing": "surrogate", "pruning": "error_based"}
    assert problem.fit(**fit).tree_.n_node_samples[0] == 180


def test_c45_keeps_a_split_that_saves_cost_but_no_errors():
    X, y = [["a"]] * 10 + [["b"]] * 10, [0] * 16 + [1] * 4
    assert C45Classifier(pruning=None).fit(X, y).get_n_leaves() == 1
    for scale in (1, 1e-9):
        model = C45Classifier(cost_matrix=np.array([[0, 1], [5, 0]]) * scale).fit(X, y)
        assert model.predict([["a"], ["b"]]).tolist() == [0, 1]
