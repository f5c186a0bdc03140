"""Ensemble selection: the weights of a soft vote, chosen greedily with replacement on out-of-fold predictions.

See Caruana, Niculescu-Mizil, Crew and Ksikes, "Ensemble selection from libraries of models", ICML 2004.
"""

from collections.abc import Callable

import numpy as np

from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Array

Blend = dict[Trial, float]

_N_PICKS = 16
_MAX_MEMBERS = 6


def select_blend(problem: Problem, rows: EncodedRows, trials: list[Trial]) -> Blend:
    """The weights, largest first. Few picks and few members keep the blend from overfitting the validation rows."""
    values, row_losses = _row_values(problem, rows, trials)
    counts, total = np.zeros(len(trials)), np.zeros(values.shape[1], np.float32)
    best_loss, best_counts = np.inf, np.eye(len(trials))[0]
    for n_picks in range(1, _N_PICKS + 1):
        eligible = np.flatnonzero(counts) if np.count_nonzero(counts) == _MAX_MEMBERS else np.arange(len(trials))
        terms = row_losses((total + values[eligible]) / np.float32(n_picks))
        losses = (terms if rows.weights is None else terms * rows.weights.astype(np.float32)).sum(axis=1)
        pick = eligible[losses.argmin()]
        counts[pick] += 1
        total += values[pick]
        if losses.min() < best_loss * (1 - 1e-5):
            best_loss, best_counts = losses.min(), counts.copy()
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
