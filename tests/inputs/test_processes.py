"""Threads, forks, interrupts and memory limits."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.inputs import process_cases
from tests.inputs.assertions import assert_identical, make_mixed_dataset, predict_outputs
from tests.inputs.exemptions import except_process_duplicates, tree_models_only
from tests.support.estimators import make_noisy_dataset
from tests.support.fork_runner import run_forked
from tests.support.subprocess_runner import needs_linux, needs_system_allocator
from treefast.tree.learner import count_threads

COLUMNS = ["real", ("number", 7), ("category", 9), ("number", 2000), ("ordered", 5)]


@cache
def make_large_dataset():
    return make_mixed_dataset(6000, COLUMNS * 4, missing_fraction=0.02, weights="fractional")


@pytest.mark.slow
@tree_models_only
def test_n_jobs_never_changes_a_model(estimator_case):
    X, y, weights = make_large_dataset()
    assert count_threads(3, X.size) == 3
    expected = estimator_case(n_jobs=1).fit(X, y, weights)
    for n_jobs in 2, 3:
        assert_identical(estimator_case(n_jobs=n_jobs).fit(X, y, weights), expected, X[:300])


@pytest.mark.slow
@tree_models_only
def test_n_jobs_never_changes_predictions(estimator_case):
    X, y = make_noisy_dataset(100_000)
    X[::7, 0] = np.nan
    model = estimator_case(n_jobs=1).fit(X[:3000], y[:3000])
    expected = predict_outputs(model, X)
    for n_jobs in None, -1, 3:
        assert_array_equal(predict_outputs(model.set_params(n_jobs=n_jobs), X), expected)


@pytest.mark.slow
@tree_models_only
def test_many_threads_may_predict_with_a_fresh_model(estimator_case):
    X, y, _ = make_mixed_dataset(2000, COLUMNS)
    expected, model = predict_outputs(estimator_case().fit(X, y), X), estimator_case().fit(X, y)
    batches = [X[start:] for start in range(32)]
    with ThreadPoolExecutor(8) as pool:
        for start, actual in enumerate(
            pool.map(lambda batch: predict_outputs(model, batch), batches)
        ):
            assert_array_equal(actual, expected[start:])


@pytest.mark.slow
@needs_linux
@tree_models_only
@except_process_duplicates
@pytest.mark.parametrize(
    "check",
    [
        pytest.param(process_cases.check_fork_after_threaded_fit, marks=needs_system_allocator),
        pytest.param(process_cases.check_repeated_fits_do_not_leak, marks=needs_system_allocator),
        process_cases.check_interrupt,
    ],
)
def test_in_a_separate_process(estimator_case, check):
    run_forked(check, estimator_case)


@pytest.mark.slow
@needs_linux
@needs_system_allocator
@except_process_duplicates
def test_running_out_of_memory_is_a_memory_error(estimator_case):
    run_forked(process_cases.check_memory_limit, estimator_case, 2, 30_000)
