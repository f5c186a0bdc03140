"""Two models of the Hessian, each of which turns a gradient into a step whatever the scales of the columns."""

import numpy as np

from soop.engine.linear.cholesky import cholesky, solve_factored
from soop.engine.linear.objective import Objective, centred_gradient
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span

MOST_PARAMETERS = 3000  # whose whole Hessian is factored: 72 MB and a fifth of a second


class FullCurvature:
    def __init__(self, objective: Objective) -> None:
        design, width, n_outputs = objective.design, len(objective.l2), objective.n_outputs
        self._centre = design.centre if objective.penalty.has_intercept else np.zeros(design.n_columns)
        hessian = objective.loss_hessian(design.matrix, self._centre)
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


@jit_entry(reassociate=True)
def _solve_diagonal(
    gradient: FloatTable, means: Floats, inverses: FloatTable, scalars: FloatTable, step: FloatTable
) -> None:
    for output in range(len(gradient)):
        slopes, scales, line = span(gradient)[output], span(inverses)[output], span(step)[output]
        total, intercept_inverse, coupling, overlap = (
            scalars[output, 0],
            scalars[output, 1],
            scalars[output, 2],
            scalars[output, 3],
        )
        along, last = 0.0, len(means)
        for column in range(last):
            along += slopes[column] * scales[column] * span(means)[column]
        pull = total * intercept_inverse * slopes[last]
        pull += coupling * (along - pull * overlap) / (1.0 + coupling * overlap)
        along = 0.0
        for column in range(last):
            line[column] = scales[column] * (slopes[column] - pull * span(means)[column])
            along += line[column] * span(means)[column]
        line[last] = (slopes[last] - total * along) * intercept_inverse


class DiagonalCurvature:
    """The Hessian as it would be if centred columns were uncorrelated and all rows equally curved.

    With `h` the total curvature and `m` the means it is `diag(h · variances + l2) + h · (m, 1)(m, 1)ᵀ`. Eliminating
    the intercept leaves a diagonal plus rank one, which the Sherman-Morrison formula inverts.
    """

    def __init__(self, objective: Objective) -> None:
        self._means, variances = objective.design.moments[0], objective.design.scales
        totals = np.maximum(objective.rows.hessians.sum(axis=1), 1e-9 * objective.weights.sum())
        diagonal = totals[:, None] * variances + objective.penalty.l2
        self._inverses = 1 / np.where(diagonal > 0, diagonal, np.inf)
        if objective.penalty.has_intercept:
            intercept_inverses = 1 / (totals + objective.l2[-1])
            couplings = totals * objective.l2[-1] * intercept_inverses
        else:
            intercept_inverses, couplings = 0 * totals, totals
        self._scalars = np.stack([totals, intercept_inverses, couplings, self._inverses @ self._means**2], axis=1)

    def solve(self, gradient: FloatTable) -> FloatTable:
        step = np.empty(gradient.shape)
        _solve_diagonal(gradient, self._means, self._inverses, self._scalars, step)
        return step
