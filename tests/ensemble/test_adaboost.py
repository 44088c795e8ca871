"""AdaBoost against the textbook, scikit-learn, and a plain loop over public methods."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_class_weight_classifiers, parametrize_with_checks

from tests.support.estimators import (
    ADABOOSTS,
    get_estimator_name,
    make_noisy_dataset,
    make_weight_check_xfails,
)
from treefast import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)
from treefast.ensemble.adaboost._aggregation import compute_weighted_medians
from treefast.ensemble.adaboost._sample_weights import count_draws


class MinimumErrorStump(ClassifierMixin, BaseEstimator):
    """The textbook's member, for labels of -1 and 1. The lowest threshold wins a tie."""

    def fit(self, X, y, sample_weight):
        x, self.weights_ = X[:, 0], sample_weight
        _, self.threshold_, self.below_ = min(
            (
                round(sample_weight[np.where(x < threshold, label, -label) != y].sum(), 12),
                threshold,
                label,
            )
            for threshold in x[:-1] + 0.5
            for label in (1, -1)
        )
        return self

    def predict(self, X):
        return np.where(X[:, 0] < self.threshold_, self.below_, -self.below_)


@pytest.mark.parametrize("stump", [MinimumErrorStump(), None], ids=["minimum error", "default"])
def test_li_hangs_example(stump):
    """Statistical Learning Methods, example 8.1. Its alpha is half of SAMME's."""
    X, y = np.arange(10.0)[:, None], np.array([1, 1, 1, -1, -1, -1, 1, 1, 1, -1])
    model = AdaBoostClassifier(stump, n_estimators=4).fit(X, y)
    thresholds = [each.threshold_ if stump else each.tree_.threshold[0] for each in model]
    assert thresholds[:3] == [2.5, 8.5, 5.5]
    assert [each.predict(X)[0] for each in model][:3] == [1, 1, -1]
    assert_allclose(model.estimator_errors_[:3], [3 / 10, 3 / 14, 2 / 11])
    assert_allclose(model.estimator_weights_[:3] / 2, [0.4236489, 0.6496415, 0.7520387], 1e-6)
    assert [(each != y).sum() for each in model.staged_predict(X)][:3] == [3, 3, 0]
    if stump:
        published = [0.125, 0.125, 0.125, 0.102, 0.102, 0.102, 0.065, 0.065, 0.065, 0.125]
        assert_allclose(model[3].weights_, published, atol=5e-4)


def assert_same_boosting(actual, reference, X, y):
    assert len(actual) == len(reference) > 1
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        if hasattr(reference, name):
            assert_allclose(
                getattr(actual, name), getattr(reference, name), 1e-8, 1e-12, err_msg=name
            )
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(reference, name):
            assert_allclose(getattr(actual, name)(X), getattr(reference, name)(X), 1e-8, 1e-10)
        if hasattr(reference, staged := f"staged_{name}"):
            assert_allclose(
                *(list(getattr(m, staged)(X)) for m in (actual, reference)), 1e-8, 1e-10
            )
    assert_allclose(list(actual.staged_score(X, y)), list(reference.staged_score(X, y)))


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("depth", "rate", "is_weighted"),
    # The small nodes of a deep tree have tied splits, unless the weights are uneven.
    [(1, 1.0, False), (1, 0.3, True), (3, 1.2, False), (3, 1.0, True), (8, 0.5, True)],
)
def test_classifier_matches_scikit_learn(depth, rate, n_classes, is_weighted):
    X, y = make_noisy_dataset(3000, 5)
    X, y = X.astype(np.float32), y.clip(0, n_classes - 1)
    weights = np.random.default_rng(0).random(2000) if is_weighted else None
    actual, reference = (
        ensembles(tree(max_depth=depth, min_samples_leaf=40), n_estimators=12, learning_rate=rate)
        for ensembles, tree in [
            (AdaBoostClassifier, DecisionTreeClassifier),
            (sklearn.ensemble.AdaBoostClassifier, sklearn.tree.DecisionTreeClassifier),
        ]
    )
    for model in (actual, reference):
        model.set_params(random_state=0).fit(X[:2000], y[:2000], weights)
    assert_same_boosting(actual, reference, X, y)


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_regressor_matches_scikit_learn(loss, is_weighted):
    X, y = make_noisy_dataset(3000, 5)
    X, y = X.astype(np.float32), y + X[:, 1]
    weights = np.random.default_rng(0).random(2000) if is_weighted else None
    actual, reference = (
        each(n_estimators=12, learning_rate=0.7, loss=loss, random_state=3)
        for each in (AdaBoostRegressor, sklearn.ensemble.AdaBoostRegressor)
    )
    for model in (actual, reference):
        model.fit(X[:2000], y[:2000], weights)
    assert_same_boosting(actual, reference, X, y)


@pytest.mark.parametrize(
    ("name", "member", "convert"),
    [
        ("AdaBoostClassifier", GaussianNB(), np.asarray),
        ("AdaBoostClassifier", LogisticRegression(), csr_matrix),
        ("AdaBoostClassifier", sklearn.tree.ExtraTreeClassifier(max_depth=2), np.asarray),
        ("AdaBoostRegressor", LinearRegression(), np.asarray),
    ],
)
def test_other_estimators_are_boosted_as_scikit_learn_does(name, member, convert):
    X, y = make_noisy_dataset(400)
    actual, reference = (
        each(member, n_estimators=6, random_state=0).fit(convert(X), y)
        for each in (
            {get_estimator_name(each): each for each in ADABOOSTS}[name],
            getattr(sklearn.ensemble, name),
        )
    )
    assert_same_boosting(actual, reference, convert(X), y)


def make_mixed_frame(n_rows=600):
    X, y = make_noisy_dataset(n_rows)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": "c" + X[:, 3].round().astype(str)})
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.1), y


@pytest.mark.parametrize(
    "tree",
    [
        DecisionTreeClassifier(max_depth=1),
        DecisionTreeClassifier(max_depth=2, missing="surrogate"),
        DecisionTreeClassifier(max_depth=2, missing="fractional"),
        DecisionTreeClassifier(max_depth=2, class_weight={0: 1.5}),
        DecisionTreeClassifier(max_depth=2, cost_matrix=[[0, 1, 1], [1.3, 0, 1], [1, 1, 0]]),
        DecisionTreeClassifier(max_depth=9, pruning="pessimistic"),
        ID3Classifier(max_depth=2),
        C45Classifier(),
    ],
    ids=str,
)
def test_shared_presorting_gives_the_same_trees_as_fit(tree):
    X, y = make_mixed_frame()
    model = AdaBoostClassifier(tree, n_estimators=5).fit(X, y)
    weights, votes = np.ones(len(y)), np.zeros((len(y), 3))
    for member, estimator_weight in zip(model, model.estimator_weights_, strict=True):
        predictions = clone(tree).fit(X, y, weights).predict(X)
        assert_array_equal(member.predict(X), predictions)
        error = np.average(predictions != y, weights=weights)
        assert estimator_weight == pytest.approx(np.log(2 * (1 - error) / error))
        votes[np.arange(len(y)), predictions] += estimator_weight
        weights *= np.exp(estimator_weight * (predictions != y))
        weights /= weights.mean()
    assert_array_equal(model.predict(X), votes.argmax(axis=1))


def compute_median_by_sorting(predictions, weights):
    order = predictions.argsort(axis=0)
    indexes = (2 * weights[order].cumsum(axis=0) >= weights.sum()).argmax(axis=0)
    return np.sort(predictions, axis=0)[indexes, np.arange(predictions.shape[1])]


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 1},
        {"max_depth": 4, "criterion": "absolute_error"},
        {"max_depth": 3, "criterion": "poisson"},
        {"max_depth": 3, "missing": "fractional"},
        {"pruning": "cv"},
        {},
    ],
    ids=str,
)
def test_the_regressor_predicts_its_members_weighted_median(options):
    X, y = make_mixed_frame()
    model = AdaBoostRegressor(DecisionTreeRegressor(**options), n_estimators=9, random_state=0)
    predictions = np.array([member.predict(X) for member in model.fit(X, y)])
    expected = compute_median_by_sorting(predictions, model.estimator_weights_[: len(model)])
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("n_members", [1, 2, 7, 200])
def test_weighted_medians_of_extreme_values(n_members):
    rng = np.random.default_rng(0)
    values = [-np.inf, -1.7e308, -5e-324, 0, 5e-324, 1, np.nextafter(1, 2), 1.7e308, np.inf]
    predictions, weights = rng.choice(values, (n_members, 301)), rng.integers(1, 4, n_members) * 1.0
    assert_array_equal(
        compute_weighted_medians(predictions, weights),
        compute_median_by_sorting(predictions, weights),
    )


@pytest.mark.parametrize("n_rows", [1, 2, 1000])
def test_count_draws_matches_searchsorted(n_rows):
    rng = np.random.default_rng(0)
    weights = 10 ** rng.uniform(-30, 0, n_rows) * (np.arange(n_rows) % 3 == 0)
    fractions, ends = np.append(rng.random(5000), [0, np.nextafter(1, 0)]), weights.cumsum()
    rows = ends.searchsorted(fractions * ends[-1], side="right")
    assert_array_equal(count_draws(weights, fractions), np.bincount(rows, minlength=n_rows))


def test_external_estimator_gets_the_frame_matched_by_column_name():
    X, y = make_mixed_frame()
    X = X.dropna()
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["c"]))
    model = AdaBoostRegressor(make_pipeline(encoder, LinearRegression()), n_estimators=3)
    model.fit(X, y[X.index])
    assert_array_equal(model.predict(X[["c", "b", "a"]].assign(extra=1)), model.predict(X))


def get_expected_failures(model):
    if isinstance(model, AdaBoostRegressor):
        reason = "Drawing from repeated rows is not drawing from weighted ones."
        return make_weight_check_xfails(reason)
    return {}


def test_the_default_classifier_passes_the_check_on_class_weight():
    check_class_weight_classifiers("AdaBoostClassifier", AdaBoostClassifier())


def test_class_weight_multiplies_the_weights_of_the_first_round():
    X, y = make_noisy_dataset()
    expected = AdaBoostClassifier(n_estimators=8).fit(X, y, np.where(y == 0, 50, 1))
    model = AdaBoostClassifier(n_estimators=8, class_weight={0: 50}).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.slow
@parametrize_with_checks(
    [each() for each in ADABOOSTS], expected_failed_checks=get_expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "adaboost", [AdaBoostClassifier, AdaBoostRegressor], ids=get_estimator_name
)
def test_parameters_attributes_and_methods_match_scikit_learn(adaboost):
    X, y = make_noisy_dataset()
    X = pd.DataFrame(X, columns=list("abcd"))
    actual, reference = (
        adaboost().fit(X, y),
        getattr(sklearn.ensemble, get_estimator_name(adaboost))().fit(X, y),
    )
    assert reference.get_params().items() <= actual.get_params().items()
    assert actual.estimator_.max_depth == reference.estimator_.max_depth
    public = {name for name in dir(reference) if not name.startswith("_")} - {"estimator_params"}
    assert public <= set(dir(actual))
