import heapq

import numpy as np
import pytest

from soop.runtime.heap import new_heap


@pytest.mark.parametrize("seed", range(5))
def test_items_leave_in_the_order_that_heapq_gives(seed):
    rng, heap, reference = np.random.default_rng(seed), new_heap(200), []
    for item in rng.permutation(200).tolist():
        priority = float(rng.integers(10))
        heap.push(priority, item)
        heapq.heappush(reference, (-priority, item))
        while reference and rng.random() < 0.4:
            assert heap.pop() == heapq.heappop(reference)[1]
    assert [heap.pop() for _ in range(heap.size)] == [item for _, item in sorted(reference)]
