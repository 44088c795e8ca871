"""Ensembles train on real Dask clusters, on loopback."""

import os
import signal
import time
from collections import Counter

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.tree import ExtraTreeClassifier

from tests.ensemble.bagging_datasets import make_mixed_dataset
from tests.ensemble.test_callbacks import Recorder
from treefast import (
    BaggingClassifier,
    C45Classifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    export_text,
)
from treefast._parallel import count_threads
from treefast.ensemble import dask_backend, tree_trainer


def start_cluster(**options):
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with start_cluster(n_workers=2, threads_per_worker=2) as local, Client(local) as client:
        yield client


@pytest.fixture
def elastic_client():
    """A cluster of one worker. Its workers run in this process, so that they start quickly."""
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with start_cluster(**options) as local, Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture
def events(client, tmp_path):
    """Log each data transfer, presort and tree on the workers. Return a counter by process."""
    log = tmp_path / "events"

    def install_spies():
        def log_event(event):
            with open(log, "a") as file:
                print(event, os.getpid(), file=file)

        def spy(owner, name, event, applies=lambda arguments: True):
            original = getattr(owner, name)
            original = getattr(original, "original", original)

            def wrapper(*arguments, **options):
                result = original(*arguments, **options)
                if applies(arguments):
                    log_event(event)
                    time.sleep(0.02)  # Leaves some work for the other worker.
                return result

            wrapper.original = original
            setattr(owner, name, wrapper)

        def is_trainer(arguments):
            return isinstance(arguments[1], tree_trainer.EstimatorTrainer)

        spy(dask_backend.PickledPayload, "__init__", "data", is_trainer)
        spy(tree_trainer, "create_learner", "sort")
        spy(tree_trainer.TreeTrainer, "_train_member", "tree")

    def count(event):
        lines = map(str.split, log.read_text().splitlines())
        return Counter(int(process) for name, process in lines if name == event)

    client.wait_for_workers(2, timeout=60)
    client.run(install_spies)
    return count


def fit_on_dask(model, X, y, **options):
    with joblib.parallel_config(backend="dask", **options):
        return clone(model).fit(X, y)


def assert_same_model(remote, local, X):
    assert_array_equal(remote.predict_proba(X), local.predict_proba(X))
    assert list(map(export_text, remote)) == list(map(export_text, local))
    for actual, reference in zip(remote, local, strict=True):
        for field in actual.tree_.nodes.dtype.names:
            assert_array_equal(actual.tree_.nodes[field], reference.tree_.nodes[field])
        assert_array_equal(actual.tree_.value, reference.tree_.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(32, oblique=True, oob_score=True),
        ExtraTreesClassifier(32),
        BaggingClassifier(C45Classifier(), 32, max_features=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_workers_get_and_sort_the_data_once(client, events, model, capsys):
    X, y = make_mixed_dataset()
    remote = fit_on_dask(model.set_params(random_state=0, verbose=1), X, y)
    assert "32/32" in capsys.readouterr().err
    once_each = Counter(client.run(os.getpid).values())
    assert events("data") == events("sort") == once_each
    assert events("tree").keys() == once_each.keys()
    assert events("tree").total() >= 32
    assert_same_model(remote, model.fit(X, y), X)


@pytest.mark.slow
def test_other_estimators_train_on_the_workers(client):
    class PidRecordingTree(ExtraTreeClassifier):
        def fit(self, X, y, sample_weight=None):
            self.process_ = os.getpid()
            return super().fit(X, y, sample_weight)

    X, y = make_mixed_dataset()
    X, model = X.drop(columns="sky"), BaggingClassifier(PidRecordingTree(), random_state=0)
    remote = fit_on_dask(model, X, y)
    assert {member.process_ for member in remote} <= set(client.run(os.getpid).values())
    assert_array_equal(remote.predict_proba(X), model.fit(X, y).predict_proba(X))


def test_an_error_on_a_worker_reaches_the_caller(client):
    with pytest.raises(ValueError, match="cost_matrix"):
        fit_on_dask(BaggingClassifier(C45Classifier(cost_matrix=[[1]])), *make_mixed_dataset())


@pytest.mark.slow
def test_a_fit_that_is_itself_a_task_stays_on_its_worker(client):
    model, (X, y) = RandomForestClassifier(5, random_state=0), make_mixed_dataset()
    with joblib.parallel_config(backend="dask"):
        scores = cross_val_score(model, X, y, cv=5, n_jobs=-1)
    assert_array_equal(scores, cross_val_score(model, X, y, cv=5))


def test_a_job_of_a_search_takes_one_thread(client):
    count = joblib.delayed(count_threads)
    all_cores = count_threads(-1, 10**9)
    with joblib.parallel_config(backend="dask"):
        assert joblib.Parallel(2)(count(n_jobs, 10**9) for n_jobs in (None, -1, 3)) == [1, 1, 3]
        assert count_threads(-1, 10**9) == all_cores


def test_large_data_gives_no_warning(client):
    X = np.zeros((200_000, 8))  # Dask warns of a task graph above 10 MB.
    model = fit_on_dask(RandomForestClassifier(1), X, np.zeros(len(X)))
    assert len(model) == 1


def call_at_first_result(monkeypatch, callback):
    attach_member = tree_trainer.TreeTrainer.attach_member

    def attach_first_member(trainer, member):
        monkeypatch.setattr(tree_trainer.TreeTrainer, "attach_member", attach_member)
        callback()
        return attach_member(trainer, member)

    monkeypatch.setattr(tree_trainer.TreeTrainer, "attach_member", attach_first_member)


@pytest.mark.slow
@pytest.mark.parametrize("n_killed", [1, 2])
def test_the_fit_survives_killed_workers(client, events, monkeypatch, n_killed):
    X, y = make_mixed_dataset()
    model = RandomForestClassifier(64, random_state=0)
    killed_pids, trees_at_kill = list(client.run(os.getpid).values())[:n_killed], []

    def kill_workers():
        trees_at_kill.append(events("tree").total())
        for process in killed_pids:
            os.kill(process, signal.SIGKILL)

    call_at_first_result(monkeypatch, kill_workers)
    remote = fit_on_dask(model, X, y)
    assert 0 < trees_at_kill[0] < 64
    client.wait_for_workers(2, timeout=60)
    assert set(killed_pids).isdisjoint(client.run(os.getpid).values())
    assert_same_model(remote, model.fit(X, y), X)


def fit_with_scaling(client, monkeypatch, rescale):
    """Call `rescale` during a fit. Return the number of trees that each worker trained."""
    X, y = make_mixed_dataset()
    model = RandomForestClassifier(24, random_state=0)
    expected = clone(model).fit(X, y)
    train_member, tree_counts = tree_trainer.TreeTrainer._train_member, Counter()

    def train_slowly(*arguments):
        tree_counts[get_worker().address] += 1
        time.sleep(0.02)
        return train_member(*arguments)

    monkeypatch.setattr(tree_trainer.TreeTrainer, "_train_member", train_slowly)
    call_at_first_result(monkeypatch, rescale)
    assert_same_model(fit_on_dask(model, X, y, client=client), expected, X)
    return tree_counts


@pytest.mark.slow
def test_workers_that_join_during_a_fit_train_members(elastic_client, monkeypatch):
    tree_counts = fit_with_scaling(
        elastic_client, monkeypatch, lambda: elastic_client.cluster.scale(3)
    )
    assert len(tree_counts) == 3


@pytest.mark.slow
def test_an_adaptive_cluster_replaces_its_last_worker(elastic_client, monkeypatch):
    local = elastic_client.cluster

    def lose_worker():
        local.sync(local.workers.pop(0).close)
        del local.worker_spec[0]
        local.adapt(minimum=0, maximum=1, interval="50ms")

    assert len(fit_with_scaling(elastic_client, monkeypatch, lose_worker)) == 2


@pytest.mark.slow
def test_a_stopped_quantile_forest_is_the_smaller_local_one(elastic_client):
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(100, 4)), [3])
    model = RandomForestQuantileRegressor(20, max_samples_leaf=None, random_state=0)
    with elastic_client.as_current():
        remote = fit_on_dask(clone(model).set_callbacks(Recorder(max_tasks=5)), X, y[:, 0])
    local = model.set_params(n_estimators=5).fit(X, y[:, 0])
    assert_array_equal(remote.predict(X, [0.1, 0.9]), local.predict(X, [0.1, 0.9]))
    assert len({id(tree.leaf_samples_.targets) for tree in remote}) == 1
