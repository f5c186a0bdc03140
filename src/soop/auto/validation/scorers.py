"""scikit-learn's scorers, applied to predictions that the search already has.

A scorer is called as ``scorer(estimator, X, y)``. Here the estimator is a stand-in that returns stored predictions, so
a blend or a threshold can be scored without predicting again.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring

from soop.runtime.arrays import Array, Floats, FloatTable

_PROBED_ROWS = 1000


class _Rows:
    """The `X` that a scorer gets. It has a length and nothing else."""

    def __init__(self, n_rows: int) -> None:
        self.shape = (n_rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("it reads X, but the search scores stored predictions; use sample_weight for an amount per row")

    __getitem__ = __getattr__ = __array__ = _refuse


class _Stored(BaseEstimator):
    predicted: Array
    was_asked_to_predict = False

    def predict(self, X: Any) -> Array:
        self.was_asked_to_predict = True
        return self.predicted


class _StoredNumbers(RegressorMixin, _Stored):
    pass


class _StoredClasses(ClassifierMixin, _Stored):
    classes_: Array
    probabilities: FloatTable

    def predict_proba(self, X: Any) -> FloatTable:
        return self.probabilities


class Scorer(NamedTuple):
    function: Callable[..., Any]
    labels: Array | None  # the classes, as the scorer expects them; None for regression
    needs_probabilities: bool = False  # it never calls `predict`, so no threshold matters to it

    @classmethod
    def checked(cls, function: Any, name: str, labels: Array | None, y: Array, *, is_weighted: bool) -> "Scorer":
        """Try the scorer on a constant prediction, so that one that cannot score `y` is refused before the search."""
        if labels is not None and all(isinstance(label, str) for label in labels):
            labels = labels.astype(str)  # scikit-learn's checks sort these far faster than objects
        rows = np.arange(0, len(y), 1 + len(y) // _PROBED_ROWS)
        if labels is None:
            rows, constant = np.r_[rows, y.argmin()], np.array([y.mean()])
        else:
            rows, constant = np.r_[rows, np.unique(y, return_index=True)[1]], np.bincount(y) / len(y)
        scorer, predictions = cls(function, labels), np.tile(constant, (len(rows), 1))
        estimator = scorer._stand_in(predictions, predictions.argmax(axis=1))
        try:
            check_scoring(scoring=function)
            scorer._call(estimator, y[rows], np.ones(len(rows)) if is_weighted else None)
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"The metric {name} cannot score this target: {error}") from error
        return scorer._replace(needs_probabilities=labels is not None and not estimator.was_asked_to_predict)

    def score(self, y: Array, predictions: FloatTable, classes: Array, weights: Floats | None) -> float:
        """`classes` are the predicted ones. The score is NaN where it is undefined, as for rows of one class."""
        try:
            return self._call(self._stand_in(predictions, classes), y, weights)
        except ValueError:
            return np.nan

    def _stand_in(self, predictions: FloatTable, classes: Array) -> _Stored:
        if self.labels is None:
            regressor = _StoredNumbers()
            regressor.predicted = predictions[:, 0]
            return regressor
        stored = _StoredClasses()
        stored.classes_, stored.probabilities, stored.predicted = self.labels, predictions, self.labels[classes]
        return stored

    def _call(self, estimator: _Stored, y: Array, weights: Floats | None) -> float:
        metadata = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):  # Most thresholds that are tried leave some score undefined.
            truth = y if self.labels is None else self.labels[y]
            return float(self.function(estimator, _Rows(len(y)), truth, **metadata))
