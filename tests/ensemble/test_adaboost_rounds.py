"""AdaBoost with extreme weights and learning rates, unusual base estimators, and threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from tests.support.datasets import make_problem
from tests.support.estimators import (
    ADABOOSTS,
    assert_identical,
    get_estimator_name,
    make_noisy_dataset,
    predict_outputs,
)
from treefast import AdaBoostClassifier, AdaBoostRegressor, C45Classifier, DecisionTreeClassifier


@pytest.fixture(params=ADABOOSTS, ids=get_estimator_name)
def adaboost(request):
    return request.param


def test_a_class_with_zero_weight_is_excluded():
    X, y = make_noisy_dataset(600)
    model = AdaBoostClassifier().fit(X, y, y != 1)
    expected = AdaBoostClassifier().fit(X[y != 1], y[y != 1])
    assert_allclose(model.estimator_weights_, expected.estimator_weights_)
    assert_allclose(model.predict_proba(X), np.insert(expected.predict_proba(X), 1, 0, axis=1))


def test_a_member_that_counts_rows_reads_an_integer_weight_as_repeats():
    X, y = make_noisy_dataset(300)
    X, counts = X.round(1), np.random.default_rng(0).integers(1, 4, size=300)
    model = AdaBoostClassifier(C45Classifier(max_depth=2, min_samples_leaf=30), n_estimators=8)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X)
    assert_allclose(model.fit(X, y, counts).predict_proba(X), expected)


def test_a_tiny_sample_weight_is_not_clipped():
    model = AdaBoostClassifier(n_estimators=1).fit([[0], [1], [1]], [0, 1, 0], [1, 1, 1e-30])
    assert model.estimator_errors_[0] / 5e-31 == pytest.approx(1)


def test_a_perfect_first_member_ends_the_boosting(adaboost):
    X, y = [["no"], ["yes"]] * 20, [0, 1] * 20
    model = adaboost().fit(X, y)
    assert model.estimator_weights_.tolist() == [1, 0, 0, 0]
    assert model.estimator_errors_.tolist() == [0, 1, 1, 1]
    assert [each.tolist() for each in model.staged_predict(X)] == [y]
    assert len(model.fit(X, [7] * 40)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("n_rounds", "rate"), [(3000, 1), (300, 5), (20, 1e6), (20, 1e-90)])
def test_nothing_overflows(adaboost, n_rounds, rate):
    X, y = make_noisy_dataset(60)
    model = adaboost(n_estimators=n_rounds, learning_rate=rate).fit(X, y)
    assert np.isfinite(model.estimator_weights_).all()
    assert np.isfinite(predict_outputs(model, X)).all()
    if rate == 1 and is_classifier(model):
        assert len(model) == n_rounds


@pytest.mark.slow
@pytest.mark.parametrize("depth", [1, 9])
def test_n_jobs_never_changes_a_model(adaboost, depth):
    columns = ["real", ("number", 7), ("category", 40), ("number", 2000), ("ordered", 5)] * 2
    problem = make_problem(
        "gini", 0, 30_000, columns, missing_fraction=0.05, weights="fractional", n_classes=3
    )
    X, y = problem.to_frame(), problem.y[:, 0]
    tree = adaboost()._template.set_params(max_depth=depth)
    one, three = (adaboost(tree, n_jobs=n).fit(X, y, problem.weights) for n in (1, 3))
    assert_identical(one, three)
    assert_array_equal(predict_outputs(one, X), predict_outputs(three, X))
    assert_array_equal(one.predict(X), list(three.staged_predict(X))[-1])


def test_verbose_counts_the_rounds(adaboost, capsys):
    adaboost().fit(*make_noisy_dataset())
    assert capsys.readouterr() == ("", "")
    adaboost(verbose=1).fit(*make_noisy_dataset())
    assert "4/4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0}, "learning_rate"),
        ({"estimator": DecisionTreeClassifier(max_depth=0)}, "max_depth"),
        ({"estimator": AdaBoostRegressor()}, "cannot boost"),
        ({"estimator": KNeighborsClassifier()}, "takes no sample_weight"),
        ({"estimator": DummyClassifier(strategy="constant", constant=1)}, "worse than random"),
    ],
)
def test_a_failed_fit_keeps_the_previous_model(options, message):
    X, y = make_noisy_dataset()
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected)
