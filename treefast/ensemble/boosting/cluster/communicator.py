"""Messages between the Dask workers of one fit, and from them to the client.

Each worker of a fit has a *rank* and a `Mailbox`. The client opens and closes the mailboxes with
`Client.run`, and a handler on the worker's event loop fills them.
"""

import asyncio
import operator
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

HANDLER_NAME = "treefast_deliver"
REPORT_SENDER = -1  # The sender of the messages that the client collects from rank 0.
POLL_SECONDS = 0.2


class WorkerLostError(ConnectionError):
    """A worker of the fit cannot be reached."""


class WorkerLeftError(Exception):
    """Ends the task of a worker that has no rows, or whose fit the client has closed."""


class Mailbox:
    """Each sender's messages, in order. None marks the end."""

    def __init__(self, addresses: list[str]) -> None:
        self.addresses = addresses
        self.queues: list[SimpleQueue] = [SimpleQueue() for _ in addresses]
        self.reports: asyncio.Queue = asyncio.Queue()
        self.comms: dict[int, Any] = {}
        self.is_closed = False


# By fit and worker address, since workers can share a process.
MAILBOXES: dict[tuple[str, str], Mailbox] = {}


def deliver_message(fit_id: str, address: str, sender: int, payload: Any) -> None:
    if (mailbox := MAILBOXES.get((fit_id, address))) is not None:
        (mailbox.reports if sender == REPORT_SENDER else mailbox.queues[sender]).put_nowait(payload)


def open_mailbox(fit_id: str, addresses: list[str], dask_worker: Any) -> None:
    dask_worker.handlers[HANDLER_NAME] = deliver_message
    MAILBOXES[fit_id, dask_worker.address] = Mailbox(addresses)


def close_mailbox(fit_id: str, dask_worker: Any) -> None:
    if (mailbox := MAILBOXES.pop((fit_id, dask_worker.address), None)) is not None:
        mailbox.is_closed = True
        for queue in mailbox.queues:
            queue.put(None)
        for comm in mailbox.comms.values():
            comm.abort()


async def collect_reports(fit_id: str, dask_worker: Any) -> list[bytes]:
    """Return the reports that have arrived, after waiting up to POLL_SECONDS for the first."""
    queue, reports = MAILBOXES[fit_id, dask_worker.address].reports, []
    with suppress(TimeoutError):
        reports.append(await asyncio.wait_for(queue.get(), POLL_SECONDS))
    return reports + [queue.get_nowait() for _ in range(queue.qsize())]


class WorkerCommunicator:
    """The `Communicator` of a task on `worker`."""

    def __init__(self, fit_id: str, worker: Any) -> None:
        self._fit_id, self._worker = fit_id, worker
        if (mailbox := MAILBOXES.get((fit_id, worker.address))) is None:
            raise WorkerLeftError
        self._mailbox, self._write_lock = mailbox, asyncio.Lock()
        self.rank = mailbox.addresses.index(worker.address)
        self._ranks = list(range(len(mailbox.addresses)))

    def check_open(self) -> None:
        if self._mailbox.is_closed:
            raise WorkerLeftError

    async def _write(self, rank: int, sender: int, payload: Any) -> None:
        from distributed.comm import connect

        self.check_open()
        comms, address = self._mailbox.comms, self._mailbox.addresses[rank]
        arguments: dict[str, Any] = {
            "fit_id": self._fit_id,
            "address": address,
            "sender": sender,
            "payload": payload,
        }
        if rank == self.rank:
            deliver_message(**arguments)
            return
        async with self._write_lock:  # It is fair, so messages keep their order.
            if rank not in comms:
                comms[rank] = await connect(address, **self._worker.connection_args)
            await comms[rank].write({"op": HANDLER_NAME, "reply": False, **arguments})

    def _send(self, rank: int, value: Any, sender: int) -> None:
        """Start to send `value`. Dask sends an array without copying it."""
        from distributed.protocol import to_serialize

        payload = to_serialize(value) if isinstance(value, np.ndarray) else pickle.dumps(value)
        message = self._write(rank, sender, payload)
        sending = asyncio.run_coroutine_threadsafe(message, self._worker.loop.asyncio_loop)
        sending.add_done_callback(partial(self._check_delivery, rank))

    def _check_delivery(self, rank: int, sending: Future) -> None:
        if (cause := sending.exception()) is not None:
            error = WorkerLostError(
                f"The worker {self._mailbox.addresses[rank]} cannot be reached."
            )
            error.__cause__ = cause
            for queue in self._mailbox.queues:
                queue.put(error if isinstance(cause, OSError) else cause)

    def _receive(self, rank: int) -> Any:
        payload = self._mailbox.queues[rank].get()
        self.check_open()
        if isinstance(payload, BaseException):
            raise payload
        return pickle.loads(payload) if isinstance(payload, bytes) else payload

    def report(self, value: Any) -> None:
        """Send `value` to the client, unless a lower rank does."""
        self.check_open()
        if self.rank == self._ranks[0]:
            self._send(0, value, REPORT_SENDER)

    def reduce[T](self, value: T, combine: Callable[[T, T], T]) -> T:
        """Recursive doubling. The ranks past a power of two each pair with an earlier one."""
        ranks, position = self._ranks, self._ranks.index(self.rank)
        n_steps = len(ranks).bit_length() - 1
        if position >= (power := 1 << n_steps):
            self._send(ranks[position - power], value, self.rank)
            return self._receive(ranks[position - power])
        extra_ranks = ranks[position + power :][:1]
        for rank in extra_ranks:
            value = combine(value, self._receive(rank))
        for step in range(n_steps):
            rank = ranks[position ^ 1 << step]
            self._send(rank, value, self.rank)
            other = self._receive(rank)
            value = combine(value, other) if self.rank < rank else combine(other, value)
        for rank in extra_ranks:
            self._send(rank, value, self.rank)
        return value

    def leave_if(self, is_leaving: bool) -> None:
        self._ranks = sorted(self.reduce([] if is_leaving else [self.rank], operator.add))
        if is_leaving:
            raise WorkerLeftError
