"""Bagging of external estimators, which receive X unencoded."""

import functools

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_matrix
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.ensemble.bagging_datasets import RESAMPLING_CHECKS, make_mixed_dataset
from tests.support.out_of_bag_oracle import compute_bootstrap_weights, ignore_missing_oob_scores
from treefast import BaggingClassifier, BaggingRegressor, DecisionTreeClassifier

pytestmark = ignore_missing_oob_scores


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y, tags=None, note=None):
        self.X_, self.y_, self.tags_, self.note_ = X, y, tags, note
        return self

    def predict(self, X):
        return np.zeros(np.shape(X)[0])


def make_numeric_dataset(has_classes=True):
    X, y = make_mixed_dataset(has_classes, has_missing=False)
    return X.drop(columns="sky"), y


@pytest.mark.slow
@parametrize_with_checks(
    [
        BaggingClassifier(sklearn.tree.DecisionTreeClassifier(), 3, random_state=0),
        BaggingRegressor(LinearRegression(), 2, random_state=0),
    ],
    expected_failed_checks=lambda _: RESAMPLING_CHECKS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("convert", [np.asarray, coo_matrix, lambda X: X.to_numpy().tolist()])
def test_weights_and_features_reach_the_members(convert):
    frame, y = make_numeric_dataset(False)
    X, weights = frame.to_numpy(), np.random.default_rng(0).integers(0, 3, len(y))
    model = BaggingRegressor(LinearRegression(), 4, max_features=2, random_state=0)
    model.fit(convert(frame), y, weights)
    weights = compute_bootstrap_weights(weights)
    expected = [
        LinearRegression().fit(X[rows][:, columns], y[rows], weights[rows]).predict(X[:, columns])
        for rows, columns in zip(model.estimators_samples_, model.estimators_features_, strict=True)
    ]
    assert_allclose(model.predict(convert(frame)), np.mean(expected, axis=0), atol=1e-5)


@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas, pa.Table.from_pandas])
def test_frames_stay_frames_and_rows_are_repeated(convert):
    frame, y = make_numeric_dataset(False)
    X = convert(frame)
    model = BaggingRegressor(Recorder(), 4, bootstrap_features=True, oob_score=True, random_state=0)
    model.fit(X, y, tags=list(range(len(y))), note="kept")
    drawn = zip(model, model.estimators_samples_, model.estimators_features_, strict=True)
    for member, rows, columns in drawn:
        assert type(member.X_) is type(X)
        assert_array_equal(np.asarray(member.X_), frame.iloc[rows, columns])
        assert_array_equal(member.y_, y[rows])
        assert (member.tags_, member.note_) == (rows.tolist(), "kept")


def test_weights_become_repeats_within_the_bag():
    X, weights = np.arange(300.0)[:, None], np.tile([0, 1, 4], 100)
    model = BaggingRegressor(Recorder(), 3, random_state=0).fit(X, X[:, 0], weights)
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        weighted_counts = np.bincount(rows, minlength=300) * compute_bootstrap_weights(weights)
        repeats = np.bincount(member.y_.astype(int), minlength=300)
        assert np.abs(repeats - weighted_counts / weighted_counts.sum() * len(rows)).max() < 1


def test_a_pipeline_is_seeded_and_matched_by_name():
    X, y = make_mixed_dataset()
    encoder = make_column_transformer((OneHotEncoder(), ["sky"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, sklearn.tree.ExtraTreeClassifier())
    model = BaggingClassifier(pipeline, 3, random_state=0).fit(X, y)
    assert len({member[-1].random_state for member in model}) == 3
    again = clone(model).fit(X, y)
    assert_array_equal(again.predict_proba(X.iloc[:, ::-1].assign(more=1)), model.predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "member", [KNeighborsClassifier(1), RidgeClassifier(), LogisticRegression()], ids=str
)
def test_bags_may_lack_classes(member):
    X, y = np.arange(9.0)[:, None], np.repeat(["a", "b", "c"], 3)
    model = BaggingClassifier(member, 20, max_samples=2, voting="hard", random_state=0).fit(X, y)
    assert {len(set(y[rows])) for rows in model.estimators_samples_} == {1, 2}
    votes = np.mean([each.predict(X)[:, None] == model.classes_ for each in model], axis=0)
    assert_allclose(model.predict_proba(X), votes)
    probabilities = model.set_params(voting="soft").predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert isinstance(member, LogisticRegression) or np.allclose(probabilities, votes)


def test_out_of_bag_is_weighted_and_skips_rows_always_drawn():
    X, y = make_numeric_dataset()
    weights = np.random.default_rng(0).random(len(y))
    model = BaggingClassifier(RidgeClassifier(), 1, oob_score=True, random_state=0)
    model.fit(X, y, weights)
    is_out_of_bag = ~np.isin(np.arange(len(y)), model.estimators_samples_[0])
    assert_array_equal(np.isnan(model.oob_decision_function_[:, 0]), ~is_out_of_bag)
    assert model.oob_score_ == pytest.approx(
        model[0].score(X[is_out_of_bag], y[is_out_of_bag], weights[is_out_of_bag])
    )
    assert_allclose(model.decision_function(X), model[0].decision_function(X))


def test_a_poisson_bag_of_zeros_predicts_zero():
    X, y = np.arange(12.0)[:, None], np.eye(12)[0]
    tree = sklearn.tree.DecisionTreeRegressor(criterion="poisson")
    assert BaggingRegressor(tree, 20, random_state=0).fit(X, y).predict(X)[0] > 0
    with pytest.raises(ValueError, match="Poisson"):
        BaggingRegressor(tree).fit(X, 0 * y)


def test_an_overridden_fit_is_called():
    class RowCountingTree(DecisionTreeClassifier):
        def fit(self, X, y):
            self.n_rows = len(X)
            return super().fit(X, y)

    model = BaggingClassifier(RowCountingTree(), 2, max_samples=50).fit(*make_mixed_dataset())
    assert [member.n_rows for member in model] == [50, 50]


def test_a_subclass_that_only_wraps_predict_is_external():
    class WrappedTree(DecisionTreeClassifier):
        @functools.wraps(DecisionTreeClassifier.predict)
        def predict(self, X):
            return np.full(len(X), self.classes_[0])

    X, y = make_mixed_dataset()
    model = BaggingClassifier(WrappedTree(), 2, voting="hard").fit(X, y)
    assert_array_equal(model.predict(X), model.classes_[0])


def test_tree_only_parameters_are_rejected_for_external_estimators():
    X, y = make_numeric_dataset()
    with pytest.raises(ValueError, match="categorical_features"):
        BaggingClassifier(RidgeClassifier(), categorical_features=["size"]).fit(X, y)
    model = BaggingClassifier(n_estimators=2, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="cannot be combined"):
        model.set_params(n_estimators=3, estimator=RidgeClassifier()).fit(X, y)
