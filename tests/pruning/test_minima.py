"""Each method that claims a minimum finds it among all subtrees, and the smallest on a tie."""

from functools import partial

import numpy as np
import pytest
from scipy.special import binom, xlogy
from scipy.stats import entropy
from sklearn.base import is_classifier

from tests.support.datasets import make_problem
from tests.support.pruning_oracle import (
    compute_node_row_weights,
    enumerate_subtrees,
    find_min_cost_leaves,
    find_pruned_leaves,
)
from treefast import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from treefast.pruning import MDL, CostComplexity, EntropyLoss, Pessimistic, ReducedError

COLUMNS = ["real", ("category", 3), ("number", 4), ("category", 4)]
COSTS = np.array([[0, 1, 2], [4, 0, 1], [2, 3, 0.5]])
BINARY = partial(DecisionTreeClassifier, max_depth=4)
NUMERIC = partial(DecisionTreeRegressor, max_depth=4)
CLASSIFIERS = {
    "binary": (BINARY, {}),
    "multiway": (partial(ID3Classifier, max_depth=3, min_samples_leaf=3), {}),
    "surrogates": (partial(BINARY, missing="surrogate"), {"missing_fraction": 0.1}),
    "fractions": (
        partial(BINARY, missing="fractional"),
        {"missing_fraction": 0.1, "weights": "integer"},
    ),
    "costs": (partial(BINARY, cost_matrix=COSTS), {"weights": "integer", "missing_fraction": 0.1}),
    "outputs": (BINARY, {"n_outputs": 2}),
}
REGRESSORS = {
    "squared_error": (NUMERIC, {"n_outputs": 2, "weights": "fractional"}),
    "absolute_error": (partial(NUMERIC, criterion="absolute_error"), {"n_targets": 5}),
    "poisson": (partial(NUMERIC, criterion="poisson"), {"missing_fraction": 0.1}),
}
CASES = CLASSIFIERS | REGRESSORS

pytestmark = pytest.mark.parametrize("seed", range(4))


def fit_case(name, seed):
    """A small tree, its training rows, and more rows of the same kind."""
    estimator, settings = CASES[name]
    criterion = name if name in REGRESSORS else "gini"
    both = make_problem(criterion, seed, 120, COLUMNS, n_classes=3, **settings)
    training, held_out = both.take(np.arange(60)), both.take(np.arange(60, 120))
    if training.weights.mean() < 1:
        training.weights[:] /= training.weights.mean()
    return training.fit(estimator), training, held_out


def compute_node_errors(model, problem):
    """Return each node's loss on the rows that reach it."""
    value, y = model.tree_.value[:, None], problem.y
    if is_classifier(model):
        costs = 1 - np.eye(3) if model.cost_matrix is None else COSTS
        losses = costs[y, (value @ costs).round(10).argmin(axis=-1)]
    elif model.criterion == "poisson":
        losses = xlogy(y, y / value[..., 0]) - y + value[..., 0]
    else:
        losses = abs(y - value[..., 0]) ** (1 + (model.criterion == "squared_error"))
    weights = compute_node_row_weights(model, problem.to_frame(), problem.weights)
    return (weights * losses.mean(axis=-1)).sum(axis=1)


def assert_minimum_cost(model, pruned, *costs):
    assert find_pruned_leaves(model.tree_, pruned.tree_) == find_min_cost_leaves(
        model.tree_, *costs
    )


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_pessimistic(name, seed):
    model, training, _ = fit_case(name, seed)
    errors = compute_node_errors(model, training)
    for penalty in (0, 0.5, 1, 2):
        assert_minimum_cost(model, model.prune(Pessimistic(penalty)), errors + penalty)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_entropy_loss(name, seed):
    model, training, _ = fit_case(name, seed)
    weights = compute_node_row_weights(model, training.to_frame(), training.weights)
    counts = np.einsum("nr,rok->nok", weights, np.eye(3)[training.y]) + 1e-300
    losses = weights.sum(axis=1) * entropy(counts, base=2, axis=2).mean(axis=1)
    for alpha in (0, 2, 4, 8):
        assert_minimum_cost(model, model.prune(EntropyLoss(alpha)), losses + alpha)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_mdl(name, seed):
    model, training, _ = fit_case(name, seed)
    tree, errors = model.tree_, compute_node_errors(model, training)
    errors /= COSTS.sum() / 6 if name == "costs" else 1
    split_bits = np.full(tree.node_count, np.log2(len(COLUMNS)))
    for node in np.flatnonzero(tree.n_children):
        n_categories = len(tree.branches_of(node))
        if n_categories == 0:
            split_bits[node] += np.log2(tree.weighted_n_node_samples[node] - 1)
        elif name != "multiway" and n_categories > 2:
            split_bits[node] += n_categories - 1
    counts = tree.weighted_n_node_samples
    leaf_bits = np.log2(3 * (counts + 1) * binom(counts, errors) * 2**errors)
    assert_minimum_cost(model, model.prune(MDL()), leaf_bits, split_bits)


@pytest.mark.parametrize("name", CASES)
def test_reduced_error(name, seed):
    model, _, held_out = fit_case(name, seed)
    pruned = model.prune(ReducedError(), held_out.to_frame(), held_out.y, held_out.weights)
    assert_minimum_cost(model, pruned, compute_node_errors(model, held_out))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_cost_complexity_at_and_between_its_alphas(name, seed):
    model, training, _ = fit_case(name, seed)
    errors = compute_node_errors(model, training) / training.weights.sum()
    table = model.prune(CostComplexity(alpha=0)).pruning_table_
    ends = np.append(table.alpha[1:], 1e6) * (1 - 1e-6)
    for row, (alpha, end) in enumerate(zip(table.alpha, ends, strict=True)):
        leaves = find_min_cost_leaves(model.tree_, errors + alpha)
        assert leaves == find_min_cost_leaves(model.tree_, errors + end)
        assert table.n_leaves[row] == len(leaves)
        assert table.train_error[row] == pytest.approx(errors[[*leaves]].sum())
        for choice in ({"alpha": alpha}, {"alpha": end}, {"cp": alpha / errors[0]}):
            pruned = model.prune(CostComplexity(**choice))
            assert find_pruned_leaves(model.tree_, pruned.tree_) == leaves
            assert np.flatnonzero(pruned.pruning_table_.chosen).tolist() == [row]


@pytest.mark.parametrize("name", CASES)
def test_cost_complexity_on_a_validation_set(name, seed):
    model, _, held_out = fit_case(name, seed)
    errors = compute_node_errors(model, held_out) / held_out.weights.sum()
    pruned = model.prune("cost_complexity", held_out.to_frame(), held_out.y, held_out.weights)
    table = pruned.pruning_table_
    subtrees = [
        find_pruned_leaves(model.tree_, model.prune(CostComplexity(alpha)).tree_)
        for alpha in table.alpha
    ]
    expected = np.array([errors[[*leaves]].sum() for leaves in subtrees])
    np.testing.assert_allclose(table.validation_error, expected)
    best = np.flatnonzero(np.isclose(expected, expected.min(), rtol=1e-12))[-1]
    assert find_pruned_leaves(model.tree_, pruned.tree_) == subtrees[best]


@pytest.mark.parametrize("name", CASES)
def test_the_trees_have_subtrees_to_choose_from(name, seed):
    assert len(enumerate_subtrees(fit_case(name, seed)[0].tree_)) >= 10
