"""The method of multipliers, for losses with a corner: the hinge, the tube and Crammer and Singer's.

Rounding the corner gives a smooth problem, in which only the rows near the corner are curved. Shifting each score
by `rounding` times its last slope makes that problem's minimum converge to the true one with the corner still round.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.objective import Objective, Step
from soop.engine.linear.smooth import smooth_steps
from soop.engine.losses.base import LossBatch, evaluate
from soop.runtime.arrays import FloatTable
from soop.runtime.jit.decorators import helper

_EASY_ROUND = 5  # passes
SHARP = 1e-300  # a rounding that leaves the corner as it is
FINEST = 1e-9  # share of the first rounding


@helper
def inner_precision(gap_share: float, precision: float) -> float:
    return max(gap_share, precision) / 30


@helper
def next_rounding(rounding: float, n_steps: int, finest: float) -> float:
    """A sharper corner takes fewer rounds, but makes each harder. `n_steps` is what the last one took."""
    return max(rounding * (0.1 if n_steps <= _EASY_ROUND else 0.5), finest)


def multiplier_steps(objective: Objective, start: FloatTable, precision: float) -> Iterator[Step]:
    """The loss's `rounding` is where to begin. Converged once the duality gap is the share `precision` of the value."""
    loss, rows, parameters = objective.loss, objective.rows, start
    inverse_weights = 1 / np.where(objective.weights > 0, objective.weights, np.inf)
    objective.shifts = np.zeros(rows.scores.shape)
    share, finest = 0.1, FINEST * loss.rounding
    while True:
        passes_before = objective.n_passes
        for step in smooth_steps(objective, parameters, inner_precision(share, precision), strict=True):
            if not step.is_converged:
                yield step
        parameters, rounding, slopes = step.parameters, loss.rounding, rows.gradients * inverse_weights
        plain = LossBatch(targets=rows.targets, scores=rows.scores, weights=rows.weights)
        bound = evaluate(loss, plain, 0, len(rows.targets), True)
        bound += float(np.vdot(rows.gradients, rounding / 2 * slopes - objective.shifts))
        rows.scores[:] -= objective.shifts
        loss.rounding = SHARP
        value = evaluate(loss, plain, 0, len(rows.targets), True)
        total = value + float((parameters**2 @ objective.l2).sum()) / 2
        was_precise, share = share <= 30 * precision, min(share, (value - bound) / total if total else 0.0)
        yield Step(parameters, was_precise and value - bound <= precision * total)
        loss.rounding = next_rounding(rounding, objective.n_passes - passes_before, finest)
        objective.shifts = loss.rounding * slopes
