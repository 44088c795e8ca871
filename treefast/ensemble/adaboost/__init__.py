"""AdaBoost of any estimator: SAMME to classify, and R2 to regress."""

from treefast.ensemble.adaboost.classifier import AdaBoostClassifier
from treefast.ensemble.adaboost.regressor import AdaBoostRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor"]
