"""Decorators that exclude estimators from a test, each with its reason."""

import pytest

import treefast as tf


def exempt(reason, applies):
    return pytest.mark.exempt(reason=reason, applies=applies)


# Requirements that apply to only some estimators.
tree_models_only = exempt(
    "The baselines share the input handling, but have no splits or nodes.",
    lambda case: case.is_baseline,
)
missing_learners_only = exempt('Requires missing="learn".', lambda case: not case.learns_missing)
binary_splits_only = exempt(
    "Requires binary splits.",
    lambda case: case.family in ("multiway", "baseline"),
)
multiway_splits_only = exempt("Requires multiway splits.", lambda case: case.family != "multiway")
ensembles_only = exempt(
    "The error bounds are calibrated for ensembles.",
    lambda case: case.is_single_tree or case.is_baseline,
)
except_forced_resampling = exempt(
    "AdaBoost.R2 always resamples the rows, and AutoBoosting divides them into folds.",
    lambda case: case.estimator_class is tf.AdaBoostRegressor or case.family == "auto",
)
except_row_counts = exempt(
    "Without a target, each copy of a row is drawn, counted and given a random target separately.",
    lambda case: not case.is_supervised,
)
except_chosen_trees = exempt(
    "AutoBoosting chooses its own tree sizes and category penalty. See test_auto_boosting.py.",
    lambda case: case.family == "auto",
)
except_frequency_weights = exempt(
    "C4.5 treats weights as frequencies: its minimum leaf size is a weight.",
    lambda case: case.estimator_class is tf.C45Classifier,
)
boosters_only = exempt(
    "Only gradient boosters take an offset.",
    lambda case: not (case.is_booster or case.family == "auto"),
)
except_process_duplicates = exempt(
    "The split gain and the loss do not affect forking, interrupts or allocation failures, and an "
    "extra tree runs the code of a decision tree and of the extra trees forests.",
    lambda case: (
        "min_child_weight" in case.variant
        or case.estimator_class is tf.AutoBoostingClassifier
        or (case.is_single_tree and case.has_random_splits)
    ),
)
baselines_only = exempt("The tree models have a stricter test.", lambda case: not case.is_baseline)

# Situations that some estimators cannot encounter.
supervised_only = exempt(
    "There is no target to learn. See test_isolation_forest.py and test_embedding.py.",
    lambda case: not case.is_supervised,
)
classifiers_only = exempt("A regressor has no classes.", lambda case: not case.is_classifier)
regressors_only = exempt(
    "Requires numeric targets.", lambda case: case.is_classifier or not case.is_supervised
)
bagged_only = exempt(
    "Only forests and bagging have out-of-bag estimates.",
    lambda case: case.family not in ("forest", "bagging"),
)
except_random_splits = exempt(
    "Random thresholds halve the rows on average, so the tree is not degenerate.",
    lambda case: case.has_random_splits,
)
sql_exportable_only = exempt(
    "A quantile forest is not a sum of leaf values, so to_sql rejects it.",
    lambda case: case.estimator_class is tf.RandomForestQuantileRegressor,
)
multioutput_only = exempt(
    "Baselines and most boosters support one output.",
    lambda case: not case.supports_multioutput,
)
single_output_only = exempt(
    "Single trees, forests, bagging and the histogram regressor accept multiple outputs.",
    lambda case: case.supports_multioutput,
)


def require_parameter(parameter):
    return exempt(
        f"The estimator has no parameter {parameter}.",
        lambda case: not case.has_parameter(parameter),
    )
