"""Parallel searches match serial ones, and joblib workers do not oversubscribe the cores."""

import os
import threading
from contextlib import contextmanager
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from threadpoolctl import threadpool_info

import treefast
from tests.parity.raw_frames import FOLDS, MODELS, fit_folds, make_frame, make_target, take_rows
from tests.support.subprocess_runner import needs_linux
from treefast import _parallel
from treefast._engine.support import thread_pool
from treefast.baselines import KNeighborsClassifier, MLPClassifier

N_CORES = 4
LARGE_X = np.random.default_rng(0).integers(9, size=(70_000, 20)).astype(np.float32)
LARGE_Y = LARGE_X[:, 0] > 4
THREADED = [
    treefast.DecisionTreeClassifier(max_depth=2),
    treefast.RandomForestClassifier(4, max_depth=2),
    treefast.AdaBoostClassifier(n_estimators=1),
    treefast.GradientBoostingClassifier(n_estimators=1),
    treefast.HistGradientBoostingClassifier(max_iter=1),
]
parametrize_backend = pytest.mark.parametrize("backend", ["loky", "threading"])


@pytest.fixture(scope="module", autouse=True)
def _shut_down_workers():
    """The executor's manager threads would make a later test's fork unsafe."""
    yield
    get_reusable_executor(reuse=True).shutdown(wait=True)


@contextmanager
def use_two_workers(backend):
    """Give loky's workers the thread limit that they would get on `N_CORES` cores."""
    environment = {"OMP_NUM_THREADS": str(N_CORES // 2)} if backend == "loky" else {}
    with mock.patch.dict(os.environ, environment), joblib.parallel_config(backend, n_jobs=2):
        yield


class ThreadCounter(ClassifierMixin, BaseEstimator):
    """Records the maximum thread count of a call, with the core count mocked as `N_CORES`."""

    lock = threading.Lock()  # The patches are global.

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        with self.lock, record_started_threads() as thread_indices:
            clone(self.model).fit(X, y).predict(X)
        self.n_threads_ = 1 + max(thread_indices, default=0)
        self.n_blas_threads_ = count_blas_threads() if "n_jobs" not in vars(self.model) else None
        return self

    def score(self, X, y):
        return 0


@contextmanager
def record_started_threads():
    """Yield a list of the indices of started threads, which count from 1 in each pool."""
    start, thread_indices = thread_pool._native_thread.start_new_thread, []

    def start_and_record(function, arguments):
        thread_indices.append(arguments[0])
        return start(function, arguments)

    with (
        mock.patch.object(thread_pool._native_thread, "start_new_thread", start_and_record),
        mock.patch.object(_parallel, "_count_usable_cores", return_value=N_CORES),
    ):
        yield thread_indices


def count_blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def fit_thread_counters(model, X=LARGE_X, y=LARGE_Y):
    results = cross_validate(ThreadCounter(model), X, y, cv=FOLDS, return_estimator=True)
    return results["estimator"]


def count_threads(model, n_jobs):
    return {each.n_threads_ for each in fit_thread_counters(clone(model).set_params(n_jobs=n_jobs))}


@pytest.fixture(autouse=True)
def _clear_thread_limits(monkeypatch):
    for library in "OMP", "OPENBLAS", "MKL":
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)


@pytest.mark.slow
@parametrize_backend
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_parallel_scores_are_those_of_a_loop(backend, library):
    X = make_frame(library)

    def score_by_loop(model):
        y = make_target(model)
        return [fit.score(take_rows(X, test), y[test]) for fit, test in fit_folds(model, X, y)]

    with use_two_workers(backend):
        for model in MODELS:
            assert_allclose(
                cross_val_score(model, X, make_target(model), cv=FOLDS), score_by_loop(model)
            )
        model = treefast.RandomForestRegressor(4, random_state=0, n_jobs=-1)
        search = GridSearchCV(model, {"max_depth": [1, 3]}, cv=FOLDS).fit(X, make_target(model))
    means = [np.mean(score_by_loop(clone(model).set_params(max_depth=each))) for each in (1, 3)]
    assert_allclose(search.cv_results_["mean_test_score"], means)
    assert search.best_params_ == {"max_depth": 3}


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [None, -1])
@pytest.mark.parametrize("model", THREADED, ids=lambda model: type(model).__name__)
def test_worker_respects_its_core_limit(model, n_jobs):
    assert count_threads(model, n_jobs) == {N_CORES}
    with use_two_workers("loky"):
        assert count_threads(model, n_jobs) == {N_CORES // 2}
    with use_two_workers("threading"):
        assert count_threads(model, n_jobs) == {1}


@parametrize_backend
def test_explicit_n_jobs_is_respected_in_a_worker(backend):
    with use_two_workers(backend):
        assert count_threads(THREADED[0], 3) == {3}


def test_threads_do_not_each_take_the_limit_of_their_process(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert count_threads(THREADED[0], None) == {3}
    assert count_threads(THREADED[0], -1) == {N_CORES}
    with use_two_workers("threading"):
        assert count_threads(THREADED[0], None) == {1}


@pytest.mark.parametrize("model", THREADED, ids=lambda model: type(model).__name__)
def test_the_default_follows_parallel_config(model):
    with joblib.parallel_config(n_jobs=1):
        assert count_threads(model, None) == {1}


@pytest.mark.parametrize(
    ("config", "n_jobs", "expected"),
    [
        ({"n_jobs": 3}, None, 3),
        ({"n_jobs": -2}, None, N_CORES - 1),
        ({"n_jobs": 100}, None, N_CORES),
        ({"backend": "sequential"}, None, 1),
        ({"backend": "threading"}, None, N_CORES),
        ({"n_jobs": 1}, 2, 2),
        ({"n_jobs": 1}, -1, N_CORES),
    ],
)
def test_parallel_config_replaces_only_the_default(config, n_jobs, expected):
    model = clone(THREADED[0]).set_params(n_jobs=n_jobs)
    with joblib.parallel_config(**config):
        assert ThreadCounter(model).fit(LARGE_X, LARGE_Y).n_threads_ == expected


@needs_linux
@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("n_jobs", [None, -1])
def test_the_thread_count_follows_changes_of_affinity(n_jobs):
    cores = os.sched_getaffinity(0)
    assert _parallel.count_threads(n_jobs, 10**9) > 1
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert _parallel.count_threads(n_jobs, 10**9) == 1
    finally:
        os.sched_setaffinity(0, cores)
    assert _parallel.count_threads(n_jobs, 10**9) > 1


class WorkerRecorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.worker_id_ = os.getpid(), threading.get_ident()
        return self

    def predict(self, X):
        return np.zeros(len(X), bool)


def test_bagging_starts_no_jobs_in_a_worker_that_has_one_core():
    def train_members():
        model = treefast.BaggingClassifier(WorkerRecorder(), n_jobs=-1).fit(
            LARGE_X[:20], LARGE_Y[:20]
        )
        return {member.worker_id_ for member in model} == {(os.getpid(), threading.get_ident())}

    with use_two_workers("threading"):
        assert all(joblib.Parallel()(joblib.delayed(train_members)() for _ in range(2)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", [KNeighborsClassifier(), MLPClassifier()], ids=["knn", "mlp"])
def test_baselines_respect_the_blas_thread_limit_of_their_worker(model):
    with use_two_workers("loky"):
        for each in fit_thread_counters(model, LARGE_X[:60], LARGE_Y[:60]):
            assert each.n_threads_ == 1
            assert max(each.n_blas_threads_, default=1) <= max(joblib.cpu_count() // 2, 1)
