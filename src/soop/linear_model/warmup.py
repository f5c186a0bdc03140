"""Small fits that compile every kernel of the linear models, linear SVMs included."""

import numpy as np
from scipy.sparse import csr_array

from soop.engine.linear.crammer_singer import CrammerSinger
from soop.engine.linear.design import Design
from soop.engine.linear.dual import dual_steps
from soop.engine.linear.gram import gram
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.losses.margin import Hinge, Tube
from soop.linear_model import LogisticRegression
from soop.model.linear.matrix import DenseMatrix
from soop.runtime.arrays import FloatTable


def _table(n_rows: int, n_columns: int) -> FloatTable:
    return np.random.default_rng(0).normal(size=(n_rows, n_columns))


def logistic_regression() -> None:
    narrow, wide = _table(30, 2), csr_array(_table(30, 3100))
    for X in (narrow, narrow.astype(np.float32), wide):
        for n_classes in (2, 3):
            for l1_ratio in (0, 1):
                model = LogisticRegression(l1_ratio=l1_ratio, tol=0.01).fit(X, np.arange(30) % n_classes)
                model.predict(X)
                model.predict_proba(X)
    gram(DenseMatrix(_table(2, 800)), np.ones((1, 2)), np.zeros(800))
    Design(DenseMatrix(narrow), None).moments  # noqa: B018


def linear_svm() -> None:
    design, targets = Design(DenseMatrix(_table(30, 2)), None), np.arange(30.0) % 2
    for loss in (Hinge(), Tube(epsilon=0.0), CrammerSinger(n_classes=3)):
        objective = Objective(design, loss, targets, Penalty(1.0, intercept_scaling=1.0))
        objective.at(objective.zeros())
        next(dual_steps(objective, 0.1, 0))


STEPS = [logistic_regression, linear_svm]
