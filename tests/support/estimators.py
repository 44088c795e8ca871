"""Lists of estimators to parametrize tests with, and assertions that compare fitted trees."""

from functools import partial, wraps

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from treefast import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)


def make_missing_variant(estimator, missing):
    """Return a factory for `estimator` with a different default for `missing`."""
    variant = partial(estimator, missing=missing)
    variant.__name__ = f"{estimator.__name__}-{missing}"
    return variant


def make_small_variant(forest):
    """Return a factory for `forest` with a fixed seed and four trees."""
    variant = partial(forest, n_estimators=4, random_state=0)
    variant.__name__ = forest.__name__
    return variant


def get_estimator_name(estimator):
    return estimator.__name__


NON_DEFAULT_MISSING_MODES = ["surrogate", "fractional"]
MISSING_MODES = ["learn", *NON_DEFAULT_MISSING_MODES]
CART_TYPES = [DecisionTreeClassifier, DecisionTreeRegressor]
CARTS = CART_TYPES + [
    make_missing_variant(each, mode) for mode in NON_DEFAULT_MISSING_MODES for each in CART_TYPES
]
MULTIWAY_TYPES = [ID3Classifier, C45Classifier]
ESTIMATORS = CARTS + MULTIWAY_TYPES
MISSING_LEARNERS = [each for each in ESTIMATORS if each().missing == "learn"]
CLASSIFIERS = [each for each in ESTIMATORS if is_classifier(each())]

FOREST_TYPES = [
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
]
FORESTS = [make_small_variant(each) for each in FOREST_TYPES]
FOREST_CLASSIFIERS = [each for each in FORESTS if is_classifier(each())]
ADABOOSTS = [make_small_variant(AdaBoostClassifier), make_small_variant(AdaBoostRegressor)]
# Extends the `estimator` fixture, which covers single trees, with a random forest and extra trees.
trees_and_forests = pytest.mark.parametrize(
    "estimator", [*ESTIMATORS, FORESTS[0], FORESTS[-1]], ids=get_estimator_name
)

CLASSIFICATION_CRITERIA = ["gini", "entropy", "gain_ratio"]
REGRESSION_CRITERIA = ["squared_error", "absolute_error", "poisson"]
CRITERIA = CLASSIFICATION_CRITERIA + REGRESSION_CRITERIA


def make_tree(criterion, category_penalty=0, **parameters):
    """`category_penalty=0` selects the exact search, which the oracles implement."""
    tree = DecisionTreeClassifier if criterion in CLASSIFICATION_CRITERIA else DecisionTreeRegressor
    return tree(criterion=criterion, category_penalty=category_penalty, **parameters)


def make_forest(criterion, **parameters):
    forest = (
        RandomForestClassifier if criterion in CLASSIFICATION_CRITERIA else RandomForestRegressor
    )
    return make_small_variant(forest)(criterion=criterion, **parameters)


def make_extra_trees(criterion, **parameters):
    forest = ExtraTreesClassifier if criterion in CLASSIFICATION_CRITERIA else ExtraTreesRegressor
    return make_small_variant(forest)(criterion=criterion, **parameters)


def make_weight_check_xfails(reason):
    """Return `expected_failed_checks` for a model whose weights do not act as repeated rows."""
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")
    }


def get_tree_estimators(model):
    """Return a forest's base estimators, or `[model]` for a single tree."""
    return getattr(model, "estimators_", [model])


def fit_fully_grown(model, X, y):
    """Fit so that one row can form a leaf. C4.5 needs a weight of 1,000 per row for that."""
    if isinstance(model, C45Classifier):
        return model.set_params(pruning=None).fit(X, y, sample_weight=1000)
    if hasattr(model, "bootstrap"):
        model.set_params(bootstrap=False)
    return model.fit(X, y)


def make_noisy_dataset(n_rows=200, n_columns=4, seed=0):
    """Return numeric X, and y in {0, 1, 2} for both classifiers and regressors."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.digitize(X[:, 0] - X[:, -1] / 2 + rng.normal(size=n_rows) / 2, [-0.5, 0.5])


def predict_outputs(model, X):
    """Return `predict_proba` for a classifier, and `predict` for a regressor."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def list_branches(tree):
    """Return (node, category, child) for each branch of each categorical split."""
    nodes = np.flatnonzero(tree.nodes["n_branches"])
    return [(node, *branch) for node in nodes for branch in tree.branches_of(node).tolist()]


def extend_to_forests(compare):
    """Make a comparison of two trees also accept two forests."""

    @wraps(compare)
    def compare_all(first, second):
        for pair in zip(get_tree_estimators(first), get_tree_estimators(second), strict=True):
            compare(*pair)

    return compare_all


@extend_to_forests
def assert_identical(first, second):
    """Assert that all nodes are bit-identical."""
    assert_same_splits(first, second)
    one, other = first.tree_, second.tree_
    assert_array_equal(one.value.view(np.int64), other.value.view(np.int64))
    for name in set(one.nodes.dtype.names) - {"first_branch"}:
        assert_array_equal(one.nodes[name], other.nodes[name], err_msg=name)
    assert one.surrogates.tobytes() == other.surrogates.tobytes()


@extend_to_forests
def assert_same_splits(first, second):
    """Assert equal split conditions, and node values that are equal up to rounding."""
    for name in ("feature", "threshold", "first_child", "missing_child"):
        assert_array_equal(getattr(first.tree_, name), getattr(second.tree_, name), err_msg=name)
    assert_array_equal(list_branches(first.tree_), list_branches(second.tree_))
    for name in ("feature", "threshold", "is_reversed"):
        assert_array_equal(first.tree_.surrogates[name], second.tree_.surrogates[name], name)
    assert_array_equal(first.tree_.branches, second.tree_.branches)
    assert_allclose(first.tree_.value, second.tree_.value, rtol=1e-9, atol=1e-12)
