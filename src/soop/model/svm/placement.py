"""From rows to points.

The centre is each column's median. Subtracting it saves the digits that a column's offset would
cancel, and turns one-hot columns into zeros, which cost nothing, even after they were standardised.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.svm.points import KERNELS, LINEAR, RBF, SIGMOID, Kernel, Points
from soop.runtime.arrays import Floats, Int32s, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.masked import load_until, store_until
from soop.runtime.simd import lane_sum, multiply_add, splat

_LANES = 8
_MEDIAN_ROWS = 255
_MEDIAN_VALUES = 2**16  # wide rows get a smaller sample, down to an eighth
_LONGEST_SQUARE = 1e5  # past this |p|^2, a distance taken from dot products keeps under 11 digits
_LONGEST_SPARSE_SQUARE = 1e7  # of one value; higher, since a column that passes it costs as much as a dense one
_LOG_2 = math.log(2)


class Placement(Struct):
    """How one machine's rows become points. Sparse points keep only the columns that it uses, the long ones first."""

    link: int
    degree: int
    scale: float
    stretch: float
    coef0: float
    centre: Floats
    centre_square: float  # scaled, but not stretched
    n_columns: int
    is_sparse: bool = False
    n_long: int = 0  # columns with values too large for dot products
    places: Int32s = np.empty(0, np.int32)  # of each column among those kept, or -1
    shifted: Ints = np.empty(0, np.int64)  # the columns whose centre is not zero


def stays_sparse(X: Any) -> bool:
    """Whether `X` is sparse enough, and large enough, to be worked on in that form."""
    return sparse.issparse(X) and X.shape[0] * X.shape[1] > max(2**16, 8 * X.nnz)


def central_values(X: Any) -> Floats:
    """The lower median of each column over evenly spaced rows: a value of the column, so it subtracts exactly."""
    if not sparse.issparse(X):
        n_rows = min(_MEDIAN_ROWS, max(_MEDIAN_ROWS // 8, _MEDIAN_VALUES // X.shape[1]))
        sample = X[:: -(-len(X) // n_rows)].T.copy()
        sample.sort()
        return sample[:, (sample.shape[1] - 1) // 2].copy()
    sample = X if X.shape[0] <= _MEDIAN_ROWS else X[:: -(-X.shape[0] // _MEDIAN_ROWS)]
    columns, counts = np.unique(sample.indices, return_counts=True)
    centre, filled = np.zeros(X.shape[1]), columns[2 * counts >= sample.shape[0]]
    if len(filled):
        centre[filled] = central_values(sample[:, filled].toarray())
    return centre


@np.errstate(over="ignore", invalid="ignore")
def make_placement(kernel: Kernel, X: Any) -> Placement:
    """For the rows of `X` and any that will meet them."""
    link, centre = KERNELS.index(kernel.name), np.ascontiguousarray(kernel.centre, np.float64)
    factor = 1.0 if link == LINEAR else 2 / _LOG_2 * kernel.gamma if link == RBF else kernel.gamma
    scale = 2.0 ** ((math.frexp(factor)[1] - 1) // 2) if factor else 0.0
    fields: dict[str, Any] = {"link": link, "degree": 1 if link == LINEAR else kernel.degree, "scale": scale}
    fields |= {"stretch": factor / scale / scale if factor else 1.0, "coef0": kernel.coef0, "centre": centre}
    if not stays_sparse(X):
        return Placement(**fields, centre_square=np.square(scale * centre).sum(), n_columns=X.shape[1])
    shifted = np.flatnonzero(centre != 0)
    is_kept, is_long = np.zeros((2, X.shape[1]), np.bool_)
    is_kept[X.indices] = is_kept[shifted] = True
    if link == RBF:
        limit = math.sqrt(_LONGEST_SPARSE_SQUARE)
        is_long[X.indices[scale * np.abs(X.data) > limit]] = True
        is_long[shifted[scale * np.abs(centre[shifted]) > limit]] = True
    kept = np.concatenate([np.flatnonzero(is_long), np.flatnonzero(is_kept & ~is_long)])
    places = np.full(X.shape[1], -1, np.int32)
    places[kept] = np.arange(len(kept))
    fields |= {"is_sparse": True, "n_long": np.count_nonzero(is_long), "places": places, "shifted": shifted}
    return Placement(**fields, centre_square=np.square(scale * centre[shifted]).sum(), n_columns=len(kept))


def place(placement: Placement, X: Any) -> Points:
    """The rows of `X` as points. If it is sparse, it is CSR with sorted indices."""
    n_rows, is_sparse = X.shape[0], sparse.issparse(X)
    fields: dict[str, Any] = {"link": placement.link, "degree": placement.degree, "n_columns": placement.n_columns}
    fields |= {"stretch": placement.stretch, "offsets": np.empty(n_rows), "sizes": np.empty(n_rows)}
    if not placement.is_sparse:
        table = np.asarray(X.toarray(), np.float64, order="C") if is_sparse else np.array(X, np.float64, order="C")
        _move_dense(placement, points := Points(**fields, table=table))
        return points
    X = X if is_sparse else sparse.csr_array(X)
    room = len(X.data) + n_rows * len(placement.shifted)
    fields |= {"starts": np.zeros(n_rows + 1, np.int64), "columns": np.empty(room, np.int32), "values": np.empty(room)}
    points = Points(**fields, is_sparse=True, n_long=placement.n_long, by_differences=placement.n_long > 0)
    _move_sparse(placement, X.indptr.astype(np.int64), X.indices.astype(np.int32), X.data.astype(np.float64), points)
    return points


@jit_entry
def _move_dense(placement: Placement, points: Points) -> None:
    n_columns, longest = points.n_columns, 0.0
    for point in range(len(points.table)):
        row = points.table[point]
        squares = along = splat(0.0, _LANES)
        for start in range(0, n_columns, _LANES):
            centre = load_until(placement.centre, start, n_columns, _LANES)
            moved = (load_until(row, start, n_columns, _LANES) - centre) * placement.scale
            store_until(row, start, n_columns, moved)
            squares, along = multiply_add(moved, moved, squares), multiply_add(moved, centre, along)
        longest = max(longest, lane_sum(squares))
        points.offsets[point], points.sizes[point] = _offset_and_size(placement, lane_sum(squares), lane_sum(along))
    points.by_differences = placement.link == RBF and placement.stretch * longest > _LONGEST_SQUARE
    for point in range(len(points.table) if points.by_differences else 0):
        points.sizes[point] = math.sqrt(points.sizes[point])  # a difference errs as its terms do, not as their squares


@jit_entry
def _move_sparse(placement: Placement, starts: Ints, columns: Int32s, values: Floats, points: Points) -> None:
    for point in range(len(starts) - 1):
        row = span(columns)[starts[point] : starts[point + 1]], span(values)[starts[point] : starts[point + 1]]
        end, long_square = points.starts[point], 0.0
        if placement.n_long:
            end, long_square, _ = _append(placement, row[0], row[1], True, points, end)
        points.starts[point + 1], square, along = _append(placement, row[0], row[1], False, points, end)
        points.offsets[point], points.sizes[point] = _offset_and_size(placement, square, along)
        if placement.n_long:
            points.sizes[point] = math.sqrt(math.sqrt(1 + square + long_square) + square)


@helper
def _append(
    placement: Placement, columns: Int32s, values: Floats, long: bool, points: Points, end: int
) -> tuple[int, float, float]:
    """List a row's long or other columns from `end` on. Returns the new end, `p . p` and `p . centre`."""
    shifted, beyond = placement.shifted, len(placement.centre)
    n_own, n_shifted, square, along = 0, 0, 0.0, 0.0
    while n_own < len(columns) or n_shifted < len(shifted):
        own = columns[n_own] if n_own < len(columns) else beyond
        other = shifted[n_shifted] if n_shifted < len(shifted) else beyond
        centre = placement.centre[other] if other <= own else 0.0
        value = ((values[n_own] if own <= other else 0.0) - centre) * placement.scale
        n_own, n_shifted = n_own + (own <= other), n_shifted + (other <= own)
        column = placement.places[min(own, other)]
        if (0 <= column < placement.n_long) == long:
            square, along = square + value * value, along + value * centre
            points.columns[end], points.values[end] = column, value
            end += column >= 0 and value != 0
    return end, square, along


@inline
def _offset_and_size(placement: Placement, square: float, along_centre: float) -> tuple[float, float]:
    square, centre_square = placement.stretch * square, placement.stretch * placement.centre_square
    if placement.link == RBF:
        return -0.5 * square, math.sqrt(1 + _LOG_2 * square)
    if placement.link == LINEAR:  # the centre only moves the intercept, because the coefficients sum to zero
        return 0.0, math.sqrt(square)
    offset = placement.stretch * placement.scale * along_centre + (centre_square + placement.coef0) / 2
    reach = (math.sqrt(square) + math.sqrt(centre_square)) ** 2 + abs(placement.coef0)
    if placement.link == SIGMOID:
        return offset, math.sqrt(1 + reach)
    return offset, reach ** (placement.degree / 2) * math.sqrt(placement.degree)
