"""The metrics of the search, the report and the command, and the rule that turns probabilities into classes.

They give scikit-learn's values, without its input checks, which would dominate the thousands of calls in a search.
A classifier is scored on class indices of shape (n_rows,) and probabilities of shape (n_rows, n_classes).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d

from soop.runtime.arrays import Array, Floats, FloatTable

Weights = Floats | None


class Metric(NamedTuple):
    """`score` takes the targets, the predictions and, if there are any, the rows' weights."""

    title: str
    score: Callable[..., float]
    higher_is_better: bool = True
    needs_probabilities: bool = False
    tunes_threshold: bool = False  # not for precision or recall, which would push the threshold to 0 or 1

    def loss(self, score: float) -> float:
        """The score as a number to minimise. An undefined score is the worst."""
        return np.inf if np.isnan(score) else -score if self.higher_is_better else score


def _log_loss(y: Array, probabilities: Array, weights: Weights = None) -> float:
    return np.average(-np.log(np.maximum(probabilities[np.arange(len(y)), y], np.finfo(float).eps)), weights=weights)


def _auc(y: Array, probabilities: Array, weights: Weights = None) -> float:
    """The one-vs-rest AUC, averaged over the classes that occur."""
    present = np.flatnonzero(np.bincount(y))
    if len(present) < 2:
        return np.nan
    areas = []
    for code in present[1:] if probabilities.shape[1] == 2 else present:
        distinct, ranks = np.unique(probabilities[:, code], return_inverse=True)
        others, own = np.bincount(2 * ranks + (y == code), weights, 2 * len(distinct)).reshape(-1, 2).T
        areas.append((own * (others.cumsum() - others / 2)).sum() / own.sum() / others.sum())
    return float(np.mean(areas))


def _accuracy(y: Array, probabilities: Array, weights: Weights = None) -> float:
    return np.average(probabilities.argmax(axis=1) == y, weights=weights)


def class_scores(y: Array, predicted: Array, n_classes: int, weights: Weights = None) -> tuple[Floats, ...]:
    """The support, precision, recall and F1 of each class. A score with no rows to be measured on is 0."""
    actual, chosen = np.bincount(y, weights, n_classes), np.bincount(predicted, weights, n_classes)
    hits = np.bincount(y, (predicted == y) * (1.0 if weights is None else weights), n_classes)
    return actual, *(hits / np.where(total > 0, total, 1) for total in (chosen, actual, 0.5 * actual + 0.5 * chosen))


def _averaged(index: int, *, macro: bool = False) -> Callable[..., float]:
    """One of the `class_scores`: for the second of two classes, or else its mean over the classes that occur."""

    def score(y: Array, probabilities: Array, weights: Weights = None) -> float:
        predicted, n_classes = probabilities.argmax(axis=1), probabilities.shape[1]
        scores = class_scores(y, predicted, n_classes, weights)
        if n_classes == 2 and not macro:
            return scores[index][1]
        return scores[index][scores[0] + np.bincount(predicted, weights, n_classes) > 0].mean()

    return score


def _rmse(y: Array, predictions: Array, weights: Weights = None) -> float:
    errors = y - predictions
    size = np.abs(errors).max() or 1.0  # Scaling keeps the squares from overflowing or underflowing.
    return size * np.average((errors / size) ** 2, weights=weights) ** 0.5


def _mae(y: Array, predictions: Array, weights: Weights = None) -> float:
    return np.average(np.abs(y - predictions), weights=weights)


def _r2(y: Array, predictions: Array, weights: Weights = None) -> float:
    if y.min() == y.max():
        return np.nan
    return 1 - (_rmse(y, predictions, weights) / _rmse(y, np.average(y, weights=weights), weights)) ** 2


def _rmsle(y: Array, predictions: Array, weights: Weights = None) -> float:
    return _rmse(np.log1p(y), np.log1p(np.maximum(predictions, 0)), weights)


# The first metric in each table is the default.
CLASSIFICATION = {
    "log_loss": Metric("log loss", _log_loss, higher_is_better=False, needs_probabilities=True),
    "accuracy": Metric("accuracy", _accuracy, tunes_threshold=True),
    "precision": Metric("precision", _averaged(1)),
    "recall": Metric("recall", _averaged(2)),
    "f1": Metric("F1", _averaged(3), tunes_threshold=True),
    "macro_f1": Metric("macro F1", _averaged(3, macro=True), tunes_threshold=True),
    "auc": Metric("AUC", _auc, needs_probabilities=True),
}
REGRESSION = {
    "rmse": Metric("RMSE", _rmse, higher_is_better=False),
    "mae": Metric("MAE", _mae, higher_is_better=False),
    "r2": Metric("R²", _r2),
    "rmsle": Metric("RMSLE", _rmsle, higher_is_better=False),
}
METRICS = CLASSIFICATION | REGRESSION

_LOG_ODDS = np.linspace(-5, 5, 51)
_PRIOR_POWERS = np.linspace(-1, 1, 11)


class Decision(NamedTuple):
    """The rule that turns probabilities into classes, which generalises a threshold to any number of classes.

    Attributes
    ----------
    factors : ndarray of shape (n_classes,)
        A row gets the class whose probability times its factor is greatest. A regressor has a single factor of 1.
    positive : int
        Of two classes, the index of the one that precision, recall and F1 refer to.
    """

    factors: Floats
    positive: int = 1

    def classes(self, probabilities: FloatTable) -> Array:
        """The index of each row's class."""
        return (probabilities * self.factors).argmax(axis=1)

    def score(self, metric: str, y: Array, predictions: FloatTable, weights: Weights = None) -> float:
        """The named metric, for predictions of shape (n_rows, n_outputs)."""
        if metric in REGRESSION:
            return float(METRICS[metric].score(y, predictions[:, 0], weights))
        if not METRICS[metric].needs_probabilities:
            predictions = predictions * self.factors
            if self.positive == 0:  # Swap the predicted classes, not the columns, so that ties break the same way.
                y, predictions = 1 - y, np.eye(2)[1 - predictions.argmax(axis=1)]
        return float(METRICS[metric].score(y, predictions, weights))

    def tuned(self, metric: str, y: Array, probabilities: FloatTable, weights: Weights) -> "Decision":
        """The best decision for the metric. Scores are smoothed over neighbouring thresholds, since one is noisy."""
        if not METRICS[metric].tunes_threshold:
            return self
        if len(self.factors) == 2:
            steps, direction = _LOG_ODDS, np.array([0.0, 1.0])
        else:  # Favour or penalise the rare classes.
            steps, direction = _PRIOR_POWERS, -np.log(probabilities.mean(axis=0))
        choices = [self._replace(factors=np.exp(step * direction)) for step in steps]
        scores = convolve1d([each.score(metric, y, probabilities, weights) for each in choices], [1, 2, 1])
        return choices[np.argmax(scores - 1e-9 * np.abs(steps))]  # A tie goes to the smallest change.
