"""Small fits that compile every kernel of the kernel SVMs. The linear ones warm up with the linear models."""

import numpy as np
from scipy import sparse

from soop.engine.svm.block import make_block
from soop.engine.svm.matrix import computed_matrix, linear_matrix, stored_matrix
from soop.engine.svm.rounds import serve
from soop.model.svm.placement import make_placement, place
from soop.model.svm.points import Kernel
from soop.runtime.arrays import Array
from soop.svm import NuSVC


def _table(n_rows: int, n_classes: int) -> tuple[Array, Array]:
    y = np.arange(n_rows) % n_classes
    return np.random.default_rng(0).normal(size=(n_rows, 3)) + 2 * y[:, None], y


def nonlinear_svms() -> None:
    X, y = _table(1000, 2)  # enough rows for float32
    model = NuSVC().fit(X, y)
    model.predict(X)
    model.decision_function(X)
    NuSVC().fit(X[:550], y[:550])  # too few for it, and too many for one block
    X, y = _table(60, 3)
    model = NuSVC(probability=True, random_state=0).fit(X, y)
    model.predict(X)
    model.decision_function(X[:1])
    X = sparse.eye_array(60, 5000, format="csr")
    NuSVC().fit(X, y).predict(X[:1])


def linear_and_precomputed_svms() -> None:
    for n_rows in (60, 600):  # for both solvers
        X, y = _table(n_rows, 2)
        NuSVC(kernel="linear").fit(X, y).predict(X)
        NuSVC(kernel="precomputed").fit(X @ X.T, y).predict(X @ X.T)


def svm_helper_threads() -> None:
    """No fit is sure to use them, so each is started here with nothing to do."""
    table, block = np.zeros((1, 1)), make_block(1)
    points = place(make_placement(Kernel("rbf", 1.0, 1, 0.0, np.zeros(1)), table), table)
    computed = [computed_matrix(points, 1, block, 1, np.empty(0), dtype) for dtype in (np.float32, np.float64)]
    for matrix in (stored_matrix(table, block, 1), linear_matrix(points, 1, block, 1), *computed):
        serve(matrix, 1, 0)


STEPS = [nonlinear_svms, linear_and_precomputed_svms, svm_helper_threads]
