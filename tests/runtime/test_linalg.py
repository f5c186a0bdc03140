"""The linear algebra that the engines share, against NumPy's."""

import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array

from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg import cholesky
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.symmetric import padded_zeros, symmetrize

SIZES = [1, 3, 4, 8, 9, 17, 33]


@jit_entry
def factorize_and_solve(factor, vector):
    is_definite = cholesky.factorize(span(factor), len(vector))
    cholesky.solve(span(factor), span(vector))
    return is_definite


@jit_entry
def multiply_by_gram(matrix, vector, result):
    for line in range(matrix.n_rows()):
        matrix.add_to(line, matrix.dot(line, span(vector)), span(result))


@pytest.mark.parametrize("size", SIZES)
def test_cholesky_solves_a_system_from_its_upper_triangle(size):
    random = np.random.default_rng(size)
    rows, vector, factor = random.normal(size=(size + 3, size)), random.normal(size=size), padded_zeros(size, size)
    factor[:] = np.nan
    factor[np.triu_indices(size)] = (rows.T @ rows)[np.triu_indices(size)]
    expected = np.linalg.solve(rows.T @ rows, vector)
    assert factorize_and_solve(factor, vector)
    np.testing.assert_allclose(vector, expected)
    assert not factorize_and_solve(padded_zeros(size, size), vector)


@pytest.mark.parametrize("size", SIZES)
def test_symmetrize_copies_the_upper_triangle(size):
    matrix = np.random.default_rng(size).normal(size=(size, size))
    expected = np.triu(matrix) + np.triu(matrix, 1).T
    symmetrize(matrix.ravel(), size)
    np.testing.assert_array_equal(matrix, expected)


def test_compressed_lines_are_the_same_in_every_format():
    random = np.random.default_rng(0)
    X, vector = random.normal(size=(7, 19)) * (random.random((7, 19)) < 0.3), random.normal(size=19)
    for matrix in (*map(Compressed.from_scipy, (csr_array(X), csc_array(X.T))), Compressed.from_dense(X)):
        multiply_by_gram(matrix.between(2, 6), vector, result := np.zeros(19))
        np.testing.assert_allclose(result, X[2:6].T @ X[2:6] @ vector)
