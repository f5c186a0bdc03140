"""What the linear estimators share, linear SVMs included: prediction from `coef_` and `intercept_`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight

from soop.engine.linear.solve import Solution
from soop.estimator.inputs import check_finite, check_fitted
from soop.estimator.matrices import as_rows, linear_scores
from soop.estimator.parameters import DICT, NONE, one_of
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.warning import warn_caller
from soop.model.linear.decisions import best_classes
from soop.model.linear.matrix import Matrix, SparseMatrix
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s
from soop.storage.checks import check_types, count_classes, require

CLASS_WEIGHT = DICT | one_of("balanced") | NONE

# Programs filter scikit-learn's warnings by their first words.
_FAILURES = {
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {count} iterations.",
    **dict.fromkeys(("sag", "saga"), "The max_iter was reached which means the coef_ did not converge."),
}


def _is_single(values: Any) -> bool:
    return getattr(values, "dtype", None) == np.dtype(np.float32)


def precision_of(X: Any, matrix: Matrix, intercepts: Floats, unit: float) -> Any:
    """The dtype of coefficients: as in scikit-learn float32 for float32 `X`, unless that would spoil the scores.

    It would where columns have an offset, which the intercepts cancel. `unit` is the size of a telling score.
    """
    is_single = _is_single(X if issparse(X) else matrix.values)
    return np.float32 if is_single and abs(intercepts).max() <= 1000 * unit else np.float64


class LinearModel(BaseEstimator):
    coef_: Any
    intercept_: Any

    def _training_matrix(self, X: Any) -> Matrix:
        matrix = as_rows(self, X, reset=True)
        matrix.n_jobs = vars(self).get("n_jobs")
        if isinstance(matrix, SparseMatrix):  # its sums skip rows without a weight, and would hide their NaN
            check_finite(self, matrix.values)
        return matrix

    def _scores(self, X: Any) -> FloatTable:
        """One line per output."""
        check_fitted(self)
        weights, offsets = self.coef_, np.asarray(self.intercept_).reshape(-1)
        if type(weights) is not np.ndarray:
            weights = weights.toarray() if issparse(weights) else np.asarray(weights)
        weights = weights[None] if weights.ndim == 1 else weights
        offsets = offsets.repeat(len(weights)) if len(offsets) < len(weights) else offsets
        return linear_scores(self, X, weights, offsets)

    def _as_output(self, values: Array, X: Any) -> Array:
        return values.astype(np.float32) if _is_single(self.coef_) and _is_single(X) else values

    def _count_iterations(self, solutions: Sequence[Solution], solver: str) -> int:
        """The most that any output took, with a warning if that was not enough."""
        count = max(solution.n_iterations for solution in solutions)
        if not all(solution.is_converged for solution in solutions):
            opening = _FAILURES.get(solver, f"{solver} failed to converge. Increase the number of iterations.")
            advice = f"{type(self).__name__} stopped at max_iter={count}; scaled columns or a stronger penalty help."
            warn_caller(f"{opening.format(count=count)} {advice}", ConvergenceWarning)
        return count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file does not fit together."""
        check_types(self, n_features_in_=int)
        weights, offsets = self.coef_ if issparse(self.coef_) else np.asarray(self.coef_), np.asarray(self.intercept_)
        is_table = weights.ndim in (1, 2) and weights.shape[-1] == self.n_features_in_ and weights.shape[0] > 0
        require(is_table and weights.dtype.kind in "fiu", "coef_ does not have a number for each column")
        n_lines = weights.shape[0] if weights.ndim == 2 else 1
        require(offsets.size in (1, n_lines) and offsets.dtype.kind in "fiu", "intercept_ does not match coef_")
        if is_classifier(self):
            n_classes = count_classes(self.classes_)
            require(n_classes == max(2, n_lines), "coef_ does not match classes_")


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self._as_output(scores[0] if np.ndim(self.coef_) == 1 else scores.T, X)


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array
    class_weight: Any

    def _encode(self, y: Any, n_rows: int) -> Int32s:
        self.classes_, labels = encode_classes(target_array(self, y, n_rows))
        if len(self.classes_) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, "
                f"but the data contains only one class: {self.classes_[0]}"
            )
        return labels

    def _with_class_weights(self, labels: Int32s, weights: Floats | None) -> Floats | None:
        if self.class_weight is None:
            return weights
        if isinstance(self.class_weight, str):
            totals = np.bincount(labels, weights)
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        else:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        combined = factors[labels] if weights is None else factors[labels] * weights
        if not (np.isfinite(factors).all() and factors.min() >= 0 and combined.any()):
            raise ValueError("class_weight must be finite and non-negative, and leave some row with a weight.")
        return combined

    def decision_function(self, X: Any) -> Array:
        """A score per row and class. With two classes, one per row, which is positive for `classes_[1]`."""
        scores = self._scores(X)
        return self._as_output(scores[0] if len(scores) == 1 else scores.T, X)

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self.classes_.take((scores[0] > 0).view(np.uint8) if len(scores) == 1 else best_classes(scores))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller after an L1 penalty."""
        check_fitted(self)
        self.coef_ = (csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix)(self.coef_)
        return self

    def densify(self) -> Self:
        check_fitted(self)
        if issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
