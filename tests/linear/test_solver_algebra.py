"""The solvers' own linear algebra, against NumPy's."""

import _thread
import threading

import numpy as np
import pytest
from scipy import optimize
from scipy.sparse import csr_array

from soop.engine.linear.active_set import minimize_quadratic
from soop.engine.linear.cholesky import damped_cholesky
from soop.engine.linear.gram import gram
from soop.engine.linear.nnls import nnls
from soop.linear_model import LinearRegression, Ridge
from soop.model.linear.matrix import SparseMatrix
from soop.runtime.linalg import lapack


@pytest.mark.parametrize("size", [1, 3, 4, 8, 9, 16, 17, 33, 70])
@pytest.mark.parametrize("is_non_negative", [False, True])
def test_a_quadratic_model_ends_where_no_value_can_move(size, is_non_negative):
    random = np.random.default_rng(size)
    columns = random.normal(size=(size + 2, size)) + 3 * random.normal(size=(size + 2, 1))
    hessian, gradient, l1 = columns.T @ columns, 3 * random.normal(size=size), 0.0 if is_non_negative else 0.5
    penalties = None if is_non_negative else np.full(size, l1)
    values = minimize_quadratic(hessian, gradient, np.zeros(size), penalties, damping=0.0, tol=0.0)
    slopes = gradient + hessian @ values
    descent = -slopes if is_non_negative else abs(slopes)
    np.testing.assert_allclose(
        np.where(values, slopes + l1 * np.sign(values), np.maximum(descent - l1, 0)), 0, atol=1e-9
    )
    assert values.min() >= 0 or not is_non_negative


def test_a_sparse_gram_matrix_from_entries_in_any_order():
    random = np.random.default_rng(0)
    X = random.normal(size=(50, 200)) * (random.random((50, 200)) < 0.02)
    X[:45, 7], X[3] = 1e3 + random.normal(size=45), random.normal(size=200)
    flipped, roots, center = csr_array(X[:, ::-1]), random.integers(3, size=(1, 50)) / 2, 1e3 * np.eye(200)[7]
    lifted = roots.T * np.c_[X - center, np.ones(50)]
    matrix = SparseMatrix(flipped.indptr, 199 - flipped.indices, flipped.data, 200)
    np.testing.assert_allclose(gram(matrix, roots**2, center), lifted.T @ lifted, atol=1e-8)


@pytest.mark.parametrize("shape", [(900, 750), (40, 90)])
def test_squares_too_large_for_one_call_are_formed_and_factored_in_panels(shape, monkeypatch):
    X = np.random.default_rng(0).normal(size=shape)
    expected, square = Ridge().fit(X, X[:, 0] ** 2).coef_, X @ X.T + np.eye(len(X))
    monkeypatch.setattr(lapack, "MAX_UNBLOCKED_SIZE", min(shape) // 2)
    monkeypatch.setattr(lapack, "_PANEL", min(shape) // 3)
    np.testing.assert_allclose(np.triu(damped_cholesky(square, 0.0)).T, np.linalg.cholesky(square), atol=1e-9)
    np.testing.assert_allclose(Ridge().fit(X, X[:, 0] ** 2).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("n_copies", [1, 2])
def test_a_slow_decomposition_gives_the_same_result_or_error_from_its_thread(n_copies, monkeypatch):
    X = np.tile(np.random.default_rng(0).normal(size=(30, 5)), n_copies)
    expected = LinearRegression().fit(X, X[:, 0] ** 2)
    monkeypatch.setattr(lapack, "_SLOW_WORK", 0)
    monkeypatch.delattr("subprocess.Popen")  # a child process would fail wherever Python prints at start-up
    model = LinearRegression().fit(X, X[:, 0] ** 2)
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    np.testing.assert_allclose(model.singular_, expected.singular_)
    with pytest.raises(np.linalg.LinAlgError):
        lapack.eigh(X)


def test_ctrl_c_returns_while_a_decomposition_is_still_running(monkeypatch):
    release, finished = threading.Event(), threading.Event()

    def endless(matrix):
        _thread.interrupt_main()
        release.wait(60)
        finished.set()

    monkeypatch.setattr(lapack, "_SLOW_WORK", 0)
    monkeypatch.setattr(np.linalg, "eigh", endless)
    with pytest.raises(KeyboardInterrupt):
        lapack.eigh(np.eye(3))
    assert not finished.is_set()
    release.set()


@pytest.mark.parametrize("seed", range(40))
def test_the_interruptible_nnls_fits_as_well_as_scipys(seed, monkeypatch):
    monkeypatch.setattr(lapack, "_SLOW_WORK", 0)
    random = np.random.default_rng(seed)
    A = random.normal(size=random.integers(1, 40, 2)).round(seed % 3) + seed % 2
    A, b = np.c_[A, A[:, :2], 0 * A[:, 0]] * 10.0 ** random.integers(-2, 3), random.normal(size=len(A))
    x = nnls(A, b)
    assert x.min() >= 0
    assert np.linalg.norm(A @ x - b) <= np.linalg.norm(A @ optimize.nnls(A, b, maxiter=9999)[0] - b) + 1e-9
