from dataclasses import astuple
from math import comb, log2

import numpy as np
import pytest
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from treefast import DecisionTreeClassifier, ID3Classifier, RandomForestClassifier
from treefast.evaluation import error_estimates, error_interval

X, y = [[row] for row in range(40)], [0] * 20 + [1] * 10 + [0] + [1] * 9
STUMP = DecisionTreeClassifier(max_depth=1).fit(X, y)


def test_a_stump_by_hand():
    actual = error_estimates(STUMP, penalty=1)
    assert (actual.resubstitution, actual.pessimistic) == pytest.approx((1 / 40, 3 / 40))
    assert actual.mdl == pytest.approx(log2(39) + log2(2 * 21) + log2(2 * 21 * 20))
    assert actual.mdl_of_root == pytest.approx(log2(2 * 41 * comb(40, 19)))
    leaf_bounds = 1 - 0.25 ** (1 / 20), error_interval(1.5 / 20, 20, confidence=0.5).high
    assert actual.upper_bound == pytest.approx(np.mean(leaf_bounds))
    assert (actual.held_out, actual.n_leaves) == (None, 2)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.parametrize("method", ["pessimistic", "mdl"])
def test_pruning_lowers_its_own_estimate(kind, method):
    rows, labels = np.random.default_rng(0).integers(4, size=(2, 300, 3)).astype(str)
    grown = kind(pruning=None).fit("c" + rows, labels[:, 0])
    before, after = (
        getattr(error_estimates(each), method) for each in (grown, grown.prune(method))
    )
    assert after < before


@pytest.mark.parametrize("size", [{"max_depth": 2}, {"max_leaf_nodes": 4}])
def test_scikit_learns_tree_gives_the_same(size):
    X, y = load_wine(return_X_y=True)
    estimator = DecisionTreeClassifier(**size).fit(X, y)
    reference = sklearn_tree.DecisionTreeClassifier(**size, random_state=0)
    search = GridSearchCV(make_pipeline(StandardScaler(), reference), {}, cv=2).fit(X, y)
    expected = astuple(error_estimates(estimator, X, y))[:6]
    assert astuple(error_estimates(search, X, y))[:6] == pytest.approx(expected)


@pytest.mark.parametrize(
    "options", [{}, {"cost_matrix": [[0, 3], [7, 0]]}, {"class_weight": "balanced"}]
)
def test_held_out_error_is_in_the_units_of_resubstitution(options):
    weights = np.arange(40) % 4
    model = DecisionTreeClassifier(max_depth=1, **options).fit(X, y, weights)
    actual = error_estimates(model, X, y, sample_weight=weights)
    assert 0 < actual.held_out == pytest.approx(actual.resubstitution)
    assert ("95% interval" in str(actual)) == (not options)
    assert ("cost" in str(actual)) == ("cost_matrix" in options)


def test_one_class():
    actual = error_estimates(DecisionTreeClassifier().fit([[0]], ["a"]))
    assert (actual.resubstitution, actual.upper_bound) == pytest.approx((0, 0.75))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (DecisionTreeClassifier(), {}, "not fitted"),
        (RandomForestClassifier(2).fit(X, y), {}, "single tree"),
        (DecisionTreeClassifier().fit(X, np.c_[y, y]), {}, "one target"),
        (STUMP, {"X": X}, "both X and y"),
        (STUMP, {"penalty": -1}, "penalty"),
        (STUMP, {"confidence": 0.95}, "confidence"),
    ],
)
def test_invalid_input_is_named_in_the_error(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        error_estimates(model, **options)
