"""The linear kernel's weight vectors, summed with twice the precision of a float.

On a column of scale 1e5 the terms are a trillion times their sum, and a plain sum would be mostly rounding.
"""

from typing import Any

import numpy as np
from scipy import sparse

from soop.model.kernels.expansion import Terms
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.kernel import helper, kernel
from soop.runtime.span import span
from soop.runtime.vector import multiply_add, splat


@helper
def add_exactly(totals: Floats, errors: Floats, weight: float, row: Floats) -> None:
    """`totals += weight * row`, with what the product and the sum round away added to `errors`."""
    for column in range(len(row)):
        product = weight * row[column]
        total = totals[column] + product
        absorbed = total - totals[column]
        sum_error = (totals[column] - (total - absorbed)) + (product - absorbed)
        errors[column] += sum_error + multiply_add(splat(weight, 1), row[column], -product)[0]
        totals[column] = total


def normals_of(vectors: Any, terms: Terms) -> Any:
    """The weighted sum of the vectors for each output, sparse if they are."""
    if sparse.issparse(vectors):
        return terms.as_matrix().T @ vectors
    totals, errors = np.zeros((2, terms.n_outputs, vectors.shape[1]))
    _add_vectors(vectors, terms, totals, errors)
    return totals + errors


@kernel
def _add_vectors(vectors: FloatTable, terms: Terms, totals: FloatTable, errors: FloatTable) -> None:
    for vector in range(len(vectors)):
        for term in range(terms.starts[vector], terms.starts[vector + 1]):
            output = terms.outputs[term]
            add_exactly(span(totals)[output], span(errors)[output], terms.weights[term], span(vectors)[vector])
