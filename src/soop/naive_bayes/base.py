"""What the naive Bayes classifiers share.

Naive Bayes assumes that the columns are independent within each class, so that::

    log P(x, y) = log P(y) + sum_j log P(x_j | y)

Training computes the sufficient statistics of a batch, adds them to those of earlier batches, and estimates the public
attributes from the sum. Prediction reads those attributes, so an edit to one takes effect.
"""

from abc import ABCMeta, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from soop.estimator.base import Estimator
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.matrices import as_rows, checked_scores, naming_bad_values
from soop.estimator.parameters import (
    ARRAY,
    FLAG,
    NONE,
    parameter,
    real,
    with_parameters,
)
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.weights import row_weights
from soop.model.linear.decisions import best_classes, probabilities
from soop.model.linear.matrix import Matrix, for_kernel
from soop.naive_bayes.docstrings import NAIVE_BAYES_ENTRIES
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s
from soop.runtime.memory import require_memory
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_floats, check_types, count_classes

_MIN_ALPHA = 1e-10
_BYTES_PER_CELL = 16  # Each class and column has at least a count and a log probability.
# Stands in for log(0), so that an impossible value which is absent from a row adds 0 rather than NaN.
_LOG_ZERO = -1e5


def quiet_log(values: Any) -> Array:
    """Take the logarithm, without a warning for zeros."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def with_finite_logs(log_probabilities: Array) -> Array:
    """Replace log(0) by a large finite number."""
    if np.isfinite(log_probabilities).all():
        return log_probabilities
    return np.nan_to_num(log_probabilities, nan=_LOG_ZERO, neginf=_LOG_ZERO, posinf=-_LOG_ZERO)


@dataclass(frozen=True)
class SufficientStatistics:
    """All that naive Bayes learns from a batch of rows. Those of two batches are merged with ``+``."""

    class_count: Floats
    statistics: Any

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        return SufficientStatistics(self.class_count + other.class_count, self.statistics + other.statistics)


class NaiveBayes(ClassifierMixin, Estimator, metaclass=ABCMeta):
    _skips_missing: ClassVar[bool] = False
    classes_: Array
    class_count_: Floats

    @abstractmethod
    def _compute_statistics(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> Any:
        """Return the sufficient statistics of these rows, which ``+`` merges with those of other rows."""

    @abstractmethod
    def _statistics_so_far(self) -> Any:
        """Return the sufficient statistics of all earlier batches."""

    @abstractmethod
    def _estimate(self, statistics: Any) -> None:
        """Set the fitted attributes from the sufficient statistics and `class_count_`."""

    @abstractmethod
    def _joint_log_likelihood(self, matrix: Matrix) -> FloatTable:
        """Return log P(x, y), with shape (n_classes, n_samples)."""

    @fitting
    @shared_docs(NAIVE_BAYES_ENTRIES)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to these rows alone. A row of weight 2 counts as two rows.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        self : object
            The fitted estimator.
        """
        matrix = self._matrix(X, reset=True)
        self.classes_, labels = encode_classes(target_array(self, y, matrix.n_rows))
        self._set_statistics(self._summarize(matrix, labels, row_weights(sample_weight, matrix.n_rows)))
        return self

    @fitting
    @shared_docs(NAIVE_BAYES_ENTRIES)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. Up to rounding, the result is that of one `fit` on all batches.

        Parameters
        ----------
        $X
        $y
        classes : array-like of shape (n_classes,), default=None
            Every label that any batch will have. The first call must give it.
        $sample_weight

        Returns
        -------
        self : object
            The fitted estimator.
        """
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
        matrix = self._batch_matrix(X, is_first=is_first)
        summary = self._summarize(
            matrix, self._class_numbers(y, matrix.n_rows), row_weights(sample_weight, matrix.n_rows)
        )
        self._set_statistics(
            summary if is_first else SufficientStatistics(self.class_count_, self._statistics_so_far()) + summary
        )
        return self

    @shared_docs()
    def predict(self, X: Any) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            An element of `classes_` for each row.
        """
        best = best_classes(self._scores(X))
        return self.classes_[best]

    @shared_docs()
    def predict_joint_log_proba(self, X: Any) -> FloatTable:
        """Compute log P(x, y) for each row and class.

        Parameters
        ----------
        $X

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return self._scores(X).T

    @shared_docs()
    def predict_log_proba(self, X: Any) -> FloatTable:
        """Compute the logarithm of `predict_proba`. It is accurate even where the probability rounds to 0.

        Parameters
        ----------
        $X

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return probabilities(self._scores(X), as_logarithms=True)

    @shared_docs()
    def predict_proba(self, X: Any) -> FloatTable:
        """Compute the probability of each class.

        Parameters
        ----------
        $X

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return probabilities(self._scores(X), as_logarithms=False)

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        return as_rows(self, X, reset=reset, sparse=not self._skips_missing, distinct=False)

    def _batch_matrix(self, X: Any, *, is_first: bool) -> Matrix:
        return self._matrix(X, reset=is_first)

    def _class_numbers(self, y: Any, n_rows: int) -> Int32s:
        """Return the position of each label in `classes_`."""
        present, labels = encode_classes(target_array(self, y, n_rows))
        positions = {label: position for position, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in present.tolist() if label not in positions]:
            raise ValueError(f"The target label(s) {unknown} in y do not exist in the initial classes {self.classes_}")
        return np.array([positions[label] for label in present.tolist()], np.int32)[labels]

    def _summarize(self, matrix: Matrix, labels: Int32s, weights: Floats | None) -> SufficientStatistics:
        n_classes = len(self.classes_)
        job = f"naive Bayes for {n_classes:,} classes and {matrix.n_columns:,} columns"
        require_memory(_BYTES_PER_CELL * n_classes * matrix.n_columns, job)
        class_count = np.bincount(labels, weights, n_classes).astype(np.float64)
        weights = for_kernel(np.ones(matrix.n_rows) if weights is None else weights)
        with naming_bad_values(self, matrix, allow_nan=self._skips_missing):
            return SufficientStatistics(
                class_count, self._compute_statistics(matrix, for_kernel(labels, np.int32), weights, n_classes)
            )

    def _set_statistics(self, summary: SufficientStatistics) -> None:
        self.class_count_ = summary.class_count
        self._estimate(summary.statistics)

    def _scores(self, X: Any) -> FloatTable:
        check_fitted(self)
        matrix = self._matrix(X, reset=False)
        require_memory(8 * len(self.classes_) * matrix.n_rows, "a score for each row and class")
        return checked_scores(self, matrix, self._joint_log_likelihood(matrix), allow_nan=self._skips_missing)

    def _per_class(self, name: str, *more_axes: int) -> Array:
        """Return a fitted attribute in float64. Its shape is checked, because the user may have assigned it."""
        values, shape = np.asarray(getattr(self, name), np.float64), (len(self.classes_), *more_axes)
        if values.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, but it has shape {values.shape}.")
        return values

    def _checked_priors(self, given: Any) -> Floats:
        priors = np.array(given, dtype=np.float64)
        if priors.shape != self.classes_.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise ValueError("Priors must be non-negative, finite and not all zero.")
        return priors

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._skips_missing
        tags.input_tags.sparse = not self._skips_missing
        return tags

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file is inconsistent."""
        check_types(self, n_features_in_=int)
        check_floats(self, class_count_=(count_classes(self.classes_),))


@with_parameters
class DiscreteNaiveBayes(NaiveBayes):
    """Naive Bayes whose probabilities are smoothed counts."""

    alpha: Any = parameter(real(0) | ARRAY, default=1.0)
    force_alpha: bool = parameter(FLAG, default=True)
    fit_prior: bool = parameter(FLAG, default=True)
    class_prior: Any = parameter(ARRAY | NONE, default=None)

    def _log_priors(self) -> Floats:
        if self.class_prior is not None:
            return quiet_log(self._checked_priors(self.class_prior))
        counts = self.class_count_ if self.fit_prior else np.ones(len(self.classes_))
        return quiet_log(counts / counts.sum())

    def _check_alpha(self) -> Any:
        alpha = smallest = self.alpha
        if not isinstance(alpha, Real):
            alpha = np.asarray(alpha, dtype=np.float64)
            if alpha.shape != (self.n_features_in_,):
                raise ValueError(
                    "When alpha is an array, it should contains `n_features`. "
                    f"Got {alpha.size} elements instead of {self.n_features_in_}."
                )
            if not (smallest := alpha.min()) >= 0 or alpha.max() == np.inf:
                raise ValueError("All values in alpha must be greater than 0 and finite.")
        if smallest < _MIN_ALPHA and not self.force_alpha:
            warn_caller(
                f"alpha too small will result in numeric errors, setting alpha = {_MIN_ALPHA:.1e}. "
                "Use `force_alpha=True` to keep alpha unchanged."
            )
            return np.maximum(alpha, _MIN_ALPHA)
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
