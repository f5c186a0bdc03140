"""Small fits that compile all the code of the kernel SVMs. The linear SVMs warm up with the linear models."""

import numpy as np
from scipy import sparse

from soop.engine.svm.decomposition import worker_loop
from soop.engine.svm.kernel_cache import cached_matrix
from soop.engine.svm.kernel_matrix import linear_matrix, precomputed_matrix
from soop.engine.svm.working_set import make_working_set
from soop.model.svm.centring import make_centring
from soop.model.svm.kernels import KERNELS, KernelParams
from soop.runtime.arrays import Array
from soop.svm import SVC, NuSVC


def _table(n_rows: int, n_classes: int) -> tuple[Array, Array]:
    y = np.arange(n_rows) % n_classes
    return np.random.default_rng(0).normal(size=(n_rows, 3)) + 2 * y[:, None], y


def nonlinear_svms() -> None:
    X, y = _table(1000, 2)  # These are enough rows for float32.
    model = NuSVC().fit(X, y)
    model.predict(X)
    model.decision_function(X)
    NuSVC().fit(X[:550], y[:550])  # These are too few for float32, and too many for the dense solver.
    X, y = _table(60, 3)
    model = NuSVC(probability=True, random_state=0).fit(X, y)
    model.predict(X)
    model.predict_proba(X[:1])


def svm_kernel_functions() -> None:
    X, y = _table(64, 2)
    for kernel in KERNELS:
        SVC(kernel=kernel).fit(X, y).predict(X)
        rows = sparse.eye_array(64, 5000, format="csr")
        SVC(kernel=kernel).fit(rows, y).predict(rows[:1])


def linear_and_precomputed_svms() -> None:
    for n_rows in (60, 600):  # One size for each solver.
        X, y = _table(n_rows, 2)
        NuSVC(kernel="linear").fit(X, y).predict(X)
        NuSVC(kernel="precomputed").fit(X @ X.T, y).predict(X @ X.T)


def svm_worker_threads() -> None:
    """No fit is sure to use the workers' loop, so it is entered here with nothing to do."""
    X, working_set = np.zeros((1, 1)), make_working_set(1)
    points = make_centring(KernelParams("rbf", 1.0, 1, 0.0, np.zeros(1)), X).transform(X)
    cached = [cached_matrix(points, working_set, 1, 1, np.empty(0), dtype) for dtype in (np.float32, np.float64)]
    for matrix in (precomputed_matrix(X, working_set, 1), linear_matrix(points, working_set, 1, 1), *cached):
        worker_loop(matrix, 1, 0)


STEPS = [nonlinear_svms, svm_kernel_functions, linear_and_precomputed_svms, svm_worker_threads]
