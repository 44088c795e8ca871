"""`ccp_alpha` and its path, against scikit-learn's."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose

import treefast
from tests.support.estimators import (
    CLASSIFICATION_CRITERIA,
    assert_identical,
    make_noisy_dataset,
    make_tree,
    predict_outputs,
)
from treefast.pruning import CostComplexity

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


def make_dataset(criterion):
    """Rows whose uneven weights leave no tied splits, so that both libraries grow one tree."""
    X, y = make_noisy_dataset(400)
    rng = np.random.default_rng(0)
    y = y if criterion in CLASSIFICATION_CRITERIA else y + rng.random(len(y))
    return X.astype(np.float32), y, rng.lognormal(size=len(y))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_path_and_its_trees_are_scikit_learns(criterion):
    X, y, weights = make_dataset(criterion)
    ours = make_tree(criterion, min_samples_leaf=8)
    peer = getattr(sklearn.tree, type(ours).__name__)
    theirs = peer(criterion=criterion, min_samples_leaf=8, random_state=0)
    path, expected = (each.cost_complexity_pruning_path(X, y, weights) for each in (ours, theirs))
    is_real = expected.ccp_alphas > 1e-12  # It splits some pure nodes, by rounding.
    is_real[0] = True
    assert_allclose(path.ccp_alphas, expected.ccp_alphas[is_real])
    assert_allclose(path.impurities, expected.impurities[is_real])
    assert not hasattr(ours, "tree_")
    for alpha in path.ccp_alphas[1::3] * 1.0001:
        for model in (ours, theirs):
            model.set_params(ccp_alpha=alpha).fit(X, y, weights)
        assert ours.get_n_leaves() == theirs.get_n_leaves()
        assert_allclose(predict_outputs(ours, X), predict_outputs(theirs, X))


@pytest.mark.slow
@pytest.mark.parametrize("criterion", [*CRITERIA, "absolute_error"])
def test_tied_splits_share_an_alpha_that_gives_their_subtree(criterion):
    X, y = make_noisy_dataset(300)
    X, weights = X.round(), np.where(y == 1, 0.1, 0.3)
    path = make_tree(criterion).cost_complexity_pruning_path(X, y, weights)
    assert path.ccp_alphas[0] == 0
    assert (path.ccp_alphas[1:] > path.ccp_alphas[:-1] * (1 + 1e-9)).all()
    sizes = []
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        model = make_tree(criterion, ccp_alpha=alpha).fit(X, y, weights)
        assert model.tree_.impurity[model.apply(X)] @ weights == pytest.approx(
            impurity * weights.sum()
        )
        sizes.append(model.get_n_leaves())
        if alpha > 0:
            method = CostComplexity(alpha, cost="impurity")
            assert_identical(make_tree(criterion, pruning=method).fit(X, y, weights), model)
    assert (np.diff(sizes) < 0).all()
    assert sizes[-1] == 1


def test_zero_keeps_a_split_that_gains_nothing_and_the_path_still_ends_at_the_root():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    alphas = make_tree("gini", max_depth=1).cost_complexity_pruning_path(X, y).ccp_alphas
    models = [make_tree("gini", max_depth=1, ccp_alpha=alpha).fit(X, y) for alpha in alphas]
    assert [model.get_n_leaves() for model in models] == [2, 1]


def test_ccp_alpha_comes_before_other_pruning():
    X, y = make_noisy_dataset()
    both = treefast.DecisionTreeClassifier(ccp_alpha=0.006, pruning="pessimistic").fit(X, y)
    first = treefast.DecisionTreeClassifier(ccp_alpha=0.006).fit(X, y)
    assert_identical(both, first.prune("pessimistic"))
