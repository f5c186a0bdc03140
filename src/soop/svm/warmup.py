"""Small fits that compile every kernel of the kernel SVMs."""

import numpy as np

from soop.svm import SVC

_ROWS = 2000  # enough for float32 and for helper threads


def _table(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    y = np.arange(n_rows) % n_classes
    return np.random.default_rng(0).normal(size=(n_rows, 3)) + y[:, None], y


def nonlinear_svm() -> None:
    X, y = _table(_ROWS, 2)
    SVC(tol=1e-9).fit(X, y).predict(X)
    X, y = _table(60, 3)
    model = SVC(probability=True, random_state=0).fit(X, y)
    model.predict(X)
    model.decision_function(X)


def linear_and_precomputed_svm() -> None:
    X, y = _table(60, 2)
    SVC(kernel="linear").fit(X, y).predict(X)
    SVC(kernel="precomputed").fit(X @ X.T, y)


STEPS = [nonlinear_svm, linear_and_precomputed_svm]
