"""Whole tables of kernel values between two small sets of rows. They may be padded on both axes."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from soop.engine.svm.piecewise import CalledKernel
from soop.model.svm.points import Points, mean_width
from soop.model.svm.products import fill_symmetric, fill_table
from soop.model.svm.tiles import GROUP, Sources, Tiles, make_sources, make_tiles, padded
from soop.runtime.arrays import FloatTable, Ints, aligned, read_only
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span, view_as
from soop.runtime.parallel.threads import run_blocks

AnyKernel = Points | FloatTable | CalledKernel
Tabulate = Callable[[Ints, Ints], FloatTable]

_BLOCK_COST = 1e7  # multiply-adds
_SKEW = 8  # keeps a column's values from sharing a set of the processor's cache


def tabulator(kernel: AnyKernel, capacity: int, n_threads: int) -> Tabulate:
    """For one thread to call. It saves half the work if both arguments are the same object."""
    if isinstance(kernel, CalledKernel):
        return lambda left, right: np.array(kernel.values(left, right))
    if not isinstance(kernel, Points):
        return partial(_looked_up, read_only(kernel))
    layouts = make_sources(kernel, capacity, np.float64), make_tiles(kernel, capacity, np.float64)
    return partial(_computed, *layouts, 1 if kernel.is_sparse else n_threads)


def _looked_up(matrix: FloatTable, left: Ints, right: Ints) -> FloatTable:
    table = np.empty((len(left), len(right)))
    _look_up(matrix, left, right, table)
    return table


def _computed(sources: Sources, tiles: Tiles, n_threads: int, left: Ints, right: Ints) -> FloatTable:
    table = aligned((len(left) + GROUP - 1, padded(len(right)) + _SKEW))
    block = math.ceil(_BLOCK_COST / (1 + len(left) * tiles.lanes * mean_width(tiles.points)))
    n_tiles = _pack_sources(sources, left, tiles, len(right))
    run_blocks(partial(_fill, sources, tiles, right, left is right, table), n_tiles, block, n_threads)
    return table


@jit_entry
def _look_up(matrix: FloatTable, left: Ints, right: Ints, table: FloatTable) -> None:
    columns = span(right)
    for place in range(len(left)):
        values, row = span(matrix)[left[place]], span(table)[place]
        for column in range(len(columns)):
            row[column] = values[columns[column]]


@jit_entry
def _pack_sources(sources: Sources, rows: Ints, tiles: Tiles, n_columns: int) -> int:
    sources.pack(span(rows))
    tiles.count = n_columns
    return tiles.n_tiles()


@jit_entry
def _fill(
    sources: Sources, tiles: Tiles, rows: Ints, is_square: bool, table: FloatTable, start: int, stop: int
) -> None:
    values, stride = view_as(table, np.float64), table.shape[1]
    for tile in range(start, stop):
        tiles.pack_tile(span(rows), tile)
        if is_square:
            fill_symmetric(sources, tiles, tile, 0, values, stride)
        else:
            fill_table(sources, sources.count, tiles, tile, 0, values[tile * tiles.lanes :], stride)
