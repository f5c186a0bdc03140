"""Naive Bayes for continuous columns."""

from typing import Any, ClassVar

import numpy as np

from soop.engine.bayes.moments import Moments, class_moments
from soop.estimator.parameters import ARRAY, NONE, Rule, real
from soop.model.bayes.likelihoods import gaussian_scores
from soop.model.linear.matrix import Matrix
from soop.naive_bayes.base import NaiveBayes, logarithm
from soop.runtime.arrays import Bools, Floats, FloatTable, Int32s
from soop.storage.checks import check_floats, check_types, require

_WIDEST_NEIGHBOUR = 1e4  # times a column's own variance
_LEAST_SMOOTHING = 1e-100


class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution per class and column. Missing values are skipped.

    `priors` fixes the class probabilities. `var_smoothing` times the largest variance of any column is added
    to every variance, but a column on a far smaller scale gets less, so that a large one cannot drown it.

    >>> GaussianNB().fit([[0.0], [0.2], [5.0], [5.3]], [0, 0, 1, 1]).predict([[4.0]]).tolist()
    [1]
    """

    _rules: ClassVar[dict[str, Rule]] = {"priors": ARRAY | NONE, "var_smoothing": real(0)}
    _skips_gaps = True

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _measure(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> Moments:
        return class_moments(matrix, labels, weights, n_classes)

    def _derive(self, statistics: Moments) -> None:
        self._statistics, pooled = statistics, statistics.pooled()
        spreads = pooled.variances[0]
        self._is_constant = spreads == 0
        widest = spreads.max() or 1.0
        scales = np.where(self._is_constant, widest, np.minimum(widest, _WIDEST_NEIGHBOUR * spreads))
        self.epsilon_ = self.var_smoothing * widest
        # A class that never had a value in a column takes the distribution of all classes.
        seen = statistics.weights > 0
        self.theta_ = np.where(seen, statistics.means, pooled.means)
        self.var_ = np.where(seen, statistics.variances, spreads) + max(self.var_smoothing, _LEAST_SMOOTHING) * scales
        if self.priors is None:
            self.class_prior_ = self.class_count_ / self.class_count_.sum()
        else:
            self.class_prior_ = self._given_priors(self.priors)
            if not np.isclose(self.class_prior_.sum(), 1):
                raise ValueError("The sum of the priors should be 1.")

    def _score(self, matrix: Matrix) -> FloatTable:
        variances = np.where(self._is_constant, np.inf, self.var_)
        return gaussian_scores(matrix, self.theta_, variances, logarithm(self.class_prior_))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        table = (len(self.classes_), self.n_features_in_)
        check_types(self, _statistics=Moments, _is_constant=Bools)
        check_floats(self, theta_=table, var_=table, class_prior_=self.classes_.shape)
        check_floats(self._statistics, weights=table, means=table, squares=table)
        require(len(self._is_constant) == self.n_features_in_, "_is_constant does not match the columns")
