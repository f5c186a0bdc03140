"""A machine's coefficients, listed by support vector."""

import numpy as np

from soop.model.svm.pairs import pair_number
from soop.model.svm.tiles import STRIP
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s, Ints, read_only
from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import multiply_add, splat


class Terms(Struct):
    """Vector `i` counts with `weights[j]` in `outputs[j]`, for `j` from `starts[i]` to `starts[i + 1]`.

    With one output, every vector has one term.
    """

    n_outputs: int
    starts: Ints
    outputs: Int32s
    weights: Floats

    @helper
    def weigh(self, values: Floats, sums: Floats) -> None:
        """Add one row's kernel values to its sums, in the order of the tile loops, so that both give the same bits."""
        n_vectors = len(self.starts) - 1
        if self.n_outputs == 1:
            for start in range(0, n_vectors, STRIP):
                total = splat(0.0, 1)
                for vector in range(start, min(start + STRIP, n_vectors)):
                    total = multiply_add(values[vector], self.weights[vector], total)
                sums[0] += total[0]
            return
        for vector in range(n_vectors):
            value = splat(values[vector], 1)
            for term in range(self.starts[vector], self.starts[vector + 1]):
                output = self.outputs[term]
                sums[output] = multiply_add(value, self.weights[term], sums[output])[0]


def list_terms(coefficients: FloatTable, counts: Int32s) -> Terms:
    """Both are as in a checked `KernelMachine`."""
    n_classes, n_vectors = len(counts), coefficients.shape[1]
    if n_classes <= 2:
        starts, weights = np.arange(n_vectors + 1), np.array(coefficients[0], np.float64)
        return Terms(n_outputs=1, starts=starts, outputs=np.zeros(n_vectors, np.int32), weights=weights)
    coefficients = np.ascontiguousarray(coefficients, np.float64)
    room = np.count_nonzero(coefficients != 0) + 1
    terms = Terms(
        n_outputs=n_classes * (n_classes - 1) // 2,
        starts=np.zeros(n_vectors + 1, np.int64),
        outputs=np.empty(room, np.int32),
        weights=np.empty(room),
    )
    _list(read_only(coefficients), counts.astype(np.int64), terms)
    return terms


def weighted_sums(values: Array, terms: Terms) -> FloatTable:
    """The outputs for rows of kernel values, in an array of our own."""
    sums = np.zeros((len(values), terms.n_outputs))
    _weigh_rows(np.ascontiguousarray(values, np.float64), terms, sums)
    return sums


@jit_entry
def _list(coefficients: FloatTable, counts: Ints, terms: Terms) -> None:
    vector = term = 0
    for own in range(len(counts)):
        for _ in range(counts[own]):
            for row in range(len(coefficients)):
                rival = row + (row >= own)
                terms.outputs[term] = pair_number(min(own, rival), max(own, rival), len(counts))
                terms.weights[term] = coefficients[row, vector]
                term += coefficients[row, vector] != 0
            vector += 1
            terms.starts[vector] = term


@jit_entry
def _weigh_rows(values: FloatTable, terms: Terms, sums: FloatTable) -> None:
    for row in range(len(values)):
        terms.weigh(span(values)[row], span(sums)[row])
