"""Adjusts the search's result to a metric that its learners do not minimise, on out-of-fold predictions.

Learners minimise the log loss or an error, and so does ensemble selection. For classes that is nearly always enough,
since calibrated probabilities and a tuned threshold suit any metric. A metric that moves in steps is also easy to
overfit, so the blend moves towards it only for a gain that holds across the validation rows.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from soop.auto.ensemble.selection import blended
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import Trial
from soop.runtime.arrays import FloatTable

_SHARES = (0.25, 0.5, 1.0)  # of the vote, that one move gives to a trial
_MAX_MOVES, _MAX_NEW_TRIALS = 3, 8
_N_PARTS, _MIN_T = 8, 2.0  # a move's mean gain over the parts must be this many standard errors
_SELECTED_FOR = ("log_loss", "rmse", "r2", "mae", "rmsle", "mape")  # `select_blend` minimises these itself


def blend_for_metric(
    problem: Problem, rows: EncodedRows, blend: dict[Trial, float], trials: list[Trial]
) -> dict[Trial, float]:
    """Move weight greedily to the `trials`, which come best first, while the metric gains. Largest weights first."""
    if problem.metric in _SELECTED_FOR or len(trials) < 2:
        return blend
    trials = list(dict.fromkeys([*blend, *trials[:_MAX_NEW_TRIALS]]))
    for _ in range(_MAX_MOVES):
        current = blended(blend)
        loss = _loss_function(problem, rows, current)
        moves = [(trial, share) for trial in trials for share in _SHARES]
        losses = [loss(current + share * (trial.predictions - current), slice(None)) for trial, share in moves]
        trial, share = moves[int(np.argmin(losses))]
        moved = current + share * (trial.predictions - current)
        if not _is_better(loss, moved, current, needs_evidence=bool(problem.n_classes)):
            break
        blend = {each: weight * (1 - share) for each, weight in blend.items() if share < 1}
        blend[trial] = blend.get(trial, 0.0) + share
    return dict(sorted(blend.items(), key=lambda item: -item[1]))


def best_for_metric(problem: Problem, rows: EncodedRows, trials: list[Trial]) -> Trial:
    """The best single trial, each with its own threshold."""
    return min(trials, key=lambda each: _loss_function(problem, rows, each.predictions)(each.predictions, slice(None)))


def _loss_function(problem: Problem, rows: EncodedRows, tuned_on: FloatTable) -> Callable[[FloatTable, slice], float]:
    """All trials are calibrated, so a threshold that suits the blend also suits those near it."""
    _, y, weights = rows
    decision = problem.default_decision().tuned(problem.metric, y, tuned_on, weights)
    return lambda predictions, part: decision.loss(
        problem.metric, y[part], predictions[part], None if weights is None else weights[part]
    )


def _is_better(
    loss: Callable[[FloatTable, slice], float], new: FloatTable, old: FloatTable, *, needs_evidence: bool
) -> bool:
    if not loss(new, slice(None)) < loss(old, slice(None)):
        return False
    if not needs_evidence:
        return True
    edges = np.unique(np.arange(_N_PARTS + 1) * len(old) // _N_PARTS)
    gains = np.array([loss(old, slice(*ends)) - loss(new, slice(*ends)) for ends in pairwise(edges)])
    gains = gains[np.isfinite(gains)]
    return len(gains) > 2 and bool(gains.mean() > _MIN_T * gains.std(ddof=1) / len(gains) ** 0.5)
