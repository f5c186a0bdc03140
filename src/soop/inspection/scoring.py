"""Scores from the sums of trees, without asking the trees again."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from soop.runtime.arrays import Floats, FloatTable


def reads_only_predictions(scoring: Any) -> bool:
    """Names and the results of `make_scorer` do. A function of the user's may do anything with the model and `X`."""
    if isinstance(scoring, list | tuple | set | dict):
        return all(map(reads_only_predictions, scoring.values() if isinstance(scoring, dict) else scoring))
    if isinstance(scoring, str | None):
        return True
    return type(scoring).__module__.startswith("sklearn.metrics") and repr(scoring).startswith("make_scorer(")


def scorer_on(estimator: Any, scoring: Any, y: Any, weights: Floats | None) -> Callable[[Any], Any]:
    """From `X` to a score, or to a dict of scores."""
    scorer, metadata = check_scoring(estimator, scoring), {} if weights is None else {"sample_weight": weights}
    return lambda X: scorer(estimator, X, y, **metadata)


def sums_scorer(reader: Any, scoring: Any, y: Any, weights: Floats | None) -> Callable[[FloatTable], Any]:
    """Accuracy and R² skip scikit-learn's checks of `y`, which would take longer than everything else."""
    labels, usual = np.asarray(y), "accuracy" if is_classifier(reader) else "r2"
    if labels.ndim != 1 or scoring not in (None, usual) or getattr(reader, "n_outputs_", 1) > 1:
        return scorer_on(reader, scoring, y, weights)
    if is_classifier(reader):
        numbers, numbered = pd.Index(reader.classes_).get_indexer(labels), copy(reader)
        numbered.classes_ = np.arange(len(reader.classes_))
        if numbers.min() >= 0:
            return lambda sums: _share(numbered.predict(sums) == numbers, weights)
    elif labels.dtype.kind in "fiu" and np.isfinite(labels).all():
        targets = labels.astype(np.float64)
        if variance := np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights):
            return lambda sums: 1 - np.average((reader.predict(sums) - targets) ** 2, weights=weights) / variance
    return scorer_on(reader, scoring, y, weights)


def _share(is_right: Any, weights: Floats | None) -> float:
    return np.count_nonzero(is_right) / len(is_right) if weights is None else np.average(is_right, weights=weights)
