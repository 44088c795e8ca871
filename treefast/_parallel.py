"""Resolves `n_jobs` to a number of threads, inside and outside joblib's and Dask's workers."""

import os
import sys
import threading
from functools import cache

import joblib
from joblib.parallel import SequentialBackend, get_active_backend

# With fewer feature values than this, starting a thread costs more than it saves.
VALUES_PER_THREAD = 40_000


@cache
def _count_usable_cores(process_id: int, affinity_size: int | None) -> int:
    """The arguments are the cache key: joblib reads the cgroup files, which takes 0.2 ms."""
    return joblib.cpu_count()


def _get_omp_thread_limit() -> int | None:
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(int(limit), 1) if limit.isdecimal() else None


def is_dask_task() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


def get_worker_core_count() -> int | None:
    """Return the number of cores of the current joblib worker, or None outside a worker.

    loky sets OMP_NUM_THREADS in each process. Workers of other backends get one core.
    """
    backend = get_active_backend()[0]
    # Dask's backend, which has a `client`, does not track `nesting_level`.
    if not (backend.nesting_level or (hasattr(backend, "client") and is_dask_task())):
        return None
    is_process = threading.current_thread() is threading.main_thread()
    return (_get_omp_thread_limit() or 1) if is_process else 1


def count_threads(n_jobs: int | None, n_values: int) -> int:
    """Resolve `n_jobs` to a number of threads for work on `n_values` feature values.

    None means the `n_jobs` of `joblib.parallel_config`, or else OMP_NUM_THREADS, or else every
    usable core, and never more than the usable cores.
    """
    max_useful = n_values // VALUES_PER_THREAD
    if max_useful < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        cores = _count_usable_cores(os.getpid(), os.process_cpu_count())
        cores = min(cores, get_worker_core_count() or cores)
        if n_jobs is None:
            backend, n_jobs = get_active_backend()
            if isinstance(backend, SequentialBackend):
                return 1
            n_jobs = min(cores, n_jobs or _get_omp_thread_limit() or cores)
        if n_jobs < 0:
            n_jobs += cores + 1
    return max(1, min(n_jobs, max_useful, 256))
