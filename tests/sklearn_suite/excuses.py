"""The failures that do not count: private API, message wording, and declared differences.

Tests that depend on scikit-learn's random draws or its rounding errors are not excused.
"""

from typing import NamedTuple

PRIVATE, WORDING, DECLARED = "private API", "message wording", "declared difference"
ACCEPTED, SILENT = "DID NOT RAISE", "DID NOT WARN"
ASSERTION = "^AssertionError"


class Excuse(NamedTuple):
    """`tests` and `error` are patterns. `declaration` is text from docs/migration.md."""

    category: str
    tests: str
    error: str
    declaration: str = ""


def match_names(names):
    return rf"::test_({'|'.join(names.split())})(\[|$)"


def declare_difference(declaration, error, names):
    return Excuse(DECLARED, match_names(names), error, declaration)


EXCUSES = [
    Excuse(PRIVATE, "", r"has no attribute '_[a-z]"),
    # These pass private objects to an estimator, or call private functions or mocks on one.
    Excuse(
        PRIVATE,
        match_names(
            "custom_loss mse_criterion_object_segfault_smoke_test check_inputs_predict_stages "
            "forest_multioutput_integral_regression_target early_stopping_with_sample_weights "
            "raw_predict_is_called_with_custom_scorer iforest_chunks_works1 iforest_chunks_works2"
        ),
        "",
    ),
    Excuse(PRIVATE, match_names("random_splitter_categorical"), "SPLIT_CATEGORICAL_HASH|int8"),
    declare_difference(
        "Labels that mix numbers and text",
        "Unknown label type",
        "classification_toy estimator adaboost_classifier_sample_weight_error",
    ),
    Excuse(WORDING, "", "Regex pattern did not match"),
    declare_difference("Feature precision", ASSERTION, "almost_constant_feature"),
    declare_difference("Feature precision", ACCEPTED, "big_input"),
    declare_difference(
        "Ties between features",
        ASSERTION,
        "export_text export_text_feature_class_names_array_support",
    ),
    declare_difference(
        "More than 12 categories",
        ASSERTION,
        "random_splitter_high_cardinality_categorical random_categorical_split_unbiased_public_api "
        "random_splitter_categorical_no_empty_child_underfitting",
    ),
    declare_difference(
        "Limits on weights",
        r"min_weight_fraction_leaf=0\.30000000000000004",
        "min_weight_fraction_leaf_on_sparse_input",
    ),
    declare_difference(
        "| Pictures",
        ASSERTION,
        "graphviz_toy graphviz_feature_class_names_array_support plot_tree_entropy plot_tree_gini "
        "plot_tree_fill_colors",
    ),
    declare_difference(
        "A node's children are adjacent",
        "0,1/0,0/0,2/----|randomtreesembedding_0_2",
        "distribution random_trees_embedding_feature_names_out",
    ),
    declare_difference("Shows a progress bar", ASSERTION, "verbose_output more_verbose_output"),
    declare_difference("not joblib's workers", ASSERTION, "backend_respected"),
    declare_difference(
        "Low-weight rows are drawn less often",
        f"{ASSERTION}|{SILENT}",
        "draw_indices_using_sample_weight warning_bootstrap_sample_weight "
        "invalid_sample_weight_max_samples_bootstrap_combinations",
    ),
    declare_difference("another number of outputs", "must still have", "class_weight_errors"),
    declare_difference(
        "The model keeps the iterations up to `best_iteration_`",
        ASSERTION,
        "early_stopping_classification early_stopping_regression warm_start_early_stopping "
        "gradient_boosting_early_stopping gradient_boosting_validation_fraction",
    ),
    declare_difference("A regressor's `tol`", ASSERTION, "early_stopping_default"),
    declare_difference("Rounds without `subsample`", ASSERTION, "warm_start_oob_switch"),
    declare_difference("overflows", SILENT, "sample_weights_infinite"),
    declare_difference(
        "no deprecation warning", SILENT, "friedman_mse_deprecation criterion_param_deprecation"
    ),
    declare_difference(
        "more than 255 categories",
        ACCEPTED,
        "error decision_tree_best_splitter_rejects_categorical_limits "
        "extratrees_high_cardinality_categorical categorical_bad_encoding_errors "
        "dataframe_categorical_errors no_sparse_with_categorical "
        "fit_categorical_with_absolute_error categorical_absolute_error_unsupported "
        "warm_start_with_categorical_features_raises",
    ),
    declare_difference(
        "Infinite feature values",
        ACCEPTED,
        "bagging_regressor_with_missing_inputs bagging_classifier_with_missing_inputs "
        "missing_value_errors predict_sparse_int64_indices_raises",
    ),
    declare_difference(
        "A column of weights",
        ACCEPTED,
        "sample_weight_invalid huge_allocations gradient_boosting_with_init_pipeline",
    ),
    declare_difference(
        "Out-of-bag scores with",
        ACCEPTED,
        "warm_start_with_oob_score_fails classifier_error_oob_score_multiclass_multioutput",
    ),
    declare_difference(
        "a class too small",
        ACCEPTED,
        "single_class_with_sample_weight degenerate_targets early_stopping_stratified "
        "early_stopping_n_classes",
    ),
    declare_difference(
        "`X_val` without early stopping", ACCEPTED, "X_val_raises_with_early_stopping_false"
    ),
]
