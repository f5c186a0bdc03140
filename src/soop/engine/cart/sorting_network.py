"""Sorts the keys of eight features at once, one in each SIMD lane, without a branch that depends on them.

Blocks of four samples are sorted in registers. Batcher's odd-even merge sort then runs on whole blocks, with a merge of
two blocks in the place of each comparison (Batcher, "Sorting networks and their applications", 1968).

The items are uint32s, ``key << POSITION_BITS | position``, so the result also tells where each sample came from.
"""

from functools import cache

import numpy as np

from soop.engine.cart.vectors import LANES
from soop.runtime.arrays import Int32s, Ints, UInt32s
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, load, maximum, minimum, reinterpret, store

POSITION_BITS = 8
MAX_SORTED_SAMPLES, SORTED_KEY_LIMIT = 2**POSITION_BITS, 2 ** (32 - POSITION_BITS)
_BLOCK = 4


class SortingNetwork(Struct):
    """For each number of blocks, the pairs of blocks to merge, in order."""

    starts: Ints  # (max_blocks + 2,): where the pairs for each number of blocks start
    lower: Int32s  # the offset of each pair's first block
    upper: Int32s

    @inline
    def sort(self, keys: Int32s, size: int, items: UInt32s) -> None:
        """Fill `items` from `keys`. Both are (size, 8), flat, and have room for a whole last block."""
        for first in range(0, size, _BLOCK):
            a, b = _ordered(_items(keys, first, size), _items(keys, first + 1, size))
            c, d = _ordered(_items(keys, first + 2, size), _items(keys, first + 3, size))
            _store_block(items, first * LANES, _merge_pairs(a, b, c, d))
        n_blocks = (size + _BLOCK - 1) // _BLOCK
        for pair in range(self.starts[n_blocks], self.starts[n_blocks + 1]):
            _merge_blocks(items, self.lower[pair], self.upper[pair])


@inline
def _items(keys: Int32s, position: int, size: int) -> Vector:
    """Past the last sample, all bits are set, so those items stay last."""
    shifted = reinterpret(load(keys, position * LANES, LANES), np.uint32) << POSITION_BITS
    return shifted | choose(position < size, position, -1)


@inline
def _ordered(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    return minimum(first, second), maximum(first, second)


@inline
def _merge_pairs(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Sort four items of which a <= b and c <= d."""
    (a, c), (b, d) = _ordered(a, c), _ordered(b, d)
    b, c = _ordered(b, c)
    return a, b, c, d


@inline
def _merge_blocks(items: UInt32s, lower: int, upper: int) -> None:
    """Merge the even items of two sorted blocks, then the odd ones, and order the neighbours in between."""
    first, second = _load_block(items, lower), _load_block(items, upper)
    a, c, e, g = _merge_pairs(first[0], first[2], second[0], second[2])
    b, d, f, h = _merge_pairs(first[1], first[3], second[1], second[3])
    (b, c), (d, e), (f, g) = _ordered(b, c), _ordered(d, e), _ordered(f, g)
    _store_block(items, lower, (a, b, c, d))
    _store_block(items, upper, (e, f, g, h))


@inline
def _load_block(items: UInt32s, start: int) -> tuple[Vector, ...]:
    block = items[start:]
    return (
        load(block, 0, LANES),
        load(block, LANES, LANES),
        load(block, 2 * LANES, LANES),
        load(block, 3 * LANES, LANES),
    )


@inline
def _store_block(items: UInt32s, start: int, block: tuple[Vector, ...]) -> None:
    store(items, start, block[0])
    store(items, start + LANES, block[1])
    store(items, start + 2 * LANES, block[2])
    store(items, start + 3 * LANES, block[3])


@cache
def sorting_network() -> SortingNetwork:
    """A network for fewer blocks is the largest one without the pairs that reach past them or merge longer runs."""
    max_blocks = MAX_SORTED_SAMPLES // _BLOCK
    pairs = [
        (2**level, lower, lower + gap)
        for level in range(max_blocks.bit_length() - 1)  # merges sorted runs of 2**level blocks
        for gap in (2**level >> halvings for halvings in range(level + 1))
        for lower in range(max_blocks - gap)
        if lower >> level + 1 == lower + gap >> level + 1 and bool(lower & gap) == (gap < 2**level)
    ]
    run_length, lower, upper = np.array(pairs, np.int32).T
    n_blocks, kept = np.nonzero(np.maximum(run_length, upper) < np.arange(max_blocks + 1)[:, None])
    starts = n_blocks.searchsorted(np.arange(max_blocks + 2)).astype(np.int64)
    return SortingNetwork(starts=starts, lower=lower[kept] * (_BLOCK * LANES), upper=upper[kept] * (_BLOCK * LANES))
