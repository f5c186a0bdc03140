"""Rows moved and scaled so that every kernel has one form:

    K(x, z) = link(p . q + offset(p) + offset(q)),    p = scale * (x - centre),  q = scale * (z - centre)

The centre is each column's median. Subtracting it saves the digits that a column's offset would
cancel, and turns one-hot columns into zeros, which cost nothing, even after they were standardised.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.elementary import exp
from soop.runtime.kernel import inline
from soop.runtime.struct import Struct
from soop.runtime.vector import Vector, minimum

KERNELS = ("linear", "poly", "rbf", "sigmoid")
LINEAR, POLY, RBF, SIGMOID = range(len(KERNELS))

_MEDIAN_ROWS = 255
_LONGEST_SQUARE = 1e5  # past this |p|^2, a distance taken from dot products keeps under 11 digits
_LONGEST_SPARSE_SQUARE = 1e7  # of one value; higher, since a column that passes it costs as much as a dense one


class Kernel(NamedTuple):
    name: str
    gamma: float
    degree: int
    coef0: float
    centre: Floats


class Columns(NamedTuple):
    """What sparse points keep of the columns. The first `n_long` hold values too large for dot products."""

    kept: Ints
    n_long: int


class Points(Struct):
    """Dense in `table`, or sparse in the compressed rows `starts`, `columns` and `values`."""

    link: int
    degree: int
    n_columns: int
    offsets: Floats
    sizes: Floats  # rounding moves K(x, z) by up to rounding(points, dtype) * size(x) * size(z)
    by_differences: bool = False  # an RBF distance is summed from differences, since dot products would cancel
    n_long: int = 0  # of sparse points, only this many columns are summed so, and the offsets leave them out
    is_sparse: bool = False
    table: FloatTable = np.empty((0, 0))
    starts: Ints = np.empty(0, np.int64)
    columns: Int32s = np.empty(0, np.int32)
    values: Floats = np.empty(0)

    @inline
    def apply_link(self, arguments: Vector) -> Vector:
        if self.link == RBF:
            return exp(minimum(0.0, arguments))
        if self.link == SIGMOID:
            return 1.0 - 2.0 / (exp(minimum(40.0, arguments + arguments)) + 1.0)
        if self.degree == 0:
            return arguments * 0.0 + 1.0
        power, exponent = arguments, self.degree - 1
        while exponent:
            if exponent & 1:
                power *= arguments
            arguments *= arguments
            exponent >>= 1
        return power


def stays_sparse(X: Any) -> bool:
    """Whether `X` is sparse enough, and large enough, to be worked on in that form."""
    return sparse.issparse(X) and X.shape[0] * X.shape[1] > max(2**16, 8 * X.nnz)


def central_values(X: Any) -> Floats:
    """The lower median of each column over evenly spaced rows: a value of the column, so it subtracts exactly."""
    sample = X[:: -(-X.shape[0] // _MEDIAN_ROWS)]
    centre, filled = np.zeros(X.shape[1]), slice(None)
    if sparse.issparse(X):
        filled = 2 * np.bincount(sample.indices, minlength=X.shape[1]) >= sample.shape[0]
        sample = sample[:, filled].toarray()
    centre[filled] = np.sort(sample, axis=0)[(len(sample) - 1) // 2]
    return centre


def centred(X: Any, centre: Floats) -> Any:
    """`X - centre` as a new float64 matrix, sparse if `X` is."""
    if not sparse.issparse(X):
        return np.subtract(X, centre, dtype=np.float64, order="C")
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None]) if centre.any() else X


def used_columns(kernel: Kernel, X: Any) -> Columns | None:
    """What `place` keeps of the columns of `X`. None stands for all of them, as a dense table."""
    if not stays_sparse(X):
        return None
    kept = np.union1d(X.indices, np.flatnonzero(kernel.centre))
    if kernel.name != "rbf" or not kernel.gamma:
        return Columns(kept, 0)
    limit = math.sqrt(_LONGEST_SPARSE_SQUARE / (2 * kernel.gamma))
    is_long = np.abs(kernel.centre) > limit
    is_long[X.indices[np.abs(X.data) > limit]] = True
    return Columns(kept[np.argsort(~is_long[kept], kind="stable")], int(np.count_nonzero(is_long)))


@np.errstate(over="ignore", invalid="ignore")
def place(kernel: Kernel, X: Any, columns: Columns | None) -> Points:
    """The rows of `X` as points. Sparse ones keep only `columns`, the rest being zero in whatever they meet."""
    link = KERNELS.index(kernel.name)
    scale = 1.0 if link == LINEAR else math.sqrt(2 * kernel.gamma if link == RBF else kernel.gamma)
    if sparse.issparse(X) != (columns is not None):
        X = X.toarray() if columns is None else sparse.csr_array(X)
    moved = centred(X, kernel.centre)
    moved *= scale
    squares = np.einsum("ij,ij->i", moved, moved) if columns is None else moved.multiply(moved).sum(axis=1)
    offsets, sizes = _offsets_and_sizes(kernel, moved, squares, scale)
    fields: dict[str, Any] = {"link": link, "degree": 1 if link == LINEAR else kernel.degree}
    if columns is None:
        by_differences = link == RBF and squares.max(initial=0) > _LONGEST_SQUARE
        sizes = np.sqrt(sizes) if by_differences else sizes  # a difference errs as its terms do, not as their squares
        fields |= {"n_columns": X.shape[1], "table": moved}
    else:
        kept, by_differences = moved[:, columns.kept], columns.n_long > 0
        if by_differences:
            kept.sort_indices()
            moved.data[np.isin(moved.indices, columns.kept[: columns.n_long])] = 0.0
            offsets = -0.5 * moved.multiply(moved).sum(axis=1)
            sizes = np.sqrt(sizes - 2 * offsets)
        fields |= {"starts": kept.indptr.astype(np.int64), "columns": kept.indices.astype(np.int32)}
        fields |= {"values": kept.data, "n_columns": len(columns.kept), "n_long": columns.n_long, "is_sparse": True}
    return Points(**fields, offsets=offsets, sizes=sizes, by_differences=by_differences)


def _offsets_and_sizes(kernel: Kernel, moved: Any, squares: Floats, scale: float) -> tuple[Floats, Floats]:
    if kernel.name == "rbf":
        return -0.5 * squares, np.sqrt(1 + squares)
    if kernel.name == "linear":  # the centre only moves the intercept, because the coefficients sum to zero
        return np.zeros(len(squares)), np.sqrt(squares)
    centre = scale * kernel.centre
    along_centre = moved @ centre if sparse.issparse(moved) else np.einsum("ij,j->i", moved, centre)
    centre_square = np.square(centre).sum()
    reach = np.square(np.sqrt(squares) + np.sqrt(centre_square)) + abs(kernel.coef0)
    sizes = np.sqrt(1 + reach) if kernel.name == "sigmoid" else reach ** (kernel.degree / 2) * kernel.degree**0.5
    return along_centre + (centre_square + kernel.coef0) / 2, sizes


def mean_width(points: Points) -> float:
    """How many terms a dot product has."""
    return len(points.values) / max(1, len(points.offsets)) + points.n_long if points.is_sparse else points.n_columns


def rounding(points: Points, dtype: type) -> float:
    """The relative error of one kernel value. That of a dot product grows as the root of its length."""
    return float(np.finfo(dtype).eps) / 2 * math.sqrt(mean_width(points) + 16)
