"""Every tree model predicts lazily on Dask collections."""

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import treefast
from tests.inputs.estimator_cases import ALL_CASES
from tests.large_data.cases import TARGETS, divide_table, make_table

TABLE = make_table(300)
X = TABLE.drop(columns=TARGETS)
BOUNDARIES = [0, 0, 1, 200, 200, 300]
METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"
TREE_CASES = [
    case
    for case in ALL_CASES
    if hasattr(case(), "predict") and not (case.is_baseline or case.variant)
]


@pytest.fixture(autouse=True)
def use_one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.slow
@pytest.mark.parametrize("case", TREE_CASES, ids=str)
def test_frames_and_arrays(case):
    y, array = TABLE.label if case.is_classifier else TABLE.number, X.iloc[:, :4].to_numpy()
    lazy_array = dask.array.from_array(array, ((0, 1, 299), (3, 1)))
    for eager, lazy in (X, divide_table(X, BOUNDARIES)), (array, lazy_array):
        model = case().fit(eager, y)
        for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
            result = method(lazy)
            assert dask.is_dask_collection(result)
            assert_array_equal(result.compute(), method(eager))


def test_a_frame_keeps_its_index_and_names_the_classes():
    model = treefast.DecisionTreeClassifier(max_depth=3).fit(X, TABLE.label)
    frame = divide_table(X.set_axis(X.index * 2), BOUNDARIES)
    expected = model.predict_proba(X)
    lazy = model.predict_proba(frame)
    model.fit(X, TABLE.flag)
    result = lazy.compute()
    assert result.columns.tolist() == ["high", "low", "mid"]
    assert_array_equal(result.index, X.index * 2)
    assert_array_equal(result, expected)


def test_offsets_quantiles_and_several_outputs():
    frame = divide_table(X.assign(exposure=TABLE.exposure), BOUNDARIES)
    booster = treefast.HistGradientBoostingRegressor(max_iter=2)
    booster.fit(X, TABLE[["number", "amount"]], offset=TABLE.exposure)
    expected = booster.predict(X, offset=TABLE.exposure)
    assert_array_equal(booster.predict(frame, offset=frame.exposure).compute(), expected)
    forest = treefast.RandomForestQuantileRegressor(3).fit(X, TABLE.number)
    assert_array_equal(forest.predict(frame, [0.1, 0.9]).compute(), forest.predict(X, [0.1, 0.9]))
    tree = treefast.DecisionTreeClassifier(max_depth=2).fit(X, np.c_[TABLE.few, TABLE.flag])
    for lazy, expected in zip(tree.predict_proba(frame), tree.predict_proba(X), strict=True):
        assert_array_equal(lazy.compute(), expected)


def test_an_array_and_a_frame_cannot_be_mixed_in_x_and_offset():
    frame = divide_table(TABLE[["real"]], BOUNDARIES)
    model = treefast.HistGradientBoostingRegressor(max_iter=1).fit(TABLE[["real"]], TABLE.number)
    for lazy, offset in (frame, frame.real.values), (frame.values, frame.real):
        with pytest.raises(TypeError, match="must both be Dask arrays"):
            model.predict(lazy, offset=offset)


def test_errors_are_raised_before_any_computation():
    frame = divide_table(X, BOUNDARIES)
    with pytest.raises(NotFittedError):
        treefast.DecisionTreeRegressor().predict(frame)
    with pytest.raises(ValueError, match="X lacks 1 column"):
        treefast.DecisionTreeRegressor().fit(X, TABLE.number).predict(frame.drop(columns="few"))
