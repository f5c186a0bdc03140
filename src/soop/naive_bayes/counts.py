"""Naive Bayes on column totals, whose scores are linear in the columns."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from soop.engine.bayes.counts import column_totals
from soop.estimator.inputs import check_finite
from soop.estimator.matrices import as_rows
from soop.estimator.parameters import FLAG, NONE, Rule, real
from soop.model.linear.matrix import DenseMatrix, Matrix, SparseMatrix
from soop.naive_bayes.base import DiscreteNaiveBayes, possible
from soop.runtime.arrays import Floats, FloatTable, Int32s
from soop.storage.checks import check_floats


class _CountingNaiveBayes(DiscreteNaiveBayes):
    feature_log_prob_: FloatTable

    def _measure(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> FloatTable:
        self._require_non_negative(matrix)
        return column_totals(matrix, labels, weights, n_classes)

    def _derive(self, statistics: FloatTable) -> None:
        self._statistics = self.feature_count_ = statistics
        self.class_log_prior_ = self._log_priors()
        with np.errstate(divide="ignore", invalid="ignore"):
            self._weights, self._offsets = self._smooth(self._check_alpha())

    @abstractmethod
    def _smooth(self, alpha: Any) -> tuple[FloatTable, Floats]:
        """Set `feature_log_prob_`. Return the weights and offsets of the scores."""

    def _score(self, matrix: Matrix) -> FloatTable:
        return matrix.scores(self._weights, self._offsets)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        table, line = (len(self.classes_), self.n_features_in_), self.classes_.shape
        check_floats(self, _statistics=table, feature_count_=table, feature_log_prob_=table, _weights=table)
        check_floats(self, class_log_prior_=line, _offsets=line)


def _log_shares(counts: FloatTable) -> FloatTable:
    """Overwrites `counts`."""
    counts *= 1 / counts.sum(axis=1, keepdims=True)
    return np.log(counts, out=counts)


class MultinomialNB(_CountingNaiveBayes):
    """Naive Bayes for counts, such as the words of a text. Sparse input stays sparse.

    `alpha` is added to every count: a number, or one per column. `class_prior` fixes the priors;
    otherwise they are the classes' shares, or equal with `fit_prior=False`.

    >>> MultinomialNB().fit([[3, 0], [0, 2]], ["ham", "spam"]).predict([[0, 5]]).tolist()
    ['spam']
    """

    def _smooth(self, alpha: Any) -> tuple[FloatTable, Floats]:
        self.feature_log_prob_ = _log_shares(self.feature_count_ + alpha)
        return possible(self.feature_log_prob_), self.class_log_prior_


class ComplementNB(_CountingNaiveBayes):
    """`MultinomialNB` estimated from the rows outside each class, which suits imbalanced text.

    `norm` scales each class's weights to sum to 1. As in scikit-learn, the priors do not enter the scores.
    """

    _rules: ClassVar[dict[str, Rule]] = DiscreteNaiveBayes._rules | {"norm": FLAG}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.norm = norm

    def _smooth(self, alpha: Any) -> tuple[FloatTable, Floats]:
        self.feature_all_ = self.feature_count_.sum(axis=0)
        shares = _log_shares(self.feature_all_ - self.feature_count_ + alpha)
        self.feature_log_prob_ = shares / shares.sum(axis=1, keepdims=True) if self.norm else -shares
        offsets = self.class_log_prior_ if len(self.classes_) == 1 else np.zeros(len(self.classes_))
        return possible(self.feature_log_prob_), offsets


class BernoulliNB(_CountingNaiveBayes):
    """Naive Bayes for columns that are present or absent. Other parameters are those of `MultinomialNB`.

    A value above `binarize` is present. With `binarize=None` the input must be 0 and 1 already.
    """

    _rules: ClassVar[dict[str, Rule]] = DiscreteNaiveBayes._rules | {"binarize": real(0) | NONE}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.binarize = binarize

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        matrix = as_rows(self, X, reset=reset, distinct=self.binarize is not None)
        if self.binarize is None:
            return matrix
        if not np.isfinite(matrix.values).all():
            check_finite(self, matrix.values)
        present = matrix.values > self.binarize
        return matrix.with_values(present) if isinstance(matrix, SparseMatrix) else DenseMatrix(present)

    def _measure(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> FloatTable:
        totals = column_totals(matrix, labels, weights, n_classes)
        if self.binarize is None and not 0 <= matrix.values.min(initial=0) <= matrix.values.max(initial=0) <= 1:
            raise ValueError("With binarize=None, every value of X must lie between 0 and 1.")
        return totals

    def _smooth(self, alpha: Any) -> tuple[FloatTable, Floats]:
        rows = self.class_count_[:, None]
        scales = 1 / (rows + 2 * alpha)
        self.feature_log_prob_ = np.log((self.feature_count_ + alpha) * scales)
        absent = possible(np.log((np.maximum(rows - self.feature_count_, 0) + alpha) * scales))
        return possible(self.feature_log_prob_) - absent, self.class_log_prior_ + absent.sum(axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags
