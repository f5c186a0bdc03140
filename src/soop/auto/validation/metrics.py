"""The metrics of the search, the report and the command, and the rule that turns probabilities into classes.

They give scikit-learn's values, without its input checks, which would dominate the thousands of calls in a search.
A classifier is scored on class indices of shape (n_rows,) and probabilities of shape (n_rows, n_classes).
Any other name of a scikit-learn scorer is a metric too, and is scored by scikit-learn.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import convolve1d
from sklearn.metrics import get_scorer, get_scorer_names

from soop.auto.validation.scorers import Scorer
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.storage.checks import require

Weights = Floats | None


class Metric(NamedTuple):
    """`score` takes the targets, the predictions and, if there are any, the rows' weights."""

    title: str
    score: Callable[..., float]
    higher_is_better: bool = True
    needs_probabilities: bool = False
    tunes_threshold: bool = False
    bounds: tuple[float, float] = (0.0, 1.0)
    objective: Callable[..., float] | None = None  # maximised in place of a score that a useless model would win

    def loss(self, score: float) -> float:
        """The score as a number to minimise. An undefined score is the worst."""
        return np.inf if np.isnan(score) else -score if self.higher_is_better else score


def _log_loss(y: Array, probabilities: Array, weights: Weights = None) -> float:
    return np.average(-np.log(np.maximum(probabilities[np.arange(len(y)), y], np.finfo(float).eps)), weights=weights)


def _one_vs_rest(area: Callable[[Floats, Floats], float]) -> Callable[..., float]:
    """An area under a curve: for the second of two classes, or else its mean over the classes that occur.

    `area` takes the weight of the other rows and of the class's own at each distinct probability, in rising order.
    """

    def score(y: Array, probabilities: Array, weights: Weights = None) -> float:
        present = np.flatnonzero(np.bincount(y))
        if len(present) < 2:
            return np.nan
        scored_classes = present[1:] if probabilities.shape[1] == 2 else present
        areas = []
        for code in scored_classes:
            distinct, ranks = np.unique(probabilities[:, code], return_inverse=True)
            areas.append(area(*np.bincount(2 * ranks + (y == code), weights, 2 * len(distinct)).reshape(-1, 2).T))
        return float(np.mean(areas))

    return score


def _roc_area(others: Floats, own: Floats) -> float:
    return (own * (others.cumsum() - others / 2)).sum() / own.sum() / others.sum()


def _precision_recall_area(others: Floats, own: Floats) -> float:
    hits, chosen = own[::-1].cumsum(), (own + others)[::-1].cumsum()
    return (own[::-1] * hits / np.where(chosen > 0, chosen, 1)).sum() / own.sum()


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


def _balanced_accuracy(y: Array, probabilities: Array, weights: Weights = None) -> float:
    support, _, recall, _ = class_scores(y, probabilities.argmax(axis=1), probabilities.shape[1], weights)
    return recall[support > 0].mean()


def _recall_objective(y: Array, probabilities: Array, weights: Weights = None) -> float:
    """Recall cubed times specificity, which is 0 if every row is called positive. Mean recall needs no such guard."""
    if probabilities.shape[1] > 2:
        return _balanced_accuracy(y, probabilities, weights)
    specificity, recall = class_scores(y, probabilities.argmax(axis=1), 2, weights)[2]
    return recall**3 * specificity


def _precision_objective(y: Array, probabilities: Array, weights: Weights = None) -> float:
    """The F-score with beta = 0.5, which one correct row does not win."""
    support, precision, recall, _ = class_scores(y, probabilities.argmax(axis=1), probabilities.shape[1], weights)
    scores = 5 * precision * recall / np.where(recall > 0, precision + 4 * recall, 1)
    return scores[1] if len(scores) == 2 else scores[support > 0].mean()


def _mcc(y: Array, probabilities: Array, weights: Weights = None) -> float:
    predicted, n_classes = probabilities.argmax(axis=1), probabilities.shape[1]
    actual, chosen = ((counts := np.bincount(each, weights, n_classes)) / counts.sum() for each in (y, predicted))
    variances = (1 - actual @ actual) * (1 - chosen @ chosen)
    return (np.average(predicted == y, weights=weights) - actual @ chosen) / variances**0.5 if variances > 0 else 0.0


def _quadratic_kappa(y: Array, probabilities: Array, weights: Weights = None) -> float:
    """The distance between two classes is that of their places among the classes that occur."""
    predicted = probabilities.argmax(axis=1)
    places = (np.bincount(np.r_[y, predicted]) > 0).cumsum()
    actual, chosen, mean = places[y], places[predicted], partial(np.average, weights=weights)
    by_chance = mean((actual - mean(chosen)) ** 2) + mean((chosen - mean(chosen)) ** 2)
    return 1 - mean((actual - chosen) ** 2) / by_chance if np.ptp(np.r_[actual, chosen]) else np.nan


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


def _mape(y: Array, predictions: Array, weights: Weights = None) -> float:
    return np.average(np.abs(y - predictions) / np.maximum(np.abs(y), np.finfo(float).eps), weights=weights)


def _by_scorer(name: str, y: Array, predictions: Array, weights: Weights = None) -> float:
    table = predictions.reshape(len(y), -1)
    labels = np.arange(table.shape[1]) if predictions.ndim == 2 else None
    return Scorer(get_scorer(name), labels).score(y, table, table.argmax(axis=1), weights)


def _loss(title: str, score: Callable[..., float], *, needs_probabilities: bool = False) -> Metric:
    return Metric(title, score, False, needs_probabilities, bounds=(0.0, np.inf))


def _scorer_metric(name: str) -> Metric:
    needs_probabilities = re.search("auc|brier|log_loss|top_k", name) is not None
    tunes_threshold = is_for_classes(name) and not needs_probabilities
    return Metric(name, partial(_by_scorer, name), True, needs_probabilities, tunes_threshold, _UNBOUNDED)


def is_for_classes(name: str) -> bool:
    """Whether a metric, ours or scikit-learn's, scores classes. It is not for `SCORER`, which may score either."""
    return name not in REGRESSION and not re.search("error|deviance|variance", name)


def metric_name(metric: Any) -> str:
    """The key in `METRICS` for the `metric` parameter."""
    return SCORER_ALIASES.get(metric, metric) if isinstance(metric, str) else SCORER


_UNBOUNDED = (-np.inf, np.inf)

# The first metric in each table is the default.
CLASSIFICATION = {
    "log_loss": _loss("log loss", _log_loss, needs_probabilities=True),
    "accuracy": Metric("accuracy", _accuracy, tunes_threshold=True),
    "precision": Metric("precision", _averaged(1), tunes_threshold=True, objective=_precision_objective),
    "recall": Metric("recall", _averaged(2), tunes_threshold=True, objective=_recall_objective),
    "f1": Metric("F1", _averaged(3), tunes_threshold=True),
    "macro_f1": Metric("macro F1", _averaged(3, macro=True), tunes_threshold=True),
    "auc": Metric("AUC", _one_vs_rest(_roc_area), needs_probabilities=True),
    "average_precision": Metric("average precision", _one_vs_rest(_precision_recall_area), needs_probabilities=True),
    "balanced_accuracy": Metric("balanced accuracy", _balanced_accuracy, tunes_threshold=True),
    "mcc": Metric("MCC", _mcc, tunes_threshold=True, bounds=(-1.0, 1.0)),
    "quadratic_kappa": Metric("quadratic kappa", _quadratic_kappa, tunes_threshold=True, bounds=(-1.0, 1.0)),
}
REGRESSION = {
    "rmse": _loss("RMSE", _rmse),
    "mae": _loss("MAE", _mae),
    "r2": Metric("R²", _r2, bounds=(-np.inf, 1.0)),
    "rmsle": _loss("RMSLE", _rmsle),
    "mape": _loss("MAPE", _mape),
}
# scikit-learn's names for those. A loss is reported as it is, and not negated.
SCORER_ALIASES = {
    "neg_log_loss": "log_loss",
    "f1_macro": "macro_f1",
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "matthews_corrcoef": "mcc",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
    "neg_root_mean_squared_log_error": "rmsle",
    "neg_mean_absolute_percentage_error": "mape",
}
SCORER = "scorer"  # the name of a metric that was given as an object, which `Decision` holds
METRICS = {name: _scorer_metric(name) for name in get_scorer_names() if name not in SCORER_ALIASES}
METRICS |= CLASSIFICATION | REGRESSION | {SCORER: _scorer_metric(SCORER)._replace(title="score")}

_LOG_ODDS_STEP, _MIN_LOG_ODDS = 0.2, 5.0
_PRIOR_POWERS = np.linspace(-1, 1, 11)
_STRETCHES = np.linspace(1, 3, 21)


class Decision(NamedTuple):
    """The rule that turns probabilities into classes, which generalises a threshold to any number of classes.

    Attributes
    ----------
    factors : ndarray of shape (n_classes,)
        A row gets the class whose probability times its factor is greatest. A regressor has a single factor of 1.
    positive : int
        Of two classes, the index of the one that precision, recall and F1 refer to.
    gains : ndarray of shape (n_classes, n_classes) or None
        For ordered classes, the gain from each true class (row) and predicted class (column). If it is given, a row
        gets the class with the greatest expected gain, and the factors are not used.
    is_fixed : bool
        Whether the user chose the threshold, so that it is not tuned.
    scorer : Scorer or None
        The metric, if it was given as an object. A model file does not keep it.
    """

    factors: Floats
    positive: int = 1
    gains: FloatTable | None = None
    is_fixed: bool = False
    scorer: Scorer | None = None

    def with_threshold(self, threshold: float) -> "Decision":
        """The rule that predicts the positive one of two classes above this probability."""
        factors = np.where(np.arange(2) == self.positive, 1 - threshold, threshold)
        return self._replace(factors=factors, is_fixed=True)

    def matrix(self) -> FloatTable:
        """The matrix for which ``classes`` is ``(probabilities @ matrix).argmax(axis=1)``."""
        return np.diag(self.factors) if self.gains is None else self.gains

    def classes(self, probabilities: FloatTable) -> Array:
        """The index of each row's class."""
        return self._expected_gains(probabilities).argmax(axis=1)

    def score(self, metric: str, y: Array, predictions: FloatTable, weights: Weights = None) -> float:
        """The named metric, for predictions of shape (n_rows, n_outputs)."""
        if metric != SCORER:
            return self._apply(METRICS[metric].score, metric, y, predictions, weights)
        if self.scorer is None:
            raise ValueError("This model's metric was a scorer object, which a model file does not keep.")
        return self.scorer.score(y, predictions, self.classes(predictions), weights)

    def loss(self, metric: str, y: Array, predictions: FloatTable, weights: Weights = None) -> float:
        """What the search minimises to serve the metric. It is infinite where the metric is undefined."""
        if objective := METRICS[metric].objective:
            return -self._apply(objective, metric, y, predictions, weights)
        return METRICS[metric].loss(self.score(metric, y, predictions, weights))

    def tunes(self, metric: str) -> bool:
        """Whether `tuned` may change this rule."""
        is_indifferent = metric == SCORER and self.scorer is not None and self.scorer.needs_probabilities
        return len(self.factors) > 1 and METRICS[metric].tunes_threshold and not (self.is_fixed or is_indifferent)

    def tuned(self, metric: str, y: Array, probabilities: FloatTable, weights: Weights) -> "Decision":
        """The best decision for the metric. Scores are smoothed over neighbouring thresholds, since one is noisy."""
        if not self.tunes(metric):
            return self
        steps, choices = self._choices(metric, np.average(probabilities, axis=0, weights=weights))
        losses = np.array([each.loss(metric, y, probabilities, weights) for each in choices])
        if not (is_defined := np.isfinite(losses)).any():
            return self
        smoothed = convolve1d(np.where(is_defined, losses, losses[is_defined].max()), [1, 2, 1])
        return choices[np.argmin(smoothed + 1e-9 * np.abs(steps))]  # A tie goes to the smallest change.

    def _choices(self, metric: str, prior: Floats) -> tuple[Floats, list["Decision"]]:
        """The rules to try, in order, and how far each is from the default."""
        if len(prior) == 2:
            step = _LOG_ODDS_STEP * (1 if metric in CLASSIFICATION else 2)  # scikit-learn's scorers are slow.
            n_steps = round(max(_MIN_LOG_ODDS, 2 - np.log(prior.min())) / step)
            steps = step * np.arange(0 if metric == "recall" else -n_steps, n_steps + 1)
            favoured = np.arange(2) == self.positive
            return steps, [self._replace(factors=np.exp(each * favoured)) for each in steps]
        if metric == "quadratic_kappa":
            # Kappa is greatest if the expected class is stretched away from the mean, and then rounded.
            places = np.arange(len(prior), dtype=float)
            stretched = (prior @ places + each * (places - prior @ places) for each in _STRETCHES)
            return _STRETCHES - 1, [self._replace(gains=-((each[:, None] - places) ** 2)) for each in stretched]
        # Favour or penalise the rare classes.
        return _PRIOR_POWERS, [self._replace(factors=np.exp(-power * np.log(prior))) for power in _PRIOR_POWERS]

    def _expected_gains(self, probabilities: FloatTable) -> FloatTable:
        return probabilities * self.factors if self.gains is None else probabilities @ self.gains

    def _apply(
        self, function: Callable[..., float], metric: str, y: Array, predictions: FloatTable, weights: Weights
    ) -> float:
        """Call a function of `METRICS`, for which the second of two classes is the positive one."""
        if not is_for_classes(metric):
            return float(function(y, predictions[:, 0], weights))
        if METRICS[metric].needs_probabilities:
            y, predictions = (y, predictions) if self.positive else (1 - y, predictions[:, ::-1])
        elif self.positive:
            predictions = self._expected_gains(predictions)
        else:  # Swap the predicted classes, not the columns, so that ties break the same way.
            y, predictions = 1 - y, np.eye(2)[1 - self.classes(predictions)]
        return float(function(y, predictions, weights))

    def _check_loaded(self) -> None:
        require(self.gains is None or self.gains.shape == self.factors.shape * 2, "its gains are for other classes")
