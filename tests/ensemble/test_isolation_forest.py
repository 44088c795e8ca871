"""Isolation forests, against a naive path length and against scikit-learn."""

from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.inputs.assertions import assert_identical, make_mixed_dataset
from tests.support.estimators import make_weight_check_xfails
from treefast import ExtraTreeRegressor, IsolationForest, load, save
from treefast.ensemble import isolation_forest

X = np.random.default_rng(0).normal(size=(400, 4))


def make_model(**parameters):
    return IsolationForest(**{"n_estimators": 10, "random_state": 0} | parameters)


def compute_mean_depth(n_rows):
    if n_rows <= 2:
        return n_rows - 1
    return 2 * (np.log(n_rows - 1) + np.euler_gamma) - 2 * (n_rows - 1) / n_rows


@pytest.mark.slow
@parametrize_with_checks(
    [IsolationForest(n_estimators=5)],
    expected_failed_checks=lambda _: make_weight_check_xfails(
        "Weights are sampling probabilities."
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_scores_follow_from_the_paths_of_the_sampled_rows(bootstrap):
    frame, _, _ = make_mixed_dataset(columns=["real", ("category", 30), ("ordered", 4)])
    model = make_model(max_samples=50, bootstrap=bootstrap).fit(frame)
    lengths = []
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        assert (type(member), len(rows), member.get_depth()) == (ExtraTreeRegressor, 50, 6)
        assert bootstrap or len(set(rows)) == 50
        leaves, depths = member.apply(frame), np.diff(member.decision_path(frame).indptr) - 1
        sizes = Counter(leaves[np.unique(rows)])
        assert all(member.tree_.weighted_n_node_samples[leaf] == sizes[leaf] for leaf in sizes)
        lengths.append(depths + np.array([compute_mean_depth(sizes[leaf]) for leaf in leaves]))
    expected = -(2 ** (-np.mean(lengths, axis=0) / compute_mean_depth(50)))
    assert_allclose(model.score_samples(frame), expected, rtol=1e-9)
    assert_array_equal(model.predict(frame), np.where(expected < -0.5, -1, 1))


@pytest.mark.slow
def test_scores_approach_scikit_learns():
    rows = np.where(X > 1.5, np.nan, X**3)
    reference = sklearn.ensemble.IsolationForest(n_estimators=300, random_state=0).fit(rows)
    errors = make_model(n_estimators=1000).fit(rows).score_samples(rows)
    errors -= reference.score_samples(rows)
    assert abs(errors.mean()) < 0.005
    assert errors.std() < 0.01


def test_contamination_is_a_fraction_of_the_rows_of_positive_weight():
    weights = X[:, 0] < 1
    labels = make_model(contamination=0.1).fit_predict(X, sample_weight=weights)
    assert (labels[weights] == -1).mean() == pytest.approx(0.1, abs=0.004)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7, 100, 255, 300])
def test_identical_rows_are_inliers(n_rows):
    model = make_model(n_estimators=37).fit(np.ones((n_rows, 4)))
    assert set(model.score_samples(X)) == {-0.5}


@pytest.mark.parametrize("has_missing", [False, True])
def test_a_category_is_more_anomalous_if_it_is_rarer(has_missing):
    common = ["a"] * 3000 + ["b"] * 1500 + [None if has_missing else "c"] * 500
    frame = pd.DataFrame({"kind": [*common, "rare"]})
    model = make_model(n_estimators=100).fit(frame)
    scores = model.score_samples(pd.DataFrame({"kind": ["a", "b", "rare", "unseen", None]}))
    assert scores[2] < min(scores[:2])
    assert scores[3] == scores[4] < min(scores[:2])


def test_absent_categories_take_the_smaller_child_in_every_predictor(tmp_path):
    frame, _, _ = make_mixed_dataset(2000, [("category", 200), ("category", 5), ("ordered", 9)])
    model = make_model(max_samples=40).fit(frame)
    scores = model.score_samples(frame)
    assert_array_equal([model.score_samples(frame[i : i + 1])[0] for i in range(30)], scores[:30])
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").score_samples(frame), scores)
    checked_count = 0
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        tree, paths = member.tree_, member.decision_path(frame).toarray().astype(bool)
        for node in np.flatnonzero(tree.nodes["n_branches"]):
            codes = pd.factorize(frame.iloc[:, tree.feature[node]])[0]
            is_absent = paths[:, node] & ~np.isin(codes, codes[rows][paths[rows, node]])
            sizes = tree.n_node_samples[tree.first_child[node] + np.arange(2)]
            taken = paths[is_absent, tree.first_child[node] + 1].astype(int)
            assert (sizes[taken] == sizes.min()).all()
            checked_count += len(taken)
    assert checked_count > 1000


def test_an_identifier_does_not_make_new_rows_outliers():
    frame = pd.DataFrame(X).assign(id=[f"row {index}" for index in range(400)])
    model = make_model(n_estimators=100).fit(frame[:200])
    scores = model.score_samples(frame)
    assert abs(scores[:200].mean() - scores[200:].mean()) < 0.03


def test_outliers_differ_by_less_than_float32_resolution():
    values = np.r_[X[:, 0], 8, -8]
    scores = make_model(n_estimators=50).fit(rows := 1e10 + values[:, None]).score_samples(rows)
    assert roc_auc_score(np.abs(values) > 5, -scores) > 0.99


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, csr_array, csc_array])
def test_copying_the_sampled_rows_does_not_change_the_trees(convert, monkeypatch):
    rows = X * (X > [-9, 0, 1.3, 1.6])
    expected = make_model(max_samples=40, max_features=3).fit(rows)
    monkeypatch.setattr(isolation_forest, "TREES_PER_BATCH", 3)
    actual = clone(expected).fit(convert(rows))
    assert_identical(actual, expected, convert(rows), rows)
    assert_array_equal(actual.estimators_samples_, expected.estimators_samples_)


def test_each_tree_splits_only_on_its_features():
    model = make_model(max_features=0.5).fit(X)
    for member, features in zip(model, model.estimators_features_, strict=True):
        assert sorted(set(member.tree_.feature)) == [-2, *features]
    assert len({tuple(features) for features in model.estimators_features_}) > 2


@pytest.mark.slow
@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_are_drawn_in_proportion_to_their_weights(bootstrap):
    shares = np.array([0.7, 0.2, 0, 0.06, 0.04])
    model = make_model(n_estimators=3000, max_samples=2, bootstrap=bootstrap)
    rows = np.ravel(model.fit(X[:5], sample_weight=shares).estimators_samples_)
    expected = 2 * shares * bootstrap
    for first, second in [] if bootstrap else permutations(range(5), 2):
        expected[[first, second]] += shares[first] * shares[second] / (1 - shares[first])
    assert_allclose(np.bincount(rows) / 3000, expected, atol=0.03)
    assert 2 not in rows


def test_a_warm_start_equals_a_single_fit():
    model = make_model(n_estimators=4, contamination=0.2, warm_start=True).fit(X)
    model.set_params(n_estimators=10).fit(X)
    assert_identical(model, make_model(contamination=0.2).fit(X), X)


def test_a_warm_start_on_fewer_rows_keeps_the_scale_of_the_scores():
    model = make_model(n_estimators=50, warm_start=True).fit(X)
    before = model.score_samples(X).mean()
    model.set_params(n_estimators=51).fit(X[:10])
    assert model.max_samples_ == 10
    assert model.score_samples(X).mean() == pytest.approx(before, abs=0.005)


def test_too_many_samples_warn():
    with pytest.warns(UserWarning, match="max_samples=500 exceeds the 400 rows"):
        assert make_model(max_samples=500).fit(X).max_samples_ == 400
