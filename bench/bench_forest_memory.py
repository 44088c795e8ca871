"""Resident memory of a fitted forest after one prediction, against scikit-learn."""

import pytest
import sklearn.ensemble

import treefast
from bench import datasets, memory
from bench.implementations import make_ensemble
from bench.marks import needs_proc
from bench.targets import Target, make_metric_ratio

GROUP = "Forests: memory of the fitted model"
METRIC = "MB"
LIBRARIES = {"treefast": treefast, "scikit-learn": sklearn.ensemble}
CASES = [
    ("RandomForest", "adult"),
    ("RandomForest", "diamonds"),
    ("RandomForest", "letter"),
    ("ExtraTrees", "bank_marketing"),
    ("ExtraTrees", "california_housing"),
]


TARGETS = [
    Target(
        "A fitted forest's memory relative to scikit-learn's, worst case",
        [GROUP],
        make_metric_ratio(METRIC, "scikit-learn"),
        max,
        maximum=0.5,
    )
]


@needs_proc
@pytest.mark.parametrize("implementation", LIBRARIES)
@pytest.mark.parametrize(("kind", "dataset"), CASES)
def test_forest_memory(measure_call, kind, dataset, implementation):
    split = datasets.load_real(dataset)
    model_input = split if implementation == "treefast" else split.encoded
    estimator = make_ensemble(LIBRARIES[implementation], split, kind, n_estimators=20, n_jobs=1)

    def compute_metrics(measured):
        seconds, n_bytes = measured  # Excludes process startup.
        return {"seconds": seconds, METRIC: n_bytes / 1e6}

    measure_call(
        lambda: memory.measure_model(estimator, model_input.X_train, model_input.y_train),
        GROUP,
        f"{dataset}, {kind}",
        implementation,
        rounds=1,
        compute_metrics=compute_metrics,
    )
