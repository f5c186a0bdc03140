"""Weighted sums of a kernel between fixed support vectors and new rows."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.kernels.points import Kernel, Points, mean_width, place, rounding, used_columns
from soop.model.kernels.tiles import (
    STRIP,
    Sources,
    Tiles,
    add_sums,
    evaluate,
    make_sources,
    make_tiles,
    padded,
)
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, aligned
from soop.runtime.kernel import kernel
from soop.runtime.span import span
from soop.runtime.struct import Struct
from soop.runtime.vector import multiply_add, store

_LINK_COST = 30  # of one exp, in columns
_SPARSE_COST = 4  # of one stored value, in columns
_FEWEST_ROUGH_ROWS = 64


class Terms(Struct):
    """Source `i` counts with `weights[j]` in `outputs[j]`, for `j` from `starts[i]` to `starts[i + 1]`."""

    n_outputs: int
    starts: Ints
    outputs: Ints
    weights: Floats

    def as_matrix(self) -> Any:
        return sparse.csr_array((self.weights, self.outputs, self.starts), (len(self.starts) - 1, self.n_outputs))


class Expansion:
    """`K(X, vectors) @ terms.as_matrix()`."""

    def __init__(self, kernel: Kernel, vectors: Any, terms: Terms) -> None:
        self._kernel = kernel
        self._columns = used_columns(kernel, vectors)
        self._points = place(kernel, vectors, self._columns)
        self._sources = self._pack(np.float64)
        self._terms, self._n_outputs = terms, terms.n_outputs
        self._weights = np.zeros(vectors.shape[0])
        if self._n_outputs == 1:
            self._weights[np.diff(terms.starts) > 0] = terms.weights
        width = mean_width(self._points) * (_SPARSE_COST if self._points.is_sparse else 1)
        self.cost_per_row = vectors.shape[0] * (width + _LINK_COST)

    def sums(self, X: Any) -> FloatTable:
        points = place(self._kernel, X, self._columns)
        rows = np.arange(X.shape[0])
        if self._n_outputs == 1:
            return self._sum(self._sources, points, rows, np.float64)[:, None]
        tiles = make_tiles(points, len(rows), np.float64)
        sums = np.empty((len(rows), self._n_outputs))
        _sum_outputs(self._sources, self._terms, tiles, rows, aligned(self._n_outputs * tiles.lanes), sums)
        return sums

    def signs(self, X: Any, intercept: float) -> Floats:
        """Values with the sign of the one output plus `intercept`. Only those in doubt are worked out in float64."""
        points, rows = place(self._kernel, X, self._columns), np.arange(X.shape[0])
        if len(rows) < _FEWEST_ROUGH_ROWS or self._points.by_differences or points.by_differences:
            return self._sum(self._sources, points, rows, np.float64) + intercept
        values = self._sum(self._rough_sources, points, rows, np.float32) + intercept
        doubtful = np.flatnonzero(~(np.isfinite(values) & (np.abs(values) > self._rough_error * points.sizes)))
        if len(doubtful):
            values[doubtful] = self._sum(self._sources, points, doubtful, np.float64) + intercept
        return values

    @cached_property
    def _rough_sources(self) -> Sources:
        return self._pack(np.float32)

    @cached_property
    def _rough_error(self) -> float:
        return rounding(self._points, np.float32) * (np.abs(self._weights) * self._points.sizes).sum()

    def _pack(self, dtype: type) -> Sources:
        count = len(self._points.offsets)
        sources = make_sources(self._points, count, dtype)
        _pack(sources, np.arange(count))
        return sources

    def _sum(self, sources: Sources, points: Points, rows: Ints, dtype: type) -> Floats:
        sums = np.zeros(padded(len(rows)))
        _sum_output(sources, self._weights, make_tiles(points, len(rows), dtype), rows, sums)
        return sums[: len(rows)]


@kernel
def _pack(sources: Sources, rows: Ints) -> None:
    sources.pack(span(rows))


@kernel
def _sum_output(sources: Sources, weights: Floats, tiles: Tiles, rows: Ints, sums: Floats) -> None:
    tiles.pack(span(rows))
    for tile in range(tiles.n_tiles()):
        add_sums(sources, span(weights), tiles, tile, 0, span(sums))


@kernel
def _sum_outputs(sources: Sources, terms: Terms, tiles: Tiles, rows: Ints, scratch: Floats, out: Array) -> None:
    """Each kernel value is computed once, however many pairs of classes share its support vector."""
    tiles.pack(span(rows))
    lanes, strip, totals, sums = tiles.lanes, tiles.strip(0), span(scratch), span(out)
    for tile in range(tiles.n_tiles()):
        for position in range(len(totals)):
            totals[position] = 0.0
        lines = tiles.open(tile, 0)
        for start in range(0, sources.count, STRIP):
            stop = min(start + STRIP, sources.count)
            evaluate(sources, start, stop, tiles, tile, lines, strip, lanes)
            for source in range(start, stop):
                values = tiles.line(strip, (source - start) * lanes)
                for term in range(terms.starts[source], terms.starts[source + 1]):
                    position = terms.outputs[term] * lanes
                    store(totals, position, multiply_add(values, terms.weights[term], tiles.line(totals, position)))
        tiles.close(tile, 0)
        for lane in range(min(lanes, len(rows) - tile * lanes)):
            row = sums[tile * lanes + lane]
            for output in range(len(row)):
                row[output] = totals[output * lanes + lane]
