"""Ensemble selection: the weights of a soft vote, chosen greedily with replacement on out-of-fold predictions.

See Caruana, Niculescu-Mizil, Crew and Ksikes, "Ensemble selection from libraries of models", ICML 2004.
"""

from collections.abc import Callable

import numpy as np

from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Array, FloatTable, Ints

Blend = dict[Trial, float]

_N_PICKS, _FEW_PICKS = 20, 2
_MAX_Z_SCORE = 2.5  # a trial whose loss exceeds the best by fewer standard errors is tied with it
_MAX_TIED_RATIO, _MAX_LUCKY_RATIO = 1.1, 3.0  # to the best loss; the second holds where it is concentrated
# The loss is concentrated if its effective rows, (sum of losses) ** 2 / (sum of squares), are below both of these.
_FEW_ROWS, _FEW_SHARE = 20, 0.01


def blended(blend: Blend) -> FloatTable:
    """The blend's out-of-fold predictions."""
    return np.sum([weight * trial.predictions for trial, weight in blend.items()], axis=0)


def select_blend(problem: Problem, rows: EncodedRows, trials: list[Trial], max_members: int) -> Blend:
    """The weights, largest first. `trials` come best first.

    Two things keep the blend from overfitting the validation rows. It starts from the trials that are tied with the
    best, at one pick each. And where a few rows hold nearly all the loss, as with nearly separable classes, there are
    few further picks, since the trial that got those rows right was mostly lucky.
    """
    values, row_losses = _row_values(problem, rows, trials)
    weights = np.float32(1) if rows.weights is None else rows.weights.astype(np.float32)
    leading = (row_losses(values[: max_members // 2 + 1]) * weights).astype(np.float64)
    effective_rows = leading[0].sum() ** 2 / max((leading[0] ** 2).sum(), np.finfo(float).tiny)
    is_concentrated = effective_rows < min(_FEW_ROWS, _FEW_SHARE * len(rows.y))
    excess = leading - leading[0]
    is_tied = excess.mean(axis=1) * len(rows.y) ** 0.5 < _MAX_Z_SCORE * excess.std(axis=1)
    # A trial that is far worse on a few rows has a large standard error, and would pass for tied.
    is_tied &= leading.sum(axis=1) <= (_MAX_LUCKY_RATIO if is_concentrated else _MAX_TIED_RATIO) * leading[0].sum()
    tied = np.union1d(np.flatnonzero(is_tied), [0])

    def grown(start: Ints, n_picks: int) -> tuple[float, Ints]:
        """The lowest loss on the way from one pick for each of `start`, and the counts of picks that gave it."""
        counts, total = np.bincount(start, minlength=len(trials)), values[start].sum(axis=0)
        best = (row_losses(total / np.float32(len(start))) * weights).sum(), counts.copy()
        for _ in range(n_picks):
            eligible = np.flatnonzero(counts) if np.count_nonzero(counts) == max_members else np.arange(len(trials))
            losses = (row_losses((total + values[eligible]) / np.float32(counts.sum() + 1)) * weights).sum(axis=1)
            pick = eligible[losses.argmin()]
            counts[pick] += 1
            total += values[pick]
            if losses.min() < best[0] * (1 - 1e-5):
                best = losses.min(), counts.copy()
        return best

    is_lucky = is_concentrated and len(tied) > 1
    loss, best_counts = grown(tied, _FEW_PICKS if is_lucky else _N_PICKS)
    if len(tied) > 1 and not is_lucky and loss > leading[0].sum():  # The tied trials only dilute the best.
        _, best_counts = grown(tied[:1], _N_PICKS)
    order = np.argsort(-best_counts, kind="stable")
    return {trials[index]: float(best_counts[index] / best_counts.sum()) for index in order if best_counts[index]}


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
