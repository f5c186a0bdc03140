"""Scorers that are called many times with the same `y`."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring

from soop.inspection.tree_sums import predicts_from_sums
from soop.runtime.arrays import Array, Floats

_USUAL_METRICS: dict[Any, str] = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}


def reads_only_predictions(scoring: Any) -> bool:
    """Names and the results of `make_scorer` do, whereas the user's function may do anything with the model and `X`."""
    if isinstance(scoring, list | tuple | set | dict):
        return all(map(reads_only_predictions, scoring.values() if isinstance(scoring, dict) else scoring))
    if isinstance(scoring, str | None):
        return True
    return type(scoring).__module__.startswith("sklearn.metrics") and repr(scoring).startswith("make_scorer(")


def scorer_on(estimator: Any, scoring: Any, y: Any, weights: Floats | None) -> Callable[[Any], Any]:
    """Return a function from `X` to a score, or to a dict of scores.

    Accuracy and R² skip scikit-learn's checks of `y`, which often take longer than the predictions.
    """
    scorer, metadata = check_scoring(estimator, scoring), {} if weights is None else {"sample_weight": weights}
    metric = _fast_metric(estimator, scoring, np.asarray(y), weights)

    def score(X: Any) -> Any:
        value = None if metric is None else metric(X)
        return scorer(estimator, X, y, **metadata) if value is None else value

    return score


def _fast_metric(estimator: Any, scoring: Any, y: Array, weights: Floats | None) -> Callable[[Any], Any] | None:
    """Return None, or a function that returns None, wherever scikit-learn would convert the input or complain."""
    own_score = getattr(type(estimator), "score", None)
    name = _USUAL_METRICS.get(own_score) if scoring is None else scoring
    if y.ndim != 1 or len(y) < 2:
        return None
    if name == "accuracy" and is_classifier(estimator) and np.ndim(getattr(estimator, "classes_", [[]])[0]) == 0:
        return _accuracy(estimator, y, weights)
    return _r2(estimator, y, weights) if name == "r2" and y.dtype.kind in "fiu" else None


def _accuracy(estimator: Any, y: Array, weights: Floats | None) -> Callable[[Any], Any] | None:
    indices = pd.Index(estimator.classes_).get_indexer(y)
    if indices.min() < 0:
        return None
    if predicts_from_sums(estimator):  # indices are quicker to compare than text
        estimator, y = copy(estimator), indices
        estimator.classes_ = np.arange(len(estimator.classes_))

    def score(X: Any) -> float | None:
        predicted = np.asarray(estimator.predict(X))
        if predicted.shape != y.shape:
            return None
        is_right = predicted == y
        return np.count_nonzero(is_right) / len(y) if weights is None else np.average(is_right, weights=weights)

    return score


def _r2(estimator: Any, y: Array, weights: Floats | None) -> Callable[[Any], Any] | None:
    targets = y.astype(np.float64)
    with np.errstate(all="ignore"):
        variance = np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights)

    def score(X: Any) -> float | None:
        predicted = np.asarray(estimator.predict(X))
        error = np.average((predicted - targets) ** 2, weights=weights) if predicted.shape == y.shape else np.nan
        return 1 - error / variance if np.isfinite(error) else None

    return score if 0 < variance < np.inf else None
