"""Workers that merge arrays among themselves, over Dask's connections and without the client or the scheduler.

A merge is a butterfly: at step k each worker swaps with the one whose place differs in bit k, so that all have
the result after log2(n) steps and none handles more than another. If n is not a power of two, some workers hand
their part to a neighbour beforehand and get the result from it.
"""

import asyncio
import concurrent.futures
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from distributed import Worker, get_worker
from distributed.comm import Comm, connect
from distributed.core import Status

from soop.distributed.errors import WorkerLostError
from soop.engine.boosting.communicator import ReduceOp
from soop.runtime.arrays import Array
from soop.runtime.parallel.threads import checkpoint

Result = TypeVar("Result")

_LOOK_SECONDS, _KNOCK_SECONDS = 0.1, 0.01
_HALVING_BYTES = 2**19  # above, sending less is worth twice the steps


class Links(Protocol):
    async def send(self, rank: int, part: Array) -> None: ...

    async def receive(self, rank: int) -> Array: ...


class Butterfly:
    """One worker's share of the merges of `size` workers."""

    def __init__(self, rank: int, size: int) -> None:
        n_places = 1 << (size.bit_length() - 1)
        n_pairs = size - n_places
        self._rank, self._neighbour = rank, rank ^ 1 if rank < 2 * n_pairs else None
        self._is_guest = self._neighbour is not None and rank % 2 == 1
        ranks = [*range(0, 2 * n_pairs, 2), *range(2 * n_pairs, size)]
        steps = range(0 if self._is_guest else n_places.bit_length() - 1)
        self._partners = [ranks[ranks.index(rank) ^ 1 << step] for step in steps]

    @property
    def peers(self) -> list[int]:
        return self._partners if self._neighbour is None else [self._neighbour, *self._partners]

    async def merged(self, links: Links, part: Array, merge: ReduceOp) -> Array:
        """The parts are merged in the order of the ranks."""
        if self._neighbour is not None:
            if self._is_guest:
                await links.send(self._neighbour, part)
                return (await links.receive(self._neighbour)).copy()
            part = merge(part, await links.receive(self._neighbour))
        if isinstance(merge, np.ufunc) and part.nbytes > _HALVING_BYTES and len(self._partners) > 1:
            part = (await self._by_halves(links, part.ravel(), merge)).reshape(part.shape)
        else:
            for partner in self._partners:
                part = merge(*await self._swap(links, partner, part, part))
        if self._neighbour is not None:
            await links.send(self._neighbour, part)
        return part

    async def _by_halves(self, links: Links, part: Array, merge: ReduceOp) -> Array:
        """Each merges one slice, and then collects the others: twice the part's bytes, however many workers."""
        for partner in self._partners:
            lower, upper = np.array_split(part, 2)
            kept, given = (lower, upper) if self._rank < partner else (upper, lower)
            part = merge(*await self._swap(links, partner, kept, given))
        for partner in reversed(self._partners):
            part = np.concatenate(await self._swap(links, partner, part, part))
        return part

    async def _swap(self, links: Links, partner: int, kept: Array, given: Array) -> tuple[Array, Array]:
        await links.send(partner, given)
        taken = await links.receive(partner)
        return (kept, taken) if self._rank < partner else (taken, kept)


class Seat(NamedTuple):
    address: str
    worker_id: str  # a worker that restarts may have its old address, but none of its old state


def take_seat() -> Seat:
    """A task for each worker to run before any of them starts a team."""
    worker = get_worker()
    if "soop" not in worker.extensions:
        door = worker.extensions.setdefault("soop", _Door())
        worker.handlers["soop_link"] = door.admit
    return Seat(worker.address, worker.id)


class _Door:
    def __init__(self) -> None:
        self.teams: dict[str, Team] = {}

    async def admit(self, comm: Comm, name: str, rank: int) -> Any:
        """Lend the caller's connection to a team, for as long as that works."""
        if (team := self.teams.get(name)) is None:
            return False
        await team.host(rank, comm)
        return Status.dont_reply


class Team:
    """One worker's end. Its methods without `async` are for the thread of the fit, the others for Dask's loop."""

    def __init__(self, worker: Worker, name: str, seats: Sequence[Seat], rank: int) -> None:
        self.rank, self.n_merges, self.n_messages, self.n_bytes = rank, 0, 0, 0
        self._worker, self._name, self._seats = worker, name, seats
        self._butterfly = Butterfly(rank, len(seats))
        self._comms: dict[int, Comm] = {}
        self._has_left = asyncio.Event()

    @contextmanager
    def linked(self) -> Iterator[None]:
        """Leaving closes the connections, which ends the wait of any worker that still expects a message."""
        if self._worker.id != self._seats[self.rank].worker_id:
            raise WorkerLostError(f"The worker at {self._worker.address} has restarted.")
        teams = self._worker.extensions["soop"].teams
        teams[self._name] = self
        try:
            self._run(self._link())
            yield
            self._run(self._flush())
        finally:
            del teams[self._name]
            self._worker.loop.add_callback(self._leave)

    def merged(self, part: Array, merge: ReduceOp) -> Array:
        self.n_merges += 1
        return self._run(self._butterfly.merged(self, part, merge))

    def _run(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        outcome = asyncio.run_coroutine_threadsafe(coroutine, self._worker.loop.asyncio_loop)
        try:
            while True:
                checkpoint()
                if concurrent.futures.wait([outcome], _LOOK_SECONDS).done:
                    return outcome.result()
        except OSError as error:
            raise WorkerLostError(f"The worker at {self._worker.address} lost touch with another: {error}") from None
        finally:
            outcome.cancel()

    async def _link(self) -> None:
        """The higher rank of each pair calls the lower, until that has started too."""
        for peer in sorted(peer for peer in self._butterfly.peers if peer < self.rank):
            comm = self._comms[peer] = await connect(self._seats[peer].address, **self._worker.connection_args)
            while True:
                await comm.write({"op": "soop_link", "name": self._name, "rank": self.rank})
                if await comm.read():
                    break
                await asyncio.sleep(_KNOCK_SECONDS)
        while len(self._comms) < len(self._butterfly.peers):
            await asyncio.sleep(_KNOCK_SECONDS)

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
