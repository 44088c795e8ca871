"""Stub classifiers whose predictions are given in X."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class ColumnClassifier(ClassifierMixin, BaseEstimator):
    """Predicts one column of X."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.column]


def make_column_classifiers(n_models=2):
    return {"abcdefgh"[column]: ColumnClassifier(column).fit() for column in range(n_models)}


def make_paired_rows(only_a, only_b, both, neither):
    """Return X and y with these counts of rows misclassified by stubs "a" and "b"."""
    X = np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], [only_a, only_b, both, neither], axis=0)
    return X, np.zeros(len(X), int)
