"""The 16-byte node, and the rule that sends a value to its left or right child.

`jump` is the distance from a node to its left child, and the right child is stored directly after the left one. A leaf
has ``jump == 0``, so a row that has reached a leaf stays there if it takes further steps. `test` holds the feature
index, shifted left by `FEATURE_SHIFT`, and flags that say how to read `value`::

    THRESHOLD       greater values go right; with MISSING_RIGHT, so does NaN
    CATEGORY_MASK   its 64 bits mark the category ids that go right
    CATEGORY_LIST   its two halves are the start and length of a sorted list of the category ids that go right
    no flag         the node is a leaf, and `Trees` explains its value

A *category id* is the category's code plus 1. Id 0 stands for a missing value or an unknown category.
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
def _category_ids(x: Vector) -> Vector:
    return convert(convert(where((x >= 0) & (x < 2.0**31), x, -1.0), np.int32), np.int64) + 1


@inline
def sides(values: Vector, tests: Vector, x: Vector, has_categories: bool) -> Vector:
    """Return 1 in the lanes where `x` goes right at a threshold or a category mask, and 0 in all other lanes."""
    bits = where(x != x, tests >> 1, where(x > values, tests, 0))
    if has_categories:
        ids = _category_ids(x)
        in_mask = reinterpret(values, np.int64) >> (ids & (MASK_BITS - 1))
        bits |= where(ids < MASK_BITS, in_mask & (tests >> 2), 0)
    return bits & 1


@inline
def threshold_side(node: Any, x: float) -> int:
    """Return 1 if `x` goes right at a node of a tree without categorical splits, and otherwise 0."""
    return sides(splat(node.value, 1), splat(np.int64(node.test), 1), splat(x, 1), False)[0]


@inline
def side_of(node: Any, x: float, has_categories: bool, ids: Int32s) -> int:
    """Return 1 if `x` goes right at a node of any kind. `ids` holds the category lists of the node's tree."""
    if has_categories and node.test & CATEGORY_LIST:
        return list_side(node, x, ids)
    return sides(splat(node.value, 1), splat(np.int64(node.test), 1), splat(x, 1), has_categories)[0]


@helper
def list_side(node: Any, x: float, ids: Int32s) -> int:
    """Return 1 if the category of `x` is in the node's list, by binary search. A list is never empty."""
    bounds, category = reinterpret(node.value, np.int64), _category_ids(splat(x, 1))[0]
    first, length = bounds >> 32, bounds & LOW_HALF
    while length > 1:
        half = length >> 1
        first = choose(ids[first + half] <= category, first + half, first)
        length -= half
    return int(ids[first] == category)


@helper
def set_categories(node: Any, feature: int, ids: Int32s, first: int, length: int) -> int:
    """Make `node` send the sorted ``ids[first : first + length]`` right.

    Returns how many of those entries the node refers to, which is 0 if they fit into a mask.
    """
    if ids[first + length - 1] >= MASK_BITS:
        node.test = feature << FEATURE_SHIFT | CATEGORY_LIST
        node.value = reinterpret(first << 32 | length, np.float64)
        return length
    mask = 0
    for index in range(first, first + length):
        mask |= 1 << np.int64(ids[index])  # type: ignore[assignment]
    node.test = feature << FEATURE_SHIFT | CATEGORY_MASK
    node.value = reinterpret(mask, np.float64)
    return 0


def right_categories(nodes: Nodes, index: int, ids: Int32s) -> Array:
    """Return the ids of the categories that go right at a categorical split."""
    bits = nodes["value"][index : index + 1].copy()
    if nodes["test"][index] & CATEGORY_MASK:
        return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))
    length, first = bits.view("<u4")
    return ids[first : first + length]
