"""The solvers' own linear algebra, against NumPy's."""

import _thread
import sys
import threading
import time
from functools import partial

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array

from soop.engine.linear import decompositions
from soop.engine.linear.cholesky import cholesky
from soop.engine.linear.gram import gram
from soop.engine.linear.quadratic import GOAL, GRADIENT, L1, Quadratic
from soop.linear_model import LinearRegression, Ridge
from soop.model.linear.matrix import SparseMatrix


@pytest.mark.parametrize("size", [1, 3, 4, 8, 9, 16, 17, 33, 70])
@pytest.mark.parametrize("is_non_negative", [False, True])
def test_a_quadratic_model_ends_where_no_value_can_move(size, is_non_negative):
    random = np.random.default_rng(size)
    columns = random.normal(size=(size + 2, size)) + 3 * random.normal(size=(size + 2, 1))
    model = Quadratic.around(columns.T @ columns, 0.0)
    model.is_non_negative, model.solved_share = is_non_negative, 0.0
    model.vectors[GRADIENT], model.vectors[L1] = 3 * random.normal(size=size), (l1 := 0.5)
    model.minimise()
    values = model.vectors[GOAL]
    slopes = model.vectors[GRADIENT] + model.hessian @ values
    pulls = -slopes if is_non_negative else abs(slopes)
    np.testing.assert_allclose(np.where(values, slopes + l1 * np.sign(values), np.maximum(pulls - l1, 0)), 0, atol=1e-9)
    assert values.min() >= 0 or not is_non_negative


def test_a_sparse_gram_matrix_from_entries_in_any_order():
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 200)) * (random.random((50, 200)) < 0.02)
    X[:45, 7], X[3] = 1e3 + random.normal(size=45), random.normal(size=200)
    flipped, roots, centre = csr_array(X[:, ::-1]), random.integers(3, size=(1, 50)) / 2, 1e3 * np.eye(200)[7]
    lifted = roots.T * np.c_[X - centre, np.ones(50)]
    matrix = SparseMatrix(flipped.indptr, 199 - flipped.indices, flipped.data, 200)
    np.testing.assert_allclose(gram(matrix, roots, centre), lifted.T @ lifted, atol=1e-8)


@pytest.mark.parametrize("shape", [(900, 750), (40, 90)])
def test_squares_too_large_for_one_call_are_formed_and_factored_in_panels(shape, monkeypatch):
    X = np.random.default_rng(0).normal(size=shape)
    expected, square = Ridge().fit(X, X[:, 0] ** 2).coef_, X @ X.T + np.eye(len(X))
    for module in ("gram", "cholesky", "row_space"):
        monkeypatch.setattr(f"soop.engine.linear.{module}.SIDE_AT_ONCE", min(shape) // 2)
    for module in ("blocked", "cholesky"):
        monkeypatch.setattr(f"soop.engine.linear.{module}.PANEL", min(shape) // 3)
    np.testing.assert_allclose(np.tril(cholesky(square, 0.0)), np.linalg.cholesky(square), atol=1e-9)
    np.testing.assert_allclose(Ridge().fit(X, X[:, 0] ** 2).coef_, expected, atol=1e-9)


def test_a_long_decomposition_gives_the_same_result_or_error_from_a_child(monkeypatch):
    X = np.random.default_rng(0).normal(size=(30, 5))
    expected = LinearRegression().fit(X, X[:, 0] ** 2).singular_
    monkeypatch.setattr(decompositions, "_MOST_SECONDS", 0)
    np.testing.assert_array_equal(LinearRegression().fit(X, X[:, 0] ** 2).singular_, expected)
    with pytest.raises(np.linalg.LinAlgError):
        decompositions.eigh(X)
    with pytest.raises(RuntimeError, match="ended early"):
        decompositions._in_child(sys.exit)


def test_ctrl_c_kills_the_child(monkeypatch):
    exchange, children = decompositions._exchange, []

    def interrupting(child, call):
        children.append(child.pid)
        _thread.interrupt_main()
        return exchange(child, call)

    monkeypatch.setattr(decompositions, "_exchange", interrupting)
    earlier = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        decompositions._in_child(partial(time.sleep, 1000))
    assert not psutil.pid_exists(children[0])
    for thread in set(threading.enumerate()) - earlier:  # interrupted as it starts, the messenger ends just after
        thread.join(30)
        assert not thread.is_alive()
