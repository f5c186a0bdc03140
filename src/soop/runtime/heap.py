"""A binary max-heap for compiled code. Best-first tree growth keeps its splittable leaves in one."""

import numpy as np

from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct


class MaxHeap(Struct):
    """Integer items by priority. Among equal priorities the smallest item comes first, so the order is total."""

    priorities: Floats
    items: Ints
    size: int = 0

    @helper
    def push(self, priority: float, item: int) -> None:
        """Add an item. The heap must have room for it."""
        hole = self.size
        self.size += 1
        while hole and not self._precedes((hole - 1) >> 1, priority, item):
            hole = self._move((hole - 1) >> 1, hole)
        self.priorities[hole], self.items[hole] = priority, item

    @helper
    def pop(self) -> int:
        """Remove and return the item with the highest priority. The heap must not be empty."""
        self.size -= 1
        top, priority, item = self.items[0], self.priorities[self.size], self.items[self.size]
        hole = 0
        while 2 * hole + 1 < self.size:
            child = 2 * hole + 1
            child += child + 1 < self.size and self._precedes(child + 1, self.priorities[child], self.items[child])
            if not self._precedes(child, priority, item):
                break
            hole = self._move(child, hole)
        self.priorities[hole], self.items[hole] = priority, item
        return top

    @inline
    def _precedes(self, index: int, priority: float, item: int) -> bool:
        return self.priorities[index] > priority or (self.priorities[index] == priority and self.items[index] < item)

    @inline
    def _move(self, source: int, hole: int) -> int:
        """Fill the hole from `source`, and return the new hole."""
        self.priorities[hole], self.items[hole] = self.priorities[source], self.items[source]
        return source


def new_heap(capacity: int) -> MaxHeap:
    return MaxHeap(priorities=np.empty(capacity), items=np.empty(capacity, np.int64))
