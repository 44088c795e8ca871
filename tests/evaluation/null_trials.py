"""Simulates the false-positive rates of `compare`: ``python -m tests.evaluation.null_trials``.

The features are equally informative and each model sees one of them, so the null hypothesis holds
and every significant difference is a false positive.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from treefast import DecisionTreeClassifier
from treefast.evaluation import compare


class SingleFeatureTree(ClassifierMixin, BaseEstimator):
    def __init__(self, column, max_depth=None):
        self.column, self.max_depth = column, max_depth

    def fit(self, X, y):
        self.model_ = DecisionTreeClassifier(max_depth=self.max_depth).fit(X[:, [self.column]], y)
        return self

    def predict(self, X):
        return self.model_.predict(X[:, [self.column]])


def simulate_null_comparisons(n_trials, n_rows=200, n_methods=2, max_depth=None, **options):
    random = np.random.default_rng(0)
    methods = [SingleFeatureTree(column, max_depth) for column in range(n_methods)]
    for _ in range(n_trials):
        y = random.integers(2, size=n_rows)
        X = y[:, None] + random.normal(size=(n_rows, n_methods))
        yield compare(methods, X, y, **options)


def compute_false_positive_rate(results):
    return np.mean([any(pair.is_significant for pair in each.pairs) for each in results])


if __name__ == "__main__":
    for n_trials, setting in [
        (1000, {}),
        (1000, {"max_depth": 1}),
        (400, {"n_methods": 5}),
        (400, {"n_repeats": 5}),
    ]:
        for test in "corrected", "paired_t":
            rate = compute_false_positive_rate(
                simulate_null_comparisons(n_trials, test=test, **setting)
            )
            print(n_trials, setting, test, f"{rate:.1%}", flush=True)
