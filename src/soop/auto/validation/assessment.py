"""The score on the holdout, and its confidence interval by the delete-a-block jackknife."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from soop.auto.validation.metrics import CLASSIFICATION, METRICS, Decision, Weights
from soop.runtime.arrays import Array, FloatTable, Ints

_N_BLOCKS, _N_TIME_BLOCKS = 40, 10
_MAX_CELLS = 2_000_000  # the jackknife scores about this many predictions at most, by using fewer blocks
_Z = 1.96


class Assessment(NamedTuple):
    """The score of a searched model on its holdout.

    A figure that the holdout is too small to give is NaN.

    Attributes
    ----------
    metric : str
        The name of the metric.
    score : float
        The score of the folds' models on the holdout.
    low : float
        The lower end of the score's 95% confidence interval.
    high : float
        The upper end of that interval.
    baseline : float
        The score of the best constant prediction on the same rows.
    n_rows : int
        The number of rows in the holdout.
    """

    metric: str
    score: float = np.nan
    low: float = np.nan
    high: float = np.nan
    baseline: float = np.nan
    n_rows: int = 0


class Holdout(NamedTuple):
    """The rows that took no part in any choice of the search, with their predictions.

    Attributes
    ----------
    X : pandas.DataFrame or ndarray of shape (n_rows, n_features)
        The rows.
    rows : ndarray of shape (n_rows,)
        Their positions in the table that ``fit`` was given.
    y : ndarray of shape (n_rows,)
        The true numbers, or for a classifier the indices into ``classes_``.
    weights : ndarray of shape (n_rows,) or None
        The rows' weights, rescaled.
    predictions : ndarray of shape (n_rows, n_outputs)
        The probability of each class, or one column of numbers.
    model : AutoClassifier or AutoRegressor
        The model that made them. It holds the models of the folds, so it has not learned from these rows.
    """

    X: Any
    rows: Ints
    y: Array
    weights: Weights
    predictions: FloatTable
    model: Any


def confidence_interval(
    metric: str, decision: Decision, y: Array, predictions: FloatTable, weights: Weights, units: Ints, *, in_time: bool
) -> tuple[float, float]:
    """A 95% interval. Whole split units are left out, since errors within a group or a period are correlated."""
    units = np.unique(units, return_inverse=True)[1]
    n_units = int(units.max()) + 1
    n_blocks = min(n_units, _N_TIME_BLOCKS if in_time else _N_BLOCKS, max(8, _MAX_CELLS // predictions.size))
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
    if not METRICS[
        metric
    ].higher_is_better:  # A loss is positive and skewed, so its interval is symmetric in logarithms.
        factor = np.exp(min(margin / score, 5)) if score else 1.0
        return float(score / factor), float(score * factor)
    if metric not in CLASSIFICATION:
        return float(score - margin), float(min(1, score + margin))
    # A few rows that are all correct have no variance, yet prove little. Wilson's interval allows for that.
    z2_over_n = _Z**2 / n_units
    centre = (score + z2_over_n / 2) / (1 + z2_over_n)
    width = (z2_over_n * (score * (1 - score) + z2_over_n / 4)) ** 0.5 / (1 + z2_over_n)
    return float(max(0, min(score - margin, centre - width))), float(min(1, max(score + margin, centre + width)))
