"""The forests have scikit-learn's interface."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support.estimators import (
    FOREST_TYPES,
    FORESTS,
    get_estimator_name,
    make_noisy_dataset,
    make_weight_check_xfails,
)
from tests.support.out_of_bag_oracle import ignore_missing_oob_scores
from treefast import RandomForestQuantileRegressor

pytestmark = ignore_missing_oob_scores

ADDED_PARAMETERS = {"categorical_features", "category_penalty", "voting", "oblique"}


def get_sklearn_class(forest):
    return getattr(sklearn.ensemble, get_estimator_name(forest))


def get_expected_failures(model):
    reason = "A bootstrap of repeated rows is not a bootstrap of weighted ones."
    return make_weight_check_xfails(reason) if model.bootstrap else {}


@pytest.mark.slow
@parametrize_with_checks(
    [*(each() for each in FORESTS), RandomForestQuantileRegressor(10)],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("forest", FOREST_TYPES, ids=get_estimator_name)
def test_parameters_and_defaults_match_scikit_learn(forest):
    actual, reference = forest().get_params(), get_sklearn_class(forest)().get_params()
    assert reference.keys() <= actual.keys()
    for name in actual.keys() - ADDED_PARAMETERS:
        assert actual[name] == reference[name], name


@pytest.mark.slow
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_fitted_attributes_and_methods_match_scikit_learn(forest, n_outputs):
    X, y = make_noisy_dataset(60)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.column_stack([y > 0] * n_outputs).squeeze()
    options = {"n_estimators": 25, "bootstrap": True, "oob_score": True, "random_state": 0}
    actual, reference = (each(**options).fit(X, y) for each in (forest, get_sklearn_class(forest)))
    for name in dir(reference):
        if name.startswith("_"):
            continue
        if callable(getattr(reference, name)):
            assert hasattr(actual, name), name
        elif name.endswith("_") and not name.startswith("estimator"):
            assert np.shape(getattr(actual, name)) == np.shape(getattr(reference, name)), name
    assert get_estimator_name(type(actual.estimator_)).endswith(get_estimator_name(forest)[-9:])
    assert np.shape(actual.estimators_samples_) == np.shape(reference.estimators_samples_)
    assert list(actual) == actual.estimators_
    assert actual.predict(X).shape == reference.predict(X).shape


def test_held_out_scores_match_scikit_learn(forest):
    X, y = make_noisy_dataset(4000, 6)
    actual, reference = (
        each(n_estimators=30, random_state=0).fit(X[:800], y[:800]).score(X[800:], y[800:])
        for each in (forest, get_sklearn_class(forest))
    )
    assert actual == pytest.approx(reference, abs=0.025)
