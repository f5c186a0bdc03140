"""Quantile binning: each value becomes one byte.

Bin 0 holds the missing values, and the others have about equal weight. A value's bin is 1 plus the number of edges
below it. Edges lie midway between neighbouring distinct values.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, quantize
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import Purpose, draw_sample, seed_for
from soop.model.trees.bins import MAX_EDGES, TILE_ROWS, assign_bins, edge_table, flat_rows
from soop.runtime.arrays import Array, Bools, Bytes, ByteTable, Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import span
from soop.runtime.parallel.threads import run_blocks

SAMPLE_ROWS = 200_000
_COLUMNS_AT_ONCE = 8  # That is a cache line of each row.
_COPIED_ROWS = 4096
_BLOCK_VALUES = 2**17
_TASK_BLOCKS = 8


class BinMapper(NamedTuple):
    """The bins of each column. Each category of a categorical column has a bin of its own."""

    edges: FloatTable
    n_bins: Ints  # including the bin of missing values
    is_categorical: Bools


def find_bins(
    parts: Sequence[Array],
    n_categories: Ints,
    samples: Samples,
    *,
    max_bins: int,
    seed: int,
    n_threads: int,
    comm: Communicator = LOCAL,
) -> BinMapper:
    """Find bins from a sample of the training rows. `n_categories` is -1 for a numeric column."""
    _, weights, roles = samples
    rows = draw_sample(comm, roles, SAMPLE_ROWS, seed_for(seed, Purpose.BINS))
    int_weights = np.empty(0, np.int64) if weights is None else np.maximum(quantize(comm, weights[rows])[0], 1)
    starts = np.cumsum([0, *map(len, parts)])
    drawn = [rows[(rows >= start) & (rows < stop)] - start for start, stop in pairwise(starts)]

    def find_edges(start: int, stop: int) -> list[Floats]:
        columns = np.empty((stop - start, len(rows)), np.result_type(*{X.dtype for X in parts}))
        for X, some, target in zip(
            parts, drawn, np.split(columns, np.searchsorted(rows, starts[1:-1]), 1), strict=True
        ):
            _copy_rows(X[:, start:stop].T, some, target)
        value_weights = np.broadcast_to(int_weights, (len(columns), len(int_weights)))
        if not comm.is_local:
            columns, value_weights = _allgather(comm, columns, None if weights is None else int_weights)
        return [
            _column_edges(column, by_row, max_bins) if n < 0 else np.arange(n - 1) + 0.5
            for column, by_row, n in zip(columns, value_weights, n_categories[start:stop], strict=True)
        ]

    n_threads = n_threads if comm.is_local and len(rows) * len(n_categories) > _BLOCK_VALUES else 1
    edges = [found for part in run_blocks(find_edges, len(n_categories), _COLUMNS_AT_ONCE, n_threads) for found in part]
    return BinMapper(edge_table(edges), np.array([len(found) + 2 for found in edges]), n_categories > 0)


def bin_rows(mapper: BinMapper, parts: Sequence[Array], n_threads: int) -> ByteTable:
    """Bin the rows of several matrices, one after the other, into a table [column, row]."""
    n_columns = len(mapper.edges)
    bins, columns = np.empty((n_columns, sum(map(len, parts))), np.uint8), np.arange(n_columns)
    block_rows = max(1, _BLOCK_VALUES // (n_columns * TILE_ROWS)) * TILE_ROWS

    def bin_part(X: Array, target: Bytes) -> None:
        def bin_blocks(start: int, stop: int) -> None:
            for first in range(start, stop, block_rows):
                rows = X[first : min(stop, first + block_rows)]
                _assign_bins(*flat_rows(rows), len(rows), columns, mapper.edges, target[first:], bins.shape[1])

        run_blocks(bin_blocks, len(X), block_rows * min(_TASK_BLOCKS, 1 + len(X) // (8 * block_rows)), n_threads)

    first_row = 0
    for X in parts:
        bin_part(X, bins.ravel()[first_row:])
        first_row += len(X)
    return bins


def _copy_rows(columns: Array, rows: Ints, target: Array) -> None:
    """`target[:] = columns[:, rows]`, twice as fast: a few rows at a time, which stay in the cache for every column."""
    for first in range(0, len(rows), _COPIED_ROWS):
        some = rows[first : first + _COPIED_ROWS]
        for column, copy in zip(columns, target[:, first : first + _COPIED_ROWS], strict=True):
            copy[:] = column[some]


def _allgather(comm: Communicator, columns: Array, int_weights: Ints | None) -> tuple[Array, Array]:
    """All workers' samples and their weights. Each column is sorted first, so that no whole row leaves a worker."""
    if int_weights is None:
        return comm.allgather(np.sort(columns)), np.empty((len(columns), 0), np.int64)
    order = np.argsort(columns)
    return comm.allgather(np.take_along_axis(columns, order, 1)), comm.allgather(int_weights[order])


def _column_edges(column: Array, int_weights: Ints, max_bins: int) -> Floats:
    """`int_weights` is empty if the rows have no weights."""
    if len(int_weights):
        order = np.argsort(column)
        column, value_weights = column[order], int_weights[order]
    else:
        column.sort()
        value_weights = np.ones(len(column), np.int64)
    edges = np.empty(MAX_EDGES)
    return edges[: _place_edges(column.astype(np.float64, copy=False), value_weights, max_bins, edges)]


@jit_entry
def _assign_bins(
    values: Floats,
    row_step: int,
    column_step: int,
    n_rows: int,
    columns: Ints,
    edges: FloatTable,
    bins: Bytes,
    stride: int,
) -> None:
    assign_bins(span(values), row_step, column_step, n_rows, span(columns), span(edges), span(bins), stride)


@jit_entry
def _place_edges(sorted_values: Floats, row_weights: Ints, max_bins: int, edges: Floats) -> int:
    """Return the number of edges. A value that outweighs a bin gets its own, and the rest share the other bins."""
    values, value_weights = span(sorted_values), span(row_weights)
    n_values = _merge_equal(values, value_weights)
    cap, weight_left = _weight_cap(value_weights[:n_values], max_bins)
    n_edges, weight, twice_bin_weight = 0, 0, 2 * weight_left // max_bins
    for index in range(n_values - 1):
        current, following = min(value_weights[index], cap), min(value_weights[index + 1], cap)
        weight += current
        if (
            2 * weight + following > twice_bin_weight
            or max(current, following) >= cap
            or n_values - index <= max_bins - n_edges
        ):
            edges[n_edges] = _between(values[index], values[index + 1])
            n_edges, weight_left, weight = n_edges + 1, weight_left - weight, 0
            if n_edges == max_bins - 1:
                break
            twice_bin_weight = 2 * weight_left // (max_bins - n_edges)
    return n_edges


@helper
def _merge_equal(values: Floats, value_weights: Ints) -> int:
    """Move the distinct values to the front, each with its total weight. NaN is sorted last and left out."""
    n_values, weight, previous = 0, 0, np.nan
    for index in range(len(values)):
        value = values[index]
        if value != value:
            break
        n_values += value != previous
        weight, previous = value_weights[index] + choose(value != previous, 0, weight), value
        values[n_values - 1], value_weights[n_values - 1] = value, weight
    return n_values


@helper
def _weight_cap(value_weights: Ints, max_bins: int) -> tuple[int, int]:
    """The weight of one bin if no value counts for more than one bin, and the total weight under that cap."""
    cap = 2**62
    while True:
        light, n_heavy = 0, 0
        for index in range(len(value_weights)):
            light += value_weights[index] * (value_weights[index] < cap)
            n_heavy += value_weights[index] >= cap
        bin_weight = light // max(1, max_bins - n_heavy) + 1
        if bin_weight >= cap or n_heavy >= max_bins or light == 0:
            return cap, light + n_heavy * cap
        cap = bin_weight


@inline
def _between(lower: float, upper: float) -> float:
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower
