"""NaN, None, pd.NA and pd.NaT all mean a missing value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.inputs.assertions import (
    LIBRARIES,
    assert_equivalent,
    assert_identical,
    assert_predicts,
    assert_same_outputs,
    get_tree_estimators,
    make_column_frame,
    predict_outputs,
)
from tests.inputs.exemptions import missing_learners_only, supervised_only
from tests.support.estimators import make_noisy_dataset
from treefast.baselines import RoteClassifier

MARKERS = [np.nan, None, pd.NA, pd.NaT]
VALUE_BY_KIND = {"number": 1.0, "text": "a", "boolean": True, "instant": pd.Timestamp("2020-01-01")}
parametrize_kind = pytest.mark.parametrize(
    "values", [[1.0, 2.0], ["a", "b"]], ids=["numbers", "text"]
)


@pytest.mark.slow
@parametrize_kind
def test_every_marker_means_missing(estimator_case, values):
    y, reference_X = [0, 1, 0, 1, 2], make_column_frame([*values, *values, None])
    expected = estimator_case.fit_fully_grown(reference_X, y)
    for marker in MARKERS:
        X = make_column_frame([*values, *values, marker], object)
        model = estimator_case.fit_fully_grown(X, y)
        assert_identical(model, expected, X, reference_X)
        assert_same_outputs(model, make_column_frame([marker], object), make_column_frame([None]))
    if estimator_case.learns_missing and estimator_case.is_supervised:
        assert_predicts(
            expected, make_column_frame([*values, *MARKERS], object), [0, 1, 2, 2, 2, 2]
        )


@pytest.mark.slow
@pytest.mark.parametrize("kind", VALUE_BY_KIND)
def test_single_none_is_missing_in_every_library(estimator_case, kind):
    X = make_column_frame([VALUE_BY_KIND[kind], VALUE_BY_KIND[kind], None])
    model = estimator_case.fit_fully_grown(X, [0, 0, 1])
    for library in LIBRARIES.values():
        assert_same_outputs(model, library({"x": [None]}), X[2:])


@missing_learners_only
@pytest.mark.parametrize("kind", VALUE_BY_KIND)
@supervised_only
def test_constant_feature_is_split_on_missingness(estimator_case, kind):
    X = pd.DataFrame({"empty": [None] * 3, "x": [VALUE_BY_KIND[kind], VALUE_BY_KIND[kind], None]})
    model = estimator_case.fit_fully_grown(X, [0, 0, 1])
    assert_predicts(model, X, [0, 0, 1])
    assert_array_equal(get_tree_estimators(model)[0].feature_importances_, [0, 1])
    assert_array_equal(getattr(model, "feature_importances_", [0, 1]), [0, 1])


def test_all_missing_feature_is_ignored(estimator_case):
    X, y = make_noisy_dataset()
    missing_columns = {"a": np.nan, "b": None, "c": pd.Categorical([None] * len(y))}
    wider = pd.DataFrame(X).rename(columns=str).assign(**missing_columns)
    model = estimator_case().fit(wider, y)
    assert_same_outputs(model, wider.assign(b="new", c="new"), wider)
    # It matches entire rows, and a number does not match a missing value.
    if estimator_case.estimator_class is not RoteClassifier:
        assert_same_outputs(model, wider.assign(a=1.0), wider)
    assert not any(member.feature_importances_[4:].any() for member in get_tree_estimators(model))
    # Features are sampled from all the columns, and a neural model has an input for each.
    is_sampled = estimator_case.samples_features or estimator_case.family == "auto"
    if not (is_sampled or estimator_case.has_parameter("shuffle")):
        assert_equivalent(model, estimator_case().fit(X, y), wider, X)
    assert np.isfinite(
        predict_outputs(estimator_case().fit(wider[list(missing_columns)], y), wider)
    ).all()


@missing_learners_only
@parametrize_kind
@pytest.mark.parametrize(("weights", "expected"), [(None, 0), ([1, 1, 5], 1)])
@supervised_only
def test_missing_value_unseen_in_training_goes_to_the_heavier_child(
    estimator_case, values, weights, expected
):
    model = estimator_case.fit_fully_grown(
        make_column_frame([values[0], *values]), [0, 0, 1], weights
    )
    assert_predicts(model, make_column_frame([None]), [expected])
