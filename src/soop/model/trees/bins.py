"""One-byte bins. A missing value is in bin 0, and any other value is in bin 1 + (the number of edges below it).

A bin is found by a two-level search: one vector comparison with every sixteenth edge, and one within those sixteen.
"""

import numpy as np

from soop.runtime.arrays import Array, Bytes, Floats, FloatTable, Ints, read_only
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.simd import Vector, load, mask_bits

MAX_EDGES = 254
N_BINS = 256
TILE_ROWS = 128
_SEARCH_WIDTH = 16


def edge_table(edges: list[Floats]) -> FloatTable:
    """Return one row for each column: its sorted edges, padded with infinity, followed by every sixteenth of them."""
    table = np.full((len(edges), N_BINS + _SEARCH_WIDTH), np.inf)
    for column_edges, values in zip(table, edges, strict=True):
        column_edges[: len(values)] = values
    table[:, N_BINS:] = table[:, _SEARCH_WIDTH - 1 : N_BINS : _SEARCH_WIDTH]
    return table


def flat_rows(X: Array) -> tuple[Floats, int, int]:
    """Return `X` as flat float64 in the order closest to its own, with the strides between rows and between columns."""
    if abs(X.strides[0]) < abs(X.strides[1]):
        return read_only(np.ascontiguousarray(X.T, np.float64).ravel()), 1, X.shape[0]
    return read_only(np.ascontiguousarray(X, np.float64).ravel()), X.shape[1], 1


@inline
def coarse_edges(column_edges: Floats) -> Vector:
    return load(column_edges, N_BINS, _SEARCH_WIDTH)


@inline
def bin_of(x: float, column_edges: Floats, coarse: Vector) -> int:
    first = bit_count(mask_bits(coarse < x)) * _SEARCH_WIDTH
    return first + bit_count(mask_bits(load(column_edges, first, _SEARCH_WIDTH) < x)) + (x == x)


@helper
def assign_bins(
    values: Floats,
    row_step: int,
    column_step: int,
    n_rows: int,
    columns: Ints,
    edges: FloatTable,
    bins: Bytes,
    stride: int,
) -> None:
    """Bin column ``columns[i]`` of the flat matrix `values` by ``edges[i]``, and write it to ``bins[i * stride:]``."""
    for start in range(0, n_rows, TILE_ROWS):
        for index in range(len(columns)):
            column_edges, source, target = edges[index], values[columns[index] * column_step :], bins[index * stride :]
            coarse = coarse_edges(column_edges)
            for row in range(start, min(n_rows, start + TILE_ROWS)):
                target[row] = bin_of(source[row * row_step], column_edges, coarse)
