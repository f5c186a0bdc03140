"""The dual coefficients as a sparse matrix of shape (n_support_vectors, n_outputs)."""

import numpy as np

from soop.model.svm.multiclass import pair_number
from soop.model.svm.tiles import STRIP
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s, Ints, read_only
from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.simd import multiply_add, splat


class Coefficients(Compressed):
    """With a single output, every support vector has exactly one entry, so `data` is the vector of coefficients."""

    n_outputs: int

    def apply(self, kernel_values: Array) -> FloatTable:
        """Return the outputs for kernel values of shape (n_samples, n_support_vectors)."""
        sums = np.zeros((len(kernel_values), self.n_outputs))
        _add_rows(np.ascontiguousarray(kernel_values, np.float64), self, sums)
        return sums

    @helper
    def add_row(self, kernel_values: Floats, sums: Floats) -> None:
        """Add one row's kernel values to its outputs. The order, and so the bits, match the loops over tiles."""
        n_vectors = self.n_rows()
        if self.n_outputs == 1:
            for start in range(0, n_vectors, STRIP):
                total = splat(0.0, 1)
                for vector in range(start, min(start + STRIP, n_vectors)):
                    total = multiply_add(kernel_values[vector], self.data[vector], total)
                sums[0] += total[0]
            return
        for vector in range(n_vectors):
            value = splat(kernel_values[vector], 1)
            for entry in range(self.indptr[vector], self.indptr[vector + 1]):
                output = self.indices[entry]
                sums[output] = multiply_add(value, self.data[entry], sums[output])[0]


def sparse_coefficients(dual_coef: FloatTable, n_support: Int32s) -> Coefficients:
    """Convert from LIBSVM's layout. The arguments must come from a checked `KernelMachine`."""
    n_classes, n_vectors = len(n_support), dual_coef.shape[1]
    if n_classes <= 2:
        indptr, data = np.arange(n_vectors + 1), np.array(dual_coef[0], np.float64)
        return Coefficients(n_outputs=1, indptr=indptr, indices=np.zeros(n_vectors, np.int32), data=data)
    dual_coef = np.ascontiguousarray(dual_coef, np.float64)
    size = np.count_nonzero(dual_coef != 0) + 1
    coefficients = Coefficients(
        n_outputs=n_classes * (n_classes - 1) // 2,
        indptr=np.zeros(n_vectors + 1, np.int64),
        indices=np.empty(size, np.int32),
        data=np.empty(size),
    )
    _compress(read_only(dual_coef), n_support.astype(np.int64), coefficients)
    return coefficients


@jit_entry
def _compress(dual_coef: FloatTable, n_support: Ints, out: Coefficients) -> None:
    vector = entry = 0
    for own in range(len(n_support)):
        for _ in range(n_support[own]):
            for row in range(len(dual_coef)):
                other = row + (row >= own)
                out.indices[entry] = pair_number(min(own, other), max(own, other), len(n_support))
                out.data[entry] = dual_coef[row, vector]
                entry += dual_coef[row, vector] != 0
            vector += 1
            out.indptr[vector] = entry


@jit_entry
def _add_rows(kernel_values: FloatTable, coefficients: Coefficients, sums: FloatTable) -> None:
    for row in range(len(kernel_values)):
        coefficients.add_row(span(kernel_values)[row], span(sums)[row])
