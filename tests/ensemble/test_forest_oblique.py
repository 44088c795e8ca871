"""Forests that also split on linear combinations of columns."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import array_oracle
from tests.support.datasets import make_problem
from tests.support.estimators import CRITERIA, make_forest, make_noisy_dataset, predict_outputs
from tests.support.tree_assertions import apply_condition
from treefast import export_text

COLUMNS = ["real", "real", ("category", 5), ("number", 8), ("ordered", 4), "real"]
each_task = pytest.mark.parametrize("criterion", ["gini", "squared_error"])


def compute_projection(terms, X):
    with np.errstate(invalid="ignore"):  # Opposite infinities give NaN.
        return sum(term["weight"] * (X[:, term["feature"]] - term["centre"]) for term in terms)


def list_node_rows(member, X):
    """Return each node with the rows that reach it, from the public split attributes."""
    tree, pending = member.tree_, [(0, np.arange(len(X)))]
    for node, rows in pending:
        if tree.n_children[node] == 0:
            continue
        terms, column = tree.terms_of(node), tree.feature[node]
        levels = member.schema_.features[column].levels
        child_by_category = {levels[code]: child for code, child in tree.branches_of(node).tolist()}
        values = compute_projection(terms, X[rows]) if len(terms) else X[rows, column]
        children = apply_condition(child_by_category or (tree.threshold[node], False), values)
        children = np.where(children < 0, tree.missing_child[node], children)
        pending += [(tree.first_child[node] + child, rows[children == child]) for child in (0, 1)]
    return pending


@each_task
def test_oblique_forests_beat_axis_aligned_ones_on_a_rotated_problem(criterion):
    rng = np.random.default_rng(0)
    unrotated = rng.normal(size=(5000, 4))
    y = ((unrotated[:, 0] > 0) ^ (unrotated[:, 1] > 0)) * 1
    X = unrotated @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    errors = {}
    for oblique in False, True:
        model = make_forest(criterion, n_estimators=30, oblique=oblique).fit(X[:1000], y[:1000])
        errors[oblique] = 1 - model.score(X[1000:], y[1000:])
    assert errors[True] < 0.85 * errors[False]


@pytest.mark.parametrize(
    ("units", "origins"),
    [([1e-9, 1, 1e12, 37], [0, 1e4, -1e13, 5]), ([1e-200, 1e200, 1, 1e307], 0)],
)
@each_task
def test_units_and_origins_do_not_matter(criterion, units, origins):
    X, y = make_noisy_dataset(600)
    expected, actual = (
        predict_outputs(make_forest(criterion, oblique=True).fit(each[:400], y[:400]), each[400:])
        for each in (X, X * units + origins)
    )
    assert_allclose(actual, expected)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_missing_infinite_and_categorical_values_are_routed_by_the_terms(criterion):
    problem = make_problem(criterion, 0, 300, COLUMNS, missing_fraction=0.1, weights="fractional")
    problem.X[::11, 0], problem.X[::13, 1] = np.inf, -np.inf
    model = problem.fit_forest(n_estimators=2, oblique=True, max_samples=300)
    test_set = problem.make_prediction_set(200, 0.05)
    leaves = model.apply(test_set.to_frame())
    assert_array_equal(pickle.loads(pickle.dumps(model)).apply(test_set.to_frame()), leaves)
    values = []
    for member, bag, actual in zip(model, model.estimators_samples_, leaves.T, strict=True):
        tree = member.tree_
        assert set(tree.terms["feature"]) == {0, 1, 3, 5}
        assert set(tree.nodes["n_terms"]) <= {0, 2, 3, 4}
        for node, rows in list_node_rows(member, problem.X[np.unique(bag)]):
            assert tree.n_node_samples[node] == len(rows)
        for node, rows in list_node_rows(member, test_set.X):
            assert tree.n_children[node] or (actual[rows] == node).all()
        values.append(tree.value[actual])
    assert_allclose(predict_outputs(model, test_set.to_frame()), np.mean(values, axis=0).squeeze())


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_threshold_is_the_best_on_its_combination(criterion):
    problem = make_problem(criterion, 1, 400, ["real"] * 3, missing_fraction=0.05, n_targets=12)
    member = problem.fit_forest(n_estimators=1, oblique=10, bootstrap=False, max_depth=4)[0]
    assert len(member.tree_.terms)
    for index, rows in list_node_rows(member, problem.X):
        if len(terms := member.tree_.terms_of(index)):
            node = problem.take(rows)
            node.X[:, 0] = compute_projection(terms, node.X)
            best = array_oracle.find_best_splits(node, 0, "thresholds")[0].gain
            assert member.tree_.gain[index] == pytest.approx(best * len(rows) / len(problem.y))


@each_task
def test_one_usable_column_gives_an_ordinary_forest(criterion):
    problem = make_problem(criterion, 0, 200, ["real", ("category", 4), ("number", 1)])
    plain, oblique = (problem.fit_forest(oblique=each) for each in (False, True))
    assert_array_equal(oblique.apply(problem.to_frame()), plain.apply(problem.to_frame()))


def test_importance_is_shared_among_the_columns_of_a_combination():
    X, _ = make_noisy_dataset(1000, 2)
    model = make_forest("gini", n_estimators=20, oblique=20, max_depth=1).fit(X, X.sum(axis=1) > 0)
    assert all(member.feature_importances_.min() > 0.2 for member in model)


def test_an_oblique_split_prints_all_its_features():
    problem = make_problem("gini", 0, 300, ["real", "real"])
    X = problem.to_frame()
    member = make_forest("gini", oblique=20, max_depth=1).fit(X, X.x0 + X.x1 > 0)[0]
    first_line = export_text(member).splitlines()[0]
    assert "x0" in first_line
    assert "x1" in first_line
