"""A node in sixteen bytes, and the rule that sends a value left or right.

`jump` is the distance to the left child, whose sibling follows it. A leaf has none, so a row that has
arrived stays put. `test` is the column shifted by `FEATURE_SHIFT`, over flags that say how to read `value`:

    THRESHOLD    greater values go right; with MISSING_RIGHT, NaN does too
    CATEGORY_MASK   its bits are the levels that go right
    CATEGORY_LIST   its halves are the start and length of a sorted list of the levels that go right
    none         a leaf, whose `value` is explained in `Trees`

A category with code c is level c + 1. Level 0 is a missing or unknown category.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np

from soop.runtime.arrays import Array, Int32s
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import choose
from soop.runtime.simd import Vector, convert, reinterpret, splat, where

NODE = np.dtype([("value", "<f8"), ("jump", "<u4"), ("test", "<u4")], align=True)
Nodes: TypeAlias = Annotated[Array, NODE, 1]

THRESHOLD, MISSING_RIGHT, CATEGORY_MASK, CATEGORY_LIST = 1, 2, 4, 8
FEATURE_SHIFT = 4
MAX_FEATURES = 2 ** (32 - FEATURE_SHIFT)
MASK_BITS = 64
LOW_HALF = 2**32 - 1


@inline
def _levels_of(x: Vector) -> Vector:
    return convert(convert(where((x >= 0) & (x < 2.0**31), x, -1.0), np.int32), np.int64) + 1


@inline
def sides(values: Vector, tests: Vector, x: Vector, has_categories: bool) -> Vector:
    """1 where `x` goes right at a threshold or a level mask. 0 where it goes left, and at any other node."""
    bits = where(x != x, tests >> 1, where(x > values, tests, 0))
    if has_categories:
        levels = _levels_of(x)
        in_mask = reinterpret(values, np.int64) >> (levels & (MASK_BITS - 1))
        bits |= where(levels < MASK_BITS, in_mask & (tests >> 2), 0)
    return bits & 1


@inline
def threshold_side(node: Any, x: float) -> int:
    """`sides` for one node of a tree without categories."""
    return sides(splat(node.value, 1), splat(np.int64(node.test), 1), splat(x, 1), False)[0]


@inline
def side_of(node: Any, x: float, has_categories: bool, levels: Int32s) -> int:
    """`sides` for one node of any kind. `levels` holds the lists of its tree."""
    if has_categories and node.test & CATEGORY_LIST:
        return list_side(node, x, levels)
    return sides(splat(node.value, 1), splat(np.int64(node.test), 1), splat(x, 1), has_categories)[0]


@helper
def list_side(node: Any, x: float, levels: Int32s) -> int:
    """1 if `x` goes right at a level list, which is never empty."""
    extent, level = reinterpret(node.value, np.int64), _levels_of(splat(x, 1))[0]
    first, length = extent >> 32, extent & LOW_HALF
    while length > 1:
        half = length >> 1
        first = choose(levels[first + half] <= level, first + half, first)
        length -= half
    return int(levels[first] == level)


@helper
def set_categories(node: Any, feature: int, levels: Int32s, first: int, length: int) -> int:
    """Make `node` send right the sorted `levels[first : first + length]`. Returns how many must be kept there."""
    if levels[first + length - 1] >= MASK_BITS:
        node.test = feature << FEATURE_SHIFT | CATEGORY_LIST
        node.value = reinterpret(first << 32 | length, np.float64)
        return length
    mask = 0
    for place in range(first, first + length):
        mask |= 1 << np.int64(levels[place])  # type: ignore[assignment]
    node.test = feature << FEATURE_SHIFT | CATEGORY_MASK
    node.value = reinterpret(mask, np.float64)
    return 0


def right_categories(nodes: Nodes, index: int, levels: Int32s) -> Array:
    """The levels that go right at a categorical node."""
    bits = nodes["value"][index : index + 1].copy()
    if nodes["test"][index] & CATEGORY_MASK:
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    length, first = bits.view("<u4")
    return levels[first : first + length]
