"""Checks that need a separate process.

Usage: `python -m tests.support.process_cases <function name> <estimator name>...`
"""

import contextlib
import gc
import os
import resource
import signal
import sys
import threading
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from tests.support.datasets import make_problem
from tests.support.estimators import (
    ADABOOSTS,
    ESTIMATORS,
    FORESTS,
    get_estimator_name,
    make_noisy_dataset,
)
from treefast import C45Classifier


def read_memory_usage():
    """Return the bytes of address space, and the resident bytes excluding mapped files."""
    size, resident, files = map(int, Path("/proc/self/statm").read_text().split()[:3])
    return [count * resource.getpagesize() for count in (size, resident - files)]


def check_interrupted_fractional_fits(estimator):
    """Lists of fractional rows are freed after an interrupted or leaf-limited fit."""
    problem = make_problem(
        "gini", 0, 30_000, ["real", "real", ("category", 4)], missing_fraction=0.3
    )
    X, y = problem.to_frame(), problem.y[:, 0]
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def measure_traced_bytes(delays):
        for delay in delays:
            for n_jobs in (1, 2):
                with contextlib.suppress(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, delay)
                    while True:
                        estimator(n_jobs=n_jobs).fit(X, y)
            if not isinstance(estimator(), C45Classifier):  # Ends with open nodes in the queue.
                estimator(max_leaf_nodes=10).fit(X[:3000], y[:3000])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    estimator(n_jobs=2, max_depth=2).fit(X, y)
    tracemalloc.start()
    before = measure_traced_bytes([0.02])
    growth = measure_traced_bytes(np.linspace(0.01, 0.05, 4)) - before
    tracemalloc.stop()
    assert growth < 30_000, f"grew by {growth} bytes"


def assert_interrupted(call):
    delay = 0.1
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.monotonic()
    timer.start()
    try:
        call()
    except KeyboardInterrupt:
        latency = time.monotonic() - start - delay
        assert latency < 1, f"stopped after {latency:.1f} s"
    else:
        timer.cancel()
        raise AssertionError("The call returned before SIGINT was sent.")


def check_interrupt_within_feature(regressor):
    """With absolute error, the search rereads all rows for each category or output."""
    random = np.random.default_rng(0)
    model = regressor(criterion="absolute_error", categorical_features=[0], n_jobs=1)
    model.set_params(category_penalty=0)
    X, y = np.arange(900)[:, None] % 40, random.random((900, 900))
    assert_interrupted(partial(model.fit, X, y))
    X, y = np.arange(100_000)[:, None] % 5000, random.random(100_000)
    assert_interrupted(partial(model.set_params(categorical_split="one_vs_rest").fit, X, y))


def run_with_memory_limit(n_bytes, call):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (read_memory_usage()[0] + n_bytes, limits[1]))
    try:
        call()
    except MemoryError:
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    return True


def fit_with_memory_limit(model, X, y, megabytes):
    return run_with_memory_limit(megabytes * 2**20, partial(model.fit, X, y))


def check_memory_limit_after_threaded_fit(estimator):
    """libc caches the last worker's stack, so a new thread starts and then fails to allocate."""
    X, y = make_noisy_dataset(60_000, 8)
    model = estimator(n_jobs=2, max_depth=2).fit(X, y)
    signal.alarm(3)
    fit_with_memory_limit(model, X, y, 0)
    signal.alarm(0)


if __name__ == "__main__":
    by_name = {get_estimator_name(each): each for each in ESTIMATORS + FORESTS + ADABOOSTS}
    for name in sys.argv[2:]:
        print(name, file=sys.stderr)
        globals()[sys.argv[1]](by_name[name])
