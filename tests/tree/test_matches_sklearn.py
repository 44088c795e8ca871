"""On float32 data, with leaves too large for splits to tie, the tree is scikit-learn's."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import treefast
from tests.support import array_oracle
from tests.support.datasets import Problem
from tests.support.tree_assertions import assert_tree_matches_oracle

CRITERIA = ["gini", "entropy", "log_loss", "squared_error", "absolute_error", "poisson"]
CLASS_CRITERIA = CRITERIA[:3]
PARAMETERS = [
    {},
    {"max_depth": 3},
    {"min_samples_split": 200},
    {"min_samples_split": 0.21},
    {"min_samples_leaf": 0.071},
    {"min_weight_fraction_leaf": 0.08},
    {"max_leaf_nodes": 7},
    {"max_leaf_nodes": 9, "max_depth": 4},
    {"min_impurity_decrease": 0.008},
]


def make_dataset(criterion, n_outputs=1, n_classes=3, missing_fraction=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4)).astype(np.float32)
    y = X @ rng.normal(size=(4, n_outputs)) / 2 + X[:, :1] + 2 * rng.normal(size=(1000, n_outputs))
    if criterion in CLASS_CRITERIA:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    elif criterion == "poisson":
        y = np.exp(y / 3)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, y[:, 0] if n_outputs == 1 else y, rng.uniform(0.5, 2, 1000)


def fit_both(criterion, X, y, weights, **parameters):
    name = "DecisionTreeClassifier" if criterion in CLASS_CRITERIA else "DecisionTreeRegressor"
    parameters = {"criterion": criterion, "min_samples_leaf": 40, "random_state": 0} | parameters
    return [
        getattr(each, name)(**parameters).fit(X, y, weights) for each in (treefast, sklearn.tree)
    ]


def list_preorder(tree):
    """The libraries number nodes differently; this order is common to both."""
    order, stack = [], [0]
    while stack:
        order.append(node := stack.pop())
        if tree.children_left[node] >= 0:
            stack += [tree.children_right[node], tree.children_left[node]]
    return np.array(order)


def assert_equal_models(ours, theirs, X):
    our_order, their_order = list_preorder(ours.tree_), list_preorder(theirs.tree_)
    assert len(our_order) > 3
    for name in ("feature", "n_node_samples"):
        assert_array_equal(
            getattr(ours.tree_, name)[our_order], getattr(theirs.tree_, name)[their_order], name
        )
    for name in ("threshold", "value", "impurity", "weighted_n_node_samples"):
        actual, expected = (
            getattr(ours.tree_, name)[our_order],
            getattr(theirs.tree_, name)[their_order],
        )
        assert_allclose(actual, expected, atol=1e-9, err_msg=name)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_array_equal(our_order.argsort()[ours.apply(X)], their_order.argsort()[theirs.apply(X)])
    assert_array_equal(
        ours.decision_path(X).toarray()[:, our_order],
        theirs.decision_path(X).toarray()[:, their_order],
    )
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9, strict=True)
    for name in ("n_features_in_", "n_outputs_", "max_features_"):
        assert getattr(ours, name) == getattr(theirs, name)
    if is_classifier(ours):
        assert_array_equal(ours.classes_, theirs.classes_)
        assert_array_equal(ours.n_classes_, theirs.n_classes_)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
        with np.errstate(divide="ignore"):
            expected = theirs.predict_log_proba(X)
        assert_allclose(ours.predict_log_proba(X), expected, atol=1e-9)


@pytest.mark.parametrize("parameters", PARAMETERS, ids=str)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_shared_parameters(criterion, parameters):
    X, y, weights = make_dataset(criterion)
    assert_equal_models(*fit_both(criterion, X, y, weights, **parameters), X)


@pytest.mark.parametrize("criterion", [each for each in CRITERIA if each != "absolute_error"])
def test_without_weights(criterion):
    X, y, _ = make_dataset(criterion)
    assert_equal_models(*fit_both(criterion, X, y, None, max_depth=2), X)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_several_outputs(criterion):
    X, y, weights = make_dataset(criterion, n_outputs=3)
    assert_equal_models(*fit_both(criterion, X, y, weights), X)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 2.3, 1: 0.7, 2: 1.1}, {1: 3.1}], ids=str)
def test_class_weight(class_weight):
    X, y, weights = make_dataset("gini", n_classes=5)
    weights = None if class_weight == "balanced" else weights
    models = fit_both("gini", X, y.clip(max=2), weights, class_weight=class_weight, max_depth=3)
    assert_equal_models(*models, X)


def test_class_weight_for_each_output():
    X, y, weights = make_dataset("gini", n_outputs=2, n_classes=2)
    class_weight = [{0: 1, 1: 2.5}, {0: 1.5, 1: 1}]
    assert_equal_models(*fit_both("gini", X, y, weights, class_weight=class_weight), X)


@pytest.mark.parametrize("monotonic_cst", [[1, 0, 0, 0], [1, -1, 1, -1]], ids=str)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_monotonic_constraints(criterion, monotonic_cst):
    X, y, weights = make_dataset(criterion, n_classes=2)
    assert_equal_models(*fit_both(criterion, X, y, weights, monotonic_cst=monotonic_cst), X)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_missing_values(criterion):
    X, y, weights = make_dataset(criterion, missing_fraction=0.2)
    assert_equal_models(*fit_both(criterion, X, y, weights), X)


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_unweighted_absolute_error_differs_only_in_ties(missing_fraction):
    """Its thresholds tie however large the leaves are, and scikit-learn lets rounding choose."""
    X, y, _ = make_dataset("absolute_error", missing_fraction=missing_fraction)
    for rows in np.arange(1000).reshape(5, -1):
        ours, theirs = fit_both("absolute_error", X[rows], y[rows], None, max_depth=1)
        errors = [np.abs(model.predict(X[rows]) - y[rows]).sum() for model in (ours, theirs)]
        assert errors[0] == pytest.approx(errors[1], rel=1e-12)
        values, targets = X[rows].astype(float), y[rows, None]
        problem = Problem("absolute_error", values, ["number"] * 4, targets, np.ones(len(rows)))
        assert_tree_matches_oracle(problem.fit(min_samples_leaf=20), problem, array_oracle)


@pytest.mark.parametrize("max_features", [None, 3, 0.01, 0.5, 1.0, "sqrt", "log2"])
def test_max_features_means_the_same_count(max_features):
    X = np.random.default_rng(0).normal(size=(4, 37))
    ours, theirs = fit_both("gini", X, [0, 1, 0, 1], None, max_features=max_features)
    assert ours.max_features_ == theirs.max_features_


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_defaults_are_the_same(name):
    ours, theirs = (getattr(each, name)().get_params() for each in (treefast, sklearn.tree))
    shared = theirs.keys() - {"categorical_features", "ccp_alpha"}
    assert {key: ours[key] for key in shared} == {key: theirs[key] for key in shared}
