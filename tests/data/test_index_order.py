"""The warning about pandas indexes that hold the same labels in another order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from treefast import (
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
)

X = pd.DataFrame({"x": np.arange(40.0)})
Y = pd.Series(np.arange(40) // 20)


def test_weights_validation_rows_and_scores_are_checked():
    with pytest.warns(UserWarning, match="X and sample_weight"):
        model = DecisionTreeClassifier().fit(X, Y, (Y + 1)[::-1])
    with pytest.warns(UserWarning, match="X and y"):
        model.score(X, Y[::-1])
    with pytest.warns(UserWarning, match="X and y"):
        GradientBoostingRegressor(n_estimators=2).fit(X, Y, X_val=X[::-1], y_val=Y)


@pytest.mark.parametrize(
    "index",
    [
        range(1, 41),
        list(range(40)),
        list("ab" * 20),
        pd.MultiIndex.from_product([range(20), [0, 1]]),
    ],
)
def test_equal_or_unrelated_indexes_do_not_warn(index):
    assert DecisionTreeClassifier().fit(X, Y.set_axis(index)).score(X, Y) == 1


def test_external_estimators_and_regression_scores_are_checked():
    with pytest.warns(UserWarning, match="X and y"):
        BaggingRegressor(LinearRegression(), 2).fit(X[::-1], Y)
    with pytest.warns(UserWarning, match="X and y"):
        DecisionTreeRegressor().fit(X, Y).score(X, Y[::-1])
