"""Exact decision trees with a Cython engine and scikit-learn's interface."""

from treefast.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
)
from treefast.export import (
    export_graphviz,
    export_text,
    plot_boosting_curve,
    plot_importances,
    plot_oob_curve,
    plot_pruning_table,
    plot_tree,
    to_onnx,
    to_sklearn,
    to_sql,
)
from treefast.inspection import (
    OOBImportanceSelector,
    extract_rules,
    oob_permutation_importance,
    shap_values,
)
from treefast.persistence import load, save
from treefast.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)

__version__ = "0.4.0"
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "ID3Classifier",
    "OOBImportanceSelector",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "export_graphviz",
    "export_text",
    "extract_rules",
    "load",
    "oob_permutation_importance",
    "plot_boosting_curve",
    "plot_importances",
    "plot_oob_curve",
    "plot_pruning_table",
    "plot_tree",
    "save",
    "shap_values",
    "to_onnx",
    "to_sklearn",
    "to_sql",
]
