"""Thread counts, interrupted fits and memory limits, for single trees."""

import pickle

import pytest

from tests.inputs.estimator_cases import ESTIMATOR_CASES
from tests.inputs.process_cases import check_memory_limit
from tests.support.datasets import make_problem
from tests.support.estimators import (
    CRITERIA,
    NON_DEFAULT_MISSING_MODES,
    assert_identical,
)
from tests.support.fork_runner import run_forked
from tests.support.subprocess_runner import needs_linux, needs_system_allocator, run_process_case
from treefast.tree.learner import count_threads

COLUMNS = ["real", ("number", 7), ("category", 9), ("number", 2000), ("ordered", 5)] * 4
N_ROWS = 8000


def assert_threads_change_nothing(problem, **parameters):
    assert count_threads(3, problem.X.size) == 3
    expected = problem.fit(n_jobs=1, **parameters)
    for n_jobs in (2, 3):
        model = problem.fit(n_jobs=n_jobs, **parameters)
        assert_identical(model, expected)
        assert pickle.dumps(model.tree_) == pickle.dumps(expected.tree_)


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_n_jobs_never_changes_a_tree(criterion):
    problem = make_problem(
        criterion, 0, N_ROWS, COLUMNS, missing_fraction=0.05, weights="fractional"
    )
    assert_threads_change_nothing(problem, max_depth=4 if criterion == "absolute_error" else None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_features": 2},
        {"max_features": 12},
        {"splitter": "random"},
        {"max_leaf_nodes": 50},
        {"monotonic_cst": [1, -1, 0, 0, 0] * 4},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_n_jobs_never_changes_a_tree_with_options(parameters):
    problem = make_problem(
        "squared_error", 1, N_ROWS, COLUMNS, missing_fraction=0.05, weights="zero"
    )
    assert_threads_change_nothing(problem, random_state=0, **parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("criterion", "parameters"),
    [
        ("gini", {}),
        ("gain_ratio", {"categorical_split": "one_vs_rest"}),
        ("squared_error", {"max_features": 12}),
        ("poisson", {"splitter": "random"}),
        ("absolute_error", {"max_leaf_nodes": 4}),
    ],
)
@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
def test_n_jobs_never_changes_surrogates_or_fractional_rows(missing, criterion, parameters):
    problem = make_problem(criterion, 2, N_ROWS, COLUMNS, missing_fraction=0.05, weights="zero")
    assert_threads_change_nothing(
        problem, missing=missing, min_samples_split=100, random_state=0, **parameters
    )


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("case", ESTIMATOR_CASES[:2], ids=str)
@needs_system_allocator
def test_a_memory_limit_that_allows_worker_threads(case, n_jobs):
    run_forked(check_memory_limit, case, n_jobs, 100_000)


@pytest.mark.slow
@needs_linux
@pytest.mark.parametrize(
    ("function_name", "names"),
    [
        (
            "check_interrupted_fractional_fits",
            ["DecisionTreeRegressor-fractional", "C45Classifier"],
        ),
        pytest.param(
            "check_memory_limit_after_threaded_fit",
            ["DecisionTreeClassifier"],
            marks=needs_system_allocator,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_in_a_subprocess(function_name, names):
    run_process_case(function_name, names)
