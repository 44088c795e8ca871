"""Held-out error with default settings on raw datasets, against scikit-learn on ordinal codes."""

from statistics import geometric_mean

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.model_selection import RepeatedKFold

import treefast
from bench.datasets import DataSplit
from bench.quality_datasets import DATASETS, load_quality_dataset
from bench.targets import Target, make_metric_ratio

TREE = "Quality: depth-6 tree"
FOREST = "Quality: default forest"
BOOSTER = "Quality: default histogram boosting"
# The class name without its suffix, scikit-learn's module, and the parameters.
MODELS = {
    TREE: ("DecisionTree", sklearn.tree, {"max_depth": 6}),
    FOREST: ("RandomForest", sklearn.ensemble, {"n_jobs": -1}),
    BOOSTER: ("HistGradientBoosting", sklearn.ensemble, {}),
}
FOLD_COUNT = 4
# Cross-validation is repeated until about this many rows have been held out.
HELD_OUT_ROW_COUNTS = {TREE: 20_000, FOREST: 4_000, BOOSTER: 4_000}


ERROR_RATIO = make_metric_ratio("error", "scikit-learn")


def make_target(group, statistic, aggregate, bound):
    description = f"{group}: error relative to scikit-learn's, {statistic}"
    return Target(description, [group], ERROR_RATIO, aggregate, maximum=bound)


TARGETS = [
    make_target(TREE, "geometric mean", geometric_mean, 0.97),
    make_target(TREE, "worst dataset", max, 1.03),
    make_target(FOREST, "geometric mean", geometric_mean, 0.975),
    make_target(FOREST, "worst dataset", max, 1.03),
    make_target(BOOSTER, "geometric mean", geometric_mean, 1),
]


def make_splits(dataset, held_out_row_count):
    X, y, is_regression = load_quality_dataset(dataset)
    repeat_count = max(1, round(held_out_row_count / len(y)))
    folds = RepeatedKFold(n_splits=FOLD_COUNT, n_repeats=repeat_count, random_state=0)
    return [
        DataSplit(X.iloc[train], X.iloc[test], y[train], y[test], is_regression)
        for train, test in folds.split(y)
    ]


def compute_squared_errors(model, split):
    """Each held-out row's squared error, or its Brier score."""
    if split.is_regression:
        return (model.predict(split.X_test) - split.y_test) ** 2
    is_true_class = split.y_test[:, None] == model.classes_
    errors = ((model.predict_proba(split.X_test) - is_true_class) ** 2).sum(axis=1)
    return errors + ~is_true_class.any(axis=1)


def compute_held_out_error(estimator_class, parameters, splits):
    errors = []
    for seed, split in enumerate(splits):
        model = estimator_class(random_state=seed, **parameters)
        errors.append(compute_squared_errors(model.fit(split.X_train, split.y_train), split))
    return float(np.sqrt(np.concatenate(errors).mean()))


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("group", MODELS, ids=["tree", "forest", "booster"])
def test_quality(measure_call, group, dataset, implementation):
    prefix, module, parameters = MODELS[group]
    splits = make_splits(dataset, HELD_OUT_ROW_COUNTS[group])
    if implementation == "treefast":
        module = treefast
    else:
        splits = [split.encoded for split in splits]
    estimator_class = getattr(
        module, prefix + ("Regressor" if splits[0].is_regression else "Classifier")
    )
    measure_call(
        lambda: compute_held_out_error(estimator_class, parameters, splits),
        group,
        dataset,
        implementation,
        rounds=1,
        compute_metrics=lambda error: {"error": error},
    )
