"""Categorical naive Bayes."""

from itertools import pairwise
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from soop.columns.frames import as_known_frame, is_frame
from soop.columns.schema import Schema, learn_schema, needs_schema
from soop.engine.bayes.counts import CategoryCounts, category_counts
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_columns
from soop.estimator.parameters import (
    ARRAY,
    NONE,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.tables import prediction_table
from soop.model.bayes.likelihoods import category_scores
from soop.model.linear.decisions import is_finite
from soop.model.linear.matrix import DenseMatrix, Matrix
from soop.naive_bayes.base import DiscreteNaiveBayes, with_finite_logs
from soop.naive_bayes.docstrings import NAIVE_BAYES_ENTRIES
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.storage.checks import check_floats, check_types


@with_parameters
class _CategoricalParameters(DiscreteNaiveBayes):
    alpha: float = parameter(real(0), default=1.0)
    min_categories: Any = parameter(whole(1) | ARRAY | NONE, default=None)


def _by_column(table: FloatTable, sizes: Ints) -> list[FloatTable]:
    """Return a view of shape (n_classes, n_categories) for each column."""
    by_class = table.T
    return [by_class[:, start:stop] for start, stop in pairwise([0, *sizes.cumsum().tolist()])]


class _StackedTable(NamedTuple):
    """The log probabilities of all columns. `feature_log_prob_` holds views of it, so an edit to their values shows."""

    table: FloatTable
    views: tuple[FloatTable, ...]
    sizes: list[int]

    def is_current(self, model: "CategoricalNB") -> bool:
        """It is not after one of the attributes was replaced, or after a pickle turned the views into copies."""
        return (
            self.views[0].base is self.table
            and len(model.feature_log_prob_) == len(self.views) == model.n_features_in_
            and all(map(is_, model.feature_log_prob_, self.views))
            and np.asarray(model.n_categories_).tolist() == self.sizes
            and len(model.classes_) == self.table.shape[1]
        )


@shared_docs(NAIVE_BAYES_ENTRIES)
class CategoricalNB(_CategoricalParameters):
    """Naive Bayes for categories: integers from 0, or the text and category columns of a data frame.

    Parameters
    ----------
    alpha : float, default=1.0
        The additive (Laplace) smoothing, which is added to every count.
    $force_alpha
    $fit_prior
    $class_prior
    min_categories : int or array-like of shape (n_features,), default=None
        The least number of categories of each column. It makes room for categories that the training rows lack.

    Attributes
    ----------
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each column, the logarithm of each category's smoothed probability in each class.
    category_count_ : list of ndarray of shape (n_classes, n_categories)
        For each column, the total weight of the rows of each class and category.
    n_categories_ : ndarray of shape (n_features,)
        The number of categories of each column.
    $class_log_prior_
    $class_count_
    $classes_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, this class takes text columns, skips missing values and unseen categories, and never lowers
    `n_categories_` in `partial_fit`. ``alpha=0`` gives probabilities of 0 and 1 rather than NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> from soop.naive_bayes import CategoricalNB
    >>> X = pd.DataFrame({"sky": ["clear", "clear", "grey", "grey"]})
    >>> CategoricalNB().fit(X, ["dry", "dry", "wet", "wet"]).predict_proba(X[:1]).round(2).tolist()
    [[0.75, 0.25]]
    """

    _skips_missing = True
    _schema: Schema | None

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        if reset:
            X, self._schema = as_known_frame(X), None
            if is_frame(X) and 0 not in X.shape and needs_schema(X, "from_dtype"):
                check_columns(self, X, reset=True)
                self._schema = learn_schema(X, "from_dtype")
        if self._schema is None:
            return super()._matrix(X, reset=reset)
        return DenseMatrix(prediction_table(self, X, self._schema))

    def _batch_matrix(self, X: Any, *, is_first: bool) -> Matrix:
        X = as_known_frame(X)
        if not is_first and self._schema is not None and is_frame(X):
            check_columns(self, X, reset=False)
            self._schema = self._schema.extended(learn_schema(X, self._schema.is_categorical))
        return self._matrix(X, reset=is_first)

    def _compute_statistics(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> CategoryCounts:
        self._require_non_negative(matrix)
        return category_counts(matrix, labels, weights, n_classes)

    def _statistics_so_far(self) -> CategoryCounts:
        return CategoryCounts(np.asarray(self.n_categories_), self._stacked("category_count_"))

    def _estimate(self, statistics: CategoryCounts) -> None:
        counts = statistics.grown(np.maximum(statistics.sizes, self._min_sizes()))
        self.n_categories_, self.class_log_prior_ = counts.sizes, self._log_priors()
        ends = counts.sizes.cumsum()
        smoothed = counts.table + self._check_alpha()
        with np.errstate(divide="ignore", invalid="ignore"):
            table = np.log(smoothed / np.add.reduceat(smoothed, ends - counts.sizes).repeat(counts.sizes, axis=0))
        self.category_count_ = _by_column(counts.table, counts.sizes)
        self._set_log_prob(table)

    def _set_log_prob(self, table: FloatTable) -> None:
        self.feature_log_prob_ = _by_column(table, self.n_categories_)
        self._cached_table = _StackedTable(table, tuple(self.feature_log_prob_), self.n_categories_.tolist())

    def _stacked(self, name: str) -> FloatTable:
        """Join an attribute's tables into one of shape (sum(n_categories_), n_classes), and check their shapes."""
        tables, n_classes = [np.asarray(table).T for table in getattr(self, name)], len(self.classes_)
        shapes = [(size, n_classes) for size in np.asarray(self.n_categories_).tolist()]
        if [table.shape for table in tables] != shapes or len(shapes) != self.n_features_in_ or min(shapes)[0] < 1:
            raise ValueError(f"{name} must hold a table of shape (n_classes, n_categories_[j]) for each column j.")
        return np.concatenate(tables, dtype=np.float64)

    def _min_sizes(self) -> Ints:
        least = np.array(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind != "i":
            raise ValueError(f"'min_categories' should have integral type. Got {least.dtype} instead.")
        if least.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},) when an array-like is provided. "
                f"Got {least.shape} instead."
            )
        return least

    def _joint_log_likelihood(self, matrix: Matrix) -> FloatTable:
        cached, log_priors = vars(self).get("_cached_table"), self._per_class("class_log_prior_")
        log_prob = cached.table if cached and cached.is_current(self) else self._stacked("feature_log_prob_")
        scores = category_scores(matrix, self.n_categories_, log_prob, log_priors)
        if scores is not None and not is_finite(scores):
            scores = category_scores(matrix, self.n_categories_, with_finite_logs(log_prob), log_priors)
        if scores is None:
            self._require_non_negative(matrix)
            raise ValueError("Input X contains infinity.")
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, n_categories_=Ints, category_count_=list[FloatTable], feature_log_prob_=list[FloatTable])
        check_floats(self, class_log_prior_=self.classes_.shape)
        self._stacked("category_count_")
        self._set_log_prob(self._stacked("feature_log_prob_"))
