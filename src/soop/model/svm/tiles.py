"""The two layouts of points that the hot loop reads: groups of four *sources*, and *tiles*.

A tile is stored by column, each column a *line* as wide as a few vector registers. A group lists only
the columns in which one of its sources is not zero.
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

# Four lines of sums must stay in registers.
_LINE_BYTES = 256 if HAS_AVX512 else 64
_SINGLE_LANES, _DOUBLE_LANES = _LINE_BYTES // 4, _LINE_BYTES // 8
WIDEST_TILE = 64
GROUP = 4
_MOST_FIXED_LINES = 2**14  # sparse columns; looking a line up costs a third more, but keeps a tile small
STRIP = 32  # sources whose values with one tile are held at a time


def padded(count: int) -> int:
    """Room for `count` values in whole tiles."""
    return -(-count // WIDEST_TILE) * WIDEST_TILE


class Sources(Struct):
    """Group `g` has the entries `starts[g]` to `starts[g + 1]`, each a column and four values.

    Sparse points share too few columns for that, so each is a group of its own, with one value to an entry.
    """

    points: Points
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
                self.starts[group + 1] = self._list_sparse(rows[group], self.starts[group])
            else:
                self.starts[group + 1] = self._list_dense(rows[GROUP * group : GROUP * (group + 1)], self.starts[group])

    @inline
    def _list_dense(self, members: Ints, entry: int) -> int:
        table, last = self.points.table, len(members) - 1
        rows = table[members[0]], table[members[min(1, last)]], table[members[min(2, last)]], table[members[last]]
        keep_zeros = self.points.by_differences
        for column in range(self.points.n_columns):
            self.columns[entry] = column
            needed = keep_zeros
            for member in range(GROUP):
                value = rows[member][column]
                self.values[GROUP * entry + member] = value
                needed |= value != 0
            entry += needed
        return entry

    @inline
    def _list_sparse(self, row: int, entry: int) -> int:
        points = self.points
        for stored in range(points.starts[row], points.starts[row + 1]):
            self.columns[entry], self.values[entry] = points.columns[stored], points.values[stored]
            entry += 1
        return entry


class SingleSources(Sources):
    values: Float32s
    offsets: Float32s


class Tiles(Struct):
    """The points `rows[:count]`. Dense tiles are all laid out.

    A thread spreads a sparse tile while it needs it. Of very many columns, only the long ones and those that the tile
    uses get a line. The others share line 0, which is all zeros.
    """

    points: Points
    lanes: int
    count: int = 0
    rows: Ints
    lines: Floats
    n_lines: int  # in one tile
    line_numbers: Int32Table = np.empty((0, 0), np.int32)  # of those very many columns, in each thread's tile
    offsets: Floats
    strips: Floats  # each thread's room for STRIP lines

    @inline
    def line(self, values: Array, start: int) -> Vector:
        return load(values, start, _DOUBLE_LANES)

    @inline
    def zeros(self) -> Vector:
        return splat(0.0, _DOUBLE_LANES)

    @inline
    def n_tiles(self) -> int:
        return -(-self.count // self.lanes)

    @inline
    def strip(self, seat: int) -> Array:
        return self.strips[seat * STRIP * self.lanes : (seat + 1) * STRIP * self.lanes]

    @inline
    def pack(self, rows: Ints) -> None:
        self.count = len(rows)
        for tile in range(self.n_tiles()):
            self.pack_tile(rows, tile)

    @helper
    def pack_tile(self, rows: Ints, tile: int) -> None:
        """The last tile is filled up with copies of the last point."""
        points, lanes = self.points, self.lanes
        own_rows = self.rows[tile * lanes : (tile + 1) * lanes]
        for lane in range(lanes):
            own_rows[lane] = rows[min(tile * lanes + lane, len(rows) - 1)]
            self.offsets[tile * lanes + lane] = points.offsets[own_rows[lane]]
        if not points.is_sparse:
            lines, table = self.lines_at(tile), points.table
            for lane in range(0, lanes, GROUP):
                four = (
                    table[own_rows[lane]],
                    table[own_rows[lane + 1]],
                    table[own_rows[lane + 2]],
                    table[own_rows[lane + 3]],
                )
                for column in range(points.n_columns):
                    for member in range(GROUP):
                        lines[column * lanes + lane + member] = four[member][column]

    @inline
    def line_number(self, column: int, seat: int) -> int:
        return self.line_numbers[seat, column] if len(self.line_numbers) else column

    @inline
    def open(self, tile: int, seat: int) -> None:
        if self.points.is_sparse:
            self._number_lines(tile, seat, False)
            self._spread(tile, seat, False)

    @inline
    def close(self, tile: int, seat: int) -> None:
        if self.points.is_sparse:
            self._spread(tile, seat, True)
            self._number_lines(tile, seat, True)

    @helper
    def _number_lines(self, tile: int, seat: int, erase: bool) -> None:
        points, n_long = self.points, self.points.n_long
        n_used = 1 + n_long
        for lane in range(min(self.lanes, self.count - tile * self.lanes) if len(self.line_numbers) else 0):
            numbers, row = self.line_numbers[seat], self.rows[tile * self.lanes + lane]
            for stored in range(points.starts[row], points.starts[row + 1]):
                column = points.columns[stored]
                known = numbers[column]
                numbers[column] = choose(column < n_long, known, 0) if erase else choose(known == 0, n_used, known)
                n_used += known == 0

    @helper
    def _spread(self, tile: int, seat: int, erase: bool) -> None:
        points, lanes, lines = self.points, self.lanes, self.lines_at(seat)
        for lane in range(min(lanes, self.count - tile * lanes)):
            row = self.rows[tile * lanes + lane]
            for stored in range(points.starts[row], points.starts[row + 1]):
                number = self.line_number(points.columns[stored], seat)
                lines[number * lanes + lane] = 0.0 if erase else points.values[stored]

    @inline
    def lines_at(self, place: int) -> Array:
        """Those of a dense tile, or of a seat's sparse one."""
        length = self.n_lines * self.lanes
        return self.lines[place * length : (place + 1) * length]


class SingleTiles(Tiles):
    lines: Float32s
    offsets: Float32s
    strips: Float32s

    @inline
    def line(self, values: Array, start: int) -> Vector:
        return load(values, start, _SINGLE_LANES)

    @inline
    def zeros(self) -> Vector:
        return splat(np.float32(0), _SINGLE_LANES)


def make_sources(points: Points, capacity: int, dtype: type) -> Sources:
    n_groups = -(-capacity // GROUP)
    n_entries = n_groups * points.n_columns
    if points.is_sparse:  # a row may come twice
        n_entries = min(2 * len(points.values), capacity * _longest_row(points))
    return (SingleSources if dtype is np.float32 else Sources)(
        points=points,
        starts=np.zeros(capacity + 1, np.int64),
        columns=np.empty(n_entries, np.int32),
        values=np.empty(n_entries * (1 if points.is_sparse else GROUP), dtype),
        offsets=np.empty(GROUP * n_groups, dtype),
    )


def make_tiles(points: Points, capacity: int, dtype: type, n_seats: int = 1) -> Tiles:
    kind, lanes = (SingleTiles, _SINGLE_LANES) if dtype is np.float32 else (Tiles, _DOUBLE_LANES)
    room, n_columns = padded(capacity), points.n_columns
    fields: dict[str, Any] = {"points": points, "lanes": lanes, "rows": np.empty(room, np.int64)}
    fields |= {"offsets": np.empty(room, dtype), "strips": aligned(n_seats * STRIP * lanes, dtype)}
    if not points.is_sparse:
        return kind(**fields, lines=aligned(room * n_columns, dtype), n_lines=n_columns)
    n_lines = n_columns
    if n_columns > _MOST_FIXED_LINES:
        n_lines = 1 + min(n_columns, points.n_long + lanes * _longest_row(points))
        fields["line_numbers"] = np.zeros((n_seats, n_columns), np.int32)
        fields["line_numbers"][:, : points.n_long] = np.arange(1, points.n_long + 1)
    return kind(**fields, lines=aligned(n_seats * lanes * n_lines, dtype, np.zeros), n_lines=n_lines)


def _longest_row(points: Points) -> int:
    return int((points.starts[1:] - points.starts[:-1]).max(initial=0))
