"""Weighted sums of a kernel between fixed support vectors and new rows.

A batch of rows fills the tiles, and the vectors are the sources. A few rows would leave the tiles empty, so there the
roles are swapped. Each sum has the same terms in the same order either way, and thus the same bits.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.svm.placement import make_placement, place
from soop.model.svm.points import Kernel, Points, mean_width, rounding
from soop.model.svm.products import add_sums, evaluate, fill_table
from soop.model.svm.terms import Terms
from soop.model.svm.tiles import GROUP, STRIP, Sources, Tiles, make_sources, make_tiles, padded
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s, Ints, aligned
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import load, multiply_add, splat, store

_LINK_COST = 30  # of one exp, in columns
_SPARSE_COST = 4  # of one stored value, in columns
_FEWEST_ROUGH_ROWS = 64
_FEW_DENSE_ROWS, _FEW_SPARSE_ROWS = 2 * GROUP, 32
_LANES = 16


class _ByColumn(Struct):
    """Sparse support vectors: column `c` has the entries `starts[c]` to `starts[c + 1]`."""

    starts: Ints
    vectors: Int32s
    values: Floats
    offsets: Floats  # padded


class Expansion:
    """`K(X, vectors)`, weighted by `terms`. Each layout of the vectors is made when it is first needed."""

    def __init__(self, kernel: Kernel, vectors: Any, terms: Terms) -> None:
        self._placement = make_placement(kernel, vectors)
        self._points = points = place(self._placement, vectors)
        self._terms, self._n_outputs, self._n_vectors = terms, terms.n_outputs, vectors.shape[0]
        self._few_rows = 0 if points.n_long else _FEW_SPARSE_ROWS if points.is_sparse else _FEW_DENSE_ROWS
        width = mean_width(points) * (_SPARSE_COST if points.is_sparse else 1)
        self.cost_per_row = self._n_vectors * (width + _LINK_COST)

    def sums(self, X: Any) -> FloatTable:
        points, n_rows = place(self._placement, X), X.shape[0]
        if n_rows <= self._few_rows:
            return self._sums_of_few(points, n_rows)
        if self._n_outputs == 1:
            return self._sum(self._sources, points, np.float64)[:, None]
        tiles, sums = make_tiles(points, n_rows, np.float64), np.empty((n_rows, self._n_outputs))
        _sum_outputs(self._sources, self._terms, tiles, np.arange(n_rows), aligned(self._n_outputs * tiles.lanes), sums)
        return sums

    def suits_float32(self, n_rows: int) -> bool:
        return n_rows >= _FEWEST_ROUGH_ROWS and not self._points.by_differences

    def rough_values(self, X: Any, intercept: float) -> Floats:
        """The one output plus `intercept`, in float32, with NaN where that leaves the sign in doubt."""
        points = place(self._placement, X)
        if points.by_differences:
            return self._sum(self._sources, points, np.float64) + intercept
        values = self._sum(self._rough_sources, points, np.float32) + intercept
        return np.where(np.isfinite(values) & (np.abs(values) > self._rough_error * points.sizes), values, np.nan)

    @cached_property
    def _sources(self) -> Sources:
        return self._pack(np.float64)

    @cached_property
    def _rough_sources(self) -> Sources:
        return self._pack(np.float32)

    @cached_property
    def _rough_error(self) -> float:
        return rounding(self._points, np.float32) * (np.abs(self._terms.weights) * self._points.sizes).sum()

    @cached_property
    def _tiles(self) -> Tiles:
        tiles = make_tiles(self._points, self._n_vectors, np.float64)
        _pack(tiles, np.arange(self._n_vectors))
        return tiles

    @cached_property
    def _by_column(self) -> _ByColumn:
        points, shape = self._points, (self._n_vectors, self._points.n_columns)
        by_column = sparse.csr_array((points.values, points.columns, points.starts), shape).tocsc()
        starts, vectors = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32)
        offsets = np.resize(points.offsets, padded(self._n_vectors))
        return _ByColumn(starts=starts, vectors=vectors, values=by_column.data, offsets=offsets)

    def _pack(self, dtype: type) -> Sources:
        sources = make_sources(self._points, self._n_vectors, dtype)
        _pack(sources, np.arange(self._n_vectors))
        return sources

    def _sum(self, sources: Sources, points: Points, dtype: type) -> Floats:
        n_rows = len(points.offsets)
        sums = np.zeros(padded(n_rows))
        _sum_output(sources, self._terms.weights, make_tiles(points, n_rows, dtype), np.arange(n_rows), sums)
        return sums[:n_rows]

    def _sums_of_few(self, points: Points, n_rows: int) -> FloatTable:
        sums, stride = np.zeros((n_rows, self._n_outputs)), padded(self._n_vectors)
        if points.is_sparse:
            _sum_sparse_rows(points, self._by_column, self._terms, np.empty(stride), sums)
        else:
            points.by_differences = self._points.by_differences
            sources, scratch = make_sources(points, n_rows, np.float64), np.empty(stride * (n_rows + GROUP - 1))
            _sum_dense_rows(sources, np.arange(n_rows), self._tiles, self._terms, scratch, stride, sums)
        return sums


@jit_entry
def _pack(layout: Any, rows: Ints) -> None:
    layout.pack(span(rows))


@jit_entry
def _sum_dense_rows(
    sources: Sources, rows: Ints, tiles: Tiles, terms: Terms, scratch: Floats, stride: int, sums: FloatTable
) -> None:
    sources.pack(span(rows))
    for tile in range(tiles.n_tiles()):
        fill_table(sources, len(rows), tiles, tile, 0, span(scratch)[tile * tiles.lanes :], stride)
    for row in range(len(rows)):
        terms.weigh(span(scratch)[row * stride :], span(sums)[row])


@jit_entry
def _sum_sparse_rows(points: Points, index: _ByColumn, terms: Terms, scratch: Floats, sums: FloatTable) -> None:
    """A row meets only the vectors that share a column with it."""
    values = span(scratch)
    for row in range(len(sums)):
        for vector in range(len(values)):
            values[vector] = 0.0
        for stored in range(points.starts[row], points.starts[row + 1]):
            column, value = points.columns[stored], splat(points.values[stored], 1)
            for entry in range(index.starts[column], index.starts[column + 1]):
                vector = index.vectors[entry]
                values[vector] = multiply_add(value, index.values[entry], values[vector])[0]
        for start in range(0, len(values), _LANES):
            offsets = load(index.offsets, start, _LANES) + points.offsets[row]
            store(values, start, points.apply_link(multiply_add(load(values, start, _LANES), points.stretch, offsets)))
        terms.weigh(values, span(sums)[row])


@jit_entry
def _sum_output(sources: Sources, weights: Floats, tiles: Tiles, rows: Ints, sums: Floats) -> None:
    tiles.pack(span(rows))
    for tile in range(tiles.n_tiles()):
        add_sums(sources, span(weights), tiles, tile, 0, span(sums))


@jit_entry
def _sum_outputs(sources: Sources, terms: Terms, tiles: Tiles, rows: Ints, scratch: Floats, out: Array) -> None:
    """Each kernel value is computed once, however many pairs of classes share its support vector."""
    tiles.pack(span(rows))
    lanes, strip, totals, sums = tiles.lanes, tiles.strip(0), span(scratch), span(out)
    for tile in range(tiles.n_tiles()):
        for position in range(len(totals)):
            totals[position] = 0.0
        tiles.open(tile, 0)
        for start in range(0, sources.count, STRIP):
            stop = min(start + STRIP, sources.count)
            evaluate(sources, start, stop, tiles, tile, 0, strip, lanes)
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
