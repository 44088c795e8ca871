"""The estimators work wherever scikit-learn's do."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support.estimators import (
    ESTIMATORS,
    assert_identical,
    make_noisy_dataset,
    predict_outputs,
    trees_and_forests,
)


@pytest.mark.slow
@parametrize_with_checks([each() for each in ESTIMATORS])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline(estimator):
    X, y = make_noisy_dataset()
    pipeline = make_pipeline(StandardScaler(), estimator(max_depth=3)).fit(X, y)
    assert_array_equal(
        predict_outputs(pipeline, X), predict_outputs(estimator(max_depth=3).fit(X, y), X)
    )


def test_grid_search_on_a_raw_frame(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"color": rng.choice(["red", "blue"], 120), "size": rng.integers(4, size=120)})
    y = ((X["color"] == "red") & (X["size"] > 1)).astype(int)
    search = GridSearchCV(estimator(), {"max_depth": [1, 2]}, cv=3).fit(X, y)
    assert (search.best_params_, search.best_score_) == ({"max_depth": 2}, 1)


@trees_and_forests
def test_a_clone_keeps_the_parameters_and_is_unfitted(estimator):
    X, y = make_noisy_dataset()
    model = estimator(max_depth=3, categorical_features=[False] * 4).fit(X, y > 0)
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        copy.predict(X)
    assert_identical(copy.fit(X, y > 0), model)


@trees_and_forests
def test_weights_are_routed_as_metadata(estimator):
    X, y = make_noisy_dataset()
    weights = np.random.default_rng(0).random(len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            estimator().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        )
        assert set(model.get_metadata_routing().fit.requests) - {"groups"} == {"sample_weight"}
        result = cross_validate(
            model, X, y, cv=KFold(2), params={"w": weights}, return_estimator=True
        )
    assert_identical(result["estimator"][0], estimator().fit(X[100:], y[100:], weights[100:]))
