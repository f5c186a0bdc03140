"""What a fit must know of the whole table before it can read any partition: the classes and the categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from scipy import sparse
from sklearn.base import clone, is_classifier

from soop.columns.schema import Schema, learn_schema, needs_schema
from soop.distributed.partitions import sent
from soop.distributed.rows import Partition, PartitionRows, summed
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Floats


@dataclass(frozen=True)
class GlobalSchema:
    targets: Array  # each class once, or the least and the greatest number
    is_classification: bool
    weight: float
    schema: Schema | None
    partitions_agree: bool = True  # on which columns are categorical; a column of objects may be so in only some rows

    def __add__(self, other: "GlobalSchema") -> "GlobalSchema":
        if (self.targets.dtype.kind in "fiub") != (other.targets.dtype.kind in "fiub"):
            raise ValueError("Mix of label input types: y has text in some partitions and numbers in others.")
        targets = np.concatenate([self.targets, other.targets])
        targets = np.unique(targets) if self.is_classification else np.array([targets.min(), targets.max()])
        kinds = [own.schema and own.schema.is_categorical for own in (self, other)]
        partitions_agree = self.partitions_agree and other.partitions_agree and np.array_equal(*kinds)  # type: ignore[arg-type]
        schema = self.schema.union(other.schema) if self.schema and other.schema else self.schema or other.schema
        return GlobalSchema(targets, self.is_classification, self.weight + other.weight, schema, partitions_agree)


def global_schema(
    client: Client, partitions: Sequence[Partition], estimator: Any, categorical_features: Any = False
) -> GlobalSchema:
    """Scan every partition's targets, and its columns too unless `categorical_features` is False."""
    unfitted = sent(client, clone(estimator))
    found = summed(client, partitions, _schema_of_partition, unfitted, sent(client, categorical_features))
    if found.schema is not None and not found.partitions_agree:
        found = summed(client, partitions, _schema_of_partition, unfitted, found.schema.is_categorical)
    row_weights([found.weight], 1)
    return found


def blank_row(estimator: Any, X: Any, y: Any) -> Any:
    """Return a row of zeros with the columns of `X`, from which an estimator can learn their number and names."""
    if not isinstance(X, da.Array | dd.DataFrame):
        raise TypeError(
            f"X must be a Dask array or data frame, not {type(X).__name__}. Call the estimator's own fit, or "
            "divide X with dask.array.from_array or dask.dataframe.from_pandas."
        )
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead.")
    if y is None:
        target_array(estimator, y, 1)
    if isinstance(X, dd.DataFrame):
        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    return sparse.csr_array((1, X.shape[1])) if sparse.issparse(X._meta) else np.zeros((1, X.shape[1]))


def weights_of(rows: PartitionRows) -> Floats | None:
    """Unlike a whole table's, a partition's weights may all be 0."""
    if rows.weights is not None and np.ndim(rows.weights) == 1 and not np.asarray(rows.weights, np.float64).any():
        return np.zeros(rows.X.shape[0])
    return row_weights(rows.weights, rows.X.shape[0])


def _schema_of_partition(rows: PartitionRows, estimator: Any, categorical_features: Any) -> GlobalSchema:
    n_rows, weights, schema = rows.X.shape[0], weights_of(rows), None
    if is_classifier(estimator):
        targets = encode_classes(target_array(estimator, rows.y, n_rows))[0]
    else:
        numbers = regression_target(estimator, rows.y, n_rows)
        targets = np.array([numbers.min(), numbers.max()])
    if categorical_features is not False and needs_schema(rows.X, categorical_features):
        schema = learn_schema(rows.X, categorical_features)
    return GlobalSchema(targets, is_classifier(estimator), n_rows if weights is None else float(weights.sum()), schema)
