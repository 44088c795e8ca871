"""Forests, bagging and boosting."""

from treefast.ensemble.adaboost import AdaBoostClassifier, AdaBoostRegressor
from treefast.ensemble.bagging import BaggingClassifier, BaggingRegressor
from treefast.ensemble.boosting import (
    AutoBoostingClassifier,
    AutoBoostingRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from treefast.ensemble.embedding import RandomTreesEmbedding
from treefast.ensemble.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treefast.ensemble.isolation_forest import IsolationForest
from treefast.ensemble.quantile_forest import RandomForestQuantileRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoBoostingClassifier",
    "AutoBoostingRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "RandomTreesEmbedding",
]
