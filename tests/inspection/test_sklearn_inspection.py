"""scikit-learn's partial dependence and permutation importance accept every estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.inspection import partial_dependence, permutation_importance

import treefast
from tests.support.estimators import predict_outputs

NAMES = [name for name in treefast.__all__ if name.endswith(("Classifier", "Regressor"))]
SMALL = {"n_estimators": 4, "max_iter": 4, "learning_rate": 0.5, "random_state": 0}


def make_dataset(form):
    """The first two columns matter, the second being a category, and the last is constant."""
    rng = np.random.default_rng(0)
    size, codes = rng.normal(size=120), rng.integers(3, size=120)
    y = (size > 0).astype(int) + (codes == 1)
    size[::15] = np.nan
    if form == "array":
        return np.column_stack([size, codes, np.ones(120)]), y
    kind = pd.Series(np.array(["a", "b", "c"])[codes], dtype=form)
    return pd.DataFrame({"size": size, "kind": kind, "day": pd.Timestamp("2020-01-01")}), y


def predict_mean_with_value(model, X, column, value):
    changed = X.copy()
    if isinstance(X, np.ndarray):
        changed[:, column] = value
    else:
        changed[X.columns[column]] = value
    return np.atleast_1d(predict_outputs(model, changed).mean(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["array", "str", "category"])
@pytest.mark.parametrize("name", NAMES)
def test_both_tools_agree_with_predictions(name, form):
    X, y = make_dataset(form)
    model = getattr(treefast, name)(categorical_features=[1] if form == "array" else "from_dtype")
    model.set_params(**{key: SMALL[key] for key in SMALL.keys() & model.get_params()}).fit(X, y)
    for column in 0, 1:
        result = partial_dependence(model, X, [column], categorical_features=[1], grid_resolution=3)
        expected = [
            predict_mean_with_value(model, X, column, value) for value in result["grid_values"][0]
        ]
        assert np.isfinite(expected).all()
        assert_allclose(result["average"].T, expected)
    scoring = "neg_brier_score" if is_classifier(model) else "r2"
    result = permutation_importance(model, X, y, scoring=scoring, n_repeats=1, random_state=0)
    assert result.importances_mean[:2].min() > 0
    assert result.importances_mean[2] == 0


def test_text_with_missing_values_uses_custom_values():
    X, y = make_dataset("str")
    X.loc[::7, "kind"] = None
    model = treefast.C45Classifier().fit(X, y)
    grid = {"kind": ["a", "b"]}
    result = partial_dependence(
        model, X, ["kind"], categorical_features=["kind"], custom_values=grid
    )
    assert_allclose(
        result["average"].T, [predict_mean_with_value(model, X, 1, category) for category in "ab"]
    )
