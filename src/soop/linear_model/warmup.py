"""Small fits that compile every kernel of the linear models, linear SVMs included."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from soop.engine.linear.design import Design
from soop.engine.linear.dual_cd import dual_cd_steps
from soop.engine.linear.gram import gram
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.losses.base import evaluate
from soop.engine.losses.classification import Binomial
from soop.engine.losses.margin import CrammerSinger, EpsilonInsensitive, Hinge
from soop.linear_model import Lasso, LinearRegression, LogisticRegression
from soop.model.linear.matrix import DenseMatrix, SparseMatrix
from soop.runtime.arrays import FloatTable


def _table(n_rows: int, n_columns: int) -> FloatTable:
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def logistic_regression() -> None:
    narrow, wide = _table(30, 2), csr_array(_table(30, 3100))
    for X in (narrow, narrow.astype(np.float32), wide):
        for n_classes in (2, 3):
            for solver in ("newton-cd", "lbfgs"):
                model = LogisticRegression(solver=solver, tol=0.01).fit(X, np.arange(30) % n_classes)
                model.predict(X)
                model.predict_proba(X)


def least_squares() -> None:
    for X in (_table(30, 2), _table(30, 2).astype(np.float32)):
        LinearRegression(positive=True).fit(X, np.arange(30.0))
    Lasso(alpha=0.01).fit(eye_array(1500, format="csr"), np.arange(1500.0))
    gram(DenseMatrix(_table(2, 800)), np.ones((1, 2)), np.zeros(800))
    gram(SparseMatrix(np.arange(3), np.arange(2), np.ones(2), 99), np.ones((1, 2)), np.zeros(99))


def linear_svm() -> None:
    X, targets = _table(30, 2), np.arange(30.0) % 2
    for loss in (Hinge(), EpsilonInsensitive(epsilon=0.0), Binomial(), CrammerSinger(n_classes=3)):
        for dtype in (np.float64, np.float32):
            design = Design(DenseMatrix(X.astype(dtype)), None)
            objective = Objective(design, loss, targets, Penalty(1.0, intercept_scaling=1.0))
            objective.at(objective.zeros())
        evaluate(loss, objective.batch, 0, 30, True)
        next(dual_cd_steps(objective, objective.zeros(), 0.1, 0))


STEPS = [logistic_regression, least_squares, linear_svm]
