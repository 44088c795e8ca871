"""Thread counts, worker failures, portable kernels and interrupts."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.ensemble.boosting.boosters import (
    assert_same_model,
    make_booster,
    make_mixed_data,
    make_numeric_data,
    parametrize_search,
    predict_raw,
)
from tests.ensemble.boosting.scenarios import check_interruption, compute_models_digest
from tests.support.fork_runner import run_forked
from tests.support.subprocess_runner import needs_linux, run_python
from treefast._engine.support.thread_pool import ThreadPool
from treefast.ensemble.boosting.learners import ExactRoundLearner, HistogramRoundLearner

SCENARIOS = "tests.ensemble.boosting.scenarios"
SAMPLING_OPTIONS = {
    "subsample": 0.7,
    "max_features": 0.6,
    "n_iter_no_change": 9,
    "max_leaf_nodes": 20,
}


def assert_independent_of_n_jobs(model, X, y, weights):
    expected = type(model)(**model.get_params() | {"n_jobs": 1}).fit(X, y, weights)
    for n_jobs in (2, 3, 7):
        assert_same_model(model.set_params(n_jobs=n_jobs).fit(X, y, weights), expected)
        assert_array_equal(model.curves_.points, expected.curves_.points)


@pytest.mark.slow
@parametrize_search
@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("squared_error", {}),
        ("log_loss", SAMPLING_OPTIONS),
        ("multiclass", SAMPLING_OPTIONS),
        ("huber", SAMPLING_OPTIONS),
    ],
)
def test_n_jobs_never_changes_a_model(search, loss, options):
    X, y, weights = make_mixed_data(loss, 41_000, 300)
    model = make_booster(search, loss, 2, max_depth=6, **options)
    assert_independent_of_n_jobs(model, X, y, weights**20 if options else None)


@pytest.mark.slow
@parametrize_search
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1000, 300), (4500, 130), (100, 3000)])
def test_n_jobs_never_changes_a_model_of_a_wide_matrix(search, n_rows, n_columns):
    data = make_numeric_data("multiclass", n_rows, n_columns, n_values=40)
    assert_independent_of_n_jobs(make_booster(search, "multiclass", 1), *data)


@pytest.mark.slow
@pytest.mark.parametrize("max_leaf_nodes", [None, 2, 9, 300])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"monotonic_cst": [1, -1] + [0] * 38, "interaction_cst": "pairwise"},
        {"max_features": 0.5},
    ],
)
def test_nodes_expanded_in_batches_give_the_tree_of_one_thread(max_leaf_nodes, options):
    X, y, weights = make_numeric_data("log_loss", 8000, 40)
    X[:, 2:8] = np.random.default_rng(0).integers([4000] * 5 + [300], size=(8000, 6))
    model = make_booster(
        "histogram",
        "log_loss",
        2,
        max_depth=12,
        max_leaf_nodes=max_leaf_nodes,
        categorical_features=list(range(2, 8)),
        category_penalty=0.5,
        **options,
    )
    assert_independent_of_n_jobs(model, X, y, weights**20)


@pytest.mark.parametrize(
    ("search", "learner"), [("exact", ExactRoundLearner), ("histogram", HistogramRoundLearner)]
)
def test_a_failure_in_a_worker_thread_reaches_the_caller(search, learner, monkeypatch):
    X, y, _ = make_numeric_data("multiclass", 12_000)
    model = make_booster(search, "multiclass", n_jobs=3).fit(X, y)
    expected, grow, has_failed = predict_raw(model, X), learner._grow_tree, threading.Event()

    def fail_in_worker(self, output, seed, worker):
        if worker:
            has_failed.set()
            raise MemoryError("in a worker")
        has_failed.wait(10)
        return grow(self, output, seed, worker)

    monkeypatch.setattr(learner, "_grow_tree", fail_in_worker)
    with pytest.raises(MemoryError, match="in a worker"):
        model.fit(X, y[::-1])
    assert_array_equal(predict_raw(model, X), expected)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_thread_pool_runs_each_task_once(size):
    with ThreadPool(size) as thread_pool:
        for n_tasks in np.random.default_rng(0).integers(20, size=300):
            done = []
            thread_pool.for_each(lambda task, worker, done=done: done.append(task), n_tasks)
            assert sorted(done) == list(range(n_tasks))


@pytest.mark.slow
@needs_linux
def test_the_portable_loops_give_the_same_bits():
    script = f"import {SCENARIOS} as s; print(s.compute_models_digest())"
    portable = run_python("-c", script, TREEFAST_PORTABLE="1")
    assert portable.stdout.strip() == compute_models_digest()


@pytest.mark.slow
@needs_linux
@parametrize_search
def test_ctrl_c_while_each_thread_grows_a_large_tree_of_its_own(search):
    run_forked(check_interruption, search)
