"""Each tree of a forest equals the single tree fitted on its bag, for every column layout."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import treefast
from tests.support import array_oracle
from tests.support.datasets import make_problem
from tests.support.estimators import CRITERIA, assert_same_splits, make_extra_trees, make_forest
from tests.support.out_of_bag_oracle import compute_bootstrap_weights
from tests.support.tree_assertions import assert_tree_matches_oracle
from treefast import export_text
from treefast.ensemble import tree_trainer
from treefast.tree import learner
from treefast.tree.compact import CompactTree

COLUMNS = ["real", ("number", 6), ("number", 300), ("category", 6), ("ordered", 9), "real"]
VARIANTS = {
    "plain": {},
    "missing values and zero weights": {"missing_fraction": 0.15, "weights": "zero"},
    "classes and fractional weights": {
        "n_classes": 12,
        "weights": "fractional",
        "missing_fraction": 0.02,
    },
    "outputs": {"n_outputs": 2, "n_classes": 3, "weights": "integer"},
}
each_variant = pytest.mark.parametrize("variant", VARIANTS)
each_criterion = pytest.mark.parametrize("criterion", CRITERIA)


def make_test_problem(criterion, n_rows, columns=COLUMNS, **options):
    n_targets = 24 if criterion == "absolute_error" else None
    return make_problem(criterion, 0, n_rows, columns, n_targets=n_targets, **options)


def iter_bagged_problems(forest, problem):
    """Each member, and the problem with its bag's counts multiplied into the weights."""
    weights = compute_bootstrap_weights(problem.weights) if forest.bootstrap else problem.weights
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        counts = np.bincount(rows, minlength=len(problem.y))
        yield member, replace(problem, weights=weights * counts)


@each_variant
@each_criterion
@pytest.mark.usefixtures("break_ties_by_feature_order")
def test_a_member_is_the_single_tree_of_its_bag(criterion, variant):
    problem = make_test_problem(criterion, 600, [*COLUMNS, ("category", 30)], **VARIANTS[variant])
    forest = problem.fit_forest(n_estimators=2, max_features=None, category_penalty=0)
    for member, bagged in iter_bagged_problems(forest, problem):
        assert_same_splits(member, bagged.fit())


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"min_samples_split": 30},
        {"min_samples_leaf": 7},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 12},
        {"min_impurity_decrease": 0.004},
        {"ccp_alpha": 0.005},
        {"monotonic_cst": [1, -1, 0, 0, 1, 0]},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.usefixtures("break_ties_by_feature_order")
def test_the_trees_parameters_reach_the_members(criterion, parameters):
    problem = make_test_problem(criterion, 500, missing_fraction=0.05)
    forest = problem.fit_forest(n_estimators=2, max_features=None, **parameters)
    for member, bagged in iter_bagged_problems(forest, problem):
        assert_same_splits(member, bagged.fit(**parameters))
        assert member.tree_.feature.tolist() != bagged.fit().tree_.feature.tolist()


@pytest.mark.parametrize("limit", ["min_samples_leaf", "min_samples_split"])
def test_fractional_row_limits_are_relative_to_all_rows(limit):
    problem = make_test_problem("gini", 400)
    assert_same_splits(problem.fit_forest(**{limit: 0.05}), problem.fit_forest(**{limit: 20}))


@pytest.mark.parametrize(
    "class_weight", [{0: 5, 1: 0.3}, "balanced", "balanced_subsample"], ids=str
)
@pytest.mark.usefixtures("break_ties_by_feature_order")
def test_class_weights_multiply_the_bags_counts(class_weight):
    problem = make_test_problem("gini", 400, n_classes=5, weights="integer")
    problem = replace(problem, y=(problem.y > 0) * 1)
    y = problem.y[:, 0]
    forest = problem.fit_forest(max_features=None, class_weight=class_weight)

    def apply_class_weight(rows):
        is_given = isinstance(class_weight, dict)
        factors = np.array([5, 0.3]) if is_given else 1 / np.bincount(y, rows.weights)
        return replace(rows, weights=rows.weights * factors[y])

    is_per_bag = class_weight == "balanced_subsample"
    for member, bagged in iter_bagged_problems(
        forest, problem if is_per_bag else apply_class_weight(problem)
    ):
        assert_same_splits(member, (apply_class_weight(bagged) if is_per_bag else bagged).fit())


@pytest.mark.slow
@each_variant
@each_criterion
def test_every_split_is_the_best_on_its_feature(criterion, variant):
    problem = make_test_problem(criterion, 1200, **VARIANTS[variant])
    forest = problem.fit_forest(n_estimators=1, max_features=1, min_samples_split=60)
    assert_tree_matches_oracle(*next(iter_bagged_problems(forest, problem)), array_oracle)


@each_criterion
def test_extra_trees_node_statistics_match_the_oracle(criterion):
    problem = make_test_problem(
        criterion, 300, missing_fraction=0.1, weights="fractional", n_classes=3
    )
    forest = problem.fit_forest(make_extra_trees, n_estimators=1, min_samples_split=20)
    assert_tree_matches_oracle(forest[0], problem, array_oracle)


@pytest.mark.slow
@each_variant
@each_criterion
def test_the_presorted_and_ranked_searches_grow_the_same_forest(monkeypatch, criterion, variant):
    n_rows = 600 if criterion == "absolute_error" else 3000
    problem = make_test_problem(criterion, n_rows, **VARIANTS[variant])
    forests = [problem.fit_forest(n_estimators=2, max_features=2)]
    max_low_cardinality = 0 if criterion == "absolute_error" else 10
    for layout in [(0, "presorted"), (0, "ranked"), (max_low_cardinality, "ranked")]:
        calls = []
        monkeypatch.setattr(
            learner, "choose_layout", lambda *_, to=layout, log=calls: log.append(to) or to
        )
        forests.append(problem.fit_forest(n_estimators=2, max_features=2))
        assert calls == [layout]  # The columns are prepared once for all the trees.
        assert_same_splits(forests[-1], forests[0])


@pytest.mark.parametrize(
    ("make", "parameters", "options"),
    [
        (make_forest, {}, VARIANTS["classes and fractional weights"]),
        (make_forest, {"oblique": True}, VARIANTS["outputs"]),
        (make_forest, {"max_leaf_nodes": 30}, VARIANTS["missing values and zero weights"]),
        (make_forest, {"ccp_alpha": 0.002}, {}),
        (make_forest, {"monotonic_cst": [1, -1, 0, 0, 1, 0, 0]}, {}),
        (make_extra_trees, {}, VARIANTS["missing values and zero weights"]),
    ],
    ids=["weights", "oblique", "best first", "pruned", "monotonic", "extra trees"],
)
@each_criterion
def test_a_member_unpacks_to_the_tree_as_grown(monkeypatch, criterion, make, parameters, options):
    grown = []
    monkeypatch.setattr(
        tree_trainer,
        "CompactTree",
        lambda tree, *rest: grown.append(tree) or CompactTree(tree, *rest),
    )
    problem = make_test_problem(criterion, 400, [*COLUMNS, ("category", 20)], **options)
    member = problem.fit_forest(make, n_estimators=1, **parameters)[0]
    copy, (expected,) = pickle.loads(pickle.dumps(member)), grown
    assert_allclose(member.feature_importances_, expected.compute_feature_importances())
    for tree in member.tree_, copy.tree_:
        for name in set(tree.nodes.dtype.names) - {"first_branch", "first_term"}:
            tolerance = 1e-9 if name in ("impurity", "weight") else 0
            assert_allclose(
                tree.nodes[name], expected.nodes[name], tolerance, tolerance, err_msg=name
            )
        assert_allclose(tree.value, expected.value, atol=1e-12)
        for node in np.flatnonzero(tree.nodes["n_branches"] + tree.nodes["n_terms"]):
            assert tree.branches_of(node).tolist() == expected.branches_of(node).tolist()
            assert tree.terms_of(node).tolist() == expected.terms_of(node).tolist()


def test_members_print_with_the_column_names(forest):
    problem = make_test_problem("gini", 200, ["real", ("category", 3)])
    X = problem.to_frame().set_axis(["height", "color"], axis=1)
    X["color"] = X["color"].cat.rename_categories(["red", "green", "blue"])
    for member in forest().fit(X, problem.y[:, 0]).estimators_:
        text = export_text(member, max_depth=100)
        assert all(word in text for word in ("height <=", "color", "green"))
        assert_array_equal(member.feature_names_in_, X.columns)


def test_each_feature_is_drawn_about_as_often(forest):
    X = np.repeat(np.arange(8.0)[:, None], 4, axis=1)
    model = forest(n_estimators=200, max_features=1, bootstrap=False).fit(X, X[:, 0] > 3)
    roots = [member.tree_.feature[0] for member in model.estimators_]
    assert_allclose(np.bincount(roots), 50, atol=20)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_refitting_a_member_on_its_rows_reproduces_it(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 6)), rng.integers(2, size=200)
    forest = getattr(treefast, name)(3, max_features=2, bootstrap=True, max_depth=4).fit(X, y)
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        refitted = clone(member).fit(X[rows], y[rows])
        assert_allclose(refitted.predict(X), member.predict(X), atol=1e-12)
