"""The hot loop: kernel values between groups of four *sources* and a *tile* of other points.

A tile is stored by column, each column a *line* as wide as a few vector registers. A group lists only
the columns in which one of its sources is not zero. Each listed column then costs one load of a line
and four multiply-adds, whether the data are dense or one-hot.
"""

import numpy as np
from numba.core.registry import cpu_target

from soop.model.kernels.points import Points
from soop.runtime.arrays import Array, Float32s, Floats, Int32s, Ints, aligned
from soop.runtime.kernel import helper, inline
from soop.runtime.struct import Struct
from soop.runtime.vector import Vector, convert, lane_numbers, load, multiply_add, splat, store, take

# Four lines of sums must stay in registers.
_LINE_BYTES = 256 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 64
_SINGLE_LANES, _DOUBLE_LANES = _LINE_BYTES // 4, _LINE_BYTES // 8
WIDEST_TILE = 64
GROUP = 4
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
    """The points `rows[:count]`. Dense tiles are all laid out; a thread spreads a sparse one while it needs it."""

    points: Points
    lanes: int
    count: int = 0
    rows: Ints
    lines: Floats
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
            lines, table = self._lines(tile), points.table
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
    def open(self, tile: int, seat: int) -> Array:
        if not self.points.is_sparse:
            return self._lines(tile)
        self._spread(tile, seat, False)
        return self._lines(seat)

    @inline
    def close(self, tile: int, seat: int) -> None:
        if self.points.is_sparse:
            self._spread(tile, seat, True)

    @inline
    def _lines(self, place: int) -> Array:
        length = self.points.n_columns * self.lanes
        return self.lines[place * length : (place + 1) * length]

    @helper
    def _spread(self, tile: int, seat: int, erase: bool) -> None:
        points, lanes, lines = self.points, self.lanes, self._lines(seat)
        for lane in range(min(lanes, self.count - tile * lanes)):
            row = self.rows[tile * lanes + lane]
            for stored in range(points.starts[row], points.starts[row + 1]):
                lines[points.columns[stored] * lanes + lane] = 0.0 if erase else points.values[stored]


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
        n_entries = min(2 * len(points.values), capacity * int((points.starts[1:] - points.starts[:-1]).max(initial=0)))
    return (SingleSources if dtype is np.float32 else Sources)(
        points=points,
        starts=np.zeros(capacity + 1, np.int64),
        columns=np.empty(n_entries, np.int32),
        values=np.empty(n_entries * (1 if points.is_sparse else GROUP), dtype),
        offsets=np.empty(GROUP * n_groups, dtype),
    )


def make_tiles(points: Points, capacity: int, dtype: type, n_seats: int = 1) -> Tiles:
    kind, lanes = (SingleTiles, _SINGLE_LANES) if dtype is np.float32 else (Tiles, _DOUBLE_LANES)
    room = padded(capacity)
    n_laid_out, make = (n_seats * lanes, np.zeros) if points.is_sparse else (room, np.empty)
    return kind(
        points=points,
        lanes=lanes,
        rows=np.empty(room, np.int64),
        lines=aligned(n_laid_out * points.n_columns, dtype, make),
        offsets=np.empty(room, dtype),
        strips=aligned(n_seats * STRIP * lanes, dtype),
    )


@inline
def _multiply_group(
    sources: Sources, source: int, tiles: Tiles, lines: Array, offsets: Vector, out: Array, stride: int
) -> None:
    values, lanes, stretch = sources.values, tiles.lanes, sources.points.stretch
    first = second = third = fourth = (
        tiles.zeros()
    )  # the offsets come last, or each term would be rounded at their size
    for entry in range(sources.starts[source // GROUP], sources.starts[source // GROUP + 1]):
        line = tiles.line(lines, sources.columns[entry] * lanes)
        first = multiply_add(line, values[GROUP * entry], first)
        second = multiply_add(line, values[GROUP * entry + 1], second)
        third = multiply_add(line, values[GROUP * entry + 2], third)
        fourth = multiply_add(line, values[GROUP * entry + 3], fourth)
    store(out, 0, multiply_add(first, stretch, offsets + sources.offsets[source]))
    store(out, stride, multiply_add(second, stretch, offsets + sources.offsets[source + 1]))
    store(out, 2 * stride, multiply_add(third, stretch, offsets + sources.offsets[source + 2]))
    store(out, 3 * stride, multiply_add(fourth, stretch, offsets + sources.offsets[source + 3]))


@helper
def evaluate(
    sources: Sources, start: int, stop: int, tiles: Tiles, tile: int, lines: Array, out: Array, stride: int
) -> None:
    """Write the kernel's values for the sources `start` to `stop` as lines of `out`, `stride` apart.

    `start` begins a group, `out` has room for the whole of the last one, and `lines` is the opened tile.
    """
    offsets, stretch = tiles.line(tiles.offsets, tile * tiles.lanes), sources.points.stretch
    if sources.points.is_sparse:
        for source in range(start, stop):
            total, first, last = tiles.zeros(), sources.starts[source], sources.starts[source + 1]
            for column in range(sources.points.n_long):
                difference = tiles.line(lines, column * tiles.lanes)
                if first < last and sources.columns[first] == column:
                    difference, first = difference - sources.values[first], first + 1
                total = multiply_add(difference, difference * -0.5, total)
            for entry in range(first, last):
                line = tiles.line(lines, sources.columns[entry] * tiles.lanes)
                total = multiply_add(line, sources.values[entry], total)
            store(out, (source - start) * stride, multiply_add(total, stretch, offsets + sources.offsets[source]))
    elif sources.points.by_differences:
        for source in range(start, stop):
            group, total = source // GROUP, tiles.zeros()
            for entry in range(sources.starts[group], sources.starts[group + 1]):
                line = tiles.line(lines, sources.columns[entry] * tiles.lanes)
                difference = line - sources.values[GROUP * entry + source % GROUP]
                total = multiply_add(difference, difference, total)
            store(out, (source - start) * stride, total * (-0.5 * stretch))
    else:
        for source in range(start, stop, GROUP):
            _multiply_group(sources, source, tiles, lines, offsets, out[(source - start) * stride :], stride)
    for source in range(stop - start):
        store(out, source * stride, sources.points.apply_link(tiles.line(out, source * stride)))


@helper
def fill_table(sources: Sources, count: int, tiles: Tiles, tile: int, seat: int, table: Array, stride: int) -> None:
    """A line of kernel values for each of the first `count` sources, `stride` apart."""
    lines = tiles.open(tile, seat)
    for start in range(0, count, STRIP):
        corner = table[start * stride :]
        evaluate(sources, start, min(start + STRIP, count), tiles, tile, lines, corner, stride)
    tiles.close(tile, seat)


@helper
def fill_symmetric(sources: Sources, tiles: Tiles, tile: int, seat: int, table: Floats, stride: int) -> None:
    """Where the sources are the tiles' points: one tile's columns down to the diagonal, and their mirror image."""
    start, stop = tile * tiles.lanes, min((tile + 1) * tiles.lanes, sources.count)
    fill_table(sources, stop, tiles, tile, seat, table[start:], stride)
    mirror(table, stride, start, stop)


@helper
def mirror(table: Floats, stride: int, start: int, stop: int) -> None:
    """Begin the rows `start` to `stop` with what lies above `start` in those columns, in whole groups."""
    for row in range(start, stop):
        for column in range(0, start, GROUP):
            store(table, row * stride + column, take(table, (lane_numbers(GROUP) + column) * stride + row))


@helper
def add_sums(sources: Sources, weights: Floats, tiles: Tiles, tile: int, seat: int, sums: Floats) -> None:
    """`sums[i] += weights @ K(sources, i)` for the points of one tile. Strips are added up in float64."""
    lanes, strip, lines = tiles.lanes, tiles.strip(seat), tiles.open(tile, seat)
    for start in range(0, sources.count, STRIP):
        stop = min(start + STRIP, sources.count)
        evaluate(sources, start, stop, tiles, tile, lines, strip, lanes)
        total = tiles.zeros()
        for source in range(stop - start):
            total = multiply_add(tiles.line(strip, source * lanes), weights[start + source], total)
        store(sums, tile * lanes, tiles.line(sums, tile * lanes) + convert(total, np.float64))
    tiles.close(tile, seat)
