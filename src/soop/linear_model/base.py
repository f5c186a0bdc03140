"""The base classes of the linear models and linear SVMs, which predict from `coef_` and `intercept_`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.class_weight import compute_class_weight

from soop.compat.scikit_learn import csr_class
from soop.engine.linear.solve import Solution
from soop.estimator.base import Estimator
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_finite, check_fitted
from soop.estimator.matrices import as_rows, linear_scores
from soop.estimator.parameters import DICT, NONE, one_of
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.weights import balancing_weights
from soop.linear_model.docstrings import ENTRIES
from soop.model.linear.decisions import best_classes
from soop.model.linear.matrix import Matrix, SparseMatrix
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_types, count_classes, require

CLASS_WEIGHT = DICT | one_of("balanced") | NONE
_FLOAT32 = np.dtype(np.float32)

# Programs filter scikit-learn's warnings by their first words.
_CONVERGENCE_MESSAGES = {
    "liblinear": "Liblinear failed to converge, increase the number of iterations.",
    "L-BFGS-B": "The lbfgs solver did not converge. Increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {count} iterations.",
    **dict.fromkeys(("sag", "saga"), "The max_iter was reached which means the coef_ did not converge."),
}


def _is_float32(values: Any) -> bool:
    return getattr(values, "dtype", None) == _FLOAT32


def coef_dtype(X: Any, matrix: Matrix, intercepts: Floats, unit: float) -> Any:
    """Return float32 for float32 `X`, as scikit-learn does, unless that would spoil the scores.

    It would if the columns have a large offset, which the intercepts cancel. `unit` is the size of a typical score.
    """
    is_float32 = _is_float32(X if issparse(X) else matrix.values)
    return np.float32 if is_float32 and abs(intercepts).max() <= 1000 * unit else np.float64


def as_sparse(coef: Any) -> Any:
    return csr_class()(coef)


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any

    def __setattr__(self, name: str, value: Any) -> None:
        """Let an assignment to `coef_` set the number of columns, so that an unfitted model can predict."""
        super().__setattr__(name, value)
        if name == "coef_" and "feature_names_in_" not in vars(self) and (shape := np.shape(value)):
            self.n_features_in_ = shape[-1]

    def _assigned(self, name: str) -> Array:
        if (value := vars(self).get(name)) is None:
            raise NotFittedError(f"This {type(self).__name__} has coef_ but no {name}. Set that too, or call 'fit'.")
        return np.asarray(value)

    def _training_matrix(self, X: Any) -> Matrix:
        matrix = as_rows(self, X, reset=True)
        matrix.n_jobs = vars(self).get("n_jobs")
        if isinstance(matrix, SparseMatrix):  # Its sums skip rows of weight 0, which would hide a NaN there.
            check_finite(self, matrix.values)
        return matrix

    def _scores(self, X: Any) -> FloatTable:
        """Return the scores, of shape ``(n_outputs, n_samples)``."""
        check_fitted(self)
        coef, intercepts = self.coef_, self._assigned("intercept_").ravel()
        if type(coef) is not np.ndarray:
            coef = coef.toarray() if issparse(coef) else np.asarray(coef)
        coef = coef[None] if coef.ndim == 1 else coef
        if len(intercepts) != len(coef):
            if len(intercepts) != 1:
                raise ValueError(f"intercept_ has {len(intercepts)} values, but coef_ has {len(coef)} rows.")
            intercepts = intercepts.repeat(len(coef))
        return linear_scores(self, X, coef, intercepts)

    def _as_output(self, values: Array, X: Any) -> Array:
        return values.astype(np.float32) if _is_float32(X) and _is_float32(self.coef_) else values

    def _count_iterations(self, solutions: Sequence[Solution], solver: str) -> int:
        """Return the most iterations that any problem took, and warn if one did not converge."""
        count = max(solution.n_iterations for solution in solutions)
        if not all(solution.is_converged for solution in solutions):
            opening = _CONVERGENCE_MESSAGES.get(
                solver, f"{solver} failed to converge. Increase the number of iterations."
            )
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
        coef, intercepts = self.coef_ if issparse(self.coef_) else np.asarray(self.coef_), np.asarray(self.intercept_)
        is_table = coef.ndim in (1, 2) and coef.shape[-1] == self.n_features_in_ and coef.shape[0] > 0
        require(is_table and coef.dtype.kind in "fiu", "coef_ does not have a number for each column")
        n_outputs = coef.shape[0] if coef.ndim == 2 else 1
        require(intercepts.size in (1, n_outputs) and intercepts.dtype.kind in "fiu", "intercept_ does not match coef_")
        if isinstance(self, LinearClassifier):
            n_classes = count_classes(np.asarray(self.classes_))
            require(self._can_have_classes(n_classes, n_outputs), "coef_ does not match classes_")


class LinearRegressor(RegressorMixin, LinearModel):
    @shared_docs()
    def predict(self, X: Any) -> Array:
        """Predict ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        """
        scores = self._scores(X)
        return self._as_output(scores[0] if np.ndim(self.coef_) == 1 else scores.T, X)


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array
    class_weight: Any

    def _can_have_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == max(2, n_outputs)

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
            factors = balancing_weights(labels[None], weights)
        else:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)[labels]
        combined = factors if weights is None else factors * weights
        if not (np.isfinite(factors).all() and factors.min() >= 0 and combined.any()):
            raise ValueError("class_weight must be finite and non-negative, and leave some row with a weight.")
        return combined

    @shared_docs()
    def decision_function(self, X: Any) -> Array:
        """Compute the scores ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes there is one score per row, which is positive for ``classes_[1]``.
        """
        scores = self._scores(X)
        return self._as_output(scores[0] if len(scores) == 1 else scores.T, X)

    @shared_docs()
    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The class labels.
        """
        scores, classes = self._scores(X), self._assigned("classes_")
        if not self._can_have_classes(len(classes), len(scores)):
            raise ValueError(f"classes_ has {len(classes)} labels, but coef_ is for {max(2, len(scores))} classes.")
        best = (scores[0] > 0).view(np.uint8) if len(scores) == 1 else best_classes(scores)
        return classes.take(best) if len(classes) > 1 else classes.repeat(len(best))

    @shared_docs(ENTRIES)
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller after an L1 penalty.

        Returns
        -------
        $self
        """
        check_fitted(self)
        self.coef_ = as_sparse(np.atleast_2d(self.coef_) if isinstance(self.coef_, np.ndarray) else self.coef_)
        return self

    @shared_docs(ENTRIES)
    def densify(self) -> Self:
        """Store `coef_` as an array again, after `sparsify`.

        Returns
        -------
        $self
        """
        check_fitted(self)
        if issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
