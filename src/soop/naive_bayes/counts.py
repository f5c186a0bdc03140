"""Multinomial, complement and Bernoulli naive Bayes. They learn from column totals, and their scores are linear."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from soop.engine.bayes.counts import column_totals
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_finite
from soop.estimator.matrices import as_rows
from soop.estimator.parameters import (
    FLAG,
    NONE,
    parameter,
    real,
    with_parameters,
)
from soop.model.linear.decisions import is_finite
from soop.model.linear.matrix import DenseMatrix, Matrix, SparseMatrix
from soop.naive_bayes.base import DiscreteNaiveBayes, quiet_log, with_finite_logs
from soop.naive_bayes.docstrings import NAIVE_BAYES_ENTRIES
from soop.runtime.arrays import Floats, FloatTable, Int32s
from soop.storage.checks import check_floats


class _CountingNaiveBayes(DiscreteNaiveBayes):
    @abstractmethod
    def _smoothed_log_prob(self, alpha: Any) -> FloatTable:
        """Compute `feature_log_prob_` from `feature_count_`."""

    def _compute_statistics(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> FloatTable:
        self._require_non_negative(matrix)
        return column_totals(matrix, labels, weights, n_classes)

    def _statistics_so_far(self) -> FloatTable:
        return self._per_class("feature_count_", self.n_features_in_)

    def _estimate(self, statistics: FloatTable) -> None:
        self.feature_count_, self.class_log_prior_ = statistics, self._log_priors()
        with np.errstate(divide="ignore", invalid="ignore"):
            self.feature_log_prob_ = self._smoothed_log_prob(self._check_alpha())

    def _intercepts(self) -> Floats:
        return self._per_class("class_log_prior_")

    def _joint_log_likelihood(self, matrix: Matrix) -> FloatTable:
        log_prob = self._per_class("feature_log_prob_", matrix.n_columns)
        scores = matrix.scores(log_prob, self._intercepts())
        # A log(0) is looked for only once it shows, since the table can be far larger than the scores.
        return scores if is_finite(scores) else matrix.scores(with_finite_logs(log_prob), self._intercepts())

    def _check_loaded(self) -> None:
        super()._check_loaded()
        shape = (len(self.classes_), self.n_features_in_)
        check_floats(self, feature_count_=shape, feature_log_prob_=shape, class_log_prior_=self.classes_.shape)


def _log_frequencies(counts: FloatTable) -> FloatTable:
    """Overwrite each row of `counts` with the logarithms of its relative frequencies."""
    counts *= 1 / counts.sum(axis=1, keepdims=True)
    return np.log(counts, out=counts)


@shared_docs(NAIVE_BAYES_ENTRIES)
class MultinomialNB(_CountingNaiveBayes):
    """Naive Bayes for counts, such as those of the words of a text. Sparse input stays sparse.

    Parameters
    ----------
    $alpha
    $force_alpha
    $fit_prior
    $class_prior

    Attributes
    ----------
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The logarithm of each column's smoothed relative frequency in each class.
    $feature_count_
    $class_log_prior_
    $class_count_
    $classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    ``alpha=0`` gives probabilities of 0 and 1 where scikit-learn gives NaN.

    References
    ----------
    - A. McCallum and K. Nigam, "A comparison of event models for naive Bayes text classification", 1998.

    Examples
    --------
    >>> from soop.naive_bayes import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [0, 2]], ["ham", "spam"]).predict([[0, 5]]).tolist()
    ['spam']
    """

    def _smoothed_log_prob(self, alpha: Any) -> FloatTable:
        return _log_frequencies(self.feature_count_ + alpha)


@shared_docs(NAIVE_BAYES_ENTRIES)
@with_parameters
class ComplementNB(_CountingNaiveBayes):
    """Multinomial naive Bayes that is estimated from the rows outside each class, which suits imbalanced text.

    Parameters
    ----------
    $alpha
    $force_alpha
    $fit_prior
    $class_prior
    norm : bool, default=False
        Whether to scale the weights of each class so that they sum to 1.

    Attributes
    ----------
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: minus the logarithm of each column's smoothed relative frequency outside each class.
    feature_all_ : ndarray of shape (n_features,)
        The weighted sum of each column over all rows.
    $feature_count_
    $class_log_prior_
    $class_count_
    $classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    As in scikit-learn, the priors enter the scores only if there is a single class. ``alpha=0`` gives probabilities of
    0 and 1 where scikit-learn gives NaN.

    References
    ----------
    - J. Rennie, L. Shih, J. Teevan and D. Karger, "Tackling the poor assumptions of naive Bayes text classifiers",
      ICML 2003.

    Examples
    --------
    >>> from soop.naive_bayes import ComplementNB
    >>> ComplementNB().fit([[3, 0], [4, 1], [0, 2]], ["ham", "ham", "spam"]).predict([[0, 5]]).tolist()
    ['spam']
    """

    norm: bool = parameter(FLAG, default=False)

    def _smoothed_log_prob(self, alpha: Any) -> FloatTable:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        outside = _log_frequencies(self.feature_all_ - self.feature_count_ + alpha)
        return outside / outside.sum(axis=1, keepdims=True) if self.norm else -outside

    def _intercepts(self) -> Floats:
        return super()._intercepts() if len(self.classes_) == 1 else np.zeros(len(self.classes_))


class _LogOdds(NamedTuple):
    """Bernoulli likelihoods as a linear model."""

    source: bytes  # The `feature_log_prob_` that they come from, to notice an edit.
    weights: FloatTable
    all_absent: Floats  # The log likelihood of a row of zeros.

    def comes_from(self, log_prob: FloatTable) -> bool:
        """`startswith` compares with the array's memory directly, several times faster than `array_equal` does."""
        return log_prob.shape == self.weights.shape and self.source.startswith(np.ascontiguousarray(log_prob).data)


def log_odds(log_prob: FloatTable) -> _LogOdds:
    absent = with_finite_logs(quiet_log(-np.expm1(np.minimum(log_prob, 0))))
    return _LogOdds(log_prob.tobytes(), with_finite_logs(log_prob) - absent, absent.sum(axis=1))


@shared_docs(NAIVE_BAYES_ENTRIES)
@with_parameters
class BernoulliNB(_CountingNaiveBayes):
    """Naive Bayes for features that are present or absent. Sparse input stays sparse.

    Parameters
    ----------
    $alpha
    $force_alpha
    binarize : float or None, default=0.0
        A value above this threshold counts as present. With None, the input must already lie between 0 and 1.
    $fit_prior
    $class_prior

    Attributes
    ----------
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The logarithm of the smoothed probability that each feature is present in each class.
    $feature_count_
    $class_log_prior_
    $class_count_
    $classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Where scikit-learn gives NaN, ``alpha=0`` gives probabilities of 0 and 1, and ``binarize=None`` refuses values
    outside 0 to 1 in `fit`.

    References
    ----------
    - A. McCallum and K. Nigam, "A comparison of event models for naive Bayes text classification", 1998.

    Examples
    --------
    >>> from soop.naive_bayes import BernoulliNB
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"]).predict([[0, 3]]).tolist()
    ['spam']
    """

    binarize: float | None = parameter(real(0) | NONE, default=0.0)

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        matrix = as_rows(self, X, reset=reset, distinct=self.binarize is not None)
        if self.binarize is None:
            return matrix
        if not np.isfinite(matrix.values).all():
            check_finite(self, matrix.values)
        present = matrix.values > self.binarize
        return matrix.with_values(present) if isinstance(matrix, SparseMatrix) else DenseMatrix(present)

    def _compute_statistics(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> FloatTable:
        totals = column_totals(matrix, labels, weights, n_classes)
        if self.binarize is None and not 0 <= matrix.values.min(initial=0) <= matrix.values.max(initial=0) <= 1:
            raise ValueError("With binarize=None, every value of X must lie between 0 and 1.")
        return totals

    def _smoothed_log_prob(self, alpha: Any) -> FloatTable:
        log_prob = np.log((self.feature_count_ + alpha) / (self.class_count_[:, None] + 2 * alpha), order="C")
        self._cached_log_odds = log_odds(log_prob)
        return log_prob

    def _joint_log_likelihood(self, matrix: Matrix) -> FloatTable:
        log_prob, odds = self._per_class("feature_log_prob_", matrix.n_columns), vars(self).get("_cached_log_odds")
        if odds is None or not odds.comes_from(log_prob):
            odds = log_odds(log_prob)
        return matrix.scores(odds.weights, self._intercepts() + odds.all_absent)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._cached_log_odds = log_odds(self.feature_log_prob_)
