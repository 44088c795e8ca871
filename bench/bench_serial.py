"""The serial fraction of large workloads, and the speedups that it projects.

Each workload divides its tasks for `n_jobs` threads, but one thread runs them all while a timer
samples how many could have been working. The result does not depend on the machine's core count.
A projection applies Amdahl's law to those samples, and includes any extra work that the division
causes. It is not a measurement: it ignores memory bandwidth, synchronization and unequal tasks.
"""

import time
from functools import cache, partial

import numpy as np
import pytest

import treefast
from bench import datasets
from bench.targets import Target
from treefast._engine.support.thread_pool import sample_parallelism

GROUP = "Serial fraction and projected speedup"
CORE_COUNTS = 8, 64
SAMPLE_SECONDS = 2e-4


def make_fit(estimator_class, n_rows, n_jobs, **parameters):
    split = datasets.load_dataset(n_rows, "gini")
    estimator = estimator_class(n_jobs=n_jobs, random_state=0, **parameters)
    return partial(estimator.fit, split.X_train, split.y_train)


def make_prediction(n_jobs):
    split = datasets.load_dataset(1_000_000, "gini")
    forest = treefast.RandomForestClassifier(50, n_jobs=n_jobs, random_state=0)
    forest.fit(split.X_train[:10_000], split.y_train[:10_000])
    return partial(forest.predict_proba, split.X_train)


# Each workload's factory, which takes `n_jobs`, and the bound on its serial fraction.
WORKLOADS = {
    "forest fit": (
        partial(make_fit, treefast.RandomForestClassifier, 100_000, n_estimators=64),
        0.03,
    ),
    "boosted fit": (
        partial(make_fit, treefast.HistGradientBoostingClassifier, 1_000_000, max_iter=50),
        0.08,
    ),
    "single tree": (partial(make_fit, treefast.DecisionTreeClassifier, 1_000_000), 0.08),
    "batch prediction": (make_prediction, 0.03),
}
TARGETS = [
    Target(
        f"Serial fraction of a large {workload}",
        [GROUP],
        lambda case: case.get_metric("serial fraction"),
        max,
        maximum=bound,
        tag=workload,
    )
    for workload, (_, bound) in WORKLOADS.items()
]


def measure_cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


@cache
def measure_one_thread_seconds(workload):
    return measure_cpu_seconds(WORKLOADS[workload][0](n_jobs=1))


def measure_scaling(call, n_cores, one_thread_seconds):
    counts = np.zeros(n_cores + 1, np.intp)
    seconds = measure_cpu_seconds(partial(sample_parallelism, call, counts, SAMPLE_SECONDS))
    fractions = counts[1:] / counts.sum()  # of the time in which 1, 2, ... cores could be working
    projected_seconds = seconds * (fractions @ (1 / np.arange(1, n_cores + 1)))
    return {
        # Extra work in the tasks must not make the serial part look smaller.
        "serial fraction": float(fractions[0] * max(seconds / one_thread_seconds, 1)),
        "projected speedup": float(one_thread_seconds / projected_seconds),
    }


@pytest.mark.parametrize("n_cores", CORE_COUNTS)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_serial_fraction(measure_call, workload, n_cores):
    call = WORKLOADS[workload][0](n_jobs=n_cores)
    measure_call(
        partial(measure_scaling, call, n_cores, measure_one_thread_seconds(workload)),
        GROUP,
        f"{workload}, {n_cores} cores",
        "treefast",
        rounds=1,
        compute_metrics=dict,
        tags=[workload],
    )
