"""File size and load time of a saved forest against scikit-learn's pickle."""

import multiprocessing
import pickle
import sys
from functools import cache, partial
from time import perf_counter

import numpy as np
import pytest
import sklearn.ensemble

import treefast
from bench import datasets
from bench.implementations import make_ensemble
from bench.targets import Target, make_metric_ratio, make_speedup_metric

LOAD = "Files: load a forest in a new process"
FIRST_ROW = "Files: load a forest in a new process and predict one row"
RELOAD = "Files: load a forest repeatedly in the process that fitted it"
METRIC = "MB"
N_TREES = 20
ROUNDS = 3
LIBRARIES = {"treefast": treefast, "scikit-learn": sklearn.ensemble}
CASES = [
    ("RandomForest", "adult"),
    ("RandomForest", "california_housing"),
    ("RandomForest", "diamonds"),
    ("RandomForest", "letter"),
    ("ExtraTrees", "bank_marketing"),
    ("ExtraTrees", "california_housing"),
]


TARGETS = [
    Target(
        "A forest's file relative to scikit-learn's pickle, worst case",
        [LOAD],
        make_metric_ratio(METRIC, "scikit-learn"),
        max,
        maximum=1 / 3,
    ),
    *(
        Target(
            f"{group}: speedup over scikit-learn, worst case",
            [group],
            make_speedup_metric("scikit-learn"),
            min,
            minimum=1,
        )
        for group in (LOAD, FIRST_ROW, RELOAD)
    ),
]

pytestmark = [
    pytest.mark.parametrize("implementation", LIBRARIES),
    pytest.mark.parametrize(("kind", "dataset"), CASES),
]


def load_pickle(path):
    with path.open("rb") as file:
        return pickle.load(file)


def time_load(load, path, row):
    """Return the seconds to load, and the seconds to load and predict `row`."""
    start = perf_counter()
    model = load(path)
    loaded = perf_counter()
    model.predict(row)
    return loaded - start, perf_counter() - start


def time_in_new_processes(*arguments):
    """Return the minimum times over `ROUNDS` new processes with the libraries preloaded."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with context.Pool(1, maxtasksperchild=1) as pool:
        return np.min([pool.apply(time_load, arguments) for _ in range(ROUNDS)], axis=0)


@cache
def save_forest(directory, kind, dataset, implementation):
    """Fit and save a forest. Return the load function, the path and a test row."""
    split, path = datasets.load_real(dataset), directory / f"{kind}-{dataset}-{implementation}"
    model_input = split if implementation == "treefast" else split.encoded
    model = make_ensemble(LIBRARIES[implementation], split, kind, n_estimators=N_TREES, n_jobs=-1)
    model.fit(model_input.X_train, model_input.y_train).set_params(n_jobs=1)
    if implementation == "treefast":
        treefast.save(model, path)
    else:
        path.write_bytes(pickle.dumps(model, pickle.HIGHEST_PROTOCOL))
    return (
        treefast.load if implementation == "treefast" else load_pickle,
        path,
        model_input.X_test[:1],
    )


@pytest.mark.skipif(sys.platform == "win32", reason="forks its processes")
@pytest.mark.parametrize("group", [LOAD, FIRST_ROW])
def test_load(measure_call, tmp_path_factory, kind, dataset, implementation, group):
    load, path, row = save_forest(tmp_path_factory.getbasetemp(), kind, dataset, implementation)

    def compute_metrics(seconds):
        if group == FIRST_ROW:
            return {"seconds": seconds[1]}
        return {"seconds": seconds[0], METRIC: path.stat().st_size / 1e6}

    run = partial(time_in_new_processes, load, path, row)
    measure_call(
        run, group, f"{dataset}, {kind}", implementation, rounds=1, compute_metrics=compute_metrics
    )


def test_load_again(measure_call, tmp_path_factory, kind, dataset, implementation):
    """Reusing freed memory causes no page faults, which favors the larger model."""
    load, path, _ = save_forest(tmp_path_factory.getbasetemp(), kind, dataset, implementation)
    measure_call(partial(load, path), RELOAD, f"{dataset}, {kind}", implementation, rounds=5)
