"""`sample_parallelism`, with samples taken by explicit signals instead of its timer."""

import ctypes
import signal

import numpy as np
import pytest

from treefast._engine.support.thread_pool import ThreadPool, sample_parallelism

LONG_INTERVAL = 1e6


def take_sample(holds_gil):
    library = ctypes.PyDLL(None) if holds_gil else ctypes.CDLL(None)
    library["raise"](signal.SIGALRM)


@pytest.mark.parametrize(
    ("n_threads", "n_tasks", "holds_gil", "expected_parallelism"),
    [(4, 9, False, 4), (4, 3, False, 3), (4, 9, True, 1), (1, 9, False, 1), (20, 20, False, 8)],
)
def test_a_sample_counts_the_threads_that_could_work(
    n_threads, n_tasks, holds_gil, expected_parallelism
):
    def run_tasks():
        with ThreadPool(n_threads) as pool:
            pool.for_each(lambda index, worker: take_sample(holds_gil), n_tasks)
        take_sample(holds_gil=False)

    counts = np.zeros(9, np.intp)
    sample_parallelism(run_tasks, counts, LONG_INTERVAL)
    expected = np.bincount([expected_parallelism] * n_tasks + [1], minlength=9)
    assert counts.tolist() == expected.tolist()


def test_a_failure_restores_the_signal_handler():
    received = []
    previous = signal.signal(signal.SIGALRM, lambda *_: received.append(True))
    try:
        with pytest.raises(ZeroDivisionError):
            sample_parallelism(lambda: 1 / 0, np.zeros(2, np.intp), LONG_INTERVAL)
        signal.raise_signal(signal.SIGALRM)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert received == [True]
