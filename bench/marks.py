"""pytest marks that several benchmark modules share."""

import sys

import joblib
import pytest

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads memory usage from /proc")
needs_two_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
parametrize_n_jobs = pytest.mark.parametrize(
    "n_jobs", [1, pytest.param(2, marks=needs_two_cores)], ids="n_jobs{}".format
)


def parametrize_thread_scaling(test):
    """Compare treefast on two threads with treefast on one."""
    variants = [("treefast", 2), ("one thread", 1)]
    return needs_two_cores(pytest.mark.parametrize(("implementation", "n_jobs"), variants)(test))


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: "-".join(map(str, case)))
