"""An identifier feature barely increases an ensemble's error."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.inputs.exemptions import ensembles_only, except_chosen_trees, supervised_only

pytestmark = [ensembles_only, supervised_only]
N_TRAINING_ROWS = 10_000


@cache
def make_dataset():
    """Return X, y, and two identifier columns: one with repeats and one unique."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2 * N_TRAINING_ROWS, 5)), columns=list("abcde"))
    y = (X.a + X.b * X.c + np.sin(2 * X.d) + rng.normal(size=len(X))).to_numpy()
    ids = rng.integers(10_000, size=len(X)), rng.permutation(len(X))
    return X, y, *map(pd.Categorical, ids)


def compute_test_error(model, X, y):
    """The error rate or the mean squared error, after training on the first rows."""
    predicted = model.fit(X[:N_TRAINING_ROWS], y[:N_TRAINING_ROWS]).predict(X[N_TRAINING_ROWS:])
    return np.mean((predicted - y[N_TRAINING_ROWS:]) ** 2)


def make_model(estimator_case, **parameters):
    rate = {"learning_rate": 0.3} if estimator_case.is_booster else {}
    return estimator_case(**estimator_case.get_size_parameters(15) | rate | parameters)


@pytest.mark.slow
@except_chosen_trees
def test_id_feature_barely_increases_error_unless_penalty_is_zero(estimator_case):
    X, y, repeated_ids, unique_ids = make_dataset()
    y = (y > 0) * 1 if estimator_case.is_classifier else y
    limit = (1.05 if estimator_case.family == "forest" else 1.03) * compute_test_error(
        make_model(estimator_case), X, y
    )
    for ids in repeated_ids, unique_ids:
        assert compute_test_error(make_model(estimator_case), X.assign(id=ids), y) < limit
    unpenalized = make_model(estimator_case, category_penalty=0)
    error = compute_test_error(unpenalized, X.assign(id=repeated_ids), y)
    # Random subsets of IDs are rarely selected, even with no penalty.
    if not estimator_case.has_random_splits:
        assert error > 1.05 * limit
        assert np.argmax(getattr(unpenalized, "feature_importances_", np.arange(6))) == 5


def test_informative_high_cardinality_feature_is_used(estimator_case):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=2 * N_TRAINING_ROWS)
    X = pd.DataFrame({"shop": pd.Categorical(codes), "noise": rng.normal(size=len(codes))})
    model = (
        estimator_case(max_features=None)
        if estimator_case.family == "forest"
        else make_model(estimator_case)
    )
    assert compute_test_error(model, X, rng.integers(2, size=300)[codes]) < 0.01
