"""Values as one-byte codes: 0 for a missing value, and otherwise 1 more than the number of cuts below it."""

import numpy as np

from soop.runtime.arrays import Array, Bytes, Floats, FloatTable, Ints, read_only
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.simd import Vector, load, mask_bits

MAX_EDGES = 254
N_BINS = 256
TILE_ROWS = 128
_FAN = 16


def edge_table(cuts: list[Floats]) -> FloatTable:
    """A line per column: its sorted cuts, filled up with infinity, and then every sixteenth of them again."""
    table = np.full((len(cuts), N_BINS + _FAN), np.inf)
    for line, own in zip(table, cuts, strict=True):
        line[: len(own)] = own
    table[:, N_BINS:] = table[:, _FAN - 1 : N_BINS : _FAN]
    return table


def flat_rows(X: Array) -> tuple[Floats, int, int]:
    """Some rows as float64 in whichever order is nearer to theirs, with the steps between rows and columns."""
    if abs(X.strides[0]) < abs(X.strides[1]):
        return read_only(np.ascontiguousarray(X.T, np.float64).ravel()), 1, X.shape[0]
    return read_only(np.ascontiguousarray(X, np.float64).ravel()), X.shape[1], 1


@inline
def coarse_cuts(line: Floats) -> Vector:
    return load(line, N_BINS, _FAN)


@inline
def code_of(x: float, line: Floats, coarse: Vector) -> int:
    first = bit_count(mask_bits(coarse < x)) * _FAN
    return first + bit_count(mask_bits(load(line, first, _FAN) < x)) + (x == x)


@helper
def assign_bins(
    values: Floats,
    row_step: int,
    column_step: int,
    n_rows: int,
    columns: Ints,
    cuts: FloatTable,
    codes: Bytes,
    gap: int,
) -> None:
    """Code `columns[i]` of the first rows of `values` by `cuts[i]`, into `codes[i * gap:]`."""
    for start in range(0, n_rows, TILE_ROWS):
        for index in range(len(columns)):
            line, source, target = cuts[index], values[columns[index] * column_step :], codes[index * gap :]
            coarse = coarse_cuts(line)
            for row in range(start, min(n_rows, start + TILE_ROWS)):
                target[row] = code_of(source[row * row_step], line, coarse)
