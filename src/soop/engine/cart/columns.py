"""A table of ranks, which any number of trees share."""

from typing import Annotated, TypeAlias

import numpy as np

from soop.engine.cart.lanes import LANES, LARGEST_KEY, first_lanes
from soop.runtime.arrays import Array, Bytes, ByteTable, Floats, Int32s, Ints, UInt32s
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.jit.span import view_as
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import (
    Vector,
    convert,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    maximum,
    minimum,
    reinterpret,
    shuffle,
    splat,
    store,
    take,
    where,
)

NO_KEY = -(2**31)

NOT_STORED = -1
_HALVES = 2 * LANES
_LARGEST_SINGLE = float(np.finfo(np.float32).max)

# width: bytes per key. missing: the key of NaN, or NO_KEY. n_levels: 0 unless the column is categorical.
# first_value: where its distinct values start, or NOT_STORED.
COLUMN = np.dtype([(name, np.int64) for name in ("width", "missing", "n_levels", "first_value")])
ColumnFacts: TypeAlias = Annotated[Array, COLUMN, 1]


class Source(Struct):
    """A float32 or float64 matrix in C or Fortran order, read in place."""

    memory: Bytes
    is_single: bool
    row_step: int
    column_step: int

    @inline
    def value(self, row: int, column: int) -> float:
        place = row * self.row_step + column * self.column_step
        if self.is_single:
            return np.float64(view_as(self.memory, np.float32)[place])
        return view_as(self.memory, np.float64)[place]

    @inline
    def prefetch(self, row: int, column: int) -> None:
        prefetch(self.memory, (row * self.row_step + column * self.column_step) << (3 - self.is_single))


class RankedColumns(Struct):
    """A categorical column holds levels instead of ranks.

    The stored entries of a sparse table are ranked all together, as one long column that ends in a zero.

    Random cuts must find the key of a threshold, and a search of many values would miss the cache at every step.
    So `for_random_splits` gives those columns their values' `images` instead of ranks. That takes no sorting, but
    blurs values that are very close.
    """

    n_rows: int
    facts: ColumnFacts
    ranks: ByteTable
    words: UInt32s  # the same memory
    values: Floats  # distinct values by rank; for columns without them, thresholds are read from the source
    for_random_splits: bool
    source: Source
    entry_starts: Ints  # the layout of a sparse table, as in CSC; otherwise empty
    entry_rows: Int32s
    entry_ranks: Int32s
    row_starts: Ints  # the same again, as in CSR
    row_columns: Int32s
    row_ranks: Int32s
    zero: int = NO_KEY

    @inline
    def is_sparse(self) -> bool:
        return len(self.entry_starts) > 0

    @inline
    def value(self, feature: int, rank: int) -> float:
        return self.values[self.facts[feature].first_value + rank]

    @helper
    def gather(self, feature: int, members: Ints, size: int, keys: Int32s) -> tuple[int, int]:
        """Copy the first members' ranks in a dense column to `keys`, and return the lowest and the highest."""
        ranks, width = self.ranks[feature], self.facts[feature].width
        if width == 1:
            return _gather(ranks, members, size, keys)
        if width == 2:
            return _gather(view_as(ranks, np.uint16), members, size, keys)
        return _gather(view_as(ranks, np.int32), members, size, keys)


@inline
def row_of(member: int) -> int:
    """A member of a node is its class in the high half and its row in the low half."""
    return member & 0xFFFFFFFF


@inline
def images(values: Vector) -> Vector:
    """Keys that never fall as values rise: the top 31 bits of the nearest finite float32."""
    bits = reinterpret(convert(minimum(maximum(values, -_LARGEST_SINGLE), _LARGEST_SINGLE), np.float32), np.int32)
    return ((bits ^ ((bits >> 31) & LARGEST_KEY)) >> 1) + 2**30


@inline
def values_of_images(keys: Vector, last_bit: int) -> Vector:
    """The lower or the upper of the two float32s that have each image."""
    bits = (keys - 2**30) << 1 | last_bit
    return convert(reinterpret(bits ^ ((bits >> 31) & LARGEST_KEY), np.float32), np.float64)


@inline
def _gather(ranks: Array, members: Ints, size: int, keys: Int32s) -> tuple[int, int]:
    halves = view_as(members, np.uint32)
    low, high = splat(np.int32(LARGEST_KEY), LANES), splat(np.int32(0), LANES)
    first = row_of(members[0])
    are_adjacent = members[size - 1] - members[0] == size - 1  # as at the root of every round of boosting
    for place in range(0, size, LANES):  # what lies past the last member is some row too
        if are_adjacent:
            some = convert(load(ranks, first + place, LANES), np.int32)
        else:
            some_halves = load(halves, 2 * place, _HALVES)
            some = convert(take(ranks, shuffle(some_halves, some_halves, 2 * lane_numbers(LANES))), np.int32)
        store(keys, place, some)
        inside = first_lanes(size - place)
        low, high = where(inside, minimum(low, some), low), where(inside, maximum(high, some), high)
    return np.int64(lane_min(low)), np.int64(lane_max(high))  # type: ignore[return-value]
