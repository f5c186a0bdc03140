"""Naive Bayes for columns of categories."""

from typing import Any, ClassVar

import numpy as np

from soop.columns.frames import as_known_frame, is_frame
from soop.columns.schema import Schema, learn_schema, needs_schema
from soop.engine.bayes.counts import CategoryCounts, category_counts
from soop.estimator.inputs import check_columns
from soop.estimator.parameters import ARRAY, NONE, Rule, real, whole
from soop.estimator.tables import prediction_table
from soop.model.bayes.likelihoods import category_scores
from soop.model.linear.matrix import DenseMatrix, Matrix
from soop.naive_bayes.base import DiscreteNaiveBayes, possible
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.storage.checks import check_floats, check_types, require


class CategoricalNB(DiscreteNaiveBayes):
    """Naive Bayes for categories: codes from 0, or the text and category columns of a data frame.

    Missing values are skipped, and so is a category beyond those of the fit. `min_categories`, a number or
    one per column, makes room for codes that have not come yet. Other parameters are those of `MultinomialNB`.
    """

    _rules: ClassVar[dict[str, Rule]] = DiscreteNaiveBayes._rules | {
        "alpha": real(0),
        "min_categories": whole(1) | ARRAY | NONE,
    }
    _skips_gaps = True
    _schema: Schema | None

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        super().__init__(alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior)
        self.min_categories = min_categories

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        if reset:
            X, self._schema = as_known_frame(X), None
            if is_frame(X) and 0 not in X.shape and needs_schema(X, "from_dtype"):
                check_columns(self, X, reset=True)
                self._schema = learn_schema(X, "from_dtype")
        if self._schema is None:
            return super()._matrix(X, reset=reset)
        return DenseMatrix(prediction_table(self, X, self._schema))

    def _batch(self, X: Any, *, is_first: bool) -> Matrix:
        X = as_known_frame(X)
        if not is_first and self._schema is not None and is_frame(X):
            check_columns(self, X, reset=False)
            self._schema = self._schema.extended(learn_schema(X, self._schema.is_categorical))
        return self._matrix(X, reset=is_first)

    def _measure(self, matrix: Matrix, labels: Int32s, weights: Floats, n_classes: int) -> CategoryCounts:
        self._require_non_negative(matrix)
        return category_counts(matrix, labels, weights, n_classes)

    def _derive(self, statistics: CategoryCounts) -> None:
        self._statistics = counts = statistics.grown(np.maximum(statistics.sizes, self._least_sizes()))
        self.n_categories_, self.class_log_prior_ = counts.sizes, self._log_priors()
        ends = counts.sizes.cumsum()
        smoothed = counts.table + self._check_alpha()
        with np.errstate(divide="ignore", invalid="ignore"):
            table = np.log(smoothed / np.add.reduceat(smoothed, ends - counts.sizes).repeat(counts.sizes, axis=0))
        columns = [slice(*pair) for pair in zip((ends - counts.sizes).tolist(), ends.tolist(), strict=True)]
        self.category_count_ = [counts.table[column].T for column in columns]
        self.feature_log_prob_ = [table[column].T for column in columns]
        self._table = possible(table)

    def _least_sizes(self) -> Ints:
        least = np.array(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind != "i":
            raise ValueError(f"'min_categories' should have integral type. Got {least.dtype} instead.")
        if least.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},) when an array-like is provided. "
                f"Got {least.shape} instead."
            )
        return least

    def _score(self, matrix: Matrix) -> FloatTable:
        scores = category_scores(matrix, self.n_categories_, self._table, self.class_log_prior_)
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
        check_types(self, _statistics=CategoryCounts, n_categories_=Ints)
        sizes = self.n_categories_
        is_sound = len(sizes) == self.n_features_in_ and np.array_equal(sizes, self._statistics.sizes)
        require(is_sound and sizes.min() > 0, "n_categories_ does not match the columns")
        table = (sum(sizes.tolist()), len(self.classes_))
        check_floats(self, _table=table, class_log_prior_=self.classes_.shape)
        check_floats(self._statistics, table=table)
