"""Indexes and sparse columns, which only pandas has."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.inputs.assertions import assert_identical, predict_outputs
from tests.inputs.exemptions import supervised_only

X = pd.DataFrame({"x": np.arange(40.0)})
Y = pd.Series(np.arange(40) // 20)


@supervised_only
def test_a_reordered_index_warns_and_rows_match_by_position(estimator_case):
    with pytest.warns(UserWarning, match="X and y hold the same labels in another order"):
        model = estimator_case().fit(X[::-1], Y)
    assert_identical(model, estimator_case().fit(X[::-1], Y.to_numpy()), X)


def test_sparse_dummies_give_the_model_of_dense_ones(estimator_case):
    random = np.random.default_rng(0)
    codes, numbers = random.integers(20, size=150), random.random(150)
    colors = pd.Categorical(random.choice(["red", "blue"], 150), ["red", "unused", "blue"])
    frame = pd.DataFrame({"code": codes, "x": numbers, "color": colors})
    y, weights = codes % 2 + (numbers > 0.5), random.integers(3, size=150)
    sparse, dense = (pd.get_dummies(frame, columns=["code"], sparse=each) for each in (True, False))
    expected = predict_outputs(estimator_case().fit(dense, y, weights), dense)
    model = estimator_case().fit(sparse, y, weights)
    assert model.feature_names_in_.tolist() == list(dense)
    assert_allclose(predict_outputs(model, sparse.iloc[:, ::-1]), expected, atol=1e-9)
