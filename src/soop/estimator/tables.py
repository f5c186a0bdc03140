"""`X` for the learners that take missing values and categories."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from soop.columns.frames import as_known_frame, is_frame
from soop.columns.schema import Schema, learn_schema, needs_schema
from soop.estimator.inputs import check_columns, numeric_matrix
from soop.estimator.parameters import ARRAY, NONE, one_of

CATEGORICAL_FEATURES = ARRAY | one_of("from_dtype") | NONE


def training_table(
    estimator: Any, X: Any, categorical_features: Any, sparse: Literal["csr", "csc", False], known: Schema | None = None
) -> tuple[Any, Schema | None]:
    """A float matrix of numbers and category codes, with the schema that made it if `X` needed one.

    For a warm start, the categories of a `known` schema keep their codes.
    """
    X = as_known_frame(X)
    is_explicit = not (categorical_features is None or isinstance(categorical_features, str))
    if is_explicit and not issparse(X):
        X = _as_table(estimator, X)
    if known is None and not needs_schema(X, categorical_features):
        return numeric_matrix(estimator, X, reset=True, sparse=sparse, finite=False), None
    table = _as_table(estimator, X)
    check_columns(estimator, table, reset=True)
    schema = learn_schema(table, categorical_features)
    if known is not None:
        schema = known.extended(schema)
    return schema.encode(table), schema


def prediction_table(estimator: Any, X: Any, schema: Schema | None, sparse: Literal["csr", False] = "csr") -> Any:
    """The matrix of new rows, for an estimator that is known to be fitted."""
    if schema is None:
        return numeric_matrix(estimator, X, reset=False, sparse=sparse, finite=False)
    table = _as_table(estimator, as_known_frame(X, vars(estimator).get("feature_names_in_")))
    check_columns(estimator, table, reset=False)
    return schema.encode(table)


def _as_table(estimator: Any, X: Any) -> Any:
    if issparse(X):
        raise NotImplementedError("Categorical features not supported with sparse inputs")
    if is_frame(X) or (type(X) is np.ndarray and X.ndim == 2):
        if 0 in X.shape:
            raise ValueError(f"Found a table of shape {X.shape}: at least one row and one column are required.")
        return X
    # As objects, so that the numbers in a list of mixed rows do not turn into text.
    return check_array(X, dtype=object, ensure_all_finite=False, estimator=estimator, input_name="X")
