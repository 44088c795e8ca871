"""Each bagged treefast tree equals the single tree fitted on its bag."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.ensemble.bagging_datasets import RESAMPLING_CHECKS, make_mixed_dataset
from tests.support.out_of_bag_oracle import compute_bootstrap_weights, ignore_missing_oob_scores
from treefast import (
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestRegressor,
    export_text,
)
from treefast.ensemble import tree_trainer
from treefast.pruning import CostComplexity, ReducedError

pytestmark = ignore_missing_oob_scores

COSTS = [[0, 1, 1], [4.3, 0, 2.1], [1.2, 1, 0]]
TREES = [
    DecisionTreeClassifier(),
    DecisionTreeClassifier(class_weight="balanced", max_depth=4),
    DecisionTreeClassifier(class_weight={"high": 3, "low": 1, "mid": 0}, ccp_alpha=0.01),
    DecisionTreeClassifier(missing="surrogate", max_depth=4),
    DecisionTreeClassifier(missing="fractional", max_depth=4),
    DecisionTreeClassifier(cost_matrix=COSTS, max_depth=3, categorical_features=["sky", "size"]),
    DecisionTreeClassifier(pruning=ReducedError(random_state=None)),
    DecisionTreeClassifier(pruning=CostComplexity(cv=3), cost_matrix=COSTS),
    DecisionTreeClassifier(pruning="error_based"),
    ID3Classifier(criterion="gain_ratio", pruning="error_based"),
    C45Classifier(),
    C45Classifier(missing="learn"),
    DecisionTreeRegressor(max_depth=4),
]


def make_bagging(tree, n_estimators=3, **settings):
    bagging_type = BaggingClassifier if is_classifier(tree) else BaggingRegressor
    return bagging_type(tree, n_estimators, **{"random_state": 0, "category_penalty": 0} | settings)


@pytest.mark.slow
@parametrize_with_checks(
    [BaggingClassifier(n_estimators=5), BaggingRegressor(n_estimators=5)],
    expected_failed_checks=lambda _: RESAMPLING_CHECKS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bagging_type", [BaggingClassifier, BaggingRegressor])
def test_the_parameters_match_scikit_learn(bagging_type):
    reference = inspect.signature(getattr(sklearn.ensemble, bagging_type.__name__)).parameters
    assert (
        bagging_type().get_params().items()
        >= {n: each.default for n, each in reference.items()}.items()
    )


@pytest.mark.slow
@pytest.mark.parametrize("scale", [None, 1e-3])
@pytest.mark.parametrize("tree", TREES, ids=str)
@pytest.mark.usefixtures("break_ties_by_feature_order")
def test_a_member_is_the_tree_of_its_bag(tree, scale):
    X, y = make_mixed_dataset(is_classifier(tree))
    weights = None if scale is None else np.random.default_rng(0).integers(0, 4, len(y)) * scale
    model = make_bagging(tree).fit(X, y, weights)
    bag_weights = np.ones(len(y)) if weights is None else weights
    if isinstance(class_weight := getattr(tree, "class_weight", None), dict):
        factors = np.array([class_weight[label] for label in y])
        bag_weights = compute_bootstrap_weights(bag_weights * factors) / np.maximum(factors, 1)
    else:
        bag_weights = compute_bootstrap_weights(bag_weights)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        counts = np.bincount(rows, minlength=len(y))
        single_tree = clone(member).fit(X, y, counts * bag_weights)
        assert export_text(member) == export_text(single_tree)
        assert_allclose(member.tree_.impurity, single_tree.tree_.impurity, atol=1e-9)
        assert_allclose(member.tree_.value, single_tree.tree_.value, atol=1e-9)


@pytest.mark.parametrize("tree", [TREES[0], TREES[3], C45Classifier()], ids=str)
@pytest.mark.parametrize("bootstrap_features", [False, True])
@pytest.mark.usefixtures("break_ties_by_feature_order")
def test_a_member_is_the_tree_of_its_features(tree, bootstrap_features):
    X, y = make_mixed_dataset()
    model = make_bagging(tree, 6, max_features=3, bootstrap_features=bootstrap_features).fit(X, y)
    drawn = model.estimators_features_
    assert {len(each) for each in drawn} == {3}
    assert any(len(set(each)) < 3 for each in drawn) == bootstrap_features
    for member, rows, features in zip(model, model.estimators_samples_, drawn, strict=True):
        X_subset = X.iloc[:, np.unique(features)]
        single_tree = clone(tree).fit(X_subset, y, np.bincount(rows, minlength=len(y)))
        assert export_text(member) == export_text(single_tree)


@pytest.mark.parametrize("tree", [TREES[0], TREES[4], TREES[5], C45Classifier()], ids=str)
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_votes_and_out_of_bag_follow_the_members(tree, voting):
    X, y = make_mixed_dataset()
    model = make_bagging(tree, 5, voting=voting, oob_score=True).fit(X, y)
    if voting == "hard":
        probabilities = np.array(
            [each.predict(X)[:, None] == model.classes_ for each in model], float
        )
    else:
        probabilities = np.array([each.predict_proba(X) for each in model])
    costs = COSTS if tree.cost_matrix and voting == "soft" else 1 - np.eye(3)

    def select_labels(probabilities):
        return model.classes_[(probabilities @ costs).round(12).argmin(axis=1)]

    assert_allclose(model.predict_proba(X), probabilities.mean(axis=0))
    assert_array_equal(model.predict(X), select_labels(probabilities.mean(axis=0)))
    is_out_of_bag = np.array(
        [~np.isin(np.arange(len(y)), rows) for rows in model.estimators_samples_]
    )
    with np.errstate(invalid="ignore"):
        expected = (probabilities * is_out_of_bag[:, :, None]).sum(axis=0) / is_out_of_bag.sum(
            axis=0
        )[:, None]
    assert_allclose(model.oob_decision_function_, expected)
    accuracy = (select_labels(expected) == y)[is_out_of_bag.any(axis=0)].mean()
    assert model.oob_score_ == pytest.approx(accuracy)
    assert model.oob_errors_[-1] == pytest.approx(1 - accuracy)


def test_groups_are_passed_to_the_pruning_splitter():
    X, y = make_mixed_dataset()
    groups = np.arange(len(y)) % 7
    tree = DecisionTreeClassifier(pruning=CostComplexity(cv=GroupKFold(3)))
    model = make_bagging(tree, 1).fit(X, y, groups=groups)
    counts = np.bincount(model.estimators_samples_[0], minlength=len(y))
    assert export_text(model[0]) == export_text(tree.fit(X, y, counts, groups=groups))


def test_the_data_is_presorted_once(monkeypatch):
    sorts, sort = [], tree_trainer.create_learner
    monkeypatch.setattr(
        tree_trainer,
        "create_learner",
        lambda *given, **named: sorts.append(1) or sort(*given, **named),
    )
    monkeypatch.setattr("treefast.tree.learner.create_learner", None)
    make_bagging(DecisionTreeClassifier(pruning=CostComplexity(cv=3)), max_features=2).fit(
        *make_mixed_dataset()
    )
    assert sorts == [1]


def test_a_warm_start_and_threads_change_nothing():
    X, y = make_mixed_dataset(n_rows=3000)
    expected = make_bagging(C45Classifier(), 6, max_features=3, n_jobs=1).fit(X, y)
    model = make_bagging(C45Classifier(), 2, max_features=3, n_jobs=2, warm_start=True).fit(X, y)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=6).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def raise_interrupt(y_true, y_predicted):
    raise KeyboardInterrupt


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize(
    "invalid_params",
    [
        {"oob_score": raise_interrupt},
        {"max_features": 99},
        {"estimator__max_depth": -1},
        {"estimator__cost_matrix": [[1]]},
        {"estimator": DecisionTreeRegressor()},
    ],
    ids=lambda invalid_params: next(iter(invalid_params)),
)
def test_a_failed_fit_changes_nothing(warm_start, invalid_params):
    X, y = make_mixed_dataset()
    model = make_bagging(DecisionTreeClassifier(), oob_score=True, warm_start=warm_start).fit(X, y)
    probabilities = model.predict_proba(X)
    before = dict(vars(model.set_params(n_estimators=6, **invalid_params)))
    with pytest.raises((ValueError, KeyboardInterrupt)):
        model.fit(X, y)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())
    assert len(model.estimators_) == len(model.estimators_samples_) == 3
    assert_array_equal(model.predict_proba(X), probabilities)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(20, criterion="poisson", random_state=0),
        make_bagging(DecisionTreeRegressor(criterion="poisson"), 20),
        make_bagging(DecisionTreeRegressor(criterion="poisson", pruning=CostComplexity(cv=3)), 20),
        make_bagging(DecisionTreeRegressor(criterion="poisson", pruning=ReducedError()), 20),
    ],
    ids=str,
)
def test_a_poisson_bag_of_zeros_predicts_zero(model):
    X, y = np.arange(12.0)[:, None], np.eye(12)[0]
    model.fit(X, y)
    empty = [
        each for each, rows in zip(model, model.estimators_samples_, strict=True) if 0 not in rows
    ]
    assert empty
    assert not any(each.predict(X).any() for each in empty)
    assert np.isfinite([model.predict(X), *(each.predict(X) for each in model)]).all()


def test_extreme_weights_give_valid_predictions():
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 0, 0, 1]
    model = make_bagging(DecisionTreeClassifier(class_weight={0: 0, 1: 1}), 20).fit(X, y)
    assert_array_equal(model.predict(X), 1)
    model = make_bagging(DecisionTreeClassifier(), 20).fit(X, y, [1e308, 1, 1, 1, 1, 1])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_categorical_features_reach_the_trees():
    X = pd.DataFrame({"code": [1, 2, 3] * 20})
    model = make_bagging(DecisionTreeClassifier(max_depth=1), categorical_features=["code"])
    assert model.fit(X, X["code"] == 2).score(X, X["code"] == 2) == 1
