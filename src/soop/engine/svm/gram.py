"""Submatrices of the kernel matrix between two small sets of rows. They may be padded along both axes."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from soop.engine.svm.callable_solver import CallableKernel
from soop.model.svm.kernel_values import fill_symmetric, fill_table, make_sources
from soop.model.svm.points import Points
from soop.model.svm.tiles import GROUP, Sources, Tiles, make_tiles, padded
from soop.runtime.arrays import FloatTable, Ints, aligned, read_only
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span, view_as
from soop.runtime.parallel.threads import run_blocks

AnyKernel = Points | FloatTable | CallableKernel
GramFunction = Callable[[Ints, Ints], FloatTable]

_TASK_COST = 1e7  # Multiply-adds.
_SKEW = 8  # Keeps the values of a column from sharing one set of the processor's cache.


def gram_function(kernel: AnyKernel, capacity: int, n_threads: int) -> GramFunction:
    """Return a function for one thread to call. It saves half the work if both its arguments are the same object."""
    if isinstance(kernel, CallableKernel):
        return lambda rows, columns: np.array(kernel.values(rows, columns))
    if not isinstance(kernel, Points):
        return partial(_submatrix, read_only(kernel))
    layouts = make_sources(kernel, capacity, np.float64), make_tiles(kernel, capacity, np.float64)
    return partial(_compute, *layouts, 1 if kernel.is_sparse else n_threads)


def _submatrix(matrix: FloatTable, rows: Ints, columns: Ints) -> FloatTable:
    gram = np.empty((len(rows), len(columns)))
    _gather(matrix, rows, columns, gram)
    return gram


def _compute(sources: Sources, tiles: Tiles, n_threads: int, rows: Ints, columns: Ints) -> FloatTable:
    gram = aligned((len(rows) + GROUP - 1, padded(len(columns)) + _SKEW))
    tiles_per_task = math.ceil(_TASK_COST / (1 + len(rows) * tiles.lanes * tiles.points.mean_width()))
    n_tiles = _pack_sources(sources, rows, tiles, len(columns))
    run_blocks(partial(_fill, sources, tiles, columns, rows is columns, gram), n_tiles, tiles_per_task, n_threads)
    return gram


@jit_entry
def _gather(matrix: FloatTable, rows: Ints, columns: Ints, gram: FloatTable) -> None:
    for row in range(len(rows)):
        values, out = span(matrix)[rows[row]], span(gram)[row]
        for column in range(len(columns)):
            out[column] = values[span(columns)[column]]


@jit_entry
def _pack_sources(sources: Sources, rows: Ints, tiles: Tiles, n_columns: int) -> int:
    sources.pack(span(rows))
    tiles.count = n_columns
    return tiles.n_tiles()


@jit_entry
def _fill(
    sources: Sources, tiles: Tiles, columns: Ints, is_symmetric: bool, gram: FloatTable, start: int, stop: int
) -> None:
    values, stride = view_as(gram, np.float64), gram.shape[1]
    for tile in range(start, stop):
        tiles.pack_tile(span(columns), tile)
        if is_symmetric:
            fill_symmetric(sources, tiles, tile, 0, values, stride)
        else:
            fill_table(sources, sources.count, tiles, tile, 0, values[tile * tiles.lanes :], stride)
