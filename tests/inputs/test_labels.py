"""Labels of any type can be fitted, predicted and scored."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.inputs.exemptions import classifiers_only, multioutput_only

pytestmark = classifiers_only
X = [[0], [1]]
DAYS = [dt.date(2020, 1, 2), dt.date(2020, 1, 1)]
BUILTIN_LABELS = [["yes", "no"], [True, False], [-5, 2**40], [b"b", b"a"]]
TYPED_LABELS = [
    DAYS,
    np.array([3, 1], object),
    np.array(["b", "a"], np.dtypes.StringDType()),
    pd.Series([True, False], dtype="boolean"),
    pd.Series(pd.cut([0.9, 0.1], 2)),
    pd.Series(pd.to_datetime(DAYS)),
    pd.Series(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
    pd.Series(pd.to_datetime(DAYS).to_period("D")),
    pl.Series(["b", "a"], dtype=pl.Enum(["b", "c", "a"])),
]


def test_predictions_keep_the_label_dtype(estimator_case):
    for labels in BUILTIN_LABELS:
        assert_array_equal(
            estimator_case.fit_fully_grown(X, labels).predict(X), np.array(labels), strict=True
        )


@pytest.mark.slow
def test_labels_that_can_be_learned_can_be_scored(estimator_case):
    for labels in BUILTIN_LABELS + TYPED_LABELS:
        model = estimator_case.fit_fully_grown(X, labels)
        assert (model.score(X, labels), model.score(X, labels[::-1])) == (1, 0)
        assert model.score([[0], [0]], labels, [3, 1]) == 0.75
        if hasattr(model, "staged_score"):
            assert list(model.staged_score(X, labels))[-1] == 1


def test_score_rejects_mismatched_labels(estimator_case):
    model = estimator_case.fit_fully_grown(X, ["1", "2"])
    assert model.score(X, ["1", "new"]) == 0.5
    for y, message in ([1, 2], "text"), ([["1", "2"]] * 2, "2 column"), (["1"], "2 and 1"):
        with pytest.raises(ValueError, match=message):
            model.score(X, y)


@multioutput_only
def test_outputs_may_have_different_classes(estimator_case):
    X, y = [[0], [1], [2]], [["a", "x"], ["b", "y"], ["a", "z"]]
    model = estimator_case.fit_fully_grown(X, y)
    assert model.predict(X).tolist() == y
    assert [probabilities.shape for probabilities in model.predict_proba(X)] == [(3, 2), (3, 3)]
    assert model.score(X, [["a", "x"], ["b", "x"], ["b", "z"]]) == 1 / 3
