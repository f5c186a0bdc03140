"""A node in sixteen bytes, and the rule that sends a value left or right.

`jump` is the distance to the left child, whose sibling follows it. A leaf has none, so a row that has
arrived stays put. `test` is the column shifted by `FEATURE_SHIFT`, over flags that say how to read `value`:

    THRESHOLD    greater values go right; with MISSING_RIGHT, NaN does too
    LEVEL_MASK   its bits are the levels that go right
    LEVEL_LIST   its halves are the start and length of a sorted list of the levels that go right
    none         a leaf, whose `value` is explained in `Trees`

A category with code c is level c + 1. Level 0 is a missing or unknown category.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np

from soop.runtime.arrays import Array, Int32s
from soop.runtime.intrinsics import choose
from soop.runtime.kernel import helper, inline
from soop.runtime.vector import reinterpret

NODE = np.dtype([("value", "<f8"), ("jump", "<u4"), ("test", "<u4")], align=True)
Nodes: TypeAlias = Annotated[Array, NODE, 1]

THRESHOLD, MISSING_RIGHT, LEVEL_MASK, LEVEL_LIST = 1, 2, 4, 8
FEATURE_SHIFT = 4
MOST_FEATURES = 2 ** (32 - FEATURE_SHIFT)
MASK_LEVELS = 64
LOW_HALF = 2**32 - 1


@inline
def threshold_side(node: Any, x: float) -> int:
    """1 if `x` goes right at a threshold. 0 if it goes left, and at any other node."""
    test = np.int64(node.test)
    return np.int64(x > node.value) & test | np.int64(x != x) & (test >> 1)  # type: ignore[return-value]


@inline
def level_of(x: float) -> int:
    return int(choose((x >= 0) & (x < 2.0**31), x, -1.0)) + 1


@inline
def mask_side(node: Any, level: int) -> int:
    """Likewise at a level mask."""
    bit = reinterpret(node.value, np.int64) >> (level & (MASK_LEVELS - 1))
    return bit & (np.int64(node.test) >> 2) & np.int64(level < MASK_LEVELS)


@helper
def list_side(node: Any, level: int, levels: Int32s) -> int:
    """Likewise at a level list, which is never empty. `levels` holds the lists of the node's tree."""
    extent = reinterpret(node.value, np.int64)
    first, length = extent >> 32, extent & LOW_HALF
    while length > 1:
        half = length >> 1
        first = choose(levels[first + half] <= level, first + half, first)
        length -= half
    return int(levels[first] == level)


@helper
def set_levels(node: Any, feature: int, levels: Int32s, first: int, length: int) -> int:
    """Make `node` send right the sorted `levels[first : first + length]`. Returns how many must be kept there."""
    if levels[first + length - 1] >= MASK_LEVELS:
        node.test = feature << FEATURE_SHIFT | LEVEL_LIST
        node.value = reinterpret(first << 32 | length, np.float64)
        return length
    mask = 0
    for place in range(first, first + length):
        mask |= 1 << np.int64(levels[place])  # type: ignore[assignment]
    node.test = feature << FEATURE_SHIFT | LEVEL_MASK
    node.value = reinterpret(mask, np.float64)
    return 0


def right_levels(nodes: Nodes, index: int, levels: Int32s) -> Array:
    """The levels that go right at a categorical node."""
    bits = nodes["value"][index : index + 1].copy()
    if nodes["test"][index] & LEVEL_MASK:
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    length, first = bits.view("<u4")
    return levels[first : first + length]
