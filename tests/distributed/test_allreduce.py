import asyncio
import math
from collections import defaultdict

import numpy as np
import pytest

from soop.distributed import allreduce
from soop.distributed.allreduce import AllReduce


class QueueLinks:
    """One worker's links, as queues."""

    def __init__(self, rank, peers, queues):
        self.rank, self.peers, self.queues, self.sent = rank, peers, queues, []

    async def send(self, rank, part):
        assert rank in self.peers
        self.sent.append(part.nbytes)
        self.queues[self.rank, rank].put_nowait(part.copy())

    async def receive(self, rank):
        return await self.queues[rank, self.rank].get()


def allreduce_all(parts, op):
    async def run():
        queues, workers = defaultdict(asyncio.Queue), [AllReduce(rank, len(parts)) for rank in range(len(parts))]
        links = [QueueLinks(rank, own.peers, queues) for rank, own in enumerate(workers)]
        runs = map(lambda own, *rest: own.run(*rest, op), workers, links, parts)
        results = await asyncio.wait_for(asyncio.gather(*runs), 30)
        assert all(queue.empty() for queue in queues.values())
        return results, [own.sent for own in links]

    return asyncio.run(run())


@pytest.mark.parametrize("size", [*range(1, 10), 100])
def test_every_worker_gets_the_parts_in_order_after_few_messages(size):
    parts = [np.full(rank % 3, rank) for rank in range(size)]
    results, sent = allreduce_all(parts, lambda first, second: np.r_[first, second])
    for result in results:
        np.testing.assert_array_equal(result, np.concatenate(parts))
    assert max(map(len, sent)) == math.ceil(math.log2(size))


@pytest.mark.parametrize("size", [2, 4, 7, 100])
@pytest.mark.parametrize("shape", [(3,), (37, 29)])
def test_large_parts_cost_three_times_their_size_at_most(size, shape, monkeypatch):
    monkeypatch.setattr(allreduce, "_HALVING_BYTES", 0)
    parts = np.random.default_rng(0).integers(-99, 99, (size, *shape))
    results, sent = allreduce_all(parts, np.add)
    for result in results:
        np.testing.assert_array_equal(result, parts.sum(axis=0))
    assert max(map(sum, sent)) <= 3 * parts[0].nbytes + 8 * math.log2(size)
