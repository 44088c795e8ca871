"""Out-of-memory checks for every model family.

Usage: `python -m tests.support.allocation_failure <function name>...`
"""

import gc
import itertools
import math
import pickle
import sys
import tempfile
import tracemalloc
from collections import Counter
from functools import cache, partial

import numpy as np
from sklearn.base import clone

import treefast as tf
from tests.support.estimators import make_noisy_dataset, predict_outputs
from tests.support.process_cases import run_with_memory_limit
from treefast._engine.support.memory import IS_SANITIZED, fail_allocation

SMALL = {"max_depth": 4, "random_state": 0}
SMALL_ENSEMBLE = {"n_estimators": 2, **SMALL}
FAMILIES = [
    tf.DecisionTreeClassifier(missing="surrogate", pruning="reduced_error", **SMALL),
    tf.DecisionTreeRegressor(criterion="absolute_error", max_leaf_nodes=4),
    tf.C45Classifier(max_depth=3),
    tf.RandomForestClassifier(2, max_depth=12, random_state=0),  # Deep enough to use threads later.
    tf.ExtraTreesRegressor(**SMALL_ENSEMBLE),
    tf.BaggingRegressor(tf.DecisionTreeRegressor(max_depth=3), 2, random_state=0),
    tf.AdaBoostClassifier(n_estimators=2, random_state=0),
    tf.GradientBoostingRegressor(**SMALL_ENSEMBLE),
    tf.HistGradientBoostingClassifier(max_iter=3, early_stopping=False, **SMALL),
]
# A fit needs 80,000 feature values before it uses two threads.
ROWS_BY_THREADS = {1: 500, 2: 10_000}
MAX_FAILURE_COUNT = 1000 if IS_SANITIZED else 4
# Cython caches a small code object for each line that has raised. With two threads the failing line
# varies and the warm-up cannot fill that cache, so only larger blocks are counted.
LEAK_CHECK_BY_THREADS = {
    1: {"min_call_count": 16},
    2: {"min_call_count": 40, "min_block_size": 1025},
}
MAX_GROWTH_PER_CALL = 100


@cache
def make_mixed_dataset(n_rows):
    """Feature 0 has missing values, 1 has low cardinality, and the last is categorical."""
    X, y = make_noisy_dataset(n_rows, 8)
    X[:, 1] = X[:, 1].round()
    X[:, -1] = np.abs(X[:, -1] * 8).round()
    X[::9, 0] = np.nan
    return X, y


class ModelCalls:
    """The operations under test. `reset_model` drops the caches, so each call rebuilds them."""

    def __init__(self, family, n_rows, n_jobs, path):
        self.X, self.y = make_mixed_dataset(n_rows)
        self.model = clone(family).set_params(n_jobs=n_jobs, categorical_features=[7])
        self.n_jobs, self.path = n_jobs, path
        tf.save(self.fit(), path)
        self.pickled = pickle.dumps(self.model)

    def reset_model(self):
        self.model = pickle.loads(self.pickled)

    def fit(self):
        return self.model.fit(self.X, self.y)

    def predict(self):
        return predict_outputs(self.model, self.X)

    def explain(self):
        return tf.shap_values(self.model, self.X[: len(self.X) // 20]).values

    def load(self):
        return tf.load(self.path)

    def get_outputs(self, result):
        return result if isinstance(result, np.ndarray) else predict_outputs(result, self.X[:200])


def retry_with_more_memory(calls, call, attempts):
    """Run `call` through `attempts`, each allowing more memory, until one succeeds.

    Return the failure count. After a failure the model must be unchanged and still predict.
    """
    calls.reset_model()
    expected, predictions = calls.get_outputs(call()), calls.get_outputs(calls.model)
    for n_failures, attempt in enumerate(attempts):
        calls.reset_model()
        before, results = dict(vars(calls.model)), []
        if attempt(lambda results=results: results.append(call())):
            assert np.array_equal(calls.get_outputs(results[0]), expected)
            return n_failures
        assert all(vars(calls.model)[name] is value for name, value in before.items())
        assert np.array_equal(calls.get_outputs(calls.model), predictions)
    raise AssertionError(f"{call.__name__} failed in all {len(attempts)} attempts.")


def run_with_failed_allocation(allocation_number, call):
    fail_allocation(allocation_number)
    try:
        call()
    except MemoryError:
        return False
    finally:
        remaining_count = fail_allocation(0)
    assert remaining_count > 0, f"Allocation {allocation_number} failed without MemoryError."
    return True


def iter_calls(rows_by_threads):
    with tempfile.TemporaryDirectory() as directory:
        for family, (n_jobs, n_rows) in itertools.product(FAMILIES, rows_by_threads.items()):
            calls = ModelCalls(family, n_rows, n_jobs, f"{directory}/model")
            for call in (calls.fit, calls.predict, calls.explain, calls.load):
                if call == calls.explain and isinstance(family, tf.AdaBoostClassifier):
                    continue
                print(type(family).__name__, n_jobs, call.__name__, file=sys.stderr)
                yield calls, call


def assert_no_leak(functions, min_call_count, min_block_size=0):
    """After one warm-up pass, call the functions in turn and bound the total growth in memory."""

    def measure_traced_bytes(pass_count):
        for function in functions * pass_count:
            function()
        gc.collect()
        sys._clear_internal_caches()  # The type cache keeps names alive.
        sizes = (trace.size for trace in tracemalloc.take_snapshot().traces)
        return sum(size for size in sizes if size >= min_block_size)

    pass_count = math.ceil(min_call_count / len(functions))
    tracemalloc.start()
    try:
        before = measure_traced_bytes(1)
        growth = measure_traced_bytes(pass_count) - before
    finally:
        tracemalloc.stop()
    call_count = pass_count * len(functions)
    assert growth < MAX_GROWTH_PER_CALL * call_count, f"{call_count} calls leaked {growth} bytes"


def run_on_fresh_model(calls, call, allocation_number):
    calls.reset_model()
    run_with_failed_allocation(allocation_number, call)
    calls.model = None


def check_failed_allocations():
    """Inject one allocation failure into the engine in each run of a call."""
    for calls, call in iter_calls(ROWS_BY_THREADS):
        calls.reset_model()
        fail_allocation(sys.maxsize)
        call()
        count = sys.maxsize - fail_allocation(0)
        assert count or call == calls.load
        # The count varies slightly with threads, so the last attempt injects no failure.
        allocation_numbers = [
            *range(count, 0, -(count // MAX_FAILURE_COUNT + 1))[::-1],
            sys.maxsize,
        ]
        retry_with_more_memory(
            calls,
            call,
            [
                partial(run_with_failed_allocation, allocation_number)
                for allocation_number in allocation_numbers
            ],
        )
        gc.freeze()
        runs = [
            partial(run_on_fresh_model, calls, call, allocation_number)
            for allocation_number in allocation_numbers
        ]
        assert_no_leak(runs, **LEAK_CHECK_BY_THREADS[calls.n_jobs])


def check_memory_limits():
    """Limit the address space, which also fails Python and NumPy allocations and new threads."""
    limits = [0, *(round(2 ** (power / 2)) for power in range(30, 61))]
    attempts = [partial(run_with_memory_limit, limit) for limit in limits]
    failures = Counter()
    for calls, call in iter_calls(dict.fromkeys(ROWS_BY_THREADS, ROWS_BY_THREADS[2])):
        failures[call.__name__] += retry_with_more_memory(calls, call, attempts)
    # A small model can load into memory that the allocator has kept, whatever the limit.
    with tempfile.TemporaryDirectory() as directory:
        calls = ModelCalls(tf.DecisionTreeClassifier(), 300_000, 1, f"{directory}/model")
        failures["load"] += retry_with_more_memory(calls, calls.load, attempts)
    assert all(failures.values()), f"A call never ran out of memory: {failures}"


if __name__ == "__main__":
    for case_name in sys.argv[1:]:
        globals()[case_name]()
