"""Under gevent's monkey-patching, the engine's threads are still native threads."""

import pytest

from tests.support.subprocess_runner import run_python

PROGRAM = """
import gevent.monkey

gevent.monkey.patch_all()

import numpy as np

import treefast
from tests.support.estimators import make_noisy_dataset
from treefast._engine.support.thread_pool import ThreadPool

get_ident = gevent.monkey.get_original("_thread", "get_ident")
sleep = gevent.monkey.get_original("time", "sleep")
thread_ids = set()


def record_thread(index, worker):
    thread_ids.add(get_ident())
    sleep(0.01)


with ThreadPool(2) as thread_pool:
    thread_pool.for_each(record_thread, 20)
assert len(thread_ids) == 2, thread_ids

X, y = make_noisy_dataset(20_000, 8)


def fit_and_predict(n_jobs):
    model = treefast.RandomForestClassifier(8, max_depth=4, random_state=0, verbose=1)
    return model.set_params(n_jobs=n_jobs).fit(X, y).predict_proba(X)


greenlets = [gevent.spawn(fit_and_predict, n_jobs) for n_jobs in (1, 2, 3)]
assert all(np.array_equal(each.get(), greenlets[0].get()) for each in greenlets)
"""


@pytest.mark.slow
def test_fit_and_predict_use_native_threads():
    pytest.importorskip("gevent")
    run_python("-c", PROGRAM)
