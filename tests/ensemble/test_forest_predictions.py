"""A forest's predictions are the aggregate of its trees' predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from tests.support.datasets import make_problem
from tests.support.estimators import (
    CRITERIA,
    FOREST_CLASSIFIERS,
    make_extra_trees,
    make_forest,
    make_noisy_dataset,
    predict_outputs,
)
from tests.tree.test_monotonic import COLUMNS as MONOTONIC_COLUMNS
from tests.tree.test_monotonic import MONOTONIC_CST, assert_monotonic

COLUMNS = ["real", ("number", 6), ("category", 7), ("ordered", 5), ("boolean", 2), "real"]


def fit_with_test_set(forest, n_outputs=1, n_classes=3, **parameters):
    problem = make_problem(
        "gini", 0, 400, COLUMNS, missing_fraction=0.1, n_classes=n_classes, n_outputs=n_outputs
    )
    return problem.fit(forest, **parameters), problem.make_prediction_set(300, 0.1).to_frame()


@pytest.mark.slow
@pytest.mark.parametrize("max_depth", [2, None])
@pytest.mark.parametrize(("n_outputs", "n_classes"), [(1, 2), (1, 9), (2, 3)])
def test_a_prediction_is_the_mean_of_the_members(forest, n_outputs, n_classes, max_depth):
    model, X = fit_with_test_set(forest, n_outputs, n_classes, n_estimators=11, max_depth=max_depth)
    copy, actual = pickle.loads(pickle.dumps(model)), predict_outputs(model, X)
    for each in model, copy:
        assert_array_equal(predict_outputs(each, X), actual)
        assert_array_equal(
            predict_outputs(each, X[7:8]), np.take(actual, [7], axis=int(isinstance(actual, list)))
        )
        leaves = [member.tree_.value[member.apply(X)] for member in each.estimators_]
        expected = np.mean(leaves, axis=0)
        expected = expected.swapaxes(0, 1) if is_classifier(model) else expected
        assert_allclose(np.squeeze(actual), expected.squeeze())
        assert_allclose(
            actual, np.mean([predict_outputs(member, X) for member in each.estimators_], axis=0)
        )
        assert_array_equal(predict_outputs(each, X), actual)  # Also with the members unpacked.
    if is_classifier(model):
        assert_array_equal(model.predict(X), np.argmax(actual, axis=-1).T)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("classifier", FOREST_CLASSIFIERS)
def test_hard_voting_counts_the_members_classes(classifier, n_outputs):
    model, X = fit_with_test_set(classifier, n_outputs, n_estimators=6, max_depth=4, voting="hard")
    votes = np.sum([np.eye(3)[member.predict(X).T] for member in model.estimators_], axis=0)
    assert_allclose(model.predict_proba(X), votes / 6)
    assert_array_equal(model.predict(X), votes.argmax(axis=-1).T)
    assert (model.predict(X) != model.set_params(voting="soft").predict(X)).any()


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("classifier", FOREST_CLASSIFIERS)
def test_classes_are_sorted_and_the_first_wins_a_tie(classifier, voting):
    y = pd.Categorical(["pear", "fig", "apple", "fig", "pear"], ["pear", "fig", "apple"])
    model = classifier(bootstrap=False, voting=voting).fit(np.zeros((5, 1)), y)
    assert model.classes_.tolist() == ["apple", "fig", "pear"]
    assert model.predict([[0]]).tolist() == ["fig"]


def test_apply_and_decision_path_concatenate_the_members(forest):
    model, X = fit_with_test_set(forest)
    leaves, (paths, starts) = model.apply(X), model.decision_path(X)
    assert starts.tolist() == [0, *np.cumsum([each.tree_.node_count for each in model.estimators_])]
    for index, member in enumerate(model.estimators_):
        assert_array_equal(leaves[:, index], member.apply(X))
        path = paths[:, starts[index] : starts[index + 1]]
        assert_array_equal(path.toarray(), member.decision_path(X).toarray())


def test_importances_are_the_mean_of_the_members(forest):
    model, _ = fit_with_test_set(forest)
    actual = model.feature_importances_
    importances = []
    for tree in (member.tree_ for member in model.estimators_):
        inner, loss = tree.n_children > 0, tree.impurity * tree.weighted_n_node_samples
        decreases = loss - loss[tree.children_left] - loss[tree.children_right]
        importances.append(
            np.bincount(tree.feature[inner], decreases[inner], 6) / decreases[inner].sum()
        )
    assert_allclose(actual, np.mean(importances, axis=0))


@pytest.mark.parametrize("n_categories", [33, 65, 300, 5000])
def test_high_cardinality_features_are_routed_by_their_branches(forest, n_categories):
    problem = make_problem(
        "gini", 0, 6000, [("category", n_categories), "real"], missing_fraction=0.05
    )
    model = problem.take(slice(4000)).fit(forest, n_estimators=2, max_depth=6, category_penalty=0)
    test_set = problem.take(slice(3800, 4200))
    leaves = model.apply(test_set.to_frame())
    assert_array_equal(pickle.loads(pickle.dumps(model)).apply(test_set.to_frame()), leaves)
    for member, actual in zip(model.estimators_, leaves.T, strict=True):
        tree, categories = member.tree_, member.schema_.features[0].levels
        assert tree.nodes["n_branches"].max() > 16
        expected = np.zeros(len(actual), int)
        for node in np.flatnonzero(tree.n_children):
            values = test_set.X[expected == node, tree.feature[node]]
            child_by_category = {
                categories[code]: child for code, child in tree.branches_of(node).tolist()
            }
            missing_child = tree.missing_child[node]
            children = np.where(np.isnan(values), missing_child, values > tree.threshold[node])
            if child_by_category:
                children = np.array(
                    [child_by_category.get(cell, missing_child) for cell in values.tolist()], int
                )
            expected[expected == node] = tree.first_child[node] + children
        assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("make", "options"),
    [(make_forest, {}), (make_forest, {"oblique": True}), (make_extra_trees, {})],
    ids=["random forest", "oblique", "extra trees"],
)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_predictions_follow_monotonic_constraints(criterion, make, options):
    columns = [*MONOTONIC_COLUMNS, "real"]
    problem = make_problem(criterion, 0, 400, columns, missing_fraction=0.1, weights="fractional")
    model = problem.fit_forest(make, monotonic_cst=[*MONOTONIC_CST, 0], **options)
    assert_monotonic(model, problem, slack=1e-12)
    assert any(len(member.tree_.terms) for member in model.estimators_) == bool(options)


def test_a_forest_beats_its_members_on_new_rows(forest):
    X, y = make_noisy_dataset(2000, 6)
    model = forest(n_estimators=30).fit(X[:600], y[:600])
    scores = [each.score(X[600:], y[600:]) for each in model.estimators_]
    assert model.score(X[600:], y[600:]) > np.mean(scores) + 0.05
