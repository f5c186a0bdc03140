"""Gaussian naive Bayes."""

from typing import Any

import numpy as np

from soop.engine.bayes.moments import Moments, class_moments
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import (
    ARRAY,
    NONE,
    parameter,
    real,
    with_parameters,
)
from soop.model.bayes.likelihoods import gaussian_scores
from soop.model.linear.matrix import Matrix
from soop.naive_bayes.base import NaiveBayes
from soop.naive_bayes.docstrings import NAIVE_BAYES_ENTRIES
from soop.runtime.arrays import Bools, Floats, FloatTable, Int32s
from soop.storage.checks import check_floats, check_types, require

_MAX_VARIANCE_RATIO = 1e4  # The variance that a column's smoothing is a fraction of, relative to its own.
_MIN_SMOOTHING = 1e-100
_MIN_INDICATOR_VARIANCE = 0.1


@shared_docs(NAIVE_BAYES_ENTRIES)
@with_parameters
class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution for each class and column. Missing values are skipped.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), default=None
        The prior probability of each class. By default, these are the classes' frequencies.
    var_smoothing : float, default=1e-9
        The fraction of the largest variance of any column that is added to all variances.

    Attributes
    ----------
    theta_ : ndarray of shape (n_classes, n_features)
        The mean of each column in each class.
    var_ : ndarray of shape (n_classes, n_features)
        The variance of each column in each class, after smoothing.
    epsilon_ : float
        `var_smoothing` times the largest variance of any column.
    class_prior_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    $class_count_
    $classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The variances differ from scikit-learn's in two cases:

    - A column is smoothed by at most ``1e4 * var_smoothing`` times its own variance, so a column in large units cannot
      drown the others.
    - In a column of zeros and ones, each class has a variance of at least 0.1, times the fraction of the column's
      variance that lies within the classes. Otherwise a rare category that one class happens to lack would outweigh
      all other columns.

    Constant columns are left out of the joint log probability, and all arithmetic is in float64.

    References
    ----------
    - T. F. Chan, G. H. Golub and R. J. LeVeque, "Updating formulae and a pairwise algorithm for computing sample
      variances", 1979.

    Examples
    --------
    >>> from soop.naive_bayes import GaussianNB
    >>> GaussianNB().fit([[0.0], [0.2], [5.0], [5.3]], [0, 0, 1, 1]).predict([[4.0]]).tolist()
    [1]
    """

    priors: Any = parameter(ARRAY | NONE, default=None)
    var_smoothing: float = parameter(real(0), default=1e-9)

    _skips_missing = True

    def _compute_statistics(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> Moments:
        return class_moments(matrix, labels, weights, n_classes)

    def _statistics_so_far(self) -> Moments:
        return self._statistics

    def _estimate(self, statistics: Moments) -> None:
        self._statistics, pooled = statistics, statistics.pooled()
        total_variances = pooled.variances[0]
        self._is_constant = total_variances == 0
        largest = total_variances.max() or 1.0
        self.epsilon_ = self.var_smoothing * largest
        scales = np.where(self._is_constant, largest, np.minimum(largest, _MAX_VARIANCE_RATIO * total_variances))
        # A class that never had a value in a column takes the distribution of all classes.
        is_seen = statistics.weights > 0
        self.theta_ = np.where(is_seen, statistics.means, pooled.means)
        variances = np.where(is_seen, statistics.variances, total_variances)
        self.var_ = np.maximum(variances, _variance_floors(statistics, pooled))
        self.var_ += max(self.var_smoothing, _MIN_SMOOTHING) * scales
        if self.priors is None:
            self.class_prior_ = self.class_count_ / self.class_count_.sum()
        else:
            self.class_prior_ = self._checked_priors(self.priors)
            if not np.isclose(self.class_prior_.sum(), 1):
                raise ValueError("The sum of the priors should be 1.")

    def _joint_log_likelihood(self, matrix: Matrix) -> FloatTable:
        means, variances = self._per_class("theta_", matrix.n_columns), self._per_class("var_", matrix.n_columns)
        if np.count_nonzero(is_ignored := self._ignored_columns(means, variances)):
            variances = np.where(is_ignored, np.inf, variances)
        return gaussian_scores(matrix, means, variances, self._per_class("class_prior_"))

    def _ignored_columns(self, means: FloatTable, variances: FloatTable) -> Bools:
        """Find the columns that were constant, unless an edit has since made the classes differ in them."""
        is_constant = vars(self).get("_is_constant", np.False_)
        if not np.count_nonzero(is_constant):
            return is_constant
        return is_constant & ((means == means[0]) & (variances == variances[0])).all(axis=0)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        shape = (len(self.classes_), self.n_features_in_)
        check_types(self, _statistics=Moments, _is_constant=Bools)
        check_floats(self, theta_=shape, var_=shape, class_prior_=self.classes_.shape)
        check_floats(self._statistics, weights=shape, means=shape, squares=shape)
        require(len(self._is_constant) == self.n_features_in_, "_is_constant does not match the columns")


def _variance_floors(by_class: Moments, pooled: Moments) -> Floats:
    """Return the least variance of each column, which is 0 unless the column holds only zeros and ones.

    With a class's own variance p * (1 - p), a 1 costs it about 1 / (2 * p) nats, where a Bernoulli model charges
    log(1 / p). The floor shrinks as the class explains more of the column, so a true predictor stays decisive.
    """
    # Zeros and ones are recognised from the moments, which also merge across batches: every class has that variance.
    mean, variance = pooled.means[0], pooled.variances[0]
    if not np.count_nonzero(abs(mean * (1 - mean) - variance) < 1e-6 * variance):  # No column comes close.
        return np.zeros(1)
    p = by_class.means.clip(0, 1)
    mismatch = np.abs(by_class.variances - p * (1 - p)) + np.abs(by_class.means - p)
    is_indicator = (mismatch < 1e-9 * pooled.variances).all(axis=0)
    within = by_class.squares.sum(axis=0) / np.where(is_indicator, pooled.squares[0], np.inf)
    return _MIN_INDICATOR_VARIANCE * within
