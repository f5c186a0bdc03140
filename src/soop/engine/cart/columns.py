"""`RankedColumns`: the training matrix as integer keys, which any number of trees and threads share."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from soop.engine.cart.scratch import low_half
from soop.engine.cart.vectors import LANES, MAX_KEY, first_keys
from soop.runtime.arrays import Array, Bytes, ByteTable, Floats, Int32s, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.jit.span import view_as
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.sparse import Compressed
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
    where,
)
from soop.runtime.simd.unaligned import take_words

NO_KEY = -(2**31)
NOT_STORED = -1
_HALVES, _WORD_BYTES = 2 * LANES, 4 * LANES
_MAX_FLOAT32 = float(np.finfo(np.float32).max)

# width: the bytes of a key, from 1 to 4. missing_key: the key of NaN, or NO_KEY. n_ids: the categories plus one for
# missing, or 0 for a numeric feature. first_value: where the feature's distinct values start in `values`, or
# NOT_STORED.
COLUMN_INFO = np.dtype([(name, np.int64) for name in ("width", "missing_key", "n_ids", "first_value")])
ColumnInfo: TypeAlias = Annotated[Array, COLUMN_INFO, 1]


class Source(Struct):
    """The original float32 or float64 matrix, in C or Fortran order, read in place."""

    memory: Bytes
    is_float32: bool
    row_step: int
    column_step: int

    @inline
    def value(self, row: int, column: int) -> float:
        index = row * self.row_step + column * self.column_step
        if self.is_float32:
            return np.float64(view_as(self.memory, np.float32)[index])
        return view_as(self.memory, np.float64)[index]

    @inline
    def prefetch(self, row: int, column: int) -> None:
        prefetch(self.memory, (row * self.row_step + column * self.column_step) << (3 - self.is_float32))


class SparseRanks(Compressed):
    """A CSR or CSC matrix whose entries are ranks."""

    data: Int32s


class RankedColumns(Struct):
    """A numeric feature's keys are its ranks, and a categorical feature's keys are its category ids.

    The stored entries of a sparse matrix are ranked all together, as one long column that ends in a zero.

    A random split must find the key of its threshold, and a binary search of many values would miss the cache at every
    step. So with `for_random_splits`, a feature with many values has `float_keys` instead of ranks. They need no
    sorting, but values that are very close share a key.
    """

    n_rows: int
    info: ColumnInfo  # (n_features,)
    ranks: ByteTable  # (n_features, bytes): a row of keys for each dense feature, in its own width
    flat_ranks: Bytes  # the same memory
    values: Floats  # the distinct values by rank, feature after feature; the others are read from `source`
    source: Source
    for_random_splits: bool
    csc: SparseRanks  # both are empty for a dense matrix
    csr: SparseRanks
    zero_key: int = NO_KEY

    @inline
    def is_sparse(self) -> bool:
        return len(self.csc.indptr) > 0

    @helper
    def gather(self, feature: int, samples: Ints, size: int, keys: Int32s) -> tuple[int, int]:
        """Copy the keys of `size` samples in a dense feature to `keys`, and return the lowest and the highest."""
        ranks, width = self.ranks[feature], self.info[feature].width
        if width == 1:  # each call is compiled for its constant width
            return _gather(ranks, 1, samples, size, keys)
        if width == 2:
            return _gather(ranks, 2, samples, size, keys)
        if width == 3:
            return _gather(ranks, 3, samples, size, keys)
        return _gather(ranks, 4, samples, size, keys)


@inline
def packed_keys(words: Vector, width: Any) -> Vector:
    """The keys in the first `width` bytes of each word."""
    return reinterpret(words & (splat(np.uint32(2**32 - 1), LANES) >> 32 - 8 * width), np.int32)


@inline
def float_keys(values: Vector) -> Vector:
    """Keys that never fall as values rise: the top 31 bits of the nearest finite float32."""
    bits = reinterpret(convert(minimum(maximum(values, -_MAX_FLOAT32), _MAX_FLOAT32), np.float32), np.int32)
    return ((bits ^ ((bits >> 31) & MAX_KEY)) >> 1) + 2**30


@inline
def float_of_keys(keys: Vector, last_bit: int) -> Vector:
    """The lower or the upper of the two float32s that have each key."""
    bits = (keys - 2**30) << 1 | last_bit
    return convert(reinterpret(bits ^ ((bits >> 31) & MAX_KEY), np.float32), np.float64)


@inline
def _gather(ranks: Bytes, width: int, samples: Ints, size: int, keys: Int32s) -> tuple[int, int]:
    halves = view_as(samples, np.uint32)
    low, high = splat(np.int32(MAX_KEY), LANES), splat(np.int32(0), LANES)
    first = low_half(samples[0])
    are_adjacent = samples[size - 1] - samples[0] == size - 1  # as at the root of every round of boosting
    for i in range(0, size, LANES):  # the samples past the last are valid rows too
        if are_adjacent:
            packed, places = load(ranks, (first + i) * width, _WORD_BYTES), lane_numbers(_WORD_BYTES)
            words = reinterpret(shuffle(packed, packed, (places >> 2) * width + (places & 3)), np.uint32)
        else:
            pairs = load(halves, 2 * i, _HALVES)
            words = take_words(ranks, shuffle(pairs, pairs, 2 * lane_numbers(LANES)), width)
        block = packed_keys(words, width)
        store(keys, i, block)
        inside = first_keys(size - i)
        low, high = minimum(low, where(inside, block, MAX_KEY)), maximum(high, where(inside, block, 0))
    return np.int64(lane_min(low)), np.int64(lane_max(high))  # type: ignore[return-value]
