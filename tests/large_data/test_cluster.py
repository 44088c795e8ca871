"""Data-parallel boosting on real Dask clusters, on loopback."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest.mock import AsyncMock

import dask.array
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone
from sklearn.callback import FitCallback

from tests.ensemble.test_dask import start_cluster
from tests.large_data.cases import (
    BOUNDARIES,
    CASES,
    assert_same_model,
    fit_in_memory,
    make_table,
    select_columns,
)
from treefast import HistGradientBoostingRegressor
from treefast.data import text_inference
from treefast.ensemble.boosting import binning
from treefast.ensemble.boosting.cluster import communicator

pytestmark = pytest.mark.slow
TABLE = make_table()


class RoundCallback(FitCallback):
    """Calls `action` with the number of each finished round. A true result stops the fit."""

    def __init__(self, action):
        self.action = action

    def setup(self, estimator, context):
        self.n_rounds = 0

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        if context.task_name == "round":
            self.n_rounds += 1
            return self.action(self.n_rounds)


@pytest.fixture(scope="module")
def module_client():
    """Its workers run in this process, so that they start quickly."""
    options = {"n_workers": 3, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with start_cluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(module_client):
    with module_client.as_current(), dask.config.set(scheduler=module_client):
        yield module_client


def distribute_table(client, table, n_workers=3):
    """Return a frame whose partitions alternate among workers, and can be rebuilt on others."""
    addresses = sorted(client.nthreads())[:n_workers]
    parts = [
        client.submit(
            pd.DataFrame.copy,
            table[start:end],
            workers=addresses[index % len(addresses)],
            allow_other_workers=True,
            pure=False,
        )
        for index, (start, end) in enumerate(pairwise(BOUNDARIES))
    ]
    client.gather(parts)
    return dd.from_delayed(parts, meta=table[:0], verify_meta=False)


def wait_until_released(client):
    deadline = time.monotonic() + 10
    while communicator.MAILBOXES or any(
        "boost_partitions" in str(key) or "unpack" in str(key)
        for worker in client.cluster.workers.values()
        for key in list(worker.state.tasks)
    ):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("name", CASES)
def test_every_option_gives_the_in_memory_model(client, name, monkeypatch):
    rank_counts, open_mailbox = set(), communicator.Mailbox
    monkeypatch.setattr(
        communicator, "Mailbox", lambda each: rank_counts.add(len(each)) or open_mailbox(each)
    )
    model, arguments = CASES[name]
    frame = distribute_table(client, select_columns(TABLE, arguments))
    assert_same_model(clone(model).fit(frame, **arguments), fit_in_memory(model, TABLE, arguments))
    assert min(rank_counts) > 1


def test_arrays_with_several_threads_in_each_worker(client):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(110_000, 3)), rng.integers(3, size=(110_000, 3))]
    y = X.sum(axis=1) * np.where(X[:, 0] > 2, 1e9, 1e-6)  # Small nodes need their own scales.
    model = HistGradientBoostingRegressor(max_iter=2, max_leaf_nodes=60, n_jobs=2, random_state=0)
    lazy = (dask.array.from_array(each, 30_000) for each in (X, y))
    assert_same_model(clone(model).fit(*lazy), model.fit(X, y))


def test_workers_without_rows_or_weight_leave(client):
    model, arguments = CASES["constraints"]
    table = TABLE.assign(weight=TABLE.weight * (TABLE.index >= 2600))
    frame = distribute_table(client, select_columns(table, arguments))
    assert_same_model(clone(model).fit(frame, **arguments), fit_in_memory(model, table, arguments))


def test_a_callback_stops_the_fit(client):
    model, arguments = CASES["squared error"]
    stopped = clone(model).set_params(max_iter=10_000)
    stopped.set_callbacks(RoundCallback(lambda n_rounds: n_rounds == 3))
    stopped.fit(distribute_table(client, select_columns(TABLE, arguments)), "number")
    assert_same_model(stopped, fit_in_memory(model, TABLE, arguments))
    wait_until_released(client)


def test_an_interrupt_frees_the_workers_and_keeps_the_estimator(client):
    model = fit_in_memory(*CASES["squared error"][:1], TABLE, {"y": "amount"})
    stages, frame = model.stages_, distribute_table(client, TABLE[["real", "number"]])
    model.set_params(max_iter=100_000)
    model.set_callbacks(RoundCallback(lambda _: signal.raise_signal(signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        model.fit(frame, "number")
    assert model.stages_ is stages
    wait_until_released(client)


def test_an_error_names_its_partition_and_frees_the_workers(client):
    table = TABLE[["real", "number"]]
    with pytest.raises(ValueError, match="Partition 7 of X: Input y: it contains NaN"):
        HistGradientBoostingRegressor().fit(
            distribute_table(client, table.mask(table.index.to_series() == 2999, axis=0)), "number"
        )
    wait_until_released(client)
    parts = dask.delayed(table), dask.delayed(table.assign(extra=1))
    with pytest.raises(ValueError, match="Partition 1 of X has the extra column 'extra'"):
        HistGradientBoostingRegressor().fit(
            dd.from_delayed(parts, meta=table[:0], verify_meta=False), "number"
        )


def test_a_warning_about_text_reaches_the_client(client, monkeypatch):
    messages = {}  # By thread, since the workers share this process.
    monkeypatch.setattr(
        text_inference, "warn_user", lambda text: messages.update({threading.get_ident(): text})
    )
    table = TABLE[["number"]].assign(price=TABLE.hundreds.map("${}.50".format))
    HistGradientBoostingRegressor(max_iter=1).fit(dd.from_pandas(table, 2), "number")
    assert "'price' of X is read as" in messages[threading.get_ident()]


def test_two_fits_share_a_cluster(client):
    def compare_fits(name):
        model, arguments = CASES[name]
        frame = distribute_table(client, select_columns(TABLE, arguments))
        fitted = clone(model).fit(frame, **arguments)
        assert_same_model(fitted, fit_in_memory(model, TABLE, arguments))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(compare_fits, ["poisson", "two classes"]))


def exit_while_binning():
    binning.bin_values = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


def test_the_model_is_the_same_on_three_two_and_one_processes_as_they_are_killed():
    model, arguments = CASES["two classes"]
    model = clone(model).set_params(max_iter=40, early_stopping=False, max_leaf_nodes=4)
    expected, worker_counts = fit_in_memory(model, TABLE, arguments), []
    with start_cluster(n_workers=3, threads_per_worker=1) as cluster, Client(cluster) as client:
        for nanny in cluster.workers.values():
            nanny.instantiate = AsyncMock()  # A killed worker is not restarted.

        def kill_worker(n_rounds):
            if n_rounds == 2:
                process_ids = client.run(os.getpid)
                worker_counts.append(len(process_ids))
                os.kill(process_ids[min(process_ids)], signal.SIGKILL)

        frame = distribute_table(client, select_columns(TABLE, arguments))
        assert_same_model(clone(model).fit(frame, **arguments), expected)
        client.run(exit_while_binning, workers=[min(client.nthreads())])
        fitted = clone(model).set_callbacks(RoundCallback(kill_worker)).fit(frame, **arguments)
        worker_counts.append(len(client.nthreads()))
    assert worker_counts == [2, 1]
    assert_same_model(fitted, expected)
