"""Columns as byte codes: a step of its own, whose result any number of fits can share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, fixed_point
from soop.engine.boosting.sampling import Purpose, draw_sample, seed_for
from soop.model.trees.bins import MAX_EDGES, TILE_ROWS, assign_bins, edge_table, flat_rows
from soop.runtime.arrays import Array, Bools, Bytes, ByteTable, Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import span
from soop.runtime.parallel.threads import run_blocks

SAMPLE_ROWS = 200_000
_COLUMNS_AT_ONCE = 8  # a cache line of each row
_BLOCK_VALUES = 2**17
_TASK_BLOCKS = 8


class Bins(NamedTuple):
    """How each column is coded. The categories of a categorical one have a code each."""

    cuts: FloatTable
    n_codes: Ints  # including the code of a missing value
    is_categorical: Bools


class BinnedTable(NamedTuple):
    bins: Bins
    codes: ByteTable  # a line per column

    def beside(self, other: "BinnedTable") -> "BinnedTable":
        bins = Bins(*map(np.concatenate, zip(self.bins, other.bins, strict=True)))
        return BinnedTable(bins, np.concatenate([self.codes, other.codes]))


def find_bins(
    parts: Sequence[Array],
    n_levels: Ints,
    weights: Floats | None,
    roles: Bytes,
    *,
    max_bins: int,
    seed: int,
    n_threads: int,
    comm: Communicator = LOCAL,
) -> Bins:
    """Bins of about equal weight, from a sample of the training rows. `n_levels` is -1 for a column of numbers."""
    rows = draw_sample(comm, roles, SAMPLE_ROWS, seed_for(seed, Purpose.BINS))
    units = np.empty(0, np.int64) if weights is None else np.maximum(fixed_point(comm, weights[rows]).units, 1)
    starts = np.cumsum([0, *map(len, parts)])
    drawn = [
        own - start for own, start in zip(np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
    ]

    def cut_columns(start: int, stop: int) -> list[Floats]:
        samples = [
            X[:, start:stop] if len(own) == len(X) else X[own, start:stop] for X, own in zip(parts, drawn, strict=True)
        ]
        columns = np.empty((stop - start, len(rows)), np.result_type(*{X.dtype for X in parts}))
        np.concatenate([sample.T for sample in samples], axis=1, out=columns)
        masses = np.broadcast_to(units, (len(columns), len(units)))
        if not comm.is_local:
            columns, masses = _pooled(comm, columns, None if weights is None else units)
        return [
            _cuts_of(column, own, max_bins) if n < 0 else np.arange(n - 1) + 0.5
            for column, own, n in zip(columns, masses, n_levels[start:stop], strict=True)
        ]

    n_threads = n_threads if comm.is_local and len(rows) * len(n_levels) > _BLOCK_VALUES else 1
    cuts = [own for part in run_blocks(cut_columns, len(n_levels), _COLUMNS_AT_ONCE, n_threads) for own in part]
    return Bins(edge_table(cuts), np.array([len(own) + 2 for own in cuts]), n_levels > 0)


def bin_rows(bins: Bins, parts: Sequence[Array], n_threads: int) -> BinnedTable:
    """The rows of several matrices, one after the other."""
    n_columns = len(bins.cuts)
    codes, columns = np.empty((n_columns, sum(map(len, parts))), np.uint8), np.arange(n_columns)
    block_rows = max(1, _BLOCK_VALUES // (n_columns * TILE_ROWS)) * TILE_ROWS

    def bin_part(X: Array, target: Bytes) -> None:
        def bin_blocks(start: int, stop: int) -> None:
            for first in range(start, stop, block_rows):
                rows = X[first : min(stop, first + block_rows)]
                _encode_rows(*flat_rows(rows), len(rows), columns, bins.cuts, target[first:], codes.shape[1])

        run_blocks(bin_blocks, len(X), block_rows * min(_TASK_BLOCKS, 1 + len(X) // (8 * block_rows)), n_threads)

    first_row = 0
    for X in parts:
        bin_part(X, codes.ravel()[first_row:])
        first_row += len(X)
    return BinnedTable(bins, codes)


def _pooled(comm: Communicator, columns: Array, units: Ints | None) -> tuple[Array, Array]:
    """All blocks' samples and their weights. Each column is sorted on its own first, so that no row leaves a comm."""
    if units is None:
        return comm.allreduce(np.sort(columns), _joined), np.empty((len(columns), 0), np.int64)
    order = np.argsort(columns)
    return comm.allreduce(np.take_along_axis(columns, order, 1), _joined), comm.allreduce(units[order], _joined)


def _joined(first: Array, second: Array) -> Array:
    return np.concatenate([first, second], axis=-1)


def _cuts_of(column: Array, units: Ints, max_bins: int) -> Floats:
    """`units` are the rows' weights, or empty."""
    if len(units):
        order = np.argsort(column)
        column, masses = column[order], units[order]
    else:
        column.sort()
        masses = np.ones(len(column), np.int64)
    cuts = np.empty(MAX_EDGES)
    return cuts[: _place_cuts(column.astype(np.float64, copy=False), masses, max_bins, cuts)]


@jit_entry
def _encode_rows(
    values: Floats,
    row_step: int,
    column_step: int,
    n_rows: int,
    columns: Ints,
    cuts: FloatTable,
    codes: Bytes,
    gap: int,
) -> None:
    assign_bins(span(values), row_step, column_step, n_rows, span(columns), span(cuts), span(codes), gap)


@jit_entry
def _place_cuts(sorted_values: Floats, row_masses: Ints, max_bins: int, cuts: Floats) -> int:
    """A value heavy enough for a bin of its own gets one, and the other bins go to the other values."""
    values, masses = span(sorted_values), span(row_masses)
    n_values = _merge_equal(values, masses)
    heavy, mass_left = _heavy_mass(masses[:n_values], max_bins)
    n_cuts, mass, two_shares = 0, 0, 2 * mass_left // max_bins
    for index in range(n_values - 1):
        own, following = min(masses[index], heavy), min(masses[index + 1], heavy)
        mass += own
        if 2 * mass + following > two_shares or max(own, following) >= heavy or n_values - index <= max_bins - n_cuts:
            cuts[n_cuts] = _between(values[index], values[index + 1])
            n_cuts, mass_left, mass = n_cuts + 1, mass_left - mass, 0
            if n_cuts == max_bins - 1:
                break
            two_shares = 2 * mass_left // (max_bins - n_cuts)
    return n_cuts


@helper
def _merge_equal(values: Floats, masses: Ints) -> int:
    """Move the distinct values to the front, each with its total mass. NaN is sorted last and left out."""
    n_values, mass, previous = 0, 0, np.nan
    for index in range(len(values)):
        value = values[index]
        if value != value:
            break
        n_values += value != previous
        mass, previous = masses[index] + choose(value != previous, 0, mass), value
        values[n_values - 1], masses[n_values - 1] = value, mass
    return n_values


@helper
def _heavy_mass(masses: Ints, max_bins: int) -> tuple[int, int]:
    """The mass of one bin if no value counts for more than a bin, and the total that then counts."""
    heavy = 2**62
    while True:
        light, n_heavy = 0, 0
        for index in range(len(masses)):
            light += masses[index] * (masses[index] < heavy)
            n_heavy += masses[index] >= heavy
        share = light // max(1, max_bins - n_heavy) + 1
        if share >= heavy or n_heavy >= max_bins or light == 0:
            return heavy, light + n_heavy * heavy
        heavy = share


@inline
def _between(lower: float, upper: float) -> float:
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower
