"""Checks of `X`. Plain arrays and frames take a short path, since for one row the checks are the cost."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import assert_all_finite, check_array

from soop.columns.frames import as_known_frame, is_frame, numeric_values
from soop.columns.series import parse_text_columns
from soop.compat.scikit_learn import validate_columns

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def check_fitted(estimator: Any) -> None:
    if "n_features_in_" not in vars(estimator):
        advice = "Call 'fit' with appropriate arguments before using this estimator."
        raise NotFittedError(f"This {type(estimator).__name__} instance is not fitted yet. {advice}")


def check_columns(estimator: Any, X: Any, *, reset: bool) -> None:
    """Record the number and names of the columns of `X`, or compare them with those recorded."""
    names = vars(estimator).get("feature_names_in_")
    if names is None and type(X) is np.ndarray and X.ndim == 2:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return
    elif not reset and names is not None and is_frame(X) and np.asarray(X.columns).tolist() == names.tolist():
        return
    validate_columns(estimator, X, reset=reset)


def as_matrix(estimator: Any, X: Any, sparse: Literal["csr", "csc", False]) -> Any:
    """`X` as a non-empty float32 or float64 matrix in any layout, without copying where it is one already."""
    values = numeric_values(X) if is_frame(X) else X
    if type(values) is np.ndarray and values.ndim == 2 and values.size and values.dtype in _FLOATS:
        return values
    if sparse == "csr" and _is_canonical_row(X):
        return X
    if is_frame(X) or (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "OU"):
        X = parse_text_columns(X)
    matrix = check_array(
        X, accept_sparse=sparse, dtype=_FLOATS, ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    if isinstance(matrix, np.ndarray):
        return matrix
    matrix = type(matrix)(
        (matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape
    )  # a new object, so X is not modified
    matrix.check_format()  # kernels trust the indices
    if (np.diff(matrix.indptr) < 0).any():  # which SciPy does not check in a matrix that ends up empty
        raise ValueError("The sparse matrix is malformed: its indptr decreases.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _is_canonical_row(X: Any) -> bool:
    """Whether `X` is one CSR row of floats whose columns rise and are in range."""
    if not (issparse(X) and X.format == "csr" and X.ndim == 2 and X.shape[0] == 1 and X.data.dtype in _FLOATS):
        return False
    columns = X.indices
    if not (columns.dtype.kind == "i" and X.indptr.tolist() == [0, columns.size] and X.data.shape == (columns.size,)):
        return False
    return bool(columns.size and columns[0] >= 0 and columns[-1] < X.shape[1] and (columns[1:] > columns[:-1]).all())


def numeric_matrix(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    sparse: Literal["csr", "csc", False] = "csr",
    finite: bool | Literal["allow-nan"] = True,
) -> Any:
    """The checked `X` of a learner that takes only numbers. `reset` is for `fit`."""
    if not reset:
        check_fitted(estimator)
    X = as_known_frame(X, None if reset else vars(estimator).get("feature_names_in_"))
    if is_frame(X):  # a wrong column explains more than the error that converting it would give
        check_columns(estimator, X, reset=reset)
    matrix = as_matrix(estimator, X, sparse)
    if not is_frame(X):
        check_columns(estimator, matrix, reset=reset)
    if finite:
        check_finite(estimator, matrix, allow_nan=finite == "allow-nan")
    return matrix


def check_finite(estimator: Any, matrix: Any, *, allow_nan: bool = False) -> None:
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.isfinite(values.sum()):
            assert_all_finite(values, allow_nan=allow_nan, estimator_name=type(estimator).__name__, input_name="X")


def input_names(transformer: Any, input_features: Any) -> Any:
    """Check the argument of `get_feature_names_out`, and return the names of the input columns if they are known."""
    seen = getattr(transformer, "feature_names_in_", None)
    if input_features is None:
        return seen
    if seen is not None and not np.array_equal(input_features, seen):
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(input_features) != getattr(transformer, "n_features_in_", len(input_features)):
        raise ValueError(
            f"input_features should have length equal to number of features ({transformer.n_features_in_})"
        )
    return input_features
