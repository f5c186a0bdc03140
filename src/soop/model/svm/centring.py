"""Turns rows into points: ``p = scale * (x - centre)``.

The centre is each column's median. Subtracting it saves the digits that a column's offset would cancel. It also turns
one-hot columns back into zeros after they were standardised, and zeros cost nothing.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.svm.kernels import KERNELS, KernelFunction, KernelParams
from soop.model.svm.points import Points
from soop.runtime.arrays import Floats, Int32s, Ints
from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import ByAddress, Struct
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import lane_sum, multiply_add, splat, store_until

_MEDIAN_ROWS = 255
_MEDIAN_VALUES = 2**16  # Wide rows get a smaller sample, down to an eighth of the rows above.
# The norm of a single sparse value. It is high, because a column that exceeds it costs as much as a dense one.
_MAX_EXPANDED_VALUE = 1e7


class Centring(Struct):
    """Makes the points of one model. Sparse points keep only the columns that it uses, the direct ones first."""

    kernel: ByAddress[KernelFunction]
    centre: Floats
    n_columns: int
    is_sparse: bool = False
    n_direct: int = 0
    positions: Int32s = np.empty(0, np.int32)  # Where each column lies among those that are kept, or -1.
    shifted: Ints = np.empty(0, np.int64)  # The columns whose centre is not zero.

    def transform(self, X: Any) -> Points:
        """Return the rows of `X` as points. A sparse `X` must be CSR, with sorted indices."""
        kernel, n_rows, is_sparse = self.kernel, X.shape[0], sparse.issparse(X)
        fields: dict[str, Any] = {"offsets": np.empty(n_rows), "magnitudes": np.empty(n_rows)}
        if not self.is_sparse:
            rows = np.asarray(X.toarray(), np.float64, order="C") if is_sparse else np.array(X, np.float64, order="C")
            points = Points(**fields, kernel=kernel, n_columns=self.n_columns, dense=rows)
            _centre_dense(kernel, self, points, kernel.max_expanded_norm, kernel.max_float32_norm)
            return points
        given = Compressed.from_scipy(X if is_sparse else sparse.csr_array(X))
        size = len(given.data) + n_rows * len(self.shifted)
        csr = Compressed(indptr=np.zeros(n_rows + 1, np.int64), indices=np.empty(size, np.int32), data=np.empty(size))
        points = Points(**fields, kernel=kernel, n_columns=self.n_columns, is_sparse=True, csr=csr)
        points.n_direct, points.allows_float32 = self.n_direct, kernel.max_float32_norm > 0 and not self.n_direct
        _centre_sparse(kernel, self, given, points)
        return points


def stays_sparse(X: Any) -> bool:
    """Return whether `X` is sparse enough, and large enough, to be worked on in that form."""
    return sparse.issparse(X) and X.shape[0] * X.shape[1] > max(2**16, 8 * X.nnz)


def column_medians(X: Any) -> Floats:
    """Return the lower medians of evenly spaced rows. Each is a value of its column, and so subtracts to exactly 0."""
    if not sparse.issparse(X):
        n_rows = min(_MEDIAN_ROWS, max(_MEDIAN_ROWS // 8, _MEDIAN_VALUES // X.shape[1]))
        sample = X[:: -(-len(X) // n_rows)].T.copy()
        sample.sort()
        return sample[:, (sample.shape[1] - 1) // 2].copy()
    sample = X if X.shape[0] <= _MEDIAN_ROWS else X[:: -(-X.shape[0] // _MEDIAN_ROWS)]
    columns, counts = np.unique(sample.indices, return_counts=True)
    medians, mostly_stored = np.zeros(X.shape[1]), columns[2 * counts >= sample.shape[0]]
    if len(mostly_stored):
        medians[mostly_stored] = column_medians(sample[:, mostly_stored].toarray())
    return medians


@np.errstate(over="ignore", invalid="ignore")
def make_centring(params: KernelParams, X: Any) -> Centring:
    """Prepare for kernel values between the rows of `X` and any others."""
    kind = KERNELS[params.name]
    centre = np.ascontiguousarray(params.centre, np.float64) if kind.allows_centring else np.zeros(X.shape[1])
    scale, factor = kind.split_gamma(params.gamma)
    shifted = np.flatnonzero(centre != 0) if stays_sparse(X) else None
    centre_norm = factor * np.square(scale * (centre if shifted is None else centre[shifted])).sum()
    kernel = kind(degree=params.degree, coef0=params.coef0, scale=scale, factor=factor, centre_norm=centre_norm)
    if shifted is None:
        return Centring(kernel=kernel, centre=centre, n_columns=X.shape[1])
    is_kept, is_direct = np.zeros((2, X.shape[1]), np.bool_)
    for columns, values in ((X.indices, X.data), (shifted, centre[shifted])):
        is_kept[columns] = True
        if kind.max_expanded_norm < math.inf:
            _to_norms(kernel, norms := scale * values)
            is_direct[columns[norms > _MAX_EXPANDED_VALUE]] = True
    kept = np.concatenate([np.flatnonzero(is_direct), np.flatnonzero(is_kept & ~is_direct)])
    positions = np.full(X.shape[1], -1, np.int32)
    positions[kept] = np.arange(len(kept))
    fields: dict[str, Any] = {"n_direct": np.count_nonzero(is_direct), "positions": positions, "shifted": shifted}
    return Centring(**fields, kernel=kernel, centre=centre, n_columns=len(kept), is_sparse=True)


@jit_entry
def _to_norms(kernel: Any, values: Floats) -> None:
    """Replace each value by the size of its part in a point's norm."""
    for start in range(0, len(values), LANES):
        terms = kernel.add_norm_term(splat(0.0, LANES), load_doubles(span(values), start))
        store_until(span(values), start, len(values), abs(terms * kernel.factor))


@jit_entry
def _centre_dense(kernel: Any, centring: Centring, points: Points, max_expanded: float, max_float32: float) -> None:
    norms, max_norm = points.magnitudes, 0.0
    for point in range(len(points.dense)):
        row = points.dense[point]
        norm = dot_centre = splat(0.0, LANES)
        for start in range(0, len(row), LANES):
            centre = load_doubles(centring.centre, start)
            values = (load_doubles(row, start) - centre) * kernel.scale
            store_until(row, start, len(row), values)
            norm, dot_centre = kernel.add_norm_term(norm, values), multiply_add(values, centre, dot_centre)
        norms[point] = kernel.factor * lane_sum(norm)
        points.offsets[point] = kernel.offset(norms[point], lane_sum(dot_centre))
        max_norm = max(max_norm, abs(norms[point]))
    points.is_direct, points.allows_float32 = max_norm > max_expanded, max_norm <= max_float32
    for point in range(len(norms)):
        expanded_norm, direct_norm = (0.0, norms[point]) if points.is_direct else (norms[point], 0.0)
        points.magnitudes[point] = kernel.magnitude(expanded_norm, direct_norm)


@jit_entry
def _centre_sparse(kernel: Any, centring: Centring, given: Compressed, points: Points) -> None:
    for point in range(given.n_rows()):
        columns, values = given.indices_of(point), given.data_of(point)
        end, direct_norm = points.csr.indptr[point], 0.0
        if centring.n_direct:
            end, direct_norm, _ = _append(kernel, centring, columns, values, True, points.csr, end)
        points.csr.indptr[point + 1], norm, dot = _append(kernel, centring, columns, values, False, points.csr, end)
        points.offsets[point], points.magnitudes[point] = kernel.offset(norm, dot), kernel.magnitude(norm, direct_norm)


@helper
def _append(
    kernel: Any, centring: Centring, columns: Int32s, values: Floats, direct: bool, out: Compressed, end: int
) -> tuple[int, float, float]:
    """Write a row's direct columns, or its other columns, from `end` on.

    The row's own columns are merged with the shifted ones. Returns the new end, the norm and the dot product with the
    centre.
    """
    shifted, past_last = centring.shifted, len(centring.centre)
    n_own, n_shifted, norm, dot_centre = 0, 0, splat(0.0, 1), 0.0
    while n_own < len(columns) or n_shifted < len(shifted):
        own = columns[n_own] if n_own < len(columns) else past_last
        other = shifted[n_shifted] if n_shifted < len(shifted) else past_last
        centre = centring.centre[other] if other <= own else 0.0
        value = ((values[n_own] if own <= other else 0.0) - centre) * kernel.scale
        n_own, n_shifted = n_own + (own <= other), n_shifted + (other <= own)
        position = centring.positions[min(own, other)]
        if (0 <= position < centring.n_direct) == direct:
            norm, dot_centre = kernel.add_norm_term(norm, splat(value, 1)), dot_centre + value * centre
            out.indices[end], out.data[end] = position, value
            end += position >= 0 and value != 0
    return end, kernel.factor * norm[0], dot_centre
