"""Out of memory, a call succeeds or raises MemoryError, with no corrupt state and no leak."""

import itertools

import pytest

from tests.support.allocation_failure import assert_no_leak
from tests.support.estimators import assert_identical, make_noisy_dataset
from tests.support.subprocess_runner import needs_linux, needs_system_allocator, run_python
from treefast import DecisionTreeClassifier
from treefast._engine.support.thread_pool import _native_thread

# Make glibc return freed memory to the OS instead of caching it for a later call.
EAGER_UNMAPPING = {"MALLOC_MMAP_THRESHOLD_": "4096", "MALLOC_TOP_PAD_": "0"}


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize(
    "function_name",
    [pytest.param("check_memory_limits", marks=needs_system_allocator), "check_failed_allocations"],
)
def test_every_family_handles_out_of_memory(function_name):
    run_python("-m", "tests.support.allocation_failure", function_name, **EAGER_UNMAPPING)


@pytest.mark.slow
def test_the_leak_check_finds_an_intermittent_leak():
    leaked, call_numbers = [], itertools.count(1)

    def leak_every_eighth_call():
        if next(call_numbers) % 8 == 0:
            leaked.append(bytes(1000))

    with pytest.raises(AssertionError, match="leaked"):
        assert_no_leak([leak_every_eighth_call], 16)


@pytest.mark.parametrize("max_started_threads", [0, 1])
def test_fit_succeeds_if_some_threads_fail_to_start(monkeypatch, max_started_threads):
    X, y = make_noisy_dataset(15_000, 8)
    start, attempts = _native_thread.start_new_thread, []

    def start_or_fail(*arguments):
        attempts.append(arguments)
        if len(attempts) > max_started_threads:
            raise RuntimeError("can't start new thread")
        return start(*arguments)

    monkeypatch.setattr(_native_thread, "start_new_thread", start_or_fail)
    model = DecisionTreeClassifier(max_depth=6, n_jobs=3).fit(X, y)
    assert len(attempts) > max_started_threads
    assert_identical(model, DecisionTreeClassifier(max_depth=6, n_jobs=1).fit(X, y))
