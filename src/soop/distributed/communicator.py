"""The `Communicator` of a Dask worker, which all-reduces over Dask's connections without the client or scheduler."""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from distributed import Worker, get_worker
from distributed.comm import Comm, connect
from distributed.core import Status
from distributed.protocol.pickle import dumps

from soop.distributed.allreduce import AllReduce
from soop.distributed.errors import WorkerLostError
from soop.engine.boosting.communicator import Communicator, ReduceOp
from soop.runtime.arrays import Array, Ints
from soop.runtime.parallel.threads import checkpoint

Result = TypeVar("Result")

_POLL_SECONDS, _RETRY_SECONDS = 0.1, 0.01


class Endpoint(NamedTuple):
    address: str
    worker_id: str  # a worker that restarts may have its old address, but none of its old state


class CheckpointPlan(NamedTuple):
    key: str  # in the scheduler's metadata
    seconds: float  # between two checkpoints


def start_listener() -> Endpoint:
    """Let this worker accept connections from its peers. Every worker must run this before any starts a fit."""
    worker = get_worker()
    if "soop" not in worker.extensions:
        listener = worker.extensions.setdefault("soop", _Listener())
        worker.handlers["soop_link"] = listener.accept
    return Endpoint(worker.address, worker.id)


class _Listener:
    def __init__(self) -> None:
        self.communicators: dict[str, DaskCommunicator] = {}

    async def accept(self, comm: Comm, name: str, rank: int) -> Any:
        """Hand an incoming connection to the communicator of the named fit, or refuse if it has not started yet."""
        if (communicator := self.communicators.get(name)) is None:
            return False
        await communicator.host(rank, comm)
        return Status.dont_reply


class DaskCommunicator(Communicator):
    """One worker's end of a fit. The fit's thread calls the plain methods, and Dask's event loop the async ones.

    `row_ranges` are the numbers, in the whole table, of the rows that this worker holds.
    """

    is_local = False

    def __init__(
        self,
        worker: Worker,
        name: str,
        endpoints: Sequence[Endpoint],
        rank: int,
        row_ranges: list[range],
        checkpoints: CheckpointPlan,
    ) -> None:
        self._checkpoints, self._saved_at = checkpoints, time.monotonic()
        self.rank, self.n_allreduces, self.n_messages, self.n_bytes = rank, 0, 0, 0
        self._worker, self._name, self._endpoints, self._row_ranges = worker, name, endpoints, row_ranges
        self._allreduce = AllReduce(rank, len(endpoints))
        self._comms: dict[int, Comm] = {}
        self._has_left = asyncio.Event()

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Connect to the peers. Leaving closes the connections, which wakes any peer that still expects a message."""
        if self._worker.id != self._endpoints[self.rank].worker_id:
            raise WorkerLostError(f"The worker at {self._worker.address} has restarted.")
        communicators = self._worker.extensions["soop"].communicators
        communicators[self._name] = self
        try:
            self._run(self._connect())
            yield
            self._run(self._flush())
        finally:
            del communicators[self._name]
            self._worker.loop.add_callback(self._leave)

    def row_numbers(self, n_rows: int) -> Ints:
        return np.concatenate([np.arange(rows.start, rows.stop) for rows in self._row_ranges])

    def allreduce(self, part: Array, op: ReduceOp) -> Array:
        self.n_allreduces += 1
        return self._run(self._allreduce.run(self, part, op))

    def save_checkpoint(self, make: Callable[[], object]) -> None:
        """All workers have the same model, so the first one saves it."""
        if self.rank == 0 and time.monotonic() - self._saved_at >= self._checkpoints.seconds:
            self._run(self._worker.scheduler.set_metadata(keys=[self._checkpoints.key], value=dumps(make())))
            self._saved_at = time.monotonic()

    @contextmanager
    def progress(self, n_rounds: int, *, shown: bool) -> Iterator[Callable[[int], None]]:
        """The first worker logs its rounds as Dask events, from which the client draws the bar."""
        yield partial(self._worker.log_event, self._name) if shown and self.rank == 0 else lambda _: None

    def _run(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        outcome = asyncio.run_coroutine_threadsafe(coroutine, self._worker.loop.asyncio_loop)
        try:
            while True:
                checkpoint()
                if concurrent.futures.wait([outcome], _POLL_SECONDS).done:
                    return outcome.result()
        except OSError as error:
            raise WorkerLostError(f"The worker at {self._worker.address} lost touch with another: {error}") from None
        finally:
            outcome.cancel()

    async def _connect(self) -> None:
        """In each pair the higher rank connects to the lower, and retries until that worker has started too."""
        for peer in sorted(peer for peer in self._allreduce.peers if peer < self.rank):
            comm = self._comms[peer] = await connect(self._endpoints[peer].address, **self._worker.connection_args)
            while True:
                await comm.write({"op": "soop_link", "name": self._name, "rank": self.rank})
                if await comm.read():
                    break
                await asyncio.sleep(_RETRY_SECONDS)
        while len(self._comms) < len(self._allreduce.peers):
            await asyncio.sleep(_RETRY_SECONDS)

    async def host(self, rank: int, comm: Comm) -> None:
        try:
            await comm.write(True)
            self._comms[rank] = comm
            await self._has_left.wait()
        finally:
            comm.abort()

    async def send(self, rank: int, part: Array) -> None:
        self.n_messages += 1
        self.n_bytes += await self._comms[rank].write((part.dtype.str, part.shape, part.tobytes()))

    async def receive(self, rank: int) -> Array:
        dtype, shape, data = await self._comms[rank].read()
        return np.frombuffer(data, dtype).reshape(shape)

    async def _flush(self) -> None:
        for comm in self._comms.values():
            await comm.close()

    def _leave(self) -> None:
        self._has_left.set()
        for comm in self._comms.values():
            comm.abort()
