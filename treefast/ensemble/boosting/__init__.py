"""Gradient boosting, with exact or histogram split search."""

from treefast.ensemble.boosting.auto.estimators import AutoBoostingClassifier, AutoBoostingRegressor
from treefast.ensemble.boosting.exact import GradientBoostingClassifier, GradientBoostingRegressor
from treefast.ensemble.boosting.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

__all__ = [
    "AutoBoostingClassifier",
    "AutoBoostingRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
]
