"""The two packed layouts of points from which kernel values are computed, as in a matrix multiplication.

A *tile* is a few dozen points stored by column. Each column is one SIMD vector, as wide as a few registers.
The points on the other side are the *sources*. They are stored in groups of four, and a group lists only the columns in
which one of its points is not zero.
"""

from typing import Any

import numpy as np

from soop.model.svm.points import Points
from soop.runtime.arrays import Array, Float32s, Floats, Int32s, Int32Table, Ints, aligned
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.numba_compat import HAS_AVX512
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, load, splat

_VECTOR_BYTES = 256 if HAS_AVX512 else 64  # Four vectors of sums must stay in registers.
_FLOAT32_LANES, _FLOAT64_LANES = _VECTOR_BYTES // 4, _VECTOR_BYTES // 8
MAX_TILE = 64
GROUP = 4
STRIP = 32  # The number of sources whose kernel values with one tile are held at a time.
# With more sparse columns than this, slots are looked up. That costs a third more, but keeps a tile small.
_MAX_FIXED_SLOTS = 2**14


def padded(count: int) -> int:
    """Round a number of points up to whole tiles."""
    return -(-count // MAX_TILE) * MAX_TILE


class Sources(Struct):
    """Group ``g`` has the entries from ``starts[g]`` to ``starts[g + 1]``. Each is a column and four values.

    Sparse points share too few columns for that, so each is a group of its own, with one value to an entry.
    """

    points: Points
    evaluate_address: int  # The machine code for this kernel and precision.
    count: int = 0
    n_groups: int = 0
    starts: Ints
    columns: Int32s
    values: Floats
    offsets: Floats

    @helper
    def pack(self, rows: Ints) -> None:
        self.count = len(rows)
        self.n_groups = len(rows) if self.points.is_sparse else -(-len(rows) // GROUP)
        for source in range(-(-len(rows) // GROUP) * GROUP):
            self.offsets[source] = self.points.offsets[rows[min(source, len(rows) - 1)]]
        for group in range(self.n_groups):
            if self.points.is_sparse:
                self.starts[group + 1] = self._pack_sparse(rows[group], self.starts[group])
            else:
                self.starts[group + 1] = self._pack_dense(rows[GROUP * group : GROUP * (group + 1)], self.starts[group])

    @inline
    def _pack_dense(self, members: Ints, entry: int) -> int:
        dense, last = self.points.dense, len(members) - 1
        rows = dense[members[0]], dense[members[min(1, last)]], dense[members[min(2, last)]], dense[members[last]]
        keeps_zeros = self.points.is_direct
        for column in range(self.points.n_columns):
            self.columns[entry] = column
            is_needed = keeps_zeros
            for member in range(GROUP):
                value = rows[member][column]
                self.values[GROUP * entry + member] = value
                is_needed |= value != 0
            entry += is_needed
        return entry

    @inline
    def _pack_sparse(self, row: int, entry: int) -> int:
        columns, values = self.points.csr.indices_of(row), self.points.csr.data_of(row)
        for stored in range(len(columns)):
            self.columns[entry + stored], self.values[entry + stored] = columns[stored], values[stored]
        return entry + len(columns)


class Float32Sources(Sources):
    values: Float32s
    offsets: Float32s


class Tiles(Struct):
    """The points ``rows[:count]``.

    Dense tiles are all packed beforehand. A sparse tile is scattered into a thread's buffer by `open`, and erased by
    `close`. Of very many columns, only the direct ones and those that the tile uses get a slot. The others share slot
    0, which is all zeros.
    """

    points: Points
    lanes: int
    count: int = 0
    rows: Ints
    packed: Floats
    n_slots: int  # In one tile. Each holds a column.
    slots: Int32Table = np.empty((0, 0), np.int32)  # (n_threads, n_columns), if slots are looked up.
    offsets: Floats
    strips: Floats  # A buffer of STRIP vectors for each thread.

    @inline
    def vector_at(self, values: Array, start: int) -> Vector:
        return load(values, start, _FLOAT64_LANES)

    @inline
    def broadcast(self, value: float) -> Vector:
        return splat(value, _FLOAT64_LANES)

    @inline
    def n_tiles(self) -> int:
        return -(-self.count // self.lanes)

    @inline
    def strip(self, thread_id: int) -> Array:
        return self.strips[thread_id * STRIP * self.lanes : (thread_id + 1) * STRIP * self.lanes]

    @inline
    def packed_at(self, index: int) -> Array:
        """Return the columns of a dense tile, given its number, or of a sparse one, given the thread's."""
        length = self.n_slots * self.lanes
        return self.packed[index * length : (index + 1) * length]

    @inline
    def slot_of(self, column: int, thread_id: int) -> int:
        return self.slots[thread_id, column] if len(self.slots) else column

    @inline
    def pack(self, rows: Ints) -> None:
        self.count = len(rows)
        for tile in range(self.n_tiles()):
            self.pack_tile(rows, tile)

    @helper
    def pack_tile(self, rows: Ints, tile: int) -> None:
        """The last tile is filled up with copies of the last point."""
        points, lanes = self.points, self.lanes
        own = self.rows[tile * lanes : (tile + 1) * lanes]
        for lane in range(lanes):
            own[lane] = rows[min(tile * lanes + lane, len(rows) - 1)]
            self.offsets[tile * lanes + lane] = points.offsets[own[lane]]
        if not points.is_sparse:
            packed, dense = self.packed_at(tile), points.dense
            for lane in range(0, lanes, GROUP):
                four = dense[own[lane]], dense[own[lane + 1]], dense[own[lane + 2]], dense[own[lane + 3]]
                for column in range(points.n_columns):
                    for member in range(GROUP):
                        packed[column * lanes + lane + member] = four[member][column]

    @inline
    def open(self, tile: int, thread_id: int) -> None:
        if len(self.slots):
            self._assign_slots(tile, thread_id, False)
        if self.points.is_sparse:
            self._scatter(tile, thread_id, False)

    @inline
    def close(self, tile: int, thread_id: int) -> None:
        if self.points.is_sparse:
            self._scatter(tile, thread_id, True)
        if len(self.slots):
            self._assign_slots(tile, thread_id, True)

    @helper
    def _assign_slots(self, tile: int, thread_id: int, erase: bool) -> None:
        numbers, n_direct = self.slots[thread_id], self.points.n_direct
        n_used = 1 + n_direct
        for lane in range(min(self.lanes, self.count - tile * self.lanes)):
            columns = self.points.csr.indices_of(self.rows[tile * self.lanes + lane])
            for stored in range(len(columns)):
                column = columns[stored]
                known = numbers[column]
                numbers[column] = choose(column < n_direct, known, 0) if erase else choose(known == 0, n_used, known)
                n_used += known == 0

    @helper
    def _scatter(self, tile: int, thread_id: int, erase: bool) -> None:
        csr, lanes, packed = self.points.csr, self.lanes, self.packed_at(thread_id)
        for lane in range(min(lanes, self.count - tile * lanes)):
            row = self.rows[tile * lanes + lane]
            for stored in range(csr.indptr[row], csr.indptr[row + 1]):
                number = self.slot_of(csr.indices[stored], thread_id)
                packed[number * lanes + lane] = 0.0 if erase else csr.data[stored]


class Float32Tiles(Tiles):
    packed: Float32s
    offsets: Float32s
    strips: Float32s

    @inline
    def vector_at(self, values: Array, start: int) -> Vector:
        return load(values, start, _FLOAT32_LANES)

    @inline
    def broadcast(self, value: float) -> Vector:
        return splat(np.float32(value), _FLOAT32_LANES)


def make_tiles(points: Points, capacity: int, dtype: type, n_threads: int = 1) -> Tiles:
    kind, lanes = (Float32Tiles, _FLOAT32_LANES) if dtype is np.float32 else (Tiles, _FLOAT64_LANES)
    size, n_columns = padded(capacity), points.n_columns
    fields: dict[str, Any] = {"points": points, "lanes": lanes, "rows": np.empty(size, np.int64)}
    fields |= {"offsets": np.empty(size, dtype), "strips": aligned(n_threads * STRIP * lanes, dtype)}
    if not points.is_sparse:
        return kind(**fields, packed=aligned(size * n_columns, dtype), n_slots=n_columns)
    n_slots = n_columns
    if n_columns > _MAX_FIXED_SLOTS:
        n_slots = 1 + min(n_columns, points.n_direct + lanes * longest_row(points))
        fields["slots"] = np.zeros((n_threads, n_columns), np.int32)
        fields["slots"][:, : points.n_direct] = np.arange(1, points.n_direct + 1)
    return kind(**fields, packed=aligned(n_threads * lanes * n_slots, dtype, np.zeros), n_slots=n_slots)


def longest_row(points: Points) -> int:
    return int((points.csr.indptr[1:] - points.csr.indptr[:-1]).max(initial=0))
