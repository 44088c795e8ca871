"""The chart of partial dependence draws the computed values, with the user's text as it is."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from treefast import DecisionTreeClassifier, DecisionTreeRegressor
from treefast.export.visualization.dependence_chart import plot_partial_dependence
from treefast.inspection.dependence import partial_dependence

MARKUP = r"$\oops{$"
ROWS = np.arange(60)
X = pd.DataFrame(
    {
        MARKUP: np.array([MARKUP, "_b", "c"])[ROWS % 3],
        "day": pd.date_range("2020-01-01", periods=60, tz="Asia/Tokyo"),
        "wait": pd.to_timedelta(ROWS % 7, "h"),
    }
)
Y = ROWS % 3 + ROWS // 20 + ROWS % 7 / 7


def plot(model, features, X=X, **arguments):
    return plot_partial_dependence(model, X, features, ax=Figure().subplots(), **arguments)


def test_lines_on_dates():
    model = DecisionTreeRegressor().fit(X, Y)
    expected = partial_dependence(model, X, "day", kind="both")
    *curves, average = plot(model, "day", pl.from_pandas(X), kind="both", subsample=None).lines
    assert_array_equal(average.get_xdata(), expected.grid_values[0])
    assert_allclose(average.get_ydata(), expected.average[0])
    assert_allclose([curve.get_ydata() for curve in curves], expected.individual[0], atol=1e-12)
    assert len(plot(model, "day", kind="individual", subsample=7).lines) == 7


@pytest.mark.slow
def test_bars_of_each_class_with_literal_text():
    model = DecisionTreeClassifier().fit(X, X[MARKUP])
    ax = plot(model, MARKUP)
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert_allclose([bar.get_height() for bar in ax.patches], np.eye(3).ravel())
    for texts in ax.get_xticklabels(), ax.get_legend().get_texts():
        assert [text.get_text() for text in texts] == [MARKUP, "_b", "c"]
    assert ax.get_xlabel() == MARKUP


def test_either_of_two_classes():
    model = DecisionTreeClassifier().fit(X, np.where(Y > 2, "yes", "no"))
    first, second = plot(model, "wait", target="no"), plot(model, "wait")
    assert_allclose(first.lines[0].get_ydata() + second.lines[0].get_ydata(), 1)
    assert (first.get_ylabel(), second.get_ylabel()) == ("probability of no", "probability of yes")
    assert first.get_xlabel() == "wait (hours)"
    assert_allclose(first.lines[0].get_xdata(), range(7))


def test_map_of_two_features():
    model = DecisionTreeRegressor().fit(X, Y)
    [mesh] = plot(model, ["day", MARKUP]).collections
    assert_allclose(mesh.get_array().T, partial_dependence(model, X, ["day", MARKUP]).average[0])


@pytest.mark.parametrize(
    ("features", "arguments", "message"),
    [
        ([0, 1, 2], {}, "one feature, or two"),
        ([0, 1], {"kind": "both"}, "kind='both'"),
        ([0, 1], {}, "Pass target"),
        (0, {"target": 7}, r"target must be one of \[0, 1, 2\]"),
    ],
)
def test_bad_arguments_are_named(features, arguments, message):
    with pytest.raises(ValueError, match=message):
        plot(DecisionTreeClassifier().fit(X, ROWS % 3), features, **arguments)
