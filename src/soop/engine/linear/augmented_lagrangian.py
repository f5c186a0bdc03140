"""The augmented Lagrangian method, for the hinge, epsilon-insensitive and Crammer-Singer losses.

Each round minimizes the smoothed loss, whose Hessian needs only the rows near a kink. The slopes of the loss at that
minimum are the Lagrange multipliers. Adding `smoothing` times them to the scores makes the minima of later rounds
converge to that of the true loss, although `smoothing` stays positive. They also give a lower bound on the objective.
See Rockafellar (1976), Augmented Lagrangians and applications of the proximal point algorithm in convex programming.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.lbfgs import lbfgs_steps
from soop.engine.linear.objective import Objective, Step
from soop.engine.losses.base import evaluate
from soop.runtime.arrays import FloatTable

_EASY_ROUND = 5  # Newton steps, or else passes
_MIN_SMOOTHING = 1e-9  # relative to that of the first round
_NO_SMOOTHING = 1e-300
_INNER_ACCURACY = 30  # a round is solved so many times more closely than the last duality gap


def _duality_gap(objective: Objective, parameters: FloatTable, multipliers: FloatTable) -> float:
    """Return the relative gap at the end of a round. This overwrites `batch` and the loss's `smoothing`."""
    loss, batch, n_rows = objective.loss, objective.batch, objective.design.n_rows
    correction = float(np.vdot(batch.gradients, loss.smoothing / 2 * multipliers - objective.shifts))
    dual_loss = evaluate(loss, batch, 0, n_rows, True) + correction
    batch.scores[:] -= objective.shifts
    loss.smoothing = _NO_SMOOTHING
    true_loss = evaluate(loss, batch, 0, n_rows, True)
    value = true_loss + float(np.vdot(objective.l2 * parameters, parameters)) / 2
    return (true_loss - dual_loss) / value if value else 0.0


def augmented_lagrangian_steps(
    objective: Objective, start: FloatTable, rtol: float, *, is_newton: bool
) -> Iterator[Step]:
    """Yield after each iteration of `lbfgs_steps`. The first round uses the loss's own `smoothing`."""
    loss, parameters, best_gap = objective.loss, start, 0.1
    inverse_weights = 1 / np.where(objective.weights > 0, objective.weights, np.inf)
    smoothing, min_smoothing = loss.smoothing, _MIN_SMOOTHING * loss.smoothing
    objective.shifts = np.zeros(objective.batch.scores.shape)
    while True:
        first_pass, n_steps, inner_rtol = objective.n_passes, 0, max(best_gap, rtol) / _INNER_ACCURACY
        for step in lbfgs_steps(objective, parameters, inner_rtol, is_newton=is_newton):
            n_steps += 1
            if not step.is_converged:
                yield step
        parameters, multipliers = step.parameters, objective.batch.gradients * inverse_weights
        gap = _duality_gap(objective, parameters, multipliers)
        yield Step(parameters, inner_rtol <= rtol and gap <= rtol)
        # Less smoothing needs fewer rounds, but makes each of them harder.
        effort = n_steps if is_newton else objective.n_passes - first_pass
        loss.smoothing = smoothing = max(smoothing * (0.1 if effort <= _EASY_ROUND else 0.5), min_smoothing)
        objective.shifts, best_gap = smoothing * multipliers, min(best_gap, gap)
