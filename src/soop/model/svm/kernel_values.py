"""The hot loop of training and prediction: the kernel values between some sources and one tile.

For a kernel of dot products, each entry of a group costs one load of a vector and four multiply-adds, whether the data
are dense or one-hot. The loop is compiled for each kernel class and precision, and is called by its address, so the
solver around it is compiled only once for all kernels.
"""

from typing import Any

import numpy as np

from soop.model.svm.points import Points
from soop.model.svm.tiles import GROUP, STRIP, Float32Sources, Sources, Tiles, longest_row, make_tiles
from soop.runtime.arrays import Array, Floats
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.indirect import call_at, kernel_address
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.linalg.symmetric import mirror_rows
from soop.runtime.simd import Vector, convert, multiply_add, store

_CHUNK = 112  # So many columns stay in the first-level cache while a strip of sources passes over them.

_addresses: dict[tuple[Any, type], int] = {}


def make_sources(points: Points, capacity: int, dtype: type) -> Sources:
    n_groups = -(-capacity // GROUP)
    n_entries = n_groups * points.n_columns
    if points.is_sparse:  # A regression may list a row twice, once for each of its variables.
        n_entries = min(2 * len(points.csr.data), capacity * longest_row(points))
    key = points.kernel._numba_type_, dtype
    sources = (Float32Sources if dtype is np.float32 else Sources)(
        points=points,
        evaluate_address=_addresses.get(key, 0),
        starts=np.zeros(capacity + 1, np.int64),
        columns=np.empty(n_entries, np.int32),
        values=np.empty(n_entries * (1 if points.is_sparse else GROUP), dtype),
        offsets=np.empty(GROUP * n_groups, dtype),
    )
    if not sources.evaluate_address:
        example: Any = points.kernel, sources, 0, 0, make_tiles(points, 0, dtype), 0, 0, np.empty(0, dtype), 0
        sources.evaluate_address = _addresses[key] = kernel_address(_evaluate, *example)
    return sources


@helper
def fill_table(sources: Sources, count: int, tiles: Tiles, tile: int, thread_id: int, out: Array, stride: int) -> None:
    """Write a vector of kernel values for each of the first `count` sources, `stride` apart."""
    tiles.open(tile, thread_id)
    for start in range(0, count, STRIP):
        evaluate(sources, start, min(start + STRIP, count), tiles, tile, thread_id, out[start * stride :], stride)
    tiles.close(tile, thread_id)


@helper
def fill_symmetric(sources: Sources, tiles: Tiles, tile: int, thread_id: int, out: Floats, stride: int) -> None:
    """Write one tile's columns of a Gram matrix down to the diagonal, and their mirror image."""
    start, stop = tile * tiles.lanes, min((tile + 1) * tiles.lanes, sources.count)
    fill_table(sources, stop, tiles, tile, thread_id, out[start:], stride)
    mirror_rows(out, stride, start, stop)


@helper
def add_sums(sources: Sources, weights: Floats, tiles: Tiles, tile: int, thread_id: int, sums: Floats) -> None:
    """Do ``sums[i] += weights @ K(sources, i)`` for the points of one tile. The strips are added up in float64."""
    lanes, strip = tiles.lanes, tiles.strip(thread_id)
    tiles.open(tile, thread_id)
    for start in range(0, sources.count, STRIP):
        stop = min(start + STRIP, sources.count)
        evaluate(sources, start, stop, tiles, tile, thread_id, strip, lanes)
        total = tiles.broadcast(0.0)
        for source in range(stop - start):
            total = multiply_add(tiles.vector_at(strip, source * lanes), weights[start + source], total)
        store(sums, tile * lanes, tiles.vector_at(sums, tile * lanes) + convert(total, np.float64))
    tiles.close(tile, thread_id)


@inline
def evaluate(
    sources: Sources, start: int, stop: int, tiles: Tiles, tile: int, thread_id: int, out: Array, stride: int
) -> None:
    """Write the kernel values of the sources from `start` to `stop` as vectors of `out`, `stride` apart.

    `start` must begin a group, `out` must have room for the whole last group, and the thread must have opened the tile.
    """
    call_at(
        sources.evaluate_address, (sources.points.kernel, sources, start, stop, tiles, tile, thread_id, out, stride)
    )


@jit_entry
def _evaluate(
    kernel: Any, sources: Any, start: int, stop: int, tiles: Any, tile: int, thread_id: int, out: Array, stride: int
) -> None:
    points, block = sources.points, (kernel, sources, start, stop, tiles, tile, out, stride)
    if points.is_sparse:
        for source in range(start, stop):
            total = _sum_sparse(kernel, sources, source, tiles, thread_id)
            store(out, (source - start) * stride, _finish(kernel, total, sources.offsets[source], tiles, tile, False))
    elif points.is_direct:  # The flags are constants, so each case gets a loop of its own.
        _sum_dense(block, True, True)
    elif points.n_columns > _CHUNK:
        _sum_dense(block, False, True)
    else:
        _sum_dense(block, False, False)
    for source in range(stop - start):
        store(out, source * stride, kernel.link(tiles.vector_at(out, source * stride)))


@inline
def _sum_dense(block: Any, is_direct: bool, is_wide: bool) -> None:
    """Write the arguments of the link. Wide points are summed a chunk of columns at a time."""
    kernel, sources, start, stop, tiles, tile, out, stride = block
    values, offsets, lanes, packed = sources.values, sources.offsets, tiles.lanes, tiles.packed_at(tile)
    n_chunks = -(-sources.points.n_columns // _CHUNK) if is_wide else 1
    for chunk in range(n_chunks):
        for source in range(start, stop, GROUP):
            sums = out[(source - start) * stride :]
            first, last = sources.starts[source // GROUP], sources.starts[source // GROUP + 1]
            ahead = min(last - first, sources.starts[sources.n_groups] - last)  # The same chunk of the next group.
            if is_wide:
                first, last = first + chunk * _CHUNK, min(first + (chunk + 1) * _CHUNK, last)
            sum0 = sum1 = sum2 = sum3 = tiles.broadcast(0.0)
            if chunk:
                sum0, sum1 = tiles.vector_at(sums, 0), tiles.vector_at(sums, stride)
                sum2, sum3 = tiles.vector_at(sums, 2 * stride), tiles.vector_at(sums, 3 * stride)
            for entry in range(first, last):
                if is_wide:
                    prefetch(values, GROUP * (entry + ahead))
                    prefetch(sources.columns, entry + ahead)
                vector = tiles.vector_at(packed, sources.columns[entry] * lanes)
                sum0 = _add(kernel, sum0, vector, tiles.broadcast(values[GROUP * entry]), is_direct)
                sum1 = _add(kernel, sum1, vector, tiles.broadcast(values[GROUP * entry + 1]), is_direct)
                sum2 = _add(kernel, sum2, vector, tiles.broadcast(values[GROUP * entry + 2]), is_direct)
                sum3 = _add(kernel, sum3, vector, tiles.broadcast(values[GROUP * entry + 3]), is_direct)
            if chunk == n_chunks - 1:
                sum0 = _finish(kernel, sum0, offsets[source], tiles, tile, is_direct)
                sum1 = _finish(kernel, sum1, offsets[source + 1], tiles, tile, is_direct)
                sum2 = _finish(kernel, sum2, offsets[source + 2], tiles, tile, is_direct)
                sum3 = _finish(kernel, sum3, offsets[source + 3], tiles, tile, is_direct)
            store(sums, 0, sum0)
            store(sums, stride, sum1)
            store(sums, 2 * stride, sum2)
            store(sums, 3 * stride, sum3)


@inline
def _sum_sparse(kernel: Any, sources: Sources, source: int, tiles: Tiles, thread_id: int) -> Vector:
    """Sum the terms of the direct columns, and the cross terms of the source's other columns."""
    packed, total = tiles.packed_at(thread_id), tiles.broadcast(0.0)
    first, last = sources.starts[source], sources.starts[source + 1]
    for column in range(sources.points.n_direct):
        is_stored = first < last and sources.columns[first] == column
        vector = tiles.vector_at(packed, tiles.slot_of(column, thread_id) * tiles.lanes)
        total += kernel.term(vector, tiles.broadcast(sources.values[first] if is_stored else 0.0))
        first += is_stored
    for entry in range(first, last):
        vector = tiles.vector_at(packed, tiles.slot_of(sources.columns[entry], thread_id) * tiles.lanes)
        total = kernel.add_cross_term(total, vector, tiles.broadcast(sources.values[entry]))
    return total


@inline
def _add(kernel: Any, total: Vector, x: Vector, z: Vector, is_direct: bool) -> Vector:
    return total + kernel.term(x, z) if is_direct else kernel.add_cross_term(total, x, z)


@inline
def _finish(kernel: Any, total: Vector, offset: float, tiles: Tiles, tile: int, is_direct: bool) -> Vector:
    """Turn a sum into the link's argument. The offsets come last, or every term would be rounded at their size."""
    if is_direct:
        return total * kernel.factor
    return multiply_add(total, kernel.factor, tiles.vector_at(tiles.offsets, tile * tiles.lanes) + offset)
