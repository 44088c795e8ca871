"""Out-of-bag predictions and scores."""

import numpy as np
import pytest

from tests.inputs.exemptions import bagged_only, classifiers_only
from tests.support.datasets import make_problem
from tests.support.estimators import make_noisy_dataset
from tests.support.out_of_bag_oracle import (
    assert_oob_matches_oracle,
    get_oob_predictions,
    ignore_missing_oob_scores,
)
from treefast import DecisionTreeClassifier

pytestmark = [bagged_only, ignore_missing_oob_scores]
SCORED = {"bootstrap": True, "oob_score": True}


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, "zero", "fractional"])
def test_score_is_weighted_and_excludes_rows_that_are_never_out_of_bag(estimator_case, weights):
    columns = ["real", ("number", 6), ("category", 20), "real"]
    problem = make_problem(
        "gini", 0, 300, columns, missing_fraction=0.1, weights=weights, n_classes=3
    )
    model = estimator_case(
        n_estimators=6,
        **SCORED,
        **{"max_depth": 5} if estimator_case.has_parameter("max_depth") else {},
    )
    X, y, weights = problem.to_frame(), problem.y[:, 0], weights and problem.weights
    assert_oob_matches_oracle(model.fit(X, y, weights), problem)
    expected, predictions = model.oob_score_, get_oob_predictions(model)
    # Rounding can change the label of a row whose two best classes are tied.
    best = np.sort(predictions.reshape(len(y), -1))[:, -2:]
    has_ties = best.shape[1] == 2 and np.isclose(*best.T, rtol=1e-14, atol=0).any()
    for scale in 1e-15, 3, 1e300:
        model.fit(X, y, problem.weights * scale)
        np.testing.assert_allclose(get_oob_predictions(model), predictions, atol=1e-12)
        assert model.oob_score_ == pytest.approx(expected, abs=0.01 if has_ties else 1e-9)


def test_score_is_nan_if_no_row_is_out_of_bag(estimator_case):
    with pytest.warns(UserWarning, match="out of bag"):
        model = estimator_case(**SCORED).fit([[0]], [1])
    assert np.isnan([model.oob_score_, *model.oob_errors_, *get_oob_predictions(model).flat]).all()


@classifiers_only
def test_rare_rows_get_estimates_under_balanced_weights(estimator_case):
    X, _ = make_noisy_dataset(1000)
    y = X[:, 0] > np.quantile(X[:, 0], 0.99)
    balanced = {"class_weight": "balanced"}
    if estimator_case.family == "bagging":
        balanced = {"estimator": DecisionTreeClassifier(**balanced)}
    positive = (
        estimator_case(n_estimators=25, **SCORED, **balanced).fit(X, y).oob_decision_function_[:, 1]
    )
    assert np.isfinite(positive).all()
    assert positive[y].mean() > 10 * positive[~y].mean()
