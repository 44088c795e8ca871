"""Trains batches of members on Dask workers, when that is joblib's active backend.

joblib's own dispatch would put the data on one worker and lose it with that worker, so the
backend's client is used directly.
"""

import itertools
import math
import pickle
import sys
from collections.abc import Sequence
from typing import Any

from joblib.parallel import get_active_backend

from treefast._parallel import is_dask_task
from treefast.ensemble.bags import Bag
from treefast.ensemble.tree_trainer import EstimatorTrainer, MemberQueue

# Enough to balance the load, to update the progress bar, and to limit the work lost with a worker.
BATCHES_PER_THREAD = 4
# Batches are sized for at least this many threads, since workers may join during the fit.
MIN_THREAD_COUNT = 32


class PickledPayload:
    """Is serialized as one pickle, because Dask's own framing can leave arrays unaligned."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return load_payload, (dump_content(self.content),)


def dump_content(content: Any) -> bytes:
    import cloudpickle  # A dependency of Dask. It can pickle classes defined in a notebook.

    return cloudpickle.dumps(content)


def load_payload(pickled: bytes) -> PickledPayload:
    return PickledPayload(pickle.loads(pickled))


def train_batch(bags: PickledPayload, trainer: PickledPayload) -> PickledPayload:
    """Dask gives a task one thread. A worker's tasks share the trainer and its presorted data."""
    queue = MemberQueue()
    trainer.content.train(bags.content, 1, queue)
    return PickledPayload(queue.members)


def train_members(
    trainer: EstimatorTrainer, bags: Sequence[Bag], n_jobs: int | None, queue: MemberQueue
) -> None:
    """Run `trainer.train`, or its equivalent on the cluster."""
    backend = _find_dask_backend()
    if backend is None or not bags:
        trainer.train(bags, n_jobs, queue)
    else:
        _train_on_cluster(backend, trainer, bags, queue)


def _find_dask_backend() -> Any:
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    backend = get_active_backend()[0]
    if not isinstance(getattr(backend, "client", None), distributed.Client):
        return None
    # A fit that is itself a Dask task, as in a grid search, trains locally.
    return None if is_dask_task() else backend


def _train_on_cluster(
    backend: Any, trainer: EstimatorTrainer, bags: Sequence[Bag], queue: MemberQueue
) -> None:
    import dask.config
    from distributed import as_completed

    client, options = backend.client, backend.submit_kwargs | {"pure": False}
    thread_count = max(MIN_THREAD_COUNT, backend.effective_n_jobs(-1))
    batch_size = math.ceil(len(bags) / (BATCHES_PER_THREAD * thread_count))
    batches = [PickledPayload(batch) for batch in itertools.batched(bags, batch_size, strict=False)]
    # The data is the result of a task, which the scheduler reruns if every worker is lost.
    # Scattered data would be lost too, and with it the tasks that make an adaptive cluster grow.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        trainer_future = client.submit(load_payload, dump_content(trainer), **options)
    futures = client.map(train_batch, batches, trainer=trainer_future, **options)
    starts = dict(zip(futures, range(0, len(bags), batch_size), strict=True))
    try:
        for future in as_completed(futures, loop=client.loop):
            for index, member in enumerate(future.result().content, starts.pop(future)):
                queue.finished[index] = trainer.attach_member(member)
            future.release()
            queue.report_finished()
            if queue.is_stopped:
                break
    finally:
        client.cancel([*starts, trainer_future])
