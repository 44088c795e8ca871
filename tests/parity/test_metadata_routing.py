"""Metadata reaches every estimator, and the members of a bagging ensemble."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from tests.inputs.estimator_cases import ESTIMATOR_CASES
from treefast import (
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from treefast.evaluation import compare
from treefast.pruning import CostComplexity

X = np.arange(40.0)[:, None]
Y = np.arange(40) % 2
GROUPS = np.arange(40) // 5


@pytest.fixture(autouse=True)
def _enable_routing():
    with config_context(enable_metadata_routing=True):
        yield


class ShiftRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y, tags=None):
        self.rows_, self.tags_ = X[:, 0], tags
        return self

    def predict(self, X, shift=0):
        return X[:, 0] + shift


class ConstantClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X, label=0):
        return np.full(len(X), label)

    def predict_proba(self, X, probability=0.0):
        return np.tile([1 - probability, probability], (len(X), 1))

    def decision_function(self, X, score=0.0):
        return np.full(len(X), score)


def test_an_alias_passes_through_cross_validation_and_is_sampled_with_the_rows():
    model = BaggingRegressor(ShiftRegressor().set_fit_request(tags="ids"), 3, random_state=0)
    results = cross_validate(model, X, Y, cv=2, params={"ids": -X[:, 0]}, return_estimator=True)
    for fitted in results["estimator"]:
        for member in fitted:
            assert_array_equal(member.tags_, -member.rows_)


def test_unrequested_arguments_are_forwarded():
    member = BaggingRegressor(ShiftRegressor(), 1).fit(X, Y, tags=-X[:, 0])[0]
    assert_array_equal(member.tags_, -member.rows_)


def test_a_pipeline_routes_to_the_members_predictions():
    pipeline = make_pipeline(BaggingRegressor(ShiftRegressor().set_predict_request(shift="by"), 3))
    assert_allclose(pipeline.fit(X, Y).predict(X, by=5), X[:, 0] + 5)


def test_each_method_of_a_classifier_routes_to_the_one_that_it_calls():
    member = (
        ConstantClassifier()
        .set_predict_request(label="a")
        .set_predict_proba_request(probability="b")
    )
    member.set_decision_function_request(score="c")
    model = BaggingClassifier(member, 3, random_state=0).fit(X, Y)
    assert_allclose(model.predict_proba(X, b=0.75)[:, 1], 0.75)
    assert_allclose(model.predict_log_proba(X, b=0.75)[:, 1], np.log(0.75))
    assert_array_equal(model.predict(X, b=0.75), 1)
    assert_array_equal(model.decision_function(X, c=4), 4)
    assert_array_equal(model.set_params(voting="hard").predict(X, a=1), 1)


@pytest.mark.parametrize("requester", ["ensemble", "member"])
def test_requested_weights_multiply_the_bootstrap_weights(requester):
    weights, tree = np.arange(1.0, 41), DecisionTreeRegressor(max_depth=1)
    model = BaggingRegressor(tree, 3, random_state=0)
    expected = model.fit(X, Y, sample_weight=weights).predict(X)
    assert not np.allclose(model.fit(X, Y).predict(X), expected)
    (model if requester == "ensemble" else tree).set_fit_request(sample_weight="w")
    assert_array_equal(make_pipeline(model).fit(X, Y, w=weights).predict(X), expected)


def test_two_sets_of_weights_are_rejected():
    model = BaggingRegressor(DecisionTreeRegressor().set_fit_request(sample_weight="w"))
    with pytest.raises(ValueError, match="twice"):
        model.fit(X, Y, sample_weight=np.ones(40), w=np.ones(40))


def test_trees_reject_predict_parameters():
    with pytest.raises(TypeError, match="shift"):
        BaggingRegressor().fit(X, Y).predict(X, shift=1)


@pytest.mark.parametrize("auto_requests", [True, False])
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), C45Classifier()], ids=str)
def test_the_groups_of_a_search_go_to_its_splitter(model, auto_requests):
    search = GridSearchCV(model, {"max_depth": [1, 9]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=False):
        expected = search.fit(X, Y, groups=GROUPS).cv_results_["mean_test_score"]
    with config_context(enable_metadata_auto_requests=auto_requests):
        assert_array_equal(search.fit(X, Y, groups=GROUPS).cv_results_["mean_test_score"], expected)


def test_requested_groups_reach_the_pruning_of_a_tree():
    tree = DecisionTreeClassifier(pruning=CostComplexity(cv=GroupKFold(2)))
    pipeline = make_pipeline(clone(tree).set_fit_request(groups=True)).fit(X, Y, groups=GROUPS)
    assert str(pipeline[0].pruning_table_) == str(tree.fit(X, Y, groups=GROUPS).pruning_table_)


def test_compare_gives_a_pipeline_only_the_groups_that_it_requests():
    methods = {"pipeline": make_pipeline(DecisionTreeClassifier()), "tree": C45Classifier()}
    options = {"groups": GROUPS, "cv": GroupKFold(4)}
    with config_context(enable_metadata_routing=False):
        expected = str(compare(methods, X, Y, **options))
    assert str(compare(methods, X, Y, **options)) == expected


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator_case",
    [each for each in ESTIMATOR_CASES if not each.is_booster and not each.variant],
    ids=str,
)
def test_sample_weight_is_requested_by_default(estimator_case):
    weights = np.arange(40) % 3
    expected = estimator_case().fit(X, Y, weights)
    pipeline = make_pipeline(estimator_case()).fit(X, Y, sample_weight=weights)
    assert_array_equal(pipeline.predict(X), expected.predict(X))
    assert pipeline.score(X, Y, sample_weight=weights) == expected.score(X, Y, weights)


def test_parallel_members_route_their_own_metadata():
    member = make_pipeline(ShiftRegressor().set_fit_request(tags=True))
    with parallel_config("threading"):
        model = BaggingRegressor(member, 2, n_jobs=2).fit(X, Y, tags=-X[:, 0])
    for pipeline in model:
        assert_array_equal(pipeline[0].tags_, -pipeline[0].rows_)


def test_a_meta_estimator_that_requests_no_weights_gets_repeated_rows():
    with config_context(enable_metadata_auto_requests=False):
        member = CalibratedClassifierCV(GaussianNB(), cv=2, ensemble=False)
        model = BaggingClassifier(member, 1, random_state=0).fit(X, Y)
    rows = model.estimators_samples_[0]
    assert_array_equal(model.predict_proba(X), member.fit(X[rows], Y[rows]).predict_proba(X))
