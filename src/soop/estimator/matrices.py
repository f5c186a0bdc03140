"""`X` as a `Matrix`, for the linear models and naive Bayes.

One pass is all that some of them need, so NaN and infinity are looked for only once a result shows them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse

from soop.estimator.inputs import check_columns, check_finite, check_fitted, numeric_matrix
from soop.model.linear.decisions import is_finite
from soop.model.linear.matrix import DenseMatrix, Matrix, NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable

_MAX_COLUMNS = 2**31 - 1


def as_rows(estimator: Any, X: Any, *, reset: bool, sparse: bool = True, distinct: bool = True) -> Matrix:
    """`reset` is for `fit`. Without `distinct`, a sparse row may hold a column twice: a product adds both."""
    if not reset:
        check_fitted(estimator)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        check_columns(estimator, X, reset=reset)
        return DenseMatrix(X)
    if sparse and issparse(X) and len(shape := X.shape) == 2 and X.dtype.kind in "fiub" and 0 not in shape:
        if shape[1] > _MAX_COLUMNS:
            raise ValueError(f"X has {shape[1]} columns, and the limit is {_MAX_COLUMNS}.")
        matrix = _sparse(X.tocsr())
        if matrix.n_rows == shape[0] and matrix.is_well_formed(distinct=distinct):
            check_columns(estimator, np.empty((0, shape[1])), reset=reset)
            return matrix
    values = numeric_matrix(estimator, X, reset=reset, sparse="csr" if sparse else False, finite=False)
    if isinstance(values, np.ndarray):
        return DenseMatrix(values)
    matrix = _sparse(values)
    if not matrix.is_well_formed(distinct=False):
        raise ValueError("X is a damaged sparse matrix: its indices point outside it.")
    return matrix


def _sparse(X: Any) -> SparseMatrix:
    return SparseMatrix(X.indptr, X.indices, X.data, X.shape[1])


def linear_scores(estimator: Any, X: Any, weights: FloatTable, offsets: Floats) -> FloatTable:
    """`weights @ X.T + offsets[:, None]`, for a fitted estimator."""
    is_by_columns = type(X) is not np.ndarray and issparse(X) and X.format == "csc"
    if is_by_columns and X.dtype.kind in "fiub" and X.nnz and X.shape[1] == weights.shape[1]:
        columns = SparseMatrix(X.indptr, X.indices, X.data, X.shape[0])  # quicker than turning them into rows
        if columns.n_rows == X.shape[1] and columns.is_well_formed(distinct=False):
            check_columns(estimator, np.empty((0, X.shape[1])), reset=False)
            check_finite(estimator, X.data)
            return np.add(columns.weighted_sums(np.array(weights, float, order="C")), offsets[:, None], order="C")
    matrix = as_rows(estimator, X, reset=False, distinct=False)
    matrix.n_jobs = vars(estimator).get("n_jobs")
    return checked_scores(estimator, matrix, matrix.scores(weights, offsets))


def checked_scores(estimator: Any, matrix: Matrix, scores: FloatTable, *, allow_nan: bool = False) -> FloatTable:
    """`scores`, unless they show a value in `matrix` that is not finite."""
    if not is_finite(scores[0]):
        check_finite(estimator, matrix.values, allow_nan=allow_nan)
    return scores


@contextmanager
def naming_bad_values(estimator: Any, matrix: Matrix, *, allow_nan: bool = False) -> Iterator[None]:
    try:
        yield
    except NotFiniteError:
        check_finite(estimator, matrix.values, allow_nan=allow_nan)
        raise ValueError("The values of X, y or the weights are too large: their sums overflow. Scale them.") from None
