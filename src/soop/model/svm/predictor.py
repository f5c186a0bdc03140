"""The kernel expansion ``K(X, support_vectors) @ coefficients`` for the kernels that are not linear.

A batch of rows fills the tiles, and the support vectors are the sources. A few rows would leave the tiles empty, so for
them the roles are swapped. Each sum has the same terms in the same order either way, and therefore the same bits.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.svm.centring import make_centring
from soop.model.svm.coefficients import Coefficients
from soop.model.svm.kernel_values import add_sums, evaluate, fill_table, make_sources
from soop.model.svm.kernels import KernelParams
from soop.model.svm.points import Points
from soop.model.svm.tiles import GROUP, STRIP, Sources, Tiles, make_tiles, padded
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, aligned
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.simd import load, multiply_add, splat, store

_LINK_COST, _SPARSE_VALUE_COST = 30, 4  # In dense columns.
_MIN_FLOAT32_ROWS = 64
_FEW_DENSE_ROWS, _FEW_SPARSE_ROWS = 2 * GROUP, 32
_LANES = 16


class KernelPredictor:
    """Each layout of the support vectors is packed when it is first needed."""

    def __init__(self, kernel: KernelParams, support_vectors: Any, coefficients: Coefficients) -> None:
        self._centring = make_centring(kernel, support_vectors)
        self._vectors = vectors = self._centring.transform(support_vectors)
        self._coefficients, self._n_outputs = coefficients, coefficients.n_outputs
        self._n_vectors = support_vectors.shape[0]
        self._few_rows = 0 if vectors.n_direct else _FEW_SPARSE_ROWS if vectors.is_sparse else _FEW_DENSE_ROWS
        width = vectors.mean_width() * (_SPARSE_VALUE_COST if vectors.is_sparse else 1)
        self.cost_per_row = self._n_vectors * (width + _LINK_COST)

    def sums(self, X: Any) -> FloatTable:
        """Return the expansion in float64, with shape (n_samples, n_outputs)."""
        points, n_rows = self._centring.transform(X), X.shape[0]
        if n_rows <= self._few_rows:
            return self._sums_of_few(points, n_rows)
        if self._n_outputs == 1:
            return self._single_output(self._sources, points, np.float64)[:, None]
        tiles, sums = make_tiles(points, n_rows, np.float64), np.empty((n_rows, self._n_outputs))
        scratch = aligned(self._n_outputs * tiles.lanes)
        _sum_outputs(self._sources, self._coefficients, tiles, np.arange(n_rows), scratch, sums)
        return sums

    def suits_float32(self, n_rows: int) -> bool:
        return n_rows >= _MIN_FLOAT32_ROWS and self._vectors.allows_float32

    def float32_decisions(self, X: Any, intercept: float) -> Floats:
        """Return the single output plus `intercept`, with NaN wherever rounding leaves its sign in doubt."""
        points = self._centring.transform(X)
        if not points.allows_float32:
            return self._single_output(self._sources, points, np.float64) + intercept
        values = self._single_output(self._float32_sources, points, np.float32) + intercept
        is_certain = np.isfinite(values) & (np.abs(values) > self._float32_error * points.magnitudes)
        return np.where(is_certain, values, np.nan)

    @cached_property
    def _sources(self) -> Sources:
        return self._packed(make_sources, np.float64)

    @cached_property
    def _float32_sources(self) -> Sources:
        return self._packed(make_sources, np.float32)

    @cached_property
    def _tiles(self) -> Tiles:
        return self._packed(make_tiles, np.float64)

    @cached_property
    def _float32_error(self) -> float:
        vectors = self._vectors
        return vectors.relative_error(np.float32) * (np.abs(self._coefficients.data) * vectors.magnitudes).sum()

    @cached_property
    def _by_column(self) -> tuple[Compressed, Floats]:
        """Sparse support vectors in CSC form, and their padded offsets."""
        csr, shape = self._vectors.csr, (self._n_vectors, self._vectors.n_columns)
        csc = sparse.csr_array((csr.data, csr.indices, csr.indptr), shape).tocsc()
        return Compressed.from_scipy(csc), np.resize(self._vectors.offsets, padded(self._n_vectors))

    def _packed(self, make_layout: Any, dtype: type) -> Any:
        layout = make_layout(self._vectors, self._n_vectors, dtype)
        _pack(layout, np.arange(self._n_vectors))
        return layout

    def _single_output(self, sources: Sources, points: Points, dtype: type) -> Floats:
        n_rows = len(points.offsets)
        sums = np.zeros(padded(n_rows))
        _sum_output(sources, self._coefficients.data, make_tiles(points, n_rows, dtype), np.arange(n_rows), sums)
        return sums[:n_rows]

    def _sums_of_few(self, points: Points, n_rows: int) -> FloatTable:
        sums, stride = np.zeros((n_rows, self._n_outputs)), padded(self._n_vectors)
        if points.is_sparse:
            _sum_sparse_rows(points.kernel, points, *self._by_column, self._coefficients, np.empty(stride), sums)
        else:
            points.is_direct = self._vectors.is_direct
            sources, scratch = make_sources(points, n_rows, np.float64), np.empty(stride * (n_rows + GROUP - 1))
            _sum_dense_rows(sources, np.arange(n_rows), self._tiles, self._coefficients, scratch, stride, sums)
        return sums


@jit_entry
def _pack(layout: Any, rows: Ints) -> None:
    layout.pack(span(rows))


@jit_entry
def _sum_dense_rows(
    sources: Sources, rows: Ints, tiles: Tiles, coef: Coefficients, scratch: Floats, stride: int, sums: FloatTable
) -> None:
    sources.pack(span(rows))
    for tile in range(tiles.n_tiles()):
        fill_table(sources, len(rows), tiles, tile, 0, span(scratch)[tile * tiles.lanes :], stride)
    for row in range(len(rows)):
        coef.add_row(span(scratch)[row * stride :], span(sums)[row])


@jit_entry
def _sum_sparse_rows(
    kernel: Any, points: Points, csc: Compressed, offsets: Floats, coef: Coefficients, scratch: Floats, sums: FloatTable
) -> None:
    """A row has cross terms only with the support vectors that share a column with it."""
    csr, values = points.csr, span(scratch)
    for row in range(len(sums)):
        for vector in range(len(values)):
            values[vector] = 0.0
        for stored in range(csr.indptr[row], csr.indptr[row + 1]):
            column, x = csr.indices[stored], splat(csr.data[stored], 1)
            for entry in range(csc.indptr[column], csc.indptr[column + 1]):
                vector = csc.indices[entry]
                values[vector] = kernel.add_cross_term(splat(values[vector], 1), x, splat(csc.data[entry], 1))[0]
        for start in range(0, len(values), _LANES):
            both_offsets = load(offsets, start, _LANES) + points.offsets[row]
            store(values, start, kernel.link(multiply_add(load(values, start, _LANES), kernel.factor, both_offsets)))
        coef.add_row(values, span(sums)[row])


@jit_entry
def _sum_output(sources: Sources, weights: Floats, tiles: Tiles, rows: Ints, sums: Floats) -> None:
    tiles.pack(span(rows))
    for tile in range(tiles.n_tiles()):
        add_sums(sources, span(weights), tiles, tile, 0, span(sums))


@jit_entry
def _sum_outputs(sources: Sources, coef: Coefficients, tiles: Tiles, rows: Ints, scratch: Floats, out: Array) -> None:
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
                values = tiles.vector_at(strip, (source - start) * lanes)
                for entry in range(coef.indptr[source], coef.indptr[source + 1]):
                    position = coef.indices[entry] * lanes
                    store(totals, position, multiply_add(values, coef.data[entry], tiles.vector_at(totals, position)))
        tiles.close(tile, 0)
        for lane in range(min(lanes, len(rows) - tile * lanes)):
            row = sums[tile * lanes + lane]
            for output in range(len(row)):
                row[output] = totals[output * lanes + lane]
