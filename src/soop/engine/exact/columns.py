"""A table of ranks, which any number of trees share."""

from typing import Annotated, TypeAlias

import numpy as np

from soop.runtime.arrays import Array, Bytes, ByteTable, Floats, Int32s, Ints
from soop.runtime.kernel import helper, inline
from soop.runtime.span import view_as
from soop.runtime.struct import Struct

NO_KEY = -(2**31)

# width: bytes per rank. missing: the rank of NaN, or NO_KEY. n_levels: 0 unless the column is categorical.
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


class RankedColumns(Struct):
    """A categorical column holds levels instead of ranks.

    The stored entries of a sparse table are ranked all together, as one long column that ends in a zero.
    """

    n_rows: int
    facts: ColumnFacts
    ranks: ByteTable
    values: Floats  # each column's distinct values, or empty if thresholds are read from the source
    source: Source
    entry_starts: Ints  # the layout of a sparse table, as in CSC; otherwise empty
    entry_rows: Int32s
    zero: int = NO_KEY

    @inline
    def is_sparse(self) -> bool:
        return len(self.entry_starts) > 0

    @inline
    def value(self, feature: int, rank: int) -> float:
        return self.values[self.facts[feature].first_value + rank]

    @inline
    def entry_rank(self, entry: int) -> int:
        ranks, width = self.ranks[0], self.facts[0].width
        if width == 1:
            return np.int64(ranks[entry])  # type: ignore[return-value]
        return np.int64(view_as(ranks, np.uint16)[entry] if width == 2 else view_as(ranks, np.int32)[entry])  # type: ignore[return-value]

    @helper
    def gather(self, feature: int, members: Ints, keys: Int32s) -> tuple[int, int]:
        """Copy the members' ranks in a dense column to `keys`, and return the lowest and the highest."""
        ranks, width = self.ranks[feature], self.facts[feature].width
        if width == 1:
            return _gather(ranks, members, keys)
        if width == 2:
            return _gather(view_as(ranks, np.uint16), members, keys)
        return _gather(view_as(ranks, np.int32), members, keys)


@inline
def row_of(member: int) -> int:
    """A member of a node is its class in the high half and its row in the low half."""
    return member & 0xFFFFFFFF


@inline
def _gather(ranks: Array, members: Ints, keys: Int32s) -> tuple[int, int]:
    low = high = ranks[row_of(members[0])]
    for place in range(len(members)):
        rank = ranks[row_of(members[place])]
        keys[place] = rank
        low, high = min(low, rank), max(high, rank)
    return np.int64(low), np.int64(high)  # type: ignore[return-value]
