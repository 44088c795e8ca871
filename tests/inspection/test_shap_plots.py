"""shap's plots show categories, missing values and times."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from treefast import DecisionTreeClassifier, DecisionTreeRegressor, shap_values
from treefast.inspection import TreeExplainer

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")

X = pd.DataFrame(
    {
        "town": ["Ayr", "Bath", None] * 20,
        "day": pd.date_range("2023-04-11", periods=60).where(np.arange(60) != 1),
        "wait": pd.to_timedelta(90 + np.arange(60) % 7, "min"),
    }
)


@pytest.fixture
def plots():
    yield pytest.importorskip("shap", reason="shap is not installed").plots
    plt.close("all")


@pytest.fixture
def result(plots):
    return shap_values(DecisionTreeRegressor().fit(X, np.arange(60) % 3 + np.arange(60) / 30), X)


def test_a_scatter_plot_has_a_tick_for_missing_categories(plots, result):
    axes = plots.scatter(result.to_shap()[:, "town"], show=False)
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert ticks == {"Ayr": 0, "Bath": 1, "missing": 2}
    assert np.isfinite(axes.collections[0].get_offsets()).all(axis=1).sum() == 60
    assert np.isnan(result.data[2, 0])


def test_a_waterfall_plot_shows_times(plots, result):
    plots.waterfall(result.to_shap()[0], show=False)
    labels = {label.get_text() for label in plt.gcf().axes[0].get_yticklabels()}
    assert {"2023-04-11 = day", "1:30:00 = wait", "Ayr = town"} <= labels


def test_a_scatter_plot_of_dates_keeps_a_numeric_axis(plots, result):
    explanation = result.to_shap()
    axes = plots.scatter(explanation[:, "day"], color=explanation[:, "town"], show=False)
    assert len(axes.get_xticks()) < 15


def test_a_bar_plot_accepts_times(plots, result):
    assert len(plots.bar(result.to_shap()[1], show=False).patches) == 3


def test_an_explainer_result_can_be_indexed_by_class_and_feature(plots):
    explainer = TreeExplainer(DecisionTreeClassifier().fit(X, list("pqq") * 20), X[:9])
    plots.waterfall(explainer(X)[0, :, "q"], show=False)
    assert "Ayr = town" in {label.get_text() for label in plt.gcf().axes[0].get_yticklabels()}
    interactions = explainer(X, interactions=True)[:, :, :, 1]
    assert interactions.shape == (60, 3, 3)
    np.testing.assert_array_equal(interactions.values, explainer.shap_interaction_values(X)[..., 1])
