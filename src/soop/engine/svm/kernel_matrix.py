"""The solver's view of the kernel matrix K, and its precomputed and linear forms. `kernel_cache` has the general one.

The solver needs two operations. The main thread *prepares* each, and then all threads run its parts.

- The product ``sums += K[active, rows] @ weights``: `prepare_product`, and `add_product` for each chunk of points.
- The working set's Gram matrix: `prepare_gram`, which returns the number of parts, and `fill_gram` for each part.
"""

from typing import Any

import numpy as np

from soop.engine.svm.working_set import WorkingSet
from soop.model.svm.kernel_values import fill_symmetric, make_sources
from soop.model.svm.linear_weights import add_compensated
from soop.model.svm.points import Points
from soop.model.svm.tiles import STRIP, Sources, Tiles, make_tiles
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Replaceable, Struct
from soop.runtime.linalg.vectors import add_scaled, dot
from soop.runtime.parallel.spin_pool import TaskQueue, new_task_queue

CHUNK = 256  # The points in one task of a product.
PRECOMPUTED_ERROR = 2.0**-51  # The relative error that is assumed of given kernel values.
_LINK_COST, _COLUMN_COST = 0.3, 0.017


class KernelMatrix(Struct):
    queue: TaskQueue
    working_set: WorkingSet
    is_filling_gram: bool = False  # Which operation the queue's tasks belong to.
    magnitudes: Floats  # Rounding moves K[i, j] by about `relative_error * magnitudes[i] * magnitudes[j]`.
    relative_error: float
    active: Ints  # The rows of the active set, which is the first `n_active`.
    n_active: int = 0
    sums: Replaceable[Floats] = np.empty(0)  # The solver redirects it while the workers wait inside compiled code.
    value_cost: float = 1.0  # Of a kernel value that is not cached.
    effort: float = 0.0

    @helper
    def activate(self, rows: Ints) -> None:
        for point in range(len(rows)):
            self.active[point] = rows[point]


class PrecomputedMatrix(KernelMatrix):
    values: FloatTable
    n_sources: int = 0
    source_rows: Ints
    source_weights: Floats

    @helper
    def prepare_gram(self, may_round: bool) -> int:
        self.effort += self.working_set.size**2 * self.value_cost
        return -(-self.working_set.size // STRIP)

    @helper
    def fill_gram(self, part: int, thread_id: int) -> None:
        ws = self.working_set
        for member in range(part * STRIP, min((part + 1) * STRIP, ws.size)):
            values, row = self.values[ws.rows[member]], ws.gram_row(member)
            for other in range(ws.size):
                row[other] = values[ws.rows[other]]

    @helper
    def prepare_product(self, rows: Ints, weights: Floats, in_round: bool) -> None:
        self.n_sources = len(rows)
        for source in range(len(rows)):
            self.source_rows[source], self.source_weights[source] = rows[source], weights[source]
        self.effort += len(rows) * self.n_active * self.value_cost

    @helper
    def add_product(self, start: int, stop: int, thread_id: int) -> None:
        sums, columns = self.sums[start:stop], self.active[start:stop]
        for source in range(self.n_sources):
            values, weight = self.values[self.source_rows[source]], self.source_weights[source]
            for point in range(len(sums)):
                sums[point] += weight * values[columns[point]]


class ComputedMatrix(KernelMatrix):
    """A matrix whose values are computed from points. The Gram matrix is computed in float64."""

    points: Points
    gram_sources: Sources
    gram_tiles: Tiles

    @helper
    def prepare_computed_gram(self, may_round: bool) -> int:
        rows = self.working_set.rows[: self.working_set.size]
        self.gram_sources.pack(rows)
        self.gram_tiles.count = len(rows)
        self.effort += len(rows) ** 2 * packed_value_cost(self.gram_sources) / 2
        return self.gram_tiles.n_tiles()

    @helper
    def fill_computed_gram(self, part: int, thread_id: int) -> None:
        ws = self.working_set
        self.gram_tiles.pack_tile(ws.rows[: ws.size], part)
        fill_symmetric(self.gram_sources, self.gram_tiles, part, thread_id, ws.gram, ws.stride)

    prepare_gram, fill_gram = prepare_computed_gram, fill_computed_gram


class LinearMatrix(ComputedMatrix):
    """A product is ``X @ (X[rows].T @ weights)``, so its cost hardly depends on the number of rows."""

    direction: Floats
    errors: Floats

    @helper
    def prepare_product(self, rows: Ints, weights: Floats, in_round: bool) -> None:
        points, direction = self.points, self.direction
        for column in range(len(direction)):
            direction[column] = self.errors[column] = 0.0
        for source in range(len(rows)):
            if in_round and not points.is_sparse:  # One round's changes are small, and so is their rounding error.
                add_scaled(direction, weights[source], points.dense[rows[source]])
            else:
                add_compensated(direction, self.errors, weights[source], points, rows[source])
        add_scaled(direction, 1.0, self.errors)
        self.effort += self.n_active * self.value_cost

    @helper
    def add_product(self, start: int, stop: int, thread_id: int) -> None:
        points, direction, sums = self.points, self.direction, self.sums
        for point in range(start, stop):
            row = self.active[point]
            sums[point] += points.csr.dot(row, direction) if points.is_sparse else dot(direction, points.dense[row])


@inline
def value_cost(points: Points, n_terms: float) -> float:
    """Estimate the cost of a kernel value in float64. Sparse tiles are scattered, and direct terms take more work."""
    return _LINK_COST + _COLUMN_COST * (3 if points.is_sparse or points.is_direct else 1) * n_terms


@inline
def packed_value_cost(sources: Sources) -> float:
    return value_cost(sources.points, sources.starts[sources.n_groups] / sources.n_groups + sources.points.n_direct)


def precomputed_matrix(values: FloatTable, working_set: WorkingSet, n_points: int) -> PrecomputedMatrix:
    return PrecomputedMatrix(
        queue=new_task_queue(1, 0),
        working_set=working_set,
        magnitudes=np.sqrt(np.abs(values.diagonal())),
        relative_error=PRECOMPUTED_ERROR,
        active=np.empty(n_points, np.int64),
        values=values,
        source_rows=np.empty(working_set.capacity, np.int64),
        source_weights=np.empty(working_set.capacity),
    )


def linear_matrix(points: Points, working_set: WorkingSet, n_points: int, n_threads: int) -> LinearMatrix:
    return LinearMatrix(
        **computed_fields(points, working_set, n_points, n_threads, np.float64),
        value_cost=3 + points.mean_width() * (1 if points.is_sparse else 0.2),
        direction=np.empty(points.n_columns),
        errors=np.empty(points.n_columns),
    )


def computed_fields(points: Points, ws: WorkingSet, n_points: int, n_threads: int, dtype: type) -> dict[str, Any]:
    """Return the fields that every `ComputedMatrix` needs."""
    return {
        "queue": new_task_queue(1, 0),
        "working_set": ws,
        "magnitudes": points.magnitudes,
        "relative_error": points.relative_error(dtype),
        "active": np.empty(n_points, np.int64),
        "points": points,
        "gram_sources": make_sources(points, ws.capacity, np.float64),
        "gram_tiles": make_tiles(points, ws.capacity, np.float64, n_threads),
    }
