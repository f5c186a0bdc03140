"""The full and the diagonal Hessian of an objective. Each turns a gradient into a step, whatever the columns' units."""

import numpy as np

from soop.engine.linear.cholesky import damped_cholesky
from soop.engine.linear.objective import Objective
from soop.runtime.arrays import Floats, FloatTable, read_only
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import span, width_of
from soop.runtime.linalg import cholesky
from soop.runtime.linalg.vectors import LANES, add_scaled, dot, load_doubles
from soop.runtime.simd import splat, store_until

MAX_FULL_PARAMETERS = 3000  # their Hessian takes 72 MB, and a fifth of a second to factor


@jit_entry
def _add_penalty_hessian(hessian: FloatTable, center: Floats, l2: Floats) -> None:
    """The true intercept is ``append(-center, 1) @ parameters``, so its penalty adds a rank-one term to each block."""
    last = len(center)
    for first in range(0, len(hessian), last + 1):
        for column in range(last + 1):
            row = span(hessian)[first + column][first:]
            if column < last:
                row[column] += l2[column]
            if l2[last]:
                scale = l2[last] * (-center[column] if column < last else 1.0)
                add_scaled(row[:last], -scale, span(center))
                row[last] += scale


@jit_entry
def _solve_centered(factor: FloatTable, center: Floats, step: Floats) -> None:
    """Replace a flattened gradient by its Newton step, given the factor of the Hessian for ``X - center``."""
    last = len(center)
    for first in range(0, len(step), last + 1):
        add_scaled(span(step)[first : first + last], -step[first + last], span(center))
    cholesky.solve(span(factor), span(step))
    for first in range(0, len(step), last + 1):
        step[first + last] -= dot(span(center), span(step)[first:])


class FullHessian:
    """The Cholesky factor of the Hessian at the objective's last point."""

    def __init__(self, objective: Objective) -> None:
        design, width, n_outputs = objective.design, len(objective.l2), objective.n_outputs
        self._center = design.center if objective.penalty.has_intercept else read_only(np.zeros(design.n_columns))
        hessian = objective.updated_loss_hessian(self._center)
        _add_penalty_hessian(hessian, self._center, objective.l2)
        intercepts = slice(width - 1, None, width)
        if not objective.penalty.has_intercept:
            hessian[intercepts] = hessian[:, intercepts] = 0.0
        elif n_outputs > 1 and not objective.l2[-1]:  # nothing else determines the sum of the intercepts
            hessian[intercepts, intercepts] += hessian[intercepts, intercepts].trace() / n_outputs**2
        self._factor = damped_cholesky(hessian, 0.0 if objective.penalty.l2 else 1e-11)

    def solve(self, gradient: FloatTable) -> FloatTable:
        step = gradient.copy()
        _solve_centered(self._factor, self._center, step.ravel())
        return step


@jit_entry(reassociate=True)
def _solve_diagonal(
    gradient: FloatTable, means: Floats, inverses: FloatTable, scalars: FloatTable, step: FloatTable
) -> None:
    last = len(means)
    for output in range(len(gradient)):
        slopes, scales, moves = span(gradient)[output], span(inverses)[output], span(step)[output]
        total, intercept_inverse = scalars[0, output], scalars[1, output]
        coupling, means_norm = scalars[2, output], scalars[3, output]
        product = 0.0
        for column in range(last):
            product += slopes[column] * scales[column] * span(means)[column]
        correction = total * intercept_inverse * slopes[last]
        correction += coupling * (product - correction * means_norm) / (1.0 + coupling * means_norm)
        product = 0.0
        for column in range(last):
            moves[column] = scales[column] * (slopes[column] - correction * span(means)[column])
            product += moves[column] * span(means)[column]
        moves[last] = (slopes[last] - total * product) * intercept_inverse
    if len(step) > 1:
        _subtract_mean_row(span(step))


@inline
def _subtract_mean_row(table: FloatTable) -> None:
    for first in range(0, width_of(table), LANES):
        mean = splat(0.0, LANES)
        for row in range(len(table)):
            mean += load_doubles(table[row], first) * (1 / len(table))
        for row in range(len(table)):
            store_until(table[row], first, width_of(table), load_doubles(table[row], first) - mean)


class DiagonalHessian:
    """The Hessian as it would be if the columns were uncorrelated and all rows had the same second derivative.

    With ``h`` the sum of those derivatives and ``u = append(means, 1)``, it is
    ``diag(h * variances + l2) + h * outer(u, u)``. Eliminating the intercept leaves a diagonal matrix plus one of rank
    one, which the Sherman-Morrison formula inverts.

    Moving the scores of all classes together changes only the penalty, which is least when their parameters sum to 0.
    A fit must start there. Steps leave the sum alone, since an error in a direction of so little curvature would take
    many iterations to correct.
    """

    def __init__(self, objective: Objective, variances: Floats) -> None:
        self._means = objective.design.moments[0]
        totals = np.maximum(objective.batch.hessians.sum(axis=1), 1e-9 * objective.weights.sum())
        diagonal = totals[:, None] * variances + objective.penalty.l2
        self._inverses = 1 / np.where(diagonal > 0, diagonal, np.inf)
        if objective.penalty.has_intercept:
            intercept_inverses = 1 / (totals + objective.l2[-1])
            couplings = totals * objective.l2[-1] * intercept_inverses
        else:
            intercept_inverses, couplings = 0 * totals, totals
        self._scalars = np.array([totals, intercept_inverses, couplings, self._inverses @ self._means**2])

    def solve(self, gradient: FloatTable) -> FloatTable:
        step = np.empty(gradient.shape)
        _solve_diagonal(gradient, self._means, self._inverses, self._scalars, step)
        return step
