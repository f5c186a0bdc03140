"""What models are ranked by. A classifier is scored on class codes and a column of probabilities per class."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from soop.runtime.arrays import Array


class Metric(NamedTuple):
    title: str
    score: Callable[[Array, Array], float]
    higher_is_better: bool = True
    needs_probabilities: bool = False

    def loss(self, score: float) -> float:
        """Lower is better, and a score that is undefined is worst."""
        return np.inf if np.isnan(score) else -score if self.higher_is_better else score


def _log_loss(y: Array, probabilities: Array) -> float:
    return -np.log(np.maximum(probabilities[np.arange(len(y)), y], np.finfo(float).eps)).mean()


def _auc(y: Array, probabilities: Array) -> float:
    """The mean, over the classes that occur, of each against the rest."""
    present = np.unique(y)
    if len(present) < 2:
        return np.nan
    judged = present[1:] if probabilities.shape[1] == 2 else present
    return float(np.mean([metrics.roc_auc_score(y == code, probabilities[:, code]) for code in judged]))


def _of_labels(score: Callable[..., float], *, macro: bool = False) -> Callable[[Array, Array], float]:
    """For the second of two classes, or else the mean over the classes."""

    def scored(y: Array, probabilities: Array) -> float:
        labels = None if macro or probabilities.shape[1] > 2 else [1]
        return score(y, probabilities.argmax(axis=1), labels=labels, average="macro", zero_division=0)

    return scored


def _rmsle(y: Array, predictions: Array) -> float:
    if y.min() < 0:
        raise ValueError("RMSLE needs a target that is never negative")
    return metrics.root_mean_squared_log_error(y, np.maximum(predictions, 0))


# The first of each is the default.
CLASSIFICATION = {
    "log_loss": Metric("log loss", _log_loss, higher_is_better=False, needs_probabilities=True),
    "accuracy": Metric("accuracy", lambda y, probabilities: np.mean(probabilities.argmax(axis=1) == y)),
    "precision": Metric("precision", _of_labels(metrics.precision_score)),
    "recall": Metric("recall", _of_labels(metrics.recall_score)),
    "f1": Metric("F1", _of_labels(metrics.f1_score)),
    "macro_f1": Metric("macro F1", _of_labels(metrics.f1_score, macro=True)),
    "auc": Metric("AUC", _auc, needs_probabilities=True),
}
REGRESSION = {
    "rmse": Metric("RMSE", metrics.root_mean_squared_error, higher_is_better=False),
    "mae": Metric("MAE", metrics.mean_absolute_error, higher_is_better=False),
    "r2": Metric("R²", lambda y, predictions: metrics.r2_score(y, predictions) if len(y) > 1 else np.nan),
    "rmsle": Metric("RMSLE", _rmsle, higher_is_better=False),
}
METRICS = CLASSIFICATION | REGRESSION
