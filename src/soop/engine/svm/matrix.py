"""What the solver asks of a kernel matrix, and three ways to answer.

`focus(rows)` fixes the points whose sums are kept up to date. `stage(rows, weights)` readies one product
with them, and `apply(start, stop, seat)` adds a run of it to `sums`. `stage_gram(may_round)` likewise readies
the block's own kernel values, in float64 unless it may round them, and returns how many parts `fill_gram(part, seat)`
must fill.
"""

from typing import Any

import numpy as np

from soop.engine.svm.algebra import add_multiple, dot
from soop.engine.svm.block import Block
from soop.model.svm.normals import add_exactly
from soop.model.svm.points import Points, mean_width
from soop.model.svm.products import add_sums, fill_symmetric, fill_table
from soop.model.svm.tiles import GROUP, STRIP, SingleSources, SingleTiles, Sources, Tiles, make_sources, make_tiles
from soop.runtime.arrays import Float32s, Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import TaskQueue, new_task_queue

# Nanoseconds, roughly. They steer caching and shrinking, which must not depend on a clock.
_LINK_COST = 0.3
_COLUMN_COST = 0.017
_READ_COST = 0.25
_LOOK_UP_COST = 2.0
_CACHED_FROM = 2.0

RUN = 256  # points; a product is shared out in runs


class Matrix(Struct):
    board: TaskQueue
    block: Block
    is_filling_gram: bool = False  # what the crew's tasks are
    sizes: Floats
    sums: Floats = np.empty(0)
    n_focused: int = 0
    value_cost: float = 1.0  # of a kernel value that is not at hand
    effort: float = 0.0


class StoredMatrix(Matrix):
    """A precomputed kernel."""

    table: FloatTable
    focused: Ints
    n_staged: int = 0
    staged_rows: Ints
    staged_weights: Floats

    @helper
    def focus(self, rows: Ints) -> None:
        for point in range(len(rows)):
            self.focused[point] = rows[point]

    @helper
    def stage_gram(self, may_round: bool) -> int:
        self.effort += self.block.size**2 * self.value_cost
        return -(-self.block.size // STRIP)

    @helper
    def fill_gram(self, part: int, seat: int) -> None:
        block = self.block
        for member in range(part * STRIP, min((part + 1) * STRIP, block.size)):
            values, row = self.table[block.rows[member]], block.gram_row(member)
            for other in range(block.size):
                row[other] = values[block.rows[other]]

    @helper
    def stage(self, rows: Ints, weights: Floats, in_round: bool) -> None:
        self.n_staged = len(rows)
        for source in range(len(rows)):
            self.staged_rows[source], self.staged_weights[source] = rows[source], weights[source]
        self.effort += len(rows) * self.n_focused * self.value_cost

    @helper
    def apply(self, start: int, stop: int, seat: int) -> None:
        sums, columns = self.sums[start:stop], self.focused[start:stop]
        for source in range(self.n_staged):
            values, weight = self.table[self.staged_rows[source]], self.staged_weights[source]
            for point in range(len(sums)):
                sums[point] += weight * values[columns[point]]


class _MatrixOfPoints(Matrix):
    points: Points
    gram_sources: Sources
    gram_tiles: Tiles

    @helper
    def stage_gram(self, may_round: bool) -> int:
        return self._stage_computed_gram()

    @helper
    def fill_gram(self, part: int, seat: int) -> None:
        self._compute_gram(part, seat)

    @inline
    def _stage_computed_gram(self) -> int:
        rows = self.block.rows[: self.block.size]
        self.gram_sources.pack(rows)
        self.gram_tiles.count = len(rows)
        self.effort += len(rows) ** 2 * _cost_of(self.gram_sources) / 2
        return self.gram_tiles.n_tiles()

    @inline
    def _compute_gram(self, part: int, seat: int) -> None:
        self.gram_tiles.pack_tile(self.block.rows[: self.block.size], part)
        fill_symmetric(self.gram_sources, self.gram_tiles, part, seat, self.block.gram, self.block.stride)


class LinearMatrix(_MatrixOfPoints):
    """The sources of a product add up to one direction, so their number hardly matters."""

    focused: Ints
    direction: Floats
    errors: Floats

    @helper
    def focus(self, rows: Ints) -> None:
        for point in range(len(rows)):
            self.focused[point] = rows[point]

    @helper
    def stage(self, rows: Ints, weights: Floats, in_round: bool) -> None:
        points, direction = self.points, self.direction
        for column in range(len(direction)):
            direction[column] = self.errors[column] = 0.0
        for source in range(len(rows)):
            if in_round and not points.is_sparse:  # one round's changes are small, and so is their rounding
                add_multiple(direction, weights[source], points.table[rows[source]])
            else:
                add_exactly(direction, self.errors, weights[source], points, rows[source])
        add_multiple(direction, 1.0, self.errors)
        self.effort += self.n_focused * self.value_cost

    @helper
    def apply(self, start: int, stop: int, seat: int) -> None:
        points, direction = self.points, self.direction
        for point in range(start, stop):
            row, total = self.focused[point], 0.0
            if points.is_sparse:
                for stored in range(points.starts[row], points.starts[row + 1]):
                    total += direction[points.columns[stored]] * points.values[stored]
            else:
                total = dot(direction, points.table[row])
            self.sums[point] += total


class ComputedMatrix(_MatrixOfPoints):
    """Values are computed when needed. Costly rows are cached until the cache is full or the focus changes."""

    sources: Sources
    tiles: Tiles
    precision_cost: float  # relative to float64
    fresh_rows: Ints
    fresh_weights: Floats
    cache: Floats
    slots: Int32s  # for each row, one more than its place in the cache
    owners: Ints
    n_cached: int = 0
    is_full: bool = False
    first_filled: int = -1  # the slot of the first source, or -1 if the sources are not being cached
    is_gram_cached: bool = False
    n_read: int = 0
    read_slots: Ints
    read_weights: Floats

    @inline
    def n_slots(self) -> int:
        """Each run has a region of the cache, with this many rows, so that threads keep to their own pages."""
        return min(len(self.owners), len(self.cache) // (-(-self.n_focused // RUN) * RUN))

    @helper
    def focus(self, rows: Ints) -> None:
        self.tiles.pack(rows)
        for slot in range(self.n_cached):
            self.slots[self.owners[slot]] = 0
        self.n_cached, self.is_full = 0, False

    @helper
    def stage_gram(self, may_round: bool) -> int:
        block = self.block
        self.is_gram_cached = may_round
        for member in range(block.size):
            self.is_gram_cached &= self.slots[block.rows[member]] > 0
        if not self.is_gram_cached:
            return self._stage_computed_gram()
        self.effort += block.size**2 * _LOOK_UP_COST
        return -(-block.size // STRIP)

    @helper
    def fill_gram(self, part: int, seat: int) -> None:
        if not self.is_gram_cached:
            self._compute_gram(part, seat)
            return
        block, region = self.block, self.n_slots() * RUN
        start, stop = part * STRIP, min((part + 1) * STRIP, block.size)
        for member in range(start, stop):
            values, row = self.cache[(self.slots[block.rows[member]] - 1) * RUN :], block.gram_row(member)
            for other in range(stop):
                row[other] = values[block.points[other] // RUN * region + block.points[other] % RUN]
            for other in range(start):
                block.gram_row(other)[member] = row[other]

    @helper
    def stage(self, rows: Ints, weights: Floats, in_round: bool) -> None:
        n_fresh = self.n_read = 0
        for source in range(len(rows)):
            if self.slots[rows[source]]:
                self._read(rows[source], weights[source])
            else:
                self.fresh_rows[n_fresh], self.fresh_weights[n_fresh] = rows[source], weights[source]
                n_fresh += 1
        self.sources.pack(self.fresh_rows[:n_fresh])
        self.first_filled = -1
        if n_fresh:
            cost = _cost_of(self.sources)
            self.value_cost = cost * self.precision_cost
            if in_round and cost > _CACHED_FROM:
                self._reserve(n_fresh)
        self.effort += self.n_focused * (n_fresh * self.value_cost + self.n_read * _READ_COST * self.precision_cost)

    @inline
    def _read(self, row: int, weight: float) -> None:
        self.read_slots[self.n_read], self.read_weights[self.n_read] = self.slots[row] - 1, weight
        self.n_read += 1

    @inline
    def _reserve(self, n_fresh: int) -> None:
        if self.n_cached + n_fresh + GROUP > self.n_slots():
            self.is_full = True
            return
        self.first_filled = self.n_cached
        for source in range(n_fresh):
            self.owners[self.n_cached] = row = self.fresh_rows[source]
            self.slots[row] = self.n_cached = self.n_cached + 1
            if self.fresh_weights[source]:
                self._read(row, self.fresh_weights[source])

    @helper
    def apply(self, start: int, stop: int, seat: int) -> None:
        sources, tiles, region = self.sources, self.tiles, self.cache[start * self.n_slots() :]
        for tile in range(start // tiles.lanes, -(-stop // tiles.lanes) if sources.count else 0):
            if self.first_filled < 0:
                add_sums(sources, self.fresh_weights, tiles, tile, seat, self.sums)
            else:
                corner = region[self.first_filled * RUN + tile * tiles.lanes - start :]
                fill_table(sources, sources.count, tiles, tile, seat, corner, RUN)
        sums = self.sums[start:stop]
        for source in range(self.n_read):
            upcoming = self.read_slots[min(source + 2, self.n_read - 1)] * RUN
            for point in range(0, len(sums), tiles.lanes // 4):
                prefetch(region, upcoming + point)
            values, weight = region[self.read_slots[source] * RUN :], self.read_weights[source]
            for point in range(len(sums)):
                sums[point] += weight * values[point]


class RoughMatrix(ComputedMatrix):
    """The same in float32: twice as fast."""

    sources: SingleSources
    tiles: SingleTiles
    cache: Float32s


@inline
def _cost_of(sources: Sources) -> float:
    width = sources.starts[sources.n_groups] / sources.n_groups + sources.points.n_long
    return _LINK_COST + _column_cost(sources.points) * width


@inline
def _column_cost(points: Points) -> float:
    return _COLUMN_COST * (3 if points.is_sparse else 1)  # sparse lines come from all over the tile


def stored_matrix(table: FloatTable, block: Block, n_points: int) -> StoredMatrix:
    return StoredMatrix(
        board=new_task_queue(1, 0),
        block=block,
        sizes=np.sqrt(np.abs(table.diagonal())),
        table=table,
        focused=np.empty(n_points, np.int64),
        staged_rows=np.empty(block.capacity, np.int64),
        staged_weights=np.empty(block.capacity),
    )


def linear_matrix(points: Points, n_seats: int, block: Block, n_points: int) -> LinearMatrix:
    return LinearMatrix(
        **_point_fields(points, n_seats, block),
        value_cost=3 + mean_width(points) * (1 if points.is_sparse else 0.2),
        focused=np.empty(n_points, np.int64),
        direction=np.empty(points.n_columns),
        errors=np.empty(points.n_columns),
    )


def computed_matrix(
    points: Points, n_seats: int, block: Block, n_points: int, cache: Floats, dtype: type
) -> ComputedMatrix:
    kind: Any = RoughMatrix if dtype is np.float32 else ComputedMatrix
    precision_cost = np.dtype(dtype).itemsize / 8
    return kind(
        **_point_fields(points, n_seats, block),
        sources=make_sources(points, block.capacity, dtype),
        tiles=make_tiles(points, n_points, dtype, n_seats),
        precision_cost=precision_cost,
        value_cost=precision_cost * (_LINK_COST + _column_cost(points) * mean_width(points)),
        fresh_rows=np.empty(block.capacity, np.int64),
        fresh_weights=np.empty(block.capacity),
        cache=cache.view(dtype),
        slots=np.zeros(len(points.offsets), np.int32),
        owners=np.empty(n_points + block.capacity, np.int64),
        read_slots=np.empty(block.capacity, np.int64),
        read_weights=np.empty(block.capacity),
    )


def _point_fields(points: Points, n_seats: int, block: Block) -> dict[str, Any]:
    return {
        "board": new_task_queue(1, 0),
        "block": block,
        "sizes": points.sizes,
        "points": points,
        "gram_sources": make_sources(points, block.capacity, np.float64),
        "gram_tiles": make_tiles(points, block.capacity, np.float64, n_seats),
    }
