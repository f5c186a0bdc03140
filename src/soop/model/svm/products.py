"""The hot loop: kernel values between sources and a tile.

Each entry of a group costs one load of a line and four multiply-adds, whether the data are dense or one-hot.
"""

import numpy as np

from soop.model.svm.mirror import mirror
from soop.model.svm.tiles import GROUP, STRIP, Sources, Tiles
from soop.runtime.arrays import Array, Floats
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.simd import Vector, convert, multiply_add, store

_PIECE = 112  # columns whose lines stay in the first-level cache while a strip passes over them


@helper
def evaluate(
    sources: Sources, start: int, stop: int, tiles: Tiles, tile: int, seat: int, out: Array, stride: int
) -> None:
    """Write the kernel's values for the sources `start` to `stop` as lines of `out`, `stride` apart.

    `start` begins a group, `out` has room for the whole of the last one, and the seat has opened the tile.
    """
    points = sources.points
    if points.is_sparse:
        for source in range(start, stop):
            products = _multiply_sparse(sources, source, tiles, seat)
            store(out, (source - start) * stride, _arguments(products, sources, source, tiles, tile))
    elif points.by_differences:
        for source in range(start, stop):
            distances = _squared_distances(sources, source, tiles, tile)
            store(out, (source - start) * stride, distances * (-0.5 * points.stretch))
    elif points.n_columns <= _PIECE:
        for source in range(start, stop, GROUP):
            _multiply_group(sources, source, 0, 1, False, tiles, tile, out[(source - start) * stride :], stride)
    else:
        n_pieces = -(-points.n_columns // _PIECE)
        for piece in range(n_pieces):
            for source in range(start, stop, GROUP):
                lines = out[(source - start) * stride :]
                _multiply_group(sources, source, piece, n_pieces, True, tiles, tile, lines, stride)
    for source in range(stop - start):
        store(out, source * stride, points.apply_link(tiles.line(out, source * stride)))


@inline
def _arguments(products: Vector, sources: Sources, source: int, tiles: Tiles, tile: int) -> Vector:
    """The offsets come last, or every term of a dot product would be rounded at their size."""
    offsets = tiles.line(tiles.offsets, tile * tiles.lanes) + sources.offsets[source]
    return multiply_add(products, sources.points.stretch, offsets)


@inline
def _multiply_group(
    sources: Sources,
    source: int,
    piece: int,
    n_pieces: int,
    is_wide: bool,
    tiles: Tiles,
    tile: int,
    out: Array,
    stride: int,
) -> None:
    """Add one piece of a group's entries to its dot products. The last piece turns them into the link's arguments."""
    values, lanes, lines = sources.values, tiles.lanes, tiles.lines_at(tile)
    start, stop = sources.starts[source // GROUP], sources.starts[source // GROUP + 1]
    ahead = min(stop - start, sources.starts[sources.n_groups] - stop)  # to the same piece of the next group
    if is_wide:
        start, stop = start + piece * _PIECE, min(start + (piece + 1) * _PIECE, stop)
    first = second = third = fourth = tiles.zeros()
    if piece:
        first, second = tiles.line(out, 0), tiles.line(out, stride)
        third, fourth = tiles.line(out, 2 * stride), tiles.line(out, 3 * stride)
    for entry in range(start, stop):
        if is_wide:
            prefetch(values, GROUP * (entry + ahead))
            prefetch(sources.columns, entry + ahead)
        line = tiles.line(lines, sources.columns[entry] * lanes)
        first = multiply_add(line, values[GROUP * entry], first)
        second = multiply_add(line, values[GROUP * entry + 1], second)
        third = multiply_add(line, values[GROUP * entry + 2], third)
        fourth = multiply_add(line, values[GROUP * entry + 3], fourth)
    if piece == n_pieces - 1:
        first, second = (
            _arguments(first, sources, source, tiles, tile),
            _arguments(second, sources, source + 1, tiles, tile),
        )
        third, fourth = (
            _arguments(third, sources, source + 2, tiles, tile),
            _arguments(fourth, sources, source + 3, tiles, tile),
        )
    store(out, 0, first)
    store(out, stride, second)
    store(out, 2 * stride, third)
    store(out, 3 * stride, fourth)


@inline
def _squared_distances(sources: Sources, source: int, tiles: Tiles, tile: int) -> Vector:
    group, total, lines = source // GROUP, tiles.zeros(), tiles.lines_at(tile)
    for entry in range(sources.starts[group], sources.starts[group + 1]):
        line = tiles.line(lines, sources.columns[entry] * tiles.lanes)
        difference = line - sources.values[GROUP * entry + source % GROUP]
        total = multiply_add(difference, difference, total)
    return total


@inline
def _multiply_sparse(sources: Sources, source: int, tiles: Tiles, seat: int) -> Vector:
    """Dot products, less half the squared distances over the long columns."""
    lines = tiles.lines_at(seat)
    total, first, last = tiles.zeros(), sources.starts[source], sources.starts[source + 1]
    for column in range(sources.points.n_long):
        difference = tiles.line(lines, tiles.line_number(column, seat) * tiles.lanes)
        if first < last and sources.columns[first] == column:
            difference, first = difference - sources.values[first], first + 1
        total = multiply_add(difference, difference * -0.5, total)
    for entry in range(first, last):
        line = tiles.line(lines, tiles.line_number(sources.columns[entry], seat) * tiles.lanes)
        total = multiply_add(line, sources.values[entry], total)
    return total


@helper
def fill_table(sources: Sources, count: int, tiles: Tiles, tile: int, seat: int, table: Array, stride: int) -> None:
    """A line of kernel values for each of the first `count` sources, `stride` apart."""
    tiles.open(tile, seat)
    for start in range(0, count, STRIP):
        evaluate(sources, start, min(start + STRIP, count), tiles, tile, seat, table[start * stride :], stride)
    tiles.close(tile, seat)


@helper
def fill_symmetric(sources: Sources, tiles: Tiles, tile: int, seat: int, table: Floats, stride: int) -> None:
    """Where the sources are the tiles' points: one tile's columns down to the diagonal, and their mirror image."""
    start, stop = tile * tiles.lanes, min((tile + 1) * tiles.lanes, sources.count)
    fill_table(sources, stop, tiles, tile, seat, table[start:], stride)
    mirror(table, stride, start, stop)


@helper
def add_sums(sources: Sources, weights: Floats, tiles: Tiles, tile: int, seat: int, sums: Floats) -> None:
    """`sums[i] += weights @ K(sources, i)` for the points of one tile. Strips are added up in float64."""
    lanes, strip = tiles.lanes, tiles.strip(seat)
    tiles.open(tile, seat)
    for start in range(0, sources.count, STRIP):
        stop = min(start + STRIP, sources.count)
        evaluate(sources, start, stop, tiles, tile, seat, strip, lanes)
        total = tiles.zeros()
        for source in range(stop - start):
            total = multiply_add(tiles.line(strip, source * lanes), weights[start + source], total)
        store(sums, tile * lanes, tiles.line(sums, tile * lanes) + convert(total, np.float64))
    tiles.close(tile, seat)
