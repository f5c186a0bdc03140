"""The linear kernel's weight vectors, summed with twice the precision of a float.

On a column of scale 1e5 the terms are a trillion times their sum, and a plain sum would be mostly rounding.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy import sparse

from soop.model.svm.placement import Placement
from soop.model.svm.points import Points
from soop.model.svm.terms import Terms
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.memory import require_memory
from soop.runtime.simd import call_llvm

_MOST_DENSE_VALUES = 2**21


@intrinsic
def fused_multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Rounded once, also on a processor that has no such instruction."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, args: call_llvm(builder, "fma", args[0].type, *args)


@inline
def exact_sum(left: float, right: float) -> tuple[float, float]:
    """The rounded sum, and what it lacks."""
    total = left + right
    absorbed = total - left
    return total, (left - (total - absorbed)) + (right - absorbed)


@inline
def _add_product(totals: Floats, errors: Floats, column: int, weight: float, value: float) -> None:
    product = weight * value
    totals[column], error = exact_sum(totals[column], product)
    errors[column] += error + fused_multiply_add(weight, value, -product)


@helper
def add_exactly(totals: Floats, errors: Floats, weight: float, points: Points, point: int) -> None:
    """`totals += weight * point`, with what the products and the sums round away added to `errors`."""
    if points.is_sparse:
        for stored in range(points.starts[point], points.starts[point + 1]):
            _add_product(totals, errors, points.columns[stored], weight, points.values[stored])
    else:
        row = points.table[point]
        for column in range(len(row)):
            _add_product(totals, errors, column, weight, row[column])


def normals_of(placement: Placement, vectors: Points, terms: Terms) -> Any:
    """The weighted sum of the vectors for each output, sparse if they are and a table would be large."""
    n_outputs, n_columns = terms.n_outputs, len(placement.centre)
    if not vectors.is_sparse:
        return _dense_normals(vectors, terms)
    kept = np.flatnonzero(placement.places >= 0)
    if n_outputs == 1 or n_outputs * n_columns <= _MOST_DENSE_VALUES:
        normals = np.zeros((n_outputs, n_columns))
        normals[:, kept] = _dense_normals(vectors, terms)
        return normals
    n_vectors, n_stored = len(vectors.offsets), vectors.starts[-1]
    rows = vectors.values[:n_stored], kept[vectors.columns[:n_stored]], vectors.starts
    weights = sparse.csr_array((terms.weights, terms.outputs, terms.starts), (n_vectors, n_outputs))
    return weights.T.tocsr() @ sparse.csr_array(rows, (n_vectors, n_columns))


def _dense_normals(vectors: Points, terms: Terms) -> FloatTable:
    require_memory(16 * terms.n_outputs * vectors.n_columns, "a weight vector for each pair of classes")
    totals, errors = (np.zeros((terms.n_outputs, vectors.n_columns)) for _ in range(2))
    _add_vectors(vectors, terms, totals, errors)
    totals += errors
    return totals


@jit_entry
def _add_vectors(vectors: Points, terms: Terms, totals: FloatTable, errors: FloatTable) -> None:
    for vector in range(len(vectors.offsets)):
        for term in range(terms.starts[vector], terms.starts[vector + 1]):
            output = terms.outputs[term]
            add_exactly(span(totals)[output], span(errors)[output], terms.weights[term], vectors, vector)
