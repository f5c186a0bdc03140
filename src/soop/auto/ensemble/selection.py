"""Ensemble selection: the weights of a soft vote, chosen greedily with replacement on out-of-fold predictions.

The picks minimise the loss plus its standard error times the sum of the squared weights. So the less the validation
rows can tell the trials apart, the more evenly the good ones share the vote.

See Caruana, Niculescu-Mizil, Crew and Ksikes, "Ensemble selection from libraries of models", ICML 2004.
"""

from collections.abc import Callable

import numpy as np

from soop.auto.ensemble.cost import affordable_cost
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

Blend = dict[Trial, float]

_N_PICKS, _FEW_PICKS = 29, 2
_MAX_Z_SCORE = 2.5  # a trial whose loss exceeds the best by fewer standard errors is tied with it
_MAX_LUCKY_RATIO = 3.0  # of a tied trial's loss to the best
# The loss is concentrated if its effective rows, (sum of losses) ** 2 / (sum of squares), are below both of these.
_FEW_ROWS, _FEW_SHARE = 20, 0.01


def blended(blend: Blend) -> FloatTable:
    """The blend's out-of-fold predictions."""
    return np.sum([weight * trial.predictions for trial, weight in blend.items()], axis=0)


def select_blend(
    problem: Problem,
    rows: EncodedRows,
    trials: list[Trial],
    max_members: int,
    costs: Floats | None = None,
    groups: Ints | None = None,
) -> Blend:
    """The weights, largest first. `trials` come best first, `costs` are theirs, and `groups` those of the rows.

    Where a few rows hold nearly all the loss, as with nearly separable classes, the trial that got those rows right
    was mostly lucky. The blend is then close to the plain mean of the trials that are tied with the best.
    """
    values, row_losses = _row_values(problem, rows, trials)
    weights = np.float32(1) if rows.weights is None else rows.weights.astype(np.float32)
    leading = (row_losses(values[: max_members // 2 + 1]) * weights).astype(np.float64)
    costs = np.zeros(len(trials)) if costs is None else costs
    counts, max_cost = np.zeros(len(trials)), affordable_cost(costs[0])
    start = _lucky_ties(leading)
    start = start[costs[start].cumsum() <= max_cost]
    n_picks, penalty = (_FEW_PICKS, 0.0) if len(start) > 1 else (_N_PICKS, _standard_error(leading[0], groups))
    counts[start], total = 1, values[start].sum(axis=0)
    first_loss = (row_losses(total / np.float32(len(start))) * weights).sum()
    best = first_loss + penalty, counts.copy()
    for n_picked in range(len(start) + 1, len(start) + n_picks + 1):
        is_member = counts > 0
        has_room = (costs <= max_cost - costs[is_member].sum()) & (is_member.sum() < max_members)
        eligible = np.flatnonzero(is_member | has_room)
        losses = (row_losses((total + values[eligible]) / np.float32(n_picked)) * weights).sum(axis=1)
        penalised = losses + penalty * ((counts**2).sum() + 2 * counts[eligible] + 1) / n_picked**2
        place = penalised.argmin()
        counts[eligible[place]] += 1
        total += values[eligible[place]]
        if penalised[place] < best[0] and losses[place] < first_loss * (1 - 1e-5):  # It must beat its best member.
            best = penalised[place], counts.copy()
    shares = best[1] / best[1].sum()
    return {trials[index]: float(shares[index]) for index in np.argsort(-shares, kind="stable") if shares[index]}


def _standard_error(losses: Floats, groups: Ints | None) -> float:
    """The standard error of the sum of the rows' losses. The rows of a group are not independent of each other."""
    deviations = losses - losses.mean()
    return float(np.linalg.norm(deviations if groups is None else np.bincount(groups, deviations)))


def _lucky_ties(losses: FloatTable) -> Ints:
    """The best trial, and if its loss is concentrated, those tied with it. `losses` is (n_trials, n_rows)."""
    best, n_rows = losses[0], losses.shape[1]
    effective_rows = best.sum() ** 2 / max((best**2).sum(), np.finfo(float).tiny)
    excess = losses - best
    is_tied = excess.mean(axis=1) * n_rows**0.5 < _MAX_Z_SCORE * excess.std(axis=1)
    # A trial that is far worse on a few rows has a large standard error, and would pass for tied.
    is_tied &= losses.sum(axis=1) <= _MAX_LUCKY_RATIO * best.sum()
    return np.union1d(np.flatnonzero(is_tied & (effective_rows < min(_FEW_ROWS, _FEW_SHARE * n_rows))), [0])


def _row_values(problem: Problem, rows: EncodedRows, trials: list[Trial]) -> tuple[Array, Callable[[Array], Array]]:
    """Values of shape (n_trials, n_rows) that a vote averages, and the function from that average to the loss."""
    if problem.n_classes:
        true_class_probabilities = [trial.predictions[np.arange(len(rows.y)), rows.y] for trial in trials]
        return np.array(true_class_probabilities, np.float32), lambda means: -np.log(np.maximum(means, 1e-15))
    predictions = np.array([trial.predictions[:, 0] for trial in trials])
    if problem.metric == "rmsle":
        return (np.maximum(predictions, 0) + 1) / (rows.y + 1), lambda ratios: np.log(ratios) ** 2
    errors = (predictions - rows.y) / (rows.y if problem.metric == "mape" else 1)
    errors = np.clip(errors / (np.abs(errors[0]).max() or 1.0), -1e9, 1e9).astype(np.float32)
    return errors, np.abs if problem.metric in ("mae", "mape") else np.square
