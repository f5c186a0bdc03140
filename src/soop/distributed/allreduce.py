"""All-reduce by recursive doubling: every worker ends with the reduction of all workers' arrays.

At step k each worker exchanges its array with the worker whose rank differs in bit k, so all have the result after
log2(n) steps and none sends more than another. If n is not a power of two, each extra worker sends its array to a
neighbour beforehand and receives the result from it. A large array is reduced by Rabenseifner's algorithm instead: a
reduce-scatter by recursive halving, and then an all-gather.

See Thakur, Rabenseifner and Gropp (2005), "Optimization of collective communication operations in MPICH".
"""

from typing import Protocol

import numpy as np

from soop.engine.boosting.communicator import ReduceOp
from soop.runtime.arrays import Array

_HALVING_BYTES = 2**19  # above this size, sending less is worth twice the steps


class Links(Protocol):
    async def send(self, rank: int, part: Array) -> None: ...

    async def receive(self, rank: int) -> Array: ...


class AllReduce:
    """One worker's part in the all-reduces of `size` workers."""

    def __init__(self, rank: int, size: int) -> None:
        n_regular = 1 << (size.bit_length() - 1)
        n_extra = size - n_regular
        self._rank, self._neighbour = rank, rank ^ 1 if rank < 2 * n_extra else None
        self._is_extra = self._neighbour is not None and rank % 2 == 1
        ranks = [*range(0, 2 * n_extra, 2), *range(2 * n_extra, size)]
        self._partners: list[int] = []
        if not self._is_extra:
            self._partners = [ranks[ranks.index(rank) ^ 1 << step] for step in range(n_regular.bit_length() - 1)]

    @property
    def peers(self) -> list[int]:
        return self._partners if self._neighbour is None else [self._neighbour, *self._partners]

    async def run(self, links: Links, part: Array, op: ReduceOp) -> Array:
        """Reduce the workers' arrays in the order of their ranks."""
        if self._neighbour is not None:
            if self._is_extra:
                await links.send(self._neighbour, part)
                return (await links.receive(self._neighbour)).copy()
            part = op(part, await links.receive(self._neighbour))
        if isinstance(op, np.ufunc) and part.nbytes > _HALVING_BYTES and len(self._partners) > 1:
            part = (await self._scatter_and_gather(links, part.ravel(), op)).reshape(part.shape)
        else:
            for partner in self._partners:
                part = op(*await self._exchange(links, partner, part, part))
        if self._neighbour is not None:
            await links.send(self._neighbour, part)
        return part

    async def _scatter_and_gather(self, links: Links, part: Array, op: ReduceOp) -> Array:
        """Reduce one slice and then gather the others, which sends twice the array for any number of workers."""
        for partner in self._partners:
            lower, upper = np.array_split(part, 2)
            kept, given = (lower, upper) if self._rank < partner else (upper, lower)
            part = op(*await self._exchange(links, partner, kept, given))
        for partner in reversed(self._partners):
            part = np.concatenate(await self._exchange(links, partner, part, part))
        return part

    async def _exchange(self, links: Links, partner: int, kept: Array, given: Array) -> tuple[Array, Array]:
        await links.send(partner, given)
        taken = await links.receive(partner)
        return (kept, taken) if self._rank < partner else (taken, kept)
