"""The score of a searched model, with what it is a score of and what it is set against."""

from typing import Any, NamedTuple

import numpy as np

from soop.auto.validation.metrics import METRICS, Weights
from soop.runtime.arrays import Array, FloatTable, Ints

RANDOM_SCOPE = "for rows like those in the table"
# A model's file keeps the scopes, and a refit reads from these parts of them how the rows were split.
NEW_SCOPE, SEEN_SCOPE, WITHIN_SCOPE, UNNAMED_TIME = "for new", "for values of", "within the range of", "a later time"
CV_SCOPE = "for rows like those that cv holds out"


class Baseline(NamedTuple):
    """A forecast that needs no model, with its score.

    Attributes
    ----------
    name : str
        What it predicts, such as "the last known value".
    score : float
        Its score on the same rows as the model's.
    """

    name: str
    score: float


class Period(NamedTuple):
    """A forward window of a split by time, predicted by models that learned only from earlier rows.

    Attributes
    ----------
    start, end : str
        Its first and its last time.
    n_rows : int
        The number of its rows.
    score : float
        The model's score on them.
    baseline : float
        The score of a constant.
    naive : tuple of Baseline
        The scores of the naive forecasts.
    is_holdout : bool
        Whether it is a part of the holdout. The earlier windows guided the search, so they are a little optimistic.
    """

    start: str
    end: str
    n_rows: int
    score: float
    baseline: float
    naive: tuple[Baseline, ...]
    is_holdout: bool


class Assessment(NamedTuple):
    """The score of a searched model on its holdout.

    A figure that the holdout is too small to give is NaN.

    Attributes
    ----------
    metric : str
        The name of the metric.
    score : float
        The score on the holdout, of the chosen blend as it was before it learned from those rows.
    low : float
        The lower end of the score's 95% interval.
    high : float
        The upper end of that interval.
    baseline : float
        The score of the best constant prediction on the same rows.
    n_rows : int
        The number of rows in the holdout.
    scope : str
        What it is a score of, such as "for new values of 'patient'".
    alternatives : tuple of Assessment
        The scores of other scopes: for known entities or times, or without the columns that may leak the target.
    naive : tuple of Baseline
        In a split by time, the scores of the last known value and of the same season before.
    periods : tuple of Period
        In a split by time, the score of each forward window, from the earliest to the latest.
    """

    metric: str
    score: float = np.nan
    low: float = np.nan
    high: float = np.nan
    baseline: float = np.nan
    n_rows: int = 0
    scope: str = RANDOM_SCOPE
    alternatives: tuple[Any, ...] = ()
    naive: tuple[Baseline, ...] = ()
    periods: tuple[Period, ...] = ()

    def best_baseline(self) -> Baseline:
        """The constant or the naive forecast, whichever is hardest to beat."""
        baselines = (Baseline("a constant", self.baseline), *self.naive)
        return min(baselines, key=lambda each: METRICS[self.metric].loss(each.score))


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
        The model that made them. It has not learned from these rows.
    """

    X: Any
    rows: Ints
    y: Array
    weights: Weights
    predictions: FloatTable
    model: Any
