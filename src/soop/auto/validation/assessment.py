"""The score on the untouched rows, and how far it can be trusted."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from soop.auto.validation.metrics import CLASSIFICATION, METRICS, Decision, Weights
from soop.runtime.arrays import Array, FloatTable, Ints

_N_BLOCKS, _N_TIME_BLOCKS = 40, 10
_MOST_CELLS = 2_000_000  # scored for the interval; fewer blocks keep to that
_Z = 1.96


class Assessment(NamedTuple):
    """From `low` to `high` is a 95% interval. What cannot be told from so few rows is NaN."""

    metric: str
    score: float = np.nan
    low: float = np.nan
    high: float = np.nan
    baseline: float = np.nan
    n_rows: int = 0


class Holdout(NamedTuple):
    """The rows that no choice has seen, and the predictions of a `model` that has not learned from them."""

    X: Any
    rows: Ints  # their places in the table given to `fit`
    y: Array  # class codes or numbers
    weights: Weights
    predictions: FloatTable
    model: Any


def interval(
    metric: str, decision: Decision, y: Array, predictions: FloatTable, weights: Weights, units: Ints, *, in_time: bool
) -> tuple[float, float]:
    """By a jackknife that leaves out whole units, since the rows of a group or of a period err together."""
    units = np.unique(units, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    n_blocks = min(n_units, _N_TIME_BLOCKS if in_time else _N_BLOCKS, max(8, _MOST_CELLS // predictions.size))
    if n_blocks < 2:
        return np.nan, np.nan
    blocks = units * n_blocks // n_units if in_time else units % n_blocks
    kept = [np.ones(len(y), bool), *(blocks != block for block in range(n_blocks))]
    scores = np.array(
        [decision.score(metric, y[k], predictions[k], None if weights is None else weights[k]) for k in kept]
    )
    score, others = scores[0], scores[1:][~np.isnan(scores[1:])]
    if np.isnan(score) or len(others) < 2:
        return np.nan, np.nan
    margin = float(stdtrit(len(others) - 1, 0.975) * others.std() * (len(others) - 1) ** 0.5)
    if not METRICS[metric].higher_is_better:  # a loss errs by a factor
        factor = np.exp(min(margin / score, 5)) if score else 1.0
        return float(score / factor), float(score * factor)
    if metric not in CLASSIFICATION:
        return float(score - margin), float(min(1, score + margin))
    # A few rows that are all right have no spread, yet prove little: Wilson's interval allows for that.
    doubt = _Z**2 / n_units
    centre, width = (score + doubt / 2) / (1 + doubt), (doubt * (score * (1 - score) + doubt / 4)) ** 0.5 / (1 + doubt)
    return float(max(0, min(score - margin, centre - width))), float(min(1, max(score + margin, centre + width)))
