"""Charts plot the model's fitted attributes."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import treefast
from tests.support.estimators import make_noisy_dataset
from tests.support.export_cases import SPECIAL_STRINGS

Figure = pytest.importorskip("matplotlib.figure").Figure
X, y = make_noisy_dataset()


def get_curves(plot, model):
    ax = plot(model.fit(X, y), ax=Figure().subplots())
    return {line.get_label().split()[0]: line.get_xydata().T for line in ax.lines}


def test_the_pruning_chart_marks_the_models_size():
    model = treefast.DecisionTreeClassifier(pruning="cv")
    drawn, table = get_curves(treefast.plot_pruning_table, model), model.pruning_table_
    assert_array_equal(drawn["cross-validation"], [table.n_leaves, table.cv_error])
    assert drawn["selected:"][0, 0] == model.get_n_leaves()


def test_the_oob_curve_ends_at_the_score():
    forest = treefast.RandomForestClassifier(20, oob_score=True, random_state=0)
    assert_allclose(
        get_curves(treefast.plot_oob_curve, forest)["out"][:, -1], [20, 1 - forest.oob_score_]
    )


def test_boosting_curves_are_the_models_scores():
    plot = treefast.plot_boosting_curve
    exact = treefast.GradientBoostingRegressor(n_estimators=5, subsample=0.5)
    drawn = get_curves(plot, exact)
    assert_array_equal(drawn["training"][:, 1:], [range(1, 6), exact.train_score_])
    assert_array_equal(drawn["out"][1, 1:], exact.oob_scores_)
    for scoring, sign in ("loss", -1), ("r2", 1):
        model = treefast.HistGradientBoostingRegressor(
            max_iter=5, early_stopping=True, scoring=scoring
        )
        drawn = get_curves(plot, model)
        assert_array_equal(drawn["validation"][1], sign * model.validation_score_)
        assert drawn["best:"][0, 0] == model.validation_score_.argmax()
    adaboost = treefast.AdaBoostClassifier(n_estimators=4)
    assert_array_equal(get_curves(plot, adaboost)["training"][1], adaboost.estimator_errors_)


def test_importances_are_sorted_beside_their_literal_names():
    forest, names = (
        treefast.RandomForestClassifier(5, random_state=0).fit(X, y),
        SPECIAL_STRINGS[2:6],
    )
    result = treefast.oob_permutation_importance(forest, X, y, random_state=0)
    for source, values in (forest, forest.feature_importances_), (result, result.importances_mean):
        ax = Figure().subplots()
        treefast.plot_importances(source, feature_names=names, max_features=3, ax=ax)
        ax.figure.draw_without_rendering()
        bars = zip(ax.patches, ax.get_yticklabels(), strict=True)
        drawn = [(bar.get_width(), label.get_text()) for bar, label in bars]
        assert drawn == sorted(zip(values, names, strict=True), reverse=True)[:3]
        assert "top 3 of 4" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("plot", "model", "hint"),
    [
        (treefast.plot_pruning_table, treefast.DecisionTreeClassifier(), "CostComplexity"),
        (treefast.plot_oob_curve, treefast.RandomForestClassifier(2), "oob_score=True"),
        (treefast.plot_boosting_curve, treefast.HistGradientBoostingRegressor(max_iter=2), "X_val"),
        (treefast.plot_boosting_curve, treefast.DecisionTreeClassifier(), "booster"),
    ],
)
def test_a_missing_attribute_raises_with_a_hint(plot, model, hint):
    with pytest.raises(ValueError, match=hint):
        plot(model.fit(X, y))


def test_importances_take_their_names_from_a_dict_or_from_scikit_learn():
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"age": [1, 1], "dose": [1, 2]}), [0, 1])
    for source in tree, {"age": 0.2, "dose": 0.8}:
        ax = treefast.plot_importances(source, ax=Figure().subplots())
        assert [label.get_text() for label in ax.get_yticklabels()] == ["dose", "age"]
