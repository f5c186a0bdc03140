"""The weights of a soft vote, by greedy selection with replacement on out-of-fold predictions."""

from collections.abc import Callable

import numpy as np

from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Array

Blend = dict[Trial, float]

_N_PICKS = 16
_MOST_MEMBERS = 6


def blend(problem: Problem, rows: EncodedRows, trials: list[Trial]) -> Blend:
    """Heaviest first. Few picks and few members keep it from fitting the validation rows' noise."""
    lines, losses_of = _lines(problem, rows, trials)
    counts, total = np.zeros(len(trials)), np.zeros(lines.shape[1], np.float32)
    best_loss, best_counts = np.inf, np.eye(len(trials))[0]
    for n_picks in range(1, _N_PICKS + 1):
        open_ = np.flatnonzero(counts) if np.count_nonzero(counts) == _MOST_MEMBERS else np.arange(len(trials))
        terms = losses_of((total + lines[open_]) / np.float32(n_picks))
        losses = (terms if rows.weights is None else terms * rows.weights.astype(np.float32)).sum(axis=1)
        pick = open_[losses.argmin()]
        counts[pick] += 1
        total += lines[pick]
        if losses.min() < best_loss * (1 - 1e-5):
            best_loss, best_counts = losses.min(), counts.copy()
    order = np.argsort(-best_counts, kind="stable")
    return {trials[place]: float(best_counts[place] / best_counts.sum()) for place in order if best_counts[place]}


def _lines(problem: Problem, rows: EncodedRows, trials: list[Trial]) -> tuple[Array, Callable[[Array], Array]]:
    """For each trial one number a row, which a vote averages, and each row's loss from that average."""
    if problem.n_classes:
        chances = [trial.predictions[np.arange(len(rows.y)), rows.y] for trial in trials]
        return np.array(chances, np.float32), lambda means: -np.log(np.maximum(means, 1e-15))
    predictions = np.array([trial.predictions[:, 0] for trial in trials])
    if problem.metric == "rmsle":
        return (np.maximum(predictions, 0) + 1) / (rows.y + 1), lambda ratios: np.log(ratios) ** 2
    errors = predictions - rows.y
    errors = np.clip(errors / (np.abs(errors[0]).max() or 1.0), -1e9, 1e9).astype(np.float32)
    return errors, np.abs if problem.metric == "mae" else np.square
