"""An invalid parameter raises an error that names it, and leaves the estimator unchanged."""

import numpy as np
import pandas as pd
import pytest

from tests.inputs.assertions import assert_fit_rejected, assert_identical
from tests.inputs.exemptions import except_frequency_weights, require_parameter, tree_models_only
from treefast import IsolationForest

X = pd.DataFrame({"size": [1.0, 2.0, 3.0], "color": ["r", "g", "b"]})
Y = [0, 1, 0]
# Every parameter of every estimator is also tested with each of INVALID_VALUES.
BAD_PARAMETERS = {
    "criterion": ["best", None],
    "splitter": ["worst"],
    "max_depth": [0, -1, 2.5, "3"],
    "min_samples_split": [1, 0.0, 1.5],
    "min_samples_leaf": [0, -1, "2", np.nan],
    "min_weight_fraction_leaf": [-0.1, 0.6, np.nan],
    "max_features": [0, 0.0, 1.5, "auto"],
    "max_leaf_nodes": [1, 2.0],
    "min_impurity_decrease": [-1, np.nan],
    "random_state": [-1, "seed"],
    "n_jobs": [0, 1.5],
    "monotonic_cst": [[1], "up", {"color": 1}],
    "categorical_features": [["absent"], [7], "all"],
    "categorical_split": ["multiway", None],
    "min_impurity_split": [-1, np.nan],
    "min_gain": [-1, np.nan],
    "missing": ["drop", None],
    "max_surrogates": [-1, 1.5],
    "n_estimators": [0, 2.5, None],
    "max_samples": [0, 0.0, -1, np.nan, np.inf, "half", 2**31, 1e30],
    "bootstrap": ["yes", None],
    "oob_score": ["accuracy", None],
    "warm_start": ["yes"],
    "verbose": [-1, "loud"],
    "category_penalty": [-1, np.nan, None],
    "voting": ["majority", None],
    "oblique": [-1, 0.5, "yes"],
    "ccp_alpha": [-1, np.nan],
    "class_weight": ["even", {0: -1}, {0: 0, 1: 0}, [{0: 1}] * 2],
    "learning_rate": [np.nan],
    "subsample": [0],
    "tweedie_power": [0.5, 2.5, None],
    "quantile": [1, [], [0.9, 0.1], [0.5, 0.5], [0.5, 1], [[0.1, 0.9]]],
    "validation_fraction": [1.0],
    "interaction_cst": [[[7]], [["absent"]], [0, 1], np.array(1)],
    "contamination": [0, 0.6, None],
    "sparse_output": ["yes"],
    "prune_fraction": [1],
}
INVALID_VALUES = [-1, "nonsense", np.nan, object()]
VALID_EXCEPTIONS = {("n_jobs", -1), ("class_name", "nonsense")}
LIMITS = [
    *["max_depth", "max_leaf_nodes", "max_surrogates", "n_jobs"],
    *["min_samples_leaf", "min_samples_split"],
]


@pytest.mark.slow
def test_parameters_out_of_range(estimator_case):
    model = estimator_case().fit(X, Y)
    for name, valid in model.get_params(deep=False).items():
        invalid_values = [each for each in INVALID_VALUES if (name, each) not in VALID_EXCEPTIONS]
        for value in BAD_PARAMETERS.get(name, []) + invalid_values:
            if (name, value, type(model)) == ("max_samples", 2**31, IsolationForest):
                continue  # As in scikit-learn, it warns and takes all the rows.
            assert_fit_rejected(model.set_params(**{name: value}), (X, Y), name)
        model.set_params(**{name: valid})


@require_parameter("min_samples_leaf")
@except_frequency_weights
def test_min_samples_leaf_fraction_must_be_below_one(estimator_case):
    assert_fit_rejected(estimator_case(min_samples_leaf=1.0), (X, Y), "min_samples_leaf")


@pytest.mark.slow
@tree_models_only
def test_large_limits_do_not_overflow(estimator_case):
    for name in filter(estimator_case.has_parameter, LIMITS):
        expected = estimator_case.fit_fully_grown(X, Y, **{name: 10_000})
        outputs = expected.predict(X) if estimator_case.is_supervised else expected.apply(X)[:, 0]
        assert (len(set(outputs)) == 1) == name.startswith("min")
        for limit in 2**31, 2**63, 10**30:
            assert_identical(estimator_case.fit_fully_grown(X, Y, **{name: limit}), expected, X)
