"""Measures the peak memory of a fit and the size of a model in a new process. Linux only."""

import ctypes
import gc
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

PROC_DIRECTORY = Path("/proc/self")


def measure_fit(estimator, X, y):
    """Return the fit's seconds and its peak increase in resident bytes, excluding the tree."""
    return _run_in_new_process(_measure_fit_in_process, estimator, X, y)


def measure_learner(make_learner, split, *settings):
    """Return a `Learner`'s fit seconds and peak increase in resident bytes, including the model."""
    return _run_in_new_process(_measure_learner_in_process, make_learner, split, *settings)


def measure_model(estimator, X, y):
    """Return the fit's seconds and the model's resident bytes after one prediction."""
    return _run_in_new_process(_measure_model_in_process, estimator, X, y)


def _run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _measure_model_in_process(estimator, X, y):
    estimator.fit(X[:200], y[:200]).predict(X[:200])  # Warm up lazy imports.
    _release_free_pages()
    before = _read_status_bytes("RssAnon")
    start = time.perf_counter()
    estimator.fit(X, y)
    seconds = time.perf_counter() - start
    estimator.predict(X)  # Include the prediction caches.
    _release_free_pages()
    return seconds, _read_status_bytes("RssAnon") - before


def _measure_fit_in_process(estimator, X, y):
    estimator.fit(X[:200], y[:200])  # Warm up lazy imports.
    seconds, peak = measure_peak_memory(lambda: estimator.fit(X, y))
    return seconds, peak - estimator.tree_.nbytes


def _measure_learner_in_process(make_learner, split, *settings):
    warm_up_split = split.head(200)
    make_learner(warm_up_split, *settings).fit()
    return measure_peak_memory(make_learner(split, *settings).fit)


def measure_peak_memory(fit):
    _release_free_pages()
    (PROC_DIRECTORY / "clear_refs").write_text("5")  # Resets VmHWM to the current resident size.
    before = _read_status_bytes("VmHWM")
    start = time.perf_counter()
    fit()
    return time.perf_counter() - start, _read_status_bytes("VmHWM") - before


def _release_free_pages():
    """Return free pages to the OS, so that a fit cannot reuse them without being measured."""
    gc.collect()
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


def _read_status_bytes(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+) kB", (PROC_DIRECTORY / "status").read_text())[1])
