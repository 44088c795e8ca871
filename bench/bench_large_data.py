"""Histogram boosting on a Dask cluster, and streamed from Parquet.

LightGBM's and XGBoost's workers listen on every interface, so they are timed only where loopback is
the only one, as under ``unshare --net --map-root-user``.
"""

import socket
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import dask.array
import numpy as np
import pyarrow.dataset
import pyarrow.parquet
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, wait

import treefast
from bench.datasets import DataSplit
from bench.memory import measure_peak_memory
from bench.targets import Target, make_metric_ratio, make_speedup_metric
from treefast.ensemble.boosting.cluster.communicator import WorkerCommunicator

CLUSTER = "Large data: boosting on two Dask workers"
STREAMING = "Large data: boosting streamed from Parquet"
LOCAL, WHOLE = "local fit", "read whole"
CLUSTER_SHAPE, STREAMED_SHAPE = (3_000_000, 24), (30_000_000, 20)
N_ROUNDS, CHUNK_ROWS = 100, 500_000
ADDED_LATENCY_SECONDS = 0.001

TARGETS = [
    Target(
        "Dask fit: speedup over LightGBM and XGBoost",
        [CLUSTER],
        make_speedup_metric("LightGBM", "XGBoost"),
        min,
        minimum=2.5,
    ),
    Target(
        "Dask fit: time over a local fit on two threads",
        [CLUSTER],
        make_metric_ratio("seconds", LOCAL),
        max,
        maximum=1.4,
    ),
    Target(
        "Streaming: peak memory over the table's size",
        [STREAMING],
        lambda case: case.get_metric("memory fraction"),
        max,
        maximum=0.4,
    ),
    Target(
        "Streaming: time over reading whole and fitting",
        [STREAMING],
        make_metric_ratio("fit seconds", WHOLE),
        max,
        maximum=1.3,
    ),
]


def make_rows(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    signal = X[:, :10] @ np.linspace(1, 0.1, 10) + X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])
    return X, signal + rng.standard_normal(n_rows)


def make_booster(**parameters):
    return treefast.HistGradientBoostingRegressor(
        max_iter=N_ROUNDS, early_stopping=False, **parameters
    )


@pytest.fixture(scope="module")
def split():
    X, y = make_rows(CLUSTER_SHAPE[0] + 100_000, CLUSTER_SHAPE[1], 0)
    return DataSplit(X[100_000:], X[:100_000], y[100_000:], y[:100_000], True)


@pytest.fixture(scope="module")
def cluster_data(split):
    """Yield a client, and X and y in the memory of its workers, alternating between them."""
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0, "host": "127.0.0.1"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**options, dashboard_address=None, scheduler_kwargs=scheduler) as cluster,
        Client(cluster) as client,
    ):
        addresses = list(client.nthreads())

        def scatter_rows(array):
            chunks = np.split(array, len(array) // CHUNK_ROWS)
            futures = [
                client.scatter(chunk, workers=addresses[index % 2])
                for index, chunk in enumerate(chunks)
            ]
            blocks = [dask.array.from_delayed(each, chunks[0].shape, float) for each in futures]
            return dask.array.concatenate(blocks).persist()

        X, y = scatter_rows(split.X_train), scatter_rows(split.y_train)
        wait([X, y])
        client.run(make_booster)  # Imports are not timed.
        yield client, X, y


def make_peer(name):
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        pytest.skip(f"{name} would listen beyond loopback")
    library = pytest.importorskip(f"{name.lower()}.dask", reason=f"{name} is not installed")
    if name == "LightGBM":
        return library.DaskLGBMRegressor(n_estimators=N_ROUNDS, verbose=-1)
    return library.DaskXGBRegressor(
        n_estimators=N_ROUNDS,
        learning_rate=0.1,
        max_leaves=31,
        max_depth=0,
        grow_policy="lossguide",
        min_child_weight=20,
        reg_lambda=0,
        max_bin=255,
        coll_cfg=library.CollConfig(tracker_host_ip="127.0.0.1"),
    )


@pytest.mark.parametrize("implementation", ["treefast", LOCAL, "LightGBM", "XGBoost"])
def test_cluster(measure_call, split, cluster_data, implementation):
    client, X, y = cluster_data
    if implementation == LOCAL:
        model, X, y = make_booster(n_jobs=2), split.X_train, split.y_train
    elif implementation == "treefast":
        model = make_booster()
    else:
        model = make_peer(implementation)
        client.run(make_peer, implementation)

    def compute_metrics(model):
        X_test = split.X_test if implementation == LOCAL else dask.array.from_array(split.X_test)
        return {"score": split.score(np.asarray(model.predict(X_test)))}

    case = "{:,} x {}".format(*CLUSTER_SHAPE)
    measure_call(
        lambda: model.fit(X, y),
        CLUSTER,
        case,
        implementation,
        rounds=1,
        compute_metrics=compute_metrics,
    )


def count_messages(delay_seconds):
    """On a worker: count the messages that it sends to others, and delay each."""
    write = getattr(WorkerCommunicator._write, "original", WorkerCommunicator._write)

    def write_later(self, rank, sender, payload):
        if rank != self.rank:
            write_later.totals += [1, sizeof(payload)]
            time.sleep(delay_seconds)
        return write(self, rank, sender, payload)

    write_later.original, write_later.totals = write, np.zeros(2)
    WorkerCommunicator._write = write_later


def test_added_latency(measure_call, cluster_data):
    client, X, y = cluster_data
    client.run(count_messages, ADDED_LATENCY_SECONDS)

    def compute_metrics(_):
        totals = client.run(lambda: WorkerCommunicator._write.totals)
        messages, n_bytes = np.max(list(totals.values()), axis=0) / N_ROUNDS
        return {"reductions per tree": messages, "megabytes per tree": n_bytes / 1e6}

    measure_call(
        lambda: make_booster().fit(X, y),
        CLUSTER,
        "with 1 ms added to each message",
        "treefast",
        rounds=1,
        compute_metrics=compute_metrics,
    )


@pytest.fixture(scope="module")
def parquet_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parquet")
    for index in range(STREAMED_SHAPE[0] // 1_000_000):
        X, y = make_rows(1_000_000, STREAMED_SHAPE[1], index)
        table = pyarrow.table({f"x{each}": column for each, column in enumerate(X.T)} | {"y": y})
        pyarrow.parquet.write_table(table, directory / f"{index:02}.parquet", use_dictionary=False)
    yield directory
    for path in directory.iterdir():
        path.unlink()


def measure_parquet_fit(directory, is_streamed):
    def fit():
        dataset = pyarrow.dataset.dataset(directory)
        if is_streamed:
            make_booster().fit(dataset, "y")
        else:
            table = dataset.to_table()
            make_booster().fit(table.drop_columns("y"), table["y"])

    seconds, n_bytes = measure_peak_memory(fit)
    return {"fit seconds": seconds, "memory fraction": n_bytes / (8 * np.prod(STREAMED_SHAPE))}


@pytest.mark.parametrize("implementation", ["treefast", WHOLE])
def test_streaming(measure_call, parquet_directory, implementation):
    def fit_in_new_process():
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            is_streamed = implementation == "treefast"
            return process.submit(measure_parquet_fit, parquet_directory, is_streamed).result()

    case = "{:,} x {}".format(*STREAMED_SHAPE)
    measure_call(
        fit_in_new_process, STREAMING, case, implementation, rounds=1, compute_metrics=dict
    )
