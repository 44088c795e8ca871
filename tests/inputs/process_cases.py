"""Checks that need a separate process."""

import gc
import os
import signal
import threading
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from tests.inputs.assertions import (
    assert_identical,
    assert_unchanged,
    get_tree_estimators,
    predict_outputs,
)
from tests.support.datasets import make_problem
from tests.support.estimators import make_noisy_dataset
from tests.support.process_cases import assert_interrupted, fit_with_memory_limit, read_memory_usage
from treefast import IsolationForest


def get_main_method(model):
    return model.predict if hasattr(model, "predict") else model.transform


def check_fork_after_threaded_fit(estimator_case):
    X, y = make_noisy_dataset(20_000, 8)
    options = {"n_jobs": 2} | (
        {"max_depth": 6} if estimator_case.has_parameter("max_depth") else {}
    )
    expected = predict_outputs(estimator_case(**options).fit(X, y), X)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        actual = predict_outputs(estimator_case(**options).fit(X, y), X)
        os._exit(0 if np.array_equal(actual, expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def check_repeated_fits_do_not_leak(estimator_case):
    problem = make_problem(
        "gini", 0, 60, ["real", ("number", 5), ("category", 20)], missing_fraction=0.1
    )
    X, y = np.asfortranarray(problem.X), problem.y[:, 0]
    model = estimator_case(categorical_features=[2], **estimator_case.get_size_parameters(2))

    def measure_resident_bytes(n_fits):
        for _ in range(n_fits):
            get_main_method(model.fit(X, y, problem.weights))(X)
        gc.collect()
        return read_memory_usage()[1]

    n_fits = 1000 if estimator_case.is_single_tree else 300
    sizes = [measure_resident_bytes(50)]
    for _ in range(4):  # The allocator may add an arena once; only a leak grows on every pass.
        sizes.append(measure_resident_bytes(n_fits))
        if sizes[-1] - sizes[-2] < 300 * n_fits:
            return
    raise AssertionError(f"grew by {np.diff(sizes)} bytes")


def get_slow_fit_parameters(estimator_case, count):
    """A small learning rate keeps boosting from stopping early."""
    return estimator_case.get_size_parameters(count) | (
        {"learning_rate": 0.001} if estimator_case.has_parameter("learning_rate") else {}
    )


def make_alternating_dataset(n_rows):
    """Alternating labels grow a degenerate tree, so a small dataset takes minutes to fit."""
    return np.arange(float(n_rows))[:, None].repeat(2, axis=1), np.arange(n_rows) % 2


def iter_long_fits(estimator_case):
    """Yield parameters and data for one large tree, for many trees, and for a warm start."""
    one_big_tree = (
        estimator_case.unsampled
        | estimator_case.unlimited
        | estimator_case.get_size_parameters(10_000)
    )
    for n_jobs in 1, 2:
        yield one_big_tree | {"n_jobs": n_jobs}, make_alternating_dataset(400_000)
    if not estimator_case.is_single_tree:
        many, dataset = (
            get_slow_fit_parameters(estimator_case, 100_000),
            make_noisy_dataset(20_000, 2),
        )
        yield many | {"n_jobs": 1}, dataset
        yield (
            many
            | {"n_jobs": 2}
            | ({"warm_start": True} if estimator_case.has_parameter("warm_start") else {}),
            dataset,
        )


def check_interrupt(estimator_case):
    X, y = make_noisy_dataset(200, 2)
    for options, dataset in iter_long_fits(estimator_case):
        model = estimator_case().fit(X, y)
        expected, n_members = predict_outputs(model, X), len(get_tree_estimators(model))
        before = dict(vars(model.set_params(**options)))
        assert_interrupted(partial(model.fit, *dataset, estimator_case.weight))
        assert_unchanged(model, before)
        assert len(get_tree_estimators(model)) == n_members
        assert_array_equal(predict_outputs(model, X), expected)
    if estimator_case.is_single_tree:
        model = estimator_case.fit_fully_grown(*make_alternating_dataset(1500))
    else:
        count = (
            2000 if estimator_case.has_parameter("learning_rate") else 200
        )  # Shallow trees predict quickly.
        model = estimator_case(**get_slow_fit_parameters(estimator_case, count)).fit(X, y)
    expected, deepest = predict_outputs(model, X), np.broadcast_to(1499.0, (3_000_000, 2))
    if not hasattr(model, "predict"):  # The result has an entry for each row and tree.
        deepest = deepest[:500_000]
    for n_jobs in 1, 2:
        assert_interrupted(partial(get_main_method(model.set_params(n_jobs=n_jobs)), deepest))
    assert_array_equal(predict_outputs(model, X), expected)
    assert all(
        each.daemon or isinstance(each, threading.Timer) for each in threading.enumerate()[1:]
    )


def allocate_free_memory():
    """Allocate the memory that malloc has cached, which would otherwise bypass the limit."""
    blocks = []

    def fit(*_):
        while True:
            blocks.append(np.empty(2**16, np.uint8))

    fit_with_memory_limit(SimpleNamespace(fit=fit), None, None, 0)
    del blocks[-4:]
    return blocks


def check_memory_limit(estimator_case, n_jobs, n_rows):
    """Raise the limit until the fit succeeds, so that it fails at each stage first."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = make_noisy_dataset(n_rows, 8)
    X[::50, 0] = np.nan
    if estimator_case.is_baseline:
        y = (X[:, 1] > 0) * 1
        options = {"max_iter": 1} if estimator_case.has_parameter("max_iter") else {}
    else:
        options = {"n_jobs": n_jobs} | estimator_case.get_size_parameters(2)
    if estimator_case.estimator_class is IsolationForest:  # By default it needs almost no memory.
        options["max_samples"] = 1.0
    model = estimator_case(**options).fit(X[:50], y[:50])
    before, expected, megabytes = dict(vars(model)), predict_outputs(model, X[:50]), 0
    blocks = allocate_free_memory()
    while not fit_with_memory_limit(model, X, y, megabytes):
        assert_unchanged(model, before)
        assert_array_equal(predict_outputs(model, X[:50]), expected)
        megabytes += 1 + megabytes // 4
    del blocks
    assert megabytes > 0
    assert_identical(model, estimator_case(**options).fit(X, y), X[:50])
