"""Feature values and targets keep their full precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.inputs.assertions import (
    assert_predicts,
    assert_same_outputs,
    count_leaves,
    get_tree_estimators,
)
from tests.inputs.exemptions import (
    except_chosen_trees,
    regressors_only,
    supervised_only,
    tree_models_only,
)
from tests.support.estimators import make_noisy_dataset

STEPS = np.arange(10)
FEATURES = {
    "past float32": 16_777_216.0 + STEPS,
    "epoch seconds": 1_700_000_000 + STEPS,
    "tiny": 1e-12 * STEPS,
    "adjacent values": 1 + np.finfo(float).eps * STEPS,
    "float32 adjacent values": (1 + np.finfo(np.float32).eps * STEPS).astype(np.float32),
    "subnormal": 5e-324 * (STEPS - 5),
    "huge": np.array([-1.7e308, -1.5e308, 1.5e308, 1.7e308]),
    "infinite": np.array([-np.inf, -1.5e308, 0, 1.5e308, np.inf]),
    "only infinite": np.array([-np.inf, np.inf]),
}
TARGET_STEPS = [(1e10, 1), (0, 1e-13), (1, 1e-13), (1e140, 1e140), (0, 1e149), (0, 1e-200)]


@pytest.mark.slow
@tree_models_only
@pytest.mark.parametrize("name", FEATURES)
@except_chosen_trees
@supervised_only
def test_separable_values_are_separated(estimator_case, name):
    values = FEATURES[name]
    for repeats in 1, 40:
        X, y = np.tile(values, repeats)[:, None], np.tile(np.arange(len(values)) % 2, repeats)
        model = estimator_case.fit_fully_grown(X, y)
        assert_predicts(model, X, y)
        for member in get_tree_estimators(model):
            thresholds = np.sort(member.tree_.threshold[member.tree_.n_children > 0])
            assert (values[:-1] <= thresholds).all()
            assert (thresholds < values[1:]).all()


@pytest.mark.parametrize(
    ("start", "step"), [(2.0**24, 1), (1.7e9, 1), (2**62, 1), (0, 1e-12), (0, 1e-200)]
)
@supervised_only
def test_close_values_are_separated(estimator_case, start, step):
    X = (start + step * STEPS)[:, None]
    y = (STEPS > 3) * 1 if estimator_case.is_baseline else STEPS % 2
    assert_predicts(estimator_case.fit_fully_grown(X, y), X, y)


@tree_models_only
@supervised_only
def test_infinity_is_not_missing(estimator_case):
    X, y = [[0], [np.inf], [-np.inf], [np.nan]], [0, 1, 2, 3]
    model = estimator_case.fit_fully_grown(X, y)
    if estimator_case.learns_missing:
        assert_predicts(model, X, y)
    else:
        assert len(set(model.apply(X[:3]))) == 3


def test_negative_zero_is_zero(estimator_case):
    for repeats in 1, 100:
        model = estimator_case.fit_fully_grown([[-0.0], [0.0]] * repeats, [0, 1] * repeats)
        assert count_leaves(model) <= {1}
        assert_same_outputs(model, [[0.0]], [[-0.0]])
    assert_same_outputs(
        estimator_case.fit_fully_grown([[-1.0], [0.0], [1.0]], [0, 1, 2]), [[0.0]], [[-0.0]]
    )


@regressors_only
@pytest.mark.parametrize(("base", "step"), TARGET_STEPS)
@except_chosen_trees
def test_a_small_step_in_the_target_is_found(estimator_case, base, step):
    X = np.arange(400)[:, None] % 10 + 16_777_216
    y = base + step * (X[:, 0] > 16_777_219)
    predicted = (
        estimator_case(
            **estimator_case.get_size_parameters(60) if estimator_case.is_booster else {}
        )
        .fit(X, y)
        .predict(X)
    )
    if estimator_case.is_single_tree or estimator_case.family == "adaboost":
        assert_array_equal(predicted, y)
    assert_allclose(predicted, y, rtol=0, atol=step / 100)


@regressors_only
def test_a_constant_target_gives_one_leaf(estimator_case):
    X, _ = make_noisy_dataset()
    model = estimator_case().fit(X, np.full(len(X), 0.1), np.abs(X[:, 0]))
    assert count_leaves(model) == {1}
    is_a_sum = not (estimator_case.is_single_tree or estimator_case.family == "adaboost")
    assert_allclose(model.predict(X), 0.1, rtol=1e-15 if is_a_sum else 0)
