"""What the naive Bayes classifiers share: measure a batch, merge it into what is known, derive the model."""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.matrices import as_rows, checked_scores, naming_bad_values
from soop.estimator.parameters import ARRAY, FLAG, NONE, Rule, real
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.warning import warn_caller
from soop.estimator.weights import row_weights
from soop.model.linear.decisions import best_classes, probabilities
from soop.model.linear.matrix import Matrix, for_kernel
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s
from soop.runtime.memory import require_memory
from soop.storage.checks import check_floats, check_types, count_classes

_LEAST_ALPHA = 1e-10
_BYTES_PER_CELL = 16  # a count and a log probability, at least
# Stands in for log(0), so that an impossible value which is absent from a row costs 0 rather than NaN.
_IMPOSSIBLE = -1e5


def logarithm(values: Any) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)


def possible(log_probabilities: Array) -> Array:
    if np.isfinite(log_probabilities).all():
        return log_probabilities
    return np.nan_to_num(log_probabilities, nan=_IMPOSSIBLE, neginf=_IMPOSSIBLE, posinf=-_IMPOSSIBLE)


@dataclass(frozen=True)
class Tally:
    """All that naive Bayes learns from some rows."""

    class_count: Floats
    statistics: Any

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.class_count + other.class_count, self.statistics + other.statistics)


class NaiveBayes(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):
    _skips_gaps: ClassVar[bool] = False
    classes_: Array
    class_count_: Floats
    _statistics: Any

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone. A row of weight 2 counts as two."""
        matrix = self._matrix(X, reset=True)
        self.classes_, labels = encode_classes(target_array(self, y, matrix.n_rows))
        self._adopt(self._tally(matrix, labels, row_weights(sample_weight, matrix.n_rows)))
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The first call needs `classes`: every label that will ever come."""
        is_first = not hasattr(self, "classes_")
        if classes is not None:
            classes = encode_classes(target_array(self, classes, len(classes)))[0]
            if is_first:
                self.classes_ = classes
            elif not np.array_equal(classes, self.classes_):
                raise ValueError(
                    f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {self.classes_!r}"
                )
        elif is_first:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        matrix = self._batch(X, is_first=is_first)
        tally = self._tally(matrix, self._class_numbers(y, matrix.n_rows), row_weights(sample_weight, matrix.n_rows))
        self._adopt(tally if is_first else Tally(self.class_count_, self._statistics) + tally)
        return self

    def _class_numbers(self, y: Any, n_rows: int) -> Int32s:
        present, labels = encode_classes(target_array(self, y, n_rows))
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in present.tolist() if label not in places]:
            raise ValueError(f"The target label(s) {unknown} in y do not exist in the initial classes {self.classes_}")
        return np.array([places[label] for label in present.tolist()], np.int32)[labels]

    def _tally(self, matrix: Matrix, labels: Int32s, weights: Floats | None) -> Tally:
        n_classes = len(self.classes_)
        job = f"naive Bayes for {n_classes:,} classes and {matrix.n_columns:,} columns"
        require_memory(_BYTES_PER_CELL * n_classes * matrix.n_columns, job)
        class_count = np.bincount(labels, weights, n_classes).astype(np.float64)
        weights = for_kernel(np.ones(matrix.n_rows) if weights is None else weights)
        with naming_bad_values(self, matrix, allow_nan=self._skips_gaps):
            return Tally(class_count, self._measure(matrix, for_kernel(labels, np.int32), weights, n_classes))

    def _adopt(self, tally: Tally) -> None:
        self.class_count_ = tally.class_count
        self._derive(tally.statistics)

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        return as_rows(self, X, reset=reset, sparse=not self._skips_gaps, distinct=False)

    def _batch(self, X: Any, *, is_first: bool) -> Matrix:
        return self._matrix(X, reset=is_first)

    @abstractmethod
    def _measure(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> Any:
        """Statistics of these rows, which `+` merges with those of other rows."""

    @abstractmethod
    def _derive(self, statistics: Any) -> None:
        """Keep `statistics` as `_statistics`, and set the fitted attributes from them and `class_count_`."""

    @abstractmethod
    def _score(self, matrix: Matrix) -> FloatTable:
        """Joint log likelihoods, one line per class."""

    def _scores(self, X: Any) -> FloatTable:
        check_fitted(self)
        matrix = self._matrix(X, reset=False)
        require_memory(8 * len(self.classes_) * matrix.n_rows, "a score for each row and class")
        return checked_scores(self, matrix, self._score(matrix), allow_nan=self._skips_gaps)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = best_classes(self._scores(X))
        return self.classes_[best]

    def predict_joint_log_proba(self, X: Any) -> FloatTable:
        """log P(x, y) for each row and class."""
        return self._scores(X).T

    def predict_log_proba(self, X: Any) -> FloatTable:
        """The logarithm of `predict_proba`, exact also where that rounds to 0."""
        return probabilities(self._scores(X), as_logarithms=True)

    def predict_proba(self, X: Any) -> FloatTable:
        """The probability of each of `classes_`."""
        return probabilities(self._scores(X), as_logarithms=False)

    def _given_priors(self, given: Any) -> Floats:
        priors = np.array(given, dtype=np.float64)
        if priors.shape != self.classes_.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise ValueError("Priors must be non-negative, finite and not all zero.")
        return priors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._skips_gaps
        tags.input_tags.sparse = not self._skips_gaps
        return tags

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file does not fit together."""
        check_types(self, n_features_in_=int)
        check_floats(self, class_count_=(count_classes(self.classes_),))


class DiscreteNaiveBayes(NaiveBayes):
    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": real(0) | ARRAY,
        "force_alpha": FLAG,
        "fit_prior": FLAG,
        "class_prior": ARRAY | NONE,
    }

    def __init__(
        self, *, alpha: Any = 1.0, force_alpha: bool = True, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _log_priors(self) -> Floats:
        if self.class_prior is not None:
            return logarithm(self._given_priors(self.class_prior))
        counts = self.class_count_ if self.fit_prior else np.ones(len(self.classes_))
        return logarithm(counts / counts.sum())

    def _check_alpha(self) -> Any:
        alpha = least = self.alpha
        if not isinstance(alpha, Real):
            alpha = np.asarray(alpha, dtype=np.float64)
            if alpha.shape != (self.n_features_in_,):
                raise ValueError(
                    "When alpha is an array, it should contains `n_features`. "
                    f"Got {alpha.size} elements instead of {self.n_features_in_}."
                )
            if not (least := alpha.min()) >= 0 or alpha.max() == np.inf:
                raise ValueError("All values in alpha must be greater than 0 and finite.")
        if least < _LEAST_ALPHA and not self.force_alpha:
            warn_caller(
                f"alpha too small will result in numeric errors, setting alpha = {_LEAST_ALPHA:.1e}. "
                "Use `force_alpha=True` to keep alpha unchanged."
            )
            return np.maximum(alpha, _LEAST_ALPHA)
        return alpha

    def _require_non_negative(self, matrix: Matrix) -> None:
        if matrix.values.dtype.kind in "fi" and matrix.values.size:
            lowest = matrix.values.min()
            if lowest < 0 or (np.isnan(lowest) and (matrix.values < 0).any()):
                raise ValueError(f"Negative values in data passed to {type(self).__name__} (input X).")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True
        return tags
