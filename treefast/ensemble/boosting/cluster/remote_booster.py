"""The client's side of a fit on a cluster, and the task that each worker runs.

Every worker runs an ordinary `Booster` on the partitions that it holds, and they all grow the same
trees. The client receives each round, and decides when to stop. After the loss of a worker, Dask
rebuilds its partitions, and the workers start again from the rounds that the client has.
"""

import operator
import pickle
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from treefast._parallel import is_dask_task
from treefast._tree import Tree
from treefast.data.partitioned.reading import PartitionedSource
from treefast.data.partitioned.sources import (
    FitArguments,
    delay_dask_partitions,
    is_dask_collection,
)
from treefast.data.type_inference import read_features
from treefast.ensemble.boosting.booster import BaseBooster
from treefast.ensemble.boosting.cluster.communicator import (
    POLL_SECONDS,
    WorkerCommunicator,
    WorkerLeftError,
    WorkerLostError,
    close_mailbox,
    collect_reports,
    open_mailbox,
)
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.callbacks import omit_callbacks
from treefast.ensemble.dask_backend import dump_content

MAX_ATTEMPTS_WITHOUT_PROGRESS = 4


class Job(NamedTuple):
    """What every worker is given. `checksums` are those of an earlier attempt."""

    model: Any
    validation: FitArguments
    is_warm_start: bool
    checksums: dict


class StartReport(NamedTuple):
    fitted_attributes: dict[str, Any]
    loss: Loss
    target_unit: float
    uses_early_stopping: bool
    has_validation_set: bool
    checksums: dict
    summary: Any


class RoundReport(NamedTuple):
    """A round's trees, which are none before the first, and the mean losses after it."""

    trees: list[Tree]
    losses: list[float]


def boost_partitions(*arguments: Any) -> None:
    with suppress(WorkerLeftError):
        _boost_partitions(*arguments)


def _boost_partitions(
    fit_id: str, payload: bytes, indexes: list[int], batches: list[FitArguments]
) -> None:
    from distributed import get_worker, secede

    worker = get_worker()
    communicator = WorkerCommunicator(fit_id, worker)
    secede()  # Or two fits could each hold a thread that the other is waiting for.
    model, validation, is_warm_start, checksums = pickle.loads(payload)
    model.n_jobs = model.n_jobs or worker.state.nthreads
    partitions = {index: [batch].__iter__ for index, batch in zip(indexes, batches, strict=True)}
    source = PartitionedSource(partitions, communicator, checksums)
    arguments = FitArguments(source, None, None, None)
    with model._open_booster(arguments, validation, is_warm_start) as (booster, stops_early):
        checksums = communicator.reduce(source.checksums, operator.or_)
        state = booster.loss, booster.target_unit, stops_early, booster.has_validation_set
        fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
        communicator.report(StartReport(fitted, *state, checksums, source.summary))
        evaluate = model._make_evaluator(booster, stops_early)
        for _ in booster.run(model.max_iter, float(model.learning_rate), model.subsample):
            trees = booster.trees[-model.stages_.n_outputs :]
            communicator.report(RoundReport(trees, evaluate() if evaluate else []))


def find_client(X: Any) -> Any:
    """Return the client that would compute the Dask collection X, or None."""
    if not is_dask_collection(X) or "distributed" not in sys.modules or is_dask_task():
        return None
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if isinstance(client, sys.modules["distributed"].Client) else None


class RemoteBooster(BaseBooster):
    """Sets the attributes of `model` that `_open_booster` would. Call `close` after use."""

    def __init__(self, client: Any, job: Job, arguments: FitArguments) -> None:
        self._client, self._job = client, job
        self._partitions = client.compute(delay_dask_partitions(arguments))
        self.trees, self.rates = [], []
        self._reports = self._iterate_reports()

    def start(self) -> bool:
        """Wait until the workers have binned their rows. Return whether to stop early."""
        report, model = next(self._reports), self._job.model
        if report.summary is not None:  # Repeat the workers' warnings about the columns.
            read_features(report.summary, model.categorical_features)
        vars(model).update(report.fitted_attributes)
        self.previous_stages = model.stages_
        self.loss, self.target_unit = report.loss, report.target_unit
        self.has_validation_set = report.has_validation_set
        self._job = self._job._replace(is_warm_start=True, checksums=report.checksums)
        return report.uses_early_stopping

    def close(self) -> None:
        self._reports.close()
        for future in self._partitions:
            future.release()

    def run(self, max_rounds: int, learning_rate: float, subsample: float) -> Iterator[None]:
        has_started = False
        while self.n_rounds < max_rounds or not has_started:
            report = next(self._reports)
            if isinstance(report, RoundReport) and (report.trees or not has_started):
                self.trees += report.trees
                self.rates += [learning_rate] * has_started
                self._losses, has_started = report.losses, True
                yield

    def compute_mean_losses(self, with_out_of_bag: bool) -> list[float]:
        return self._losses

    def _iterate_reports(self) -> Any:
        n_failures, n_rounds = 0, 0
        while True:
            try:
                yield from self._run_attempt()
            except WorkerLostError:
                n_failures = n_failures + 1 if len(self.rates) == n_rounds else 1
                n_rounds = len(self.rates)
                if n_failures == MAX_ATTEMPTS_WITHOUT_PROGRESS:
                    raise
                time.sleep(POLL_SECONDS * 2**n_failures)  # The scheduler may not know yet.

    def _assign_partitions(self) -> dict[str, list[int]]:
        """Wait for the partitions, and return their indexes by a worker that holds them."""
        while True:
            for future in self._partitions:
                future.exception()  # `wait` needs `Client.as_current`, which is not thread-safe.
                if future.status in ("error", "cancelled"):
                    future.result()
            holders = self._client.who_has(self._partitions)
            if all(holders.get(future.key) for future in self._partitions):
                break
            time.sleep(POLL_SECONDS)
        indexes = defaultdict(list)
        for index, future in enumerate(self._partitions):
            indexes[min(holders[future.key])].append(index)
        return indexes

    def _pickle_job(self) -> bytes:
        model = object.__new__(type(self._job.model))
        vars(model).update(omit_callbacks(vars(self._job.model)))
        if self.rates:
            model.stages_ = self.stages
        return dump_content(self._job._replace(model=model))

    def _run_attempt(self) -> Iterator[Any]:
        """Yield the workers' reports. Raise WorkerLostError if one of them is lost."""
        client, fit_id, payload = self._client, uuid.uuid4().hex, self._pickle_job()
        indexes, tasks = self._assign_partitions(), []
        addresses = list(indexes)
        try:
            self._run_on_workers(addresses, open_mailbox, fit_id, addresses)
            for address in addresses:
                batches = [self._partitions[index] for index in indexes[address]]
                arguments = fit_id, payload, indexes[address], batches
                tasks.append(
                    client.submit(boost_partitions, *arguments, workers=address, pure=False)
                )
            while True:
                (reports,) = self._run_on_workers(addresses[:1], collect_reports, fit_id)
                yield from map(pickle.loads, reports)
                if not reports:
                    self._check_workers(addresses)
                    for task in tasks:
                        if task.status in ("error", "cancelled"):
                            task.result()
        finally:
            with suppress(OSError):
                client.run(close_mailbox, fit_id, on_error="ignore")
                client.cancel(tasks)

    def _run_on_workers(self, addresses: list[str], function: Any, *arguments: Any) -> list[Any]:
        self._check_workers(addresses)  # Dask would try for 30 seconds to reach a lost one.
        try:
            return list(self._client.run(function, *arguments, workers=addresses).values())
        except OSError as error:
            raise WorkerLostError(f"One of the workers {addresses} cannot be reached.") from error

    def _check_workers(self, addresses: list[str]) -> None:
        if lost := sorted(set(addresses) - self._client.nthreads().keys()):
            raise WorkerLostError(f"The workers {lost} were lost.")


@contextmanager
def open_remote_booster(
    client: Any, model: Any, arguments: FitArguments, validation: FitArguments, is_warm_start: bool
) -> Iterator[tuple[BaseBooster, bool]]:
    job = Job(model, validation, is_warm_start, {})
    with closing(RemoteBooster(client, job, arguments)) as booster:
        yield booster, booster.start()
