"""The kernel matrix of a nonlinear kernel, with a cache of its rows.

On narrow data, computing a value is faster than reading it from memory, so rows are cached only when they are costly.
Nothing is evicted: rows are added until the cache is full, and it is emptied when the active set changes.

The cache has shape (n_chunks, n_slots, CHUNK), so that the thread which works on a chunk keeps to its own pages.
"""

import mmap
from typing import Any

import numpy as np

from soop.engine.svm.kernel_matrix import CHUNK, ComputedMatrix, computed_fields, packed_value_cost, value_cost
from soop.engine.svm.working_set import WorkingSet
from soop.model.svm.kernel_values import add_sums, fill_table, make_sources
from soop.model.svm.points import Points
from soop.model.svm.tiles import GROUP, STRIP, Float32Sources, Float32Tiles, Sources, Tiles, make_tiles
from soop.runtime.arrays import Float32s, Floats, Int32s, Ints, aligned
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch

COSTLY_VALUE = 2.0  # Kernel values that cost more than this are cached.
_READ_COST, _LOOK_UP_COST = 0.25, 2.0
_MIN_MAPPED_BYTES = 2**25  # The allocator reuses smaller blocks.


class CachedMatrix(ComputedMatrix):
    sources: Sources  # The rows of a product that are not cached.
    tiles: Tiles  # The active set.
    precision_cost: float  # Relative to float64.
    missed_rows: Ints
    missed_weights: Floats
    cache: Floats
    slots: Int32s  # For each row, one more than its slot in the cache, or 0.
    cached_rows: Ints
    n_cached: int = 0
    is_full: bool = False
    first_new_slot: int = -1  # That of the first source, or -1 if the sources are not being cached.
    is_gram_cached: bool = False
    n_hits: int = 0
    hit_slots: Ints
    hit_weights: Floats

    @inline
    def n_slots(self) -> int:
        return min(len(self.cached_rows), len(self.cache) // (-(-self.n_active // CHUNK) * CHUNK))

    @helper
    def activate(self, rows: Ints) -> None:
        self.tiles.pack(rows)
        for slot in range(self.n_cached):
            self.slots[self.cached_rows[slot]] = 0
        self.n_cached, self.is_full = 0, False

    @helper
    def prepare_gram(self, may_round: bool) -> int:
        """The cache may be in float32, so it is read only if `may_round`."""
        ws = self.working_set
        self.is_gram_cached = may_round
        for member in range(ws.size):
            self.is_gram_cached &= self.slots[ws.rows[member]] > 0
        if not self.is_gram_cached:
            return self.prepare_computed_gram(may_round)
        self.effort += ws.size**2 * _LOOK_UP_COST
        return -(-ws.size // STRIP)

    @helper
    def fill_gram(self, part: int, thread_id: int) -> None:
        if not self.is_gram_cached:
            self.fill_computed_gram(part, thread_id)
            return
        ws, chunk_stride = self.working_set, self.n_slots() * CHUNK
        start, stop = part * STRIP, min((part + 1) * STRIP, ws.size)
        for member in range(start, stop):
            values, row = self.cache[(self.slots[ws.rows[member]] - 1) * CHUNK :], ws.gram_row(member)
            for other in range(stop):
                row[other] = values[ws.points[other] // CHUNK * chunk_stride + ws.points[other] % CHUNK]
            for other in range(start):
                ws.gram_row(other)[member] = row[other]

    @helper
    def prepare_product(self, rows: Ints, weights: Floats, in_round: bool) -> None:
        n_missed = self.n_hits = 0
        for source in range(len(rows)):
            if self.slots[rows[source]]:
                self._add_hit(rows[source], weights[source])
            else:
                self.missed_rows[n_missed], self.missed_weights[n_missed] = rows[source], weights[source]
                n_missed += 1
        self.sources.pack(self.missed_rows[:n_missed])
        self.first_new_slot = -1
        if n_missed:
            cost = packed_value_cost(self.sources)
            self.value_cost = cost * self.precision_cost
            if in_round and cost > COSTLY_VALUE:
                self._reserve_slots(n_missed)
        self.effort += self.n_active * (n_missed * self.value_cost + self.n_hits * _READ_COST * self.precision_cost)

    @inline
    def _add_hit(self, row: int, weight: float) -> None:
        self.hit_slots[self.n_hits], self.hit_weights[self.n_hits] = self.slots[row] - 1, weight
        self.n_hits += 1

    @inline
    def _reserve_slots(self, n_missed: int) -> None:
        if self.n_cached + n_missed + GROUP > self.n_slots():
            self.is_full = True
            return
        self.first_new_slot = self.n_cached
        for source in range(n_missed):
            self.cached_rows[self.n_cached] = row = self.missed_rows[source]
            self.slots[row] = self.n_cached = self.n_cached + 1
            if self.missed_weights[source]:
                self._add_hit(row, self.missed_weights[source])

    @helper
    def add_product(self, start: int, stop: int, thread_id: int) -> None:
        sources, tiles, chunk = self.sources, self.tiles, self.cache[start * self.n_slots() :]
        if sources.count:
            for tile in range(start // tiles.lanes, -(-stop // tiles.lanes)):
                if self.first_new_slot < 0:
                    add_sums(sources, self.missed_weights, tiles, tile, thread_id, self.sums)
                else:
                    corner = chunk[self.first_new_slot * CHUNK + tile * tiles.lanes - start :]
                    fill_table(sources, sources.count, tiles, tile, thread_id, corner, CHUNK)
        sums = self.sums[start:stop]
        for hit in range(self.n_hits):
            upcoming = self.hit_slots[min(hit + 2, self.n_hits - 1)] * CHUNK
            for point in range(0, len(sums), tiles.lanes // 4):
                prefetch(chunk, upcoming + point)
            values, weight = chunk[self.hit_slots[hit] * CHUNK :], self.hit_weights[hit]
            for point in range(len(sums)):
                sums[point] += weight * values[point]


class Float32CachedMatrix(CachedMatrix):
    """The same with products in float32, which are twice as fast."""

    sources: Float32Sources
    tiles: Float32Tiles
    cache: Float32s


def allocate_cache(n_values: int) -> Floats:
    if 8 * n_values < _MIN_MAPPED_BYTES:
        return aligned(n_values)
    # NumPy would ask for huge pages, whose first touch in a virtual machine costs as much as the values in them.
    try:
        return np.frombuffer(mmap.mmap(-1, 8 * n_values, access=mmap.ACCESS_COPY))
    except OSError as error:
        message = f"Unable to allocate {n_values / 2**17:,.0f} MB for the kernel cache. Lower cache_size."
        raise MemoryError(message) from error


def cached_matrix(
    points: Points, working_set: WorkingSet, n_points: int, n_threads: int, cache: Floats, dtype: type
) -> CachedMatrix:
    kind: Any = Float32CachedMatrix if dtype is np.float32 else CachedMatrix
    precision_cost, capacity = np.dtype(dtype).itemsize / 8, working_set.capacity
    return kind(
        **computed_fields(points, working_set, 0, n_threads, dtype),
        sources=make_sources(points, capacity, dtype),
        tiles=make_tiles(points, n_points, dtype, n_threads),
        precision_cost=precision_cost,
        value_cost=precision_cost * value_cost(points, points.mean_width()),
        missed_rows=np.empty(capacity, np.int64),
        missed_weights=np.empty(capacity),
        cache=cache.view(dtype),
        slots=np.zeros(len(points.offsets), np.int32),
        cached_rows=np.empty(n_points + capacity, np.int64),
        hit_slots=np.empty(capacity, np.int64),
        hit_weights=np.empty(capacity),
    )
