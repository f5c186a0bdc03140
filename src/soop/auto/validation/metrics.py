"""What models are ranked by. A classifier is scored on class codes and a column of probabilities per class."""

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
    tunes_threshold: bool = False  # precision or recall alone would push it to one end

    def loss(self, score: float) -> float:
        """Lower is better, and a score that is undefined is worst."""
        return np.inf if np.isnan(score) else -score if self.higher_is_better else score


def _log_loss(y: Array, probabilities: Array, weights: Weights = None) -> float:
    return np.average(-np.log(np.maximum(probabilities[np.arange(len(y)), y], np.finfo(float).eps)), weights=weights)


def _auc(y: Array, probabilities: Array, weights: Weights = None) -> float:
    """The mean, over the classes that occur, of each against the rest."""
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


def _hits_over(share_of_actual: float, *, macro: bool = False) -> Callable[..., float]:
    """Hits over a mix of the actual and the predicted: for the second of two classes, or else the mean over them."""

    def score(y: Array, probabilities: Array, weights: Weights = None) -> float:
        labels, n_classes = probabilities.argmax(axis=1), probabilities.shape[1]
        actual, predicted = np.bincount(y, weights, n_classes), np.bincount(labels, weights, n_classes)
        hits = np.bincount(y, (labels == y) * (1.0 if weights is None else weights), n_classes)
        totals = share_of_actual * actual + (1 - share_of_actual) * predicted
        shares = hits / np.where(totals > 0, totals, 1)
        return shares[actual + predicted > 0].mean() if macro or n_classes > 2 else shares[1]

    return score


def _rmse(y: Array, predictions: Array, weights: Weights = None) -> float:
    errors = y - predictions
    size = np.abs(errors).max() or 1.0  # so that squares neither overflow nor vanish
    return size * np.average((errors / size) ** 2, weights=weights) ** 0.5


def _mae(y: Array, predictions: Array, weights: Weights = None) -> float:
    return np.average(np.abs(y - predictions), weights=weights)


def _r2(y: Array, predictions: Array, weights: Weights = None) -> float:
    if y.min() == y.max():
        return np.nan
    return 1 - (_rmse(y, predictions, weights) / _rmse(y, np.average(y, weights=weights), weights)) ** 2


def _rmsle(y: Array, predictions: Array, weights: Weights = None) -> float:
    return _rmse(np.log1p(y), np.log1p(np.maximum(predictions, 0)), weights)


# The first of each is the default.
CLASSIFICATION = {
    "log_loss": Metric("log loss", _log_loss, higher_is_better=False, needs_probabilities=True),
    "accuracy": Metric("accuracy", _accuracy, tunes_threshold=True),
    "precision": Metric("precision", _hits_over(0.0)),
    "recall": Metric("recall", _hits_over(1.0)),
    "f1": Metric("F1", _hits_over(0.5), tunes_threshold=True),
    "macro_f1": Metric("macro F1", _hits_over(0.5, macro=True), tunes_threshold=True),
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
    """A row gets the class whose probability times its factor is greatest. Regression has one factor, of 1."""

    factors: Floats
    positive: int = 1  # of two classes

    def classes(self, probabilities: FloatTable) -> Array:
        return (probabilities * self.factors).argmax(axis=1)

    def score(self, metric: str, y: Array, predictions: FloatTable, weights: Weights = None) -> float:
        if metric in REGRESSION:
            return float(METRICS[metric].score(y, predictions[:, 0], weights))
        if not METRICS[metric].needs_probabilities:
            predictions = predictions * self.factors
            if self.positive == 0:  # from the classes, so that ties fall the same way
                y, predictions = 1 - y, np.eye(2)[1 - predictions.argmax(axis=1)]
        return float(METRICS[metric].score(y, predictions, weights))

    def tuned(self, metric: str, y: Array, probabilities: FloatTable, weights: Weights) -> "Decision":
        """The best stretch of thresholds, since the best single one is mostly luck. Ties keep the plain choice."""
        if not METRICS[metric].tunes_threshold:
            return self
        if len(self.factors) == 2:
            steps, direction = _LOG_ODDS, np.array([0.0, 1.0])
        else:  # towards or away from the rare classes
            steps, direction = _PRIOR_POWERS, -np.log(probabilities.mean(axis=0))
        choices = [self._replace(factors=np.exp(step * direction)) for step in steps]
        scores = convolve1d([each.score(metric, y, probabilities, weights) for each in choices], [1, 2, 1])
        return choices[np.argmax(scores - 1e-9 * np.abs(steps))]
