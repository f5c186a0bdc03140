"""The linear kernel's weights ``w = sum_i alpha_i x_i``, summed in twice the precision of float64.

On a column of scale 1e5 the terms are a trillion times their sum, so a plain sum would be mostly rounding error. The
method is from Ogita, Rump and Oishi, "Accurate sum and dot product", 2005.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy import sparse

from soop.model.svm.centring import Centring
from soop.model.svm.coefficients import Coefficients
from soop.model.svm.points import Points
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.memory import require_memory
from soop.runtime.simd.vector import call_llvm

_MAX_DENSE_VALUES = 2**21


@intrinsic
def fused_multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, rounded once even on a processor that has no such instruction."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, args: call_llvm(builder, "fma", args[0].type, *args)


@inline
def two_sum(left: float, right: float) -> tuple[float, float]:
    """Return the rounded sum and its exact rounding error (Knuth's TwoSum)."""
    total = left + right
    absorbed = total - left
    return total, (left - (total - absorbed)) + (right - absorbed)


@inline
def _add_product(totals: Floats, errors: Floats, column: int, weight: float, value: float) -> None:
    product = weight * value
    totals[column], error = two_sum(totals[column], product)
    errors[column] += error + fused_multiply_add(weight, value, -product)


@helper
def add_compensated(totals: Floats, errors: Floats, weight: float, points: Points, point: int) -> None:
    """Do ``totals += weight * point``, and add the rounding errors of the products and the sums to `errors`."""
    if points.is_sparse:
        for stored in range(points.csr.indptr[point], points.csr.indptr[point + 1]):
            _add_product(totals, errors, points.csr.indices[stored], weight, points.csr.data[stored])
    else:
        row = points.dense[point]
        for column in range(len(row)):
            _add_product(totals, errors, column, weight, row[column])


def linear_weights(centring: Centring, vectors: Points, coef: Coefficients) -> Any:
    """Return weights of shape (n_outputs, n_features). They are sparse if the vectors are and the shape is large."""
    n_outputs, n_columns = coef.n_outputs, len(centring.centre)
    if not vectors.is_sparse:
        return _dense_weights(vectors, coef)
    kept = np.flatnonzero(centring.positions >= 0)
    if n_outputs == 1 or n_outputs * n_columns <= _MAX_DENSE_VALUES:
        weights = np.zeros((n_outputs, n_columns))
        weights[:, kept] = _dense_weights(vectors, coef)
        return weights
    csr, n_vectors = vectors.csr, len(vectors.offsets)
    rows = csr.data[: csr.indptr[-1]], kept[csr.indices[: csr.indptr[-1]]], csr.indptr
    by_output = sparse.csr_array((coef.data, coef.indices, coef.indptr), (n_vectors, n_outputs)).T.tocsr()
    return by_output @ sparse.csr_array(rows, (n_vectors, n_columns))


def _dense_weights(vectors: Points, coef: Coefficients) -> FloatTable:
    require_memory(16 * coef.n_outputs * vectors.n_columns, "a weight vector for each pair of classes")
    totals, errors = (np.zeros((coef.n_outputs, vectors.n_columns)) for _ in range(2))
    _add_vectors(vectors, coef, totals, errors)
    totals += errors
    return totals


@jit_entry
def _add_vectors(vectors: Points, coef: Coefficients, totals: FloatTable, errors: FloatTable) -> None:
    for vector in range(coef.n_rows()):
        for entry in range(coef.indptr[vector], coef.indptr[vector + 1]):
            output = coef.indices[entry]
            add_compensated(span(totals)[output], span(errors)[output], coef.data[entry], vectors, vector)
