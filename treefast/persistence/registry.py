"""The only classes that a file can contain, each with its record name and its fields."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from treefast import baselines, ensemble, pruning, tree
from treefast._param_validation import BOOLEAN, NONE, Constraint, instance_of, one_of
from treefast._tree import Tree
from treefast.ensemble.bags import MAX_DRAWS, Bag, RowSample
from treefast.ensemble.base import BaseBagged
from treefast.ensemble.boosting.curves import N_SUBSETS, Curves
from treefast.ensemble.boosting.stages import Stages
from treefast.ensemble.boosting.start import Constant
from treefast.ensemble.foreign import ConstantMember
from treefast.inspection import OOBImportanceSelector
from treefast.inspection.decision_list import DecisionList
from treefast.persistence import bayes, model_validation, quantile_forest
from treefast.persistence.codecs import (
    BAG_FIELDS,
    FLOAT,
    VECTOR,
    ClassCodec,
    FieldConstraints,
    ModelCheck,
    array_of,
    int_in_range,
    list_of,
    make_estimator_codec,
    make_object_codec,
    make_record_codec,
)
from treefast.persistence.numeric_baselines import NUMERIC_BASELINE_CODECS
from treefast.persistence.schemas import FEATURE_CODEC, SCHEMA_CODEC
from treefast.pruning.table import PruningTable
from treefast.tree.compact import CompactTree

ESTIMATOR = instance_of("an estimator", BaseEstimator)
LINK = one_of("identity", "log", "sorted", "logit", "half_logit", "softmax")
COST_FIELDS = {"cost_matrix_": NONE | array_of(np.float64, 2)}
MAX_FEATURES_FIELDS = {"max_features_": int_in_range(1)}
ENSEMBLE_FIELDS = {
    "estimator_": ESTIMATOR,
    "estimators_": list_of(instance_of("an estimator", BaseEstimator, ConstantMember)),
}
OUTPUT_CONFIG_FIELDS = {"_sklearn_output_config": instance_of("a dict", dict)}
ADABOOST_FIELDS = ENSEMBLE_FIELDS | {"estimator_weights_": VECTOR, "estimator_errors_": VECTOR}
BOOSTED_MODEL_FIELDS = {
    "stages_": instance_of("stages", Stages),
    "requires_offset_": BOOLEAN,
    "tree_parameters_": list_of(instance_of("a dict", dict)),
    "n_trees_per_iteration_": int_in_range(1),
}
BOOSTER_FIELDS = BOOSTED_MODEL_FIELDS | {
    "seed_": int_in_range(),
    "curves_": instance_of("curves", Curves),
    "best_iteration_": int_in_range(1),
    "train_score_": VECTOR,
    "validation_score_": VECTOR,
}
AUTO_BOOSTER_FIELDS = BOOSTED_MODEL_FIELDS | {
    "n_iter_": int_in_range(1),
    "candidates_": list_of(instance_of("a dict", dict)),
    "oof_loss_": FLOAT,
    "oof_score_": FLOAT,
}


def _write_tree(codec: ClassCodec, model: Any) -> dict[str, Any]:
    """Store the compact tree as `tree_`, unless the user has replaced its expanded form."""
    fields = codec.write(model)
    packed = fields.pop("compact_tree_", None)
    if packed and ("tree_" not in fields or _are_trees_equal(fields["tree_"], packed.expand())):
        fields["tree_"] = packed
    return fields


def _are_trees_equal(one: Tree, other: Tree) -> bool:
    parts = "nodes", "value", "branches", "terms"
    return all(getattr(one, name).tobytes() == getattr(other, name).tobytes() for name in parts)


def _make_tree_codec(cls: type, fields: FieldConstraints, **optional: Constraint) -> ClassCodec:
    fitted = {"tree_": instance_of("a tree", Tree, CompactTree), **fields}
    optional["pruning_table_"] = instance_of("a pruning table", PruningTable)
    codec = make_estimator_codec(cls, fitted, model_validation.check_tree, optional)
    return codec._replace(write=lambda model: _write_tree(codec, model))


def _make_bagged_codec(
    cls: type, oob_attribute: str, check: ModelCheck = model_validation.check_bagged
) -> ClassCodec:
    optional = {
        "oob_score_": FLOAT,
        "oob_errors_": VECTOR,
        oob_attribute: array_of(np.float64, 1, 2, 3),
    }
    return make_estimator_codec(cls, ENSEMBLE_FIELDS, check, optional)


def _make_exact_codec(cls: type) -> ClassCodec:
    init = one_of("zero") | instance_of("an estimator", Constant, BaseEstimator)
    fitted = (
        BOOSTER_FIELDS | MAX_FEATURES_FIELDS | {"init_": init, "n_estimators_": int_in_range(1)}
    )
    optional = {"oob_score_": FLOAT, "oob_scores_": VECTOR, "oob_improvement_": VECTOR}
    return make_estimator_codec(cls, fitted, model_validation.check_booster, optional)


def _make_histogram_codec(cls: type) -> ClassCodec:
    fitted = BOOSTER_FIELDS | {"n_iter_": int_in_range(1), "do_early_stopping_": BOOLEAN}
    return make_estimator_codec(cls, fitted, model_validation.check_booster)


CLASS_CODECS: dict[str, ClassCodec] = {
    "DecisionTreeClassifier": _make_tree_codec(
        tree.DecisionTreeClassifier, COST_FIELDS | MAX_FEATURES_FIELDS
    ),
    "DecisionTreeRegressor": _make_tree_codec(
        tree.DecisionTreeRegressor, MAX_FEATURES_FIELDS, leaf_samples_=quantile_forest.LEAF_SAMPLES
    ),
    "ExtraTreeClassifier": _make_tree_codec(
        tree.ExtraTreeClassifier, COST_FIELDS | MAX_FEATURES_FIELDS
    ),
    "ExtraTreeRegressor": _make_tree_codec(tree.ExtraTreeRegressor, MAX_FEATURES_FIELDS),
    "ID3Classifier": _make_tree_codec(tree.ID3Classifier, COST_FIELDS),
    "C45Classifier": _make_tree_codec(tree.C45Classifier, COST_FIELDS),
    "RandomForestClassifier": _make_bagged_codec(
        ensemble.RandomForestClassifier, "oob_decision_function_"
    ),
    "RandomForestRegressor": _make_bagged_codec(ensemble.RandomForestRegressor, "oob_prediction_"),
    "RandomForestQuantileRegressor": _make_bagged_codec(
        ensemble.RandomForestQuantileRegressor, "oob_prediction_", quantile_forest.check_forest
    ),
    "LeafSamples": quantile_forest.LEAF_SAMPLES_CODEC,
    "ExtraTreesClassifier": _make_bagged_codec(
        ensemble.ExtraTreesClassifier, "oob_decision_function_"
    ),
    "ExtraTreesRegressor": _make_bagged_codec(ensemble.ExtraTreesRegressor, "oob_prediction_"),
    "IsolationForest": make_estimator_codec(
        ensemble.IsolationForest,
        ENSEMBLE_FIELDS
        | {"max_samples_": int_in_range(1), "expected_path_length_": FLOAT, "offset_": FLOAT},
        model_validation.check_isolation_forest,
    ),
    "RandomTreesEmbedding": make_estimator_codec(
        ensemble.RandomTreesEmbedding,
        ENSEMBLE_FIELDS,
        model_validation.check_bagged,
        OUTPUT_CONFIG_FIELDS,
    ),
    "BaggingClassifier": _make_bagged_codec(ensemble.BaggingClassifier, "oob_decision_function_"),
    "BaggingRegressor": _make_bagged_codec(ensemble.BaggingRegressor, "oob_prediction_"),
    "AdaBoostClassifier": make_estimator_codec(
        ensemble.AdaBoostClassifier,
        ADABOOST_FIELDS | {"has_weight_": array_of(bool, 1)},
        model_validation.check_adaboost,
    ),
    "AdaBoostRegressor": make_estimator_codec(
        ensemble.AdaBoostRegressor, ADABOOST_FIELDS, model_validation.check_adaboost
    ),
    "GradientBoostingClassifier": _make_exact_codec(ensemble.GradientBoostingClassifier),
    "GradientBoostingRegressor": _make_exact_codec(ensemble.GradientBoostingRegressor),
    "HistGradientBoostingClassifier": _make_histogram_codec(
        ensemble.HistGradientBoostingClassifier
    ),
    "HistGradientBoostingRegressor": _make_histogram_codec(ensemble.HistGradientBoostingRegressor),
    "AutoBoostingClassifier": make_estimator_codec(
        ensemble.AutoBoostingClassifier, AUTO_BOOSTER_FIELDS, model_validation.check_boosted_model
    ),
    "AutoBoostingRegressor": make_estimator_codec(
        ensemble.AutoBoostingRegressor, AUTO_BOOSTER_FIELDS, model_validation.check_boosted_model
    ),
    "OOBImportanceSelector": make_object_codec(
        OOBImportanceSelector,
        {
            "estimator_": instance_of("a forest or a bagging ensemble", BaseBagged),
            "importances_": VECTOR,
            "importances_std_": VECTOR,
            "threshold_": FLOAT,
            "support_": array_of(bool, 1),
            "n_features_in_": int_in_range(1),
        },
        model_validation.check_selector,
        {"feature_names_in_": array_of(object, 1)} | OUTPUT_CONFIG_FIELDS,
    ),
    **NUMERIC_BASELINE_CODECS,
    "NaiveBayesClassifier": bayes.NAIVE_BAYES_CODEC,
    "BayesianNetwork": bayes.NETWORK_CODEC,
    "BayesianNetworkClassifier": bayes.NETWORK_CLASSIFIER_CODEC,
    "RipperClassifier": make_estimator_codec(
        baselines.RipperClassifier,
        {"decision_list_": instance_of("a decision list", DecisionList)},
        model_validation.check_ripper,
    ),
    "DecisionList": make_record_codec(
        DecisionList,
        {
            "n_tests": array_of(np.int64, 1),
            "columns": array_of(np.int64, 1),
            "operators": array_of(np.int64, 1),
            "values": VECTOR,
            "weights": array_of(np.float64, 2),
            "n_rows": array_of(np.int64, 1),
        },
        model_validation.check_decision_list,
    ),
    "CostComplexity": make_object_codec(pruning.CostComplexity),
    "EntropyLoss": make_object_codec(pruning.EntropyLoss),
    "ErrorBased": make_object_codec(pruning.ErrorBased),
    "MDL": make_object_codec(pruning.MDL),
    "Pessimistic": make_object_codec(pruning.Pessimistic),
    "ReducedError": make_object_codec(pruning.ReducedError),
    "Schema": SCHEMA_CODEC,
    "Feature": FEATURE_CODEC,
    "PruningTable": make_record_codec(
        PruningTable,
        {"columns": instance_of("a dict", dict)},
        model_validation.check_pruning_table,
        write=lambda table: {"columns": dict(table)},
        build=lambda columns: PruningTable(columns),
    ),
    "Bag": make_record_codec(
        Bag,
        {
            "n_rows": int_in_range(1, MAX_DRAWS),
            "n_draws": int_in_range(1, MAX_DRAWS),
            "with_replacement": BOOLEAN,
            "eligible": NONE | array_of(np.uint8, 1),
            "seed": int_in_range(),
            "features": NONE | array_of(np.int64, 1),
        },
        model_validation.check_bag,
    ),
    "RowSample": make_record_codec(
        RowSample,
        {
            "rows": array_of(np.int32, 1),
            "seed": int_in_range(),
            "features": NONE | array_of(np.int64, 1),
        },
    ),
    "ConstantMember": make_object_codec(ConstantMember, optional=BAG_FIELDS),
    "ConstantStart": make_record_codec(
        Constant, {"link": LINK, "scores": VECTOR, "classes": NONE | array_of(None, 1)}
    ),
    "Stages": make_record_codec(
        Stages,
        {
            "link": LINK,
            "baseline": VECTOR,
            "trees": list_of(instance_of("a tree", Tree)),
            "rates": list_of(FLOAT),
        },
        model_validation.check_stages,
        write=lambda stages: {
            "link": stages.link,
            "baseline": stages.baseline,
            "trees": list(stages.trees),
            "rates": list(stages.rates),
        },
        build=lambda link, baseline, trees, rates: Stages(link, baseline, (*trees,), (*rates,)),
    ),
    "Curves": make_record_codec(
        Curves,
        {"points": VECTOR, "comparable": VECTOR, "offset": FLOAT | VECTOR},
        write=lambda curves: {
            "points": np.ravel(curves.points),
            "comparable": np.ravel(curves.comparable),
            "offset": curves.offset,
        },
        build=lambda points, comparable, offset: Curves(
            points.reshape(-1, N_SUBSETS).tolist(),
            comparable.reshape(-1, N_SUBSETS).tolist(),
            offset,
        ),
    ),
}
