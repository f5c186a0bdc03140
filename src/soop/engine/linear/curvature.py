"""Two models of the Hessian, each of which turns a gradient into a step whatever the scales of the columns."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from soop.engine.linear.objective import Objective
from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import Floats, FloatTable

MOST_PARAMETERS = 3000  # whose whole Hessian is factored: 72 MB and a fifth of a second


def centred_gradient(gradient: FloatTable, centre: Floats) -> FloatTable:
    """The gradient for a model on the columns less `centre`."""
    gradient = gradient.copy()
    gradient[:, :-1] -= gradient[:, -1:] * centre
    return gradient


def cholesky(matrix: FloatTable, damping: float) -> FloatTable:
    """Of a positive semidefinite matrix, with the diagonal raised by as small a share as will do."""
    diagonal = matrix.diagonal()
    diagonal = np.where(diagonal > 0, diagonal, 1.0)
    while damping < 100:
        factor = matrix.copy()
        factor.reshape(-1)[:: len(matrix) + 1] = diagonal * (1 + damping)
        factor, failure = dpotrf(factor.T, lower=True, overwrite_a=True, clean=False)
        if not failure:
            return factor
        damping = max(100 * damping, 1e-15)
    raise NotFiniteError


def solve_factored(factor: FloatTable, right: FloatTable) -> FloatTable:
    return dpotrs(factor, right, lower=True)[0]


class FullCurvature:
    def __init__(self, objective: Objective) -> None:
        design, width, n_outputs = objective.design, len(objective.l2), objective.n_outputs
        self._centre = design.centre if objective.penalty.has_intercept else np.zeros(design.n_columns)
        hessian = objective.loss_hessian(self._centre)
        blocks = hessian.reshape(n_outputs, width, n_outputs, width)
        if not objective.penalty.has_intercept:
            blocks[:, -1] = blocks[:, :, :, -1] = 0.0
        elif objective.l2[-1]:
            intercept = np.append(-self._centre, 1.0)  # the true one, in terms of the centred model
            for output in range(n_outputs):
                blocks[output, :, output, :] += objective.l2[-1] * intercept[:, None] * intercept
        elif n_outputs > 1:
            blocks[:, -1, :, -1] += blocks[:, -1, :, -1].trace() / n_outputs**2  # pins the sum of the intercepts
        hessian.reshape(-1)[:: len(hessian) + 1].reshape(n_outputs, width)[:, :-1] += objective.penalty.l2
        self._factor = cholesky(hessian, 0.0 if objective.penalty.l2 else 1e-11)

    def solve(self, gradient: FloatTable) -> FloatTable:
        step = solve_factored(self._factor, centred_gradient(gradient, self._centre).ravel()).reshape(gradient.shape)
        step[:, -1] -= step[:, :-1] @ self._centre
        return step


class DiagonalCurvature:
    """The Hessian as it would be if centred columns were uncorrelated and all rows equally curved.

    With `h` the total curvature and `m` the means it is `diag(h · variances + l2) + h · (m, 1)(m, 1)ᵀ`. Eliminating
    the intercept leaves a diagonal plus rank one, which the Sherman-Morrison formula inverts.
    """

    def __init__(self, objective: Objective) -> None:
        self._means, variances = objective.design.moments
        totals = np.maximum(objective.rows.curvatures.sum(axis=1), 1e-9 * objective.weights.sum())
        diagonal = totals[:, None] * variances + objective.penalty.l2
        self._inverses = 1 / np.where(diagonal > 0, diagonal, np.inf)
        self._scaled_means = self._inverses * self._means
        self._totals = totals
        self._intercept_inverses = 1 / (totals + (objective.l2[-1] if objective.penalty.has_intercept else np.inf))
        coupling = totals * objective.l2[-1] * self._intercept_inverses if objective.penalty.has_intercept else totals
        self._couplings = coupling / (1 + coupling * (self._scaled_means @ self._means))

    def solve(self, gradient: FloatTable) -> FloatTable:
        step = np.empty_like(gradient)
        weights = step[:, :-1]
        np.multiply(gradient[:, :-1], self._inverses, out=weights)
        weights -= (self._totals * self._intercept_inverses * gradient[:, -1])[:, None] * self._scaled_means
        if self._couplings.any():
            weights -= (self._couplings * (weights @ self._means))[:, None] * self._scaled_means
        step[:, -1] = (gradient[:, -1] - self._totals * (weights @ self._means)) * self._intercept_inverses
        return step
