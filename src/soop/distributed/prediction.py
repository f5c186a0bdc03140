"""A fitted model mapped over partitions."""

import copy
import uuid
import warnings
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import meta_nonempty
from sklearn.utils.validation import check_is_fitted

from soop.distributed.partitions import with_whole_rows
from soop.runtime.arrays import Array
from soop.runtime.parallel.threads import run_tasks

_BY_CLASS = ("predict_proba", "predict_log_proba", "predict_joint_log_proba")


def lazy_predictions(model: Any, X: Any, method: str) -> Any:
    if not isinstance(X, da.Array | dd.DataFrame):
        raise TypeError(
            f"X must be a Dask array or data frame, not {type(X).__name__}. For data in memory, call model.{method}(X)."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    check_is_fitted(model)
    predictor = _PartitionPredictor(model, method, X)
    # One task holds the model, so that it travels once to each worker rather than with each partition.
    shared = dask.delayed(predictor, name=f"soop-model-{uuid.uuid4().hex}", traverse=False)
    if isinstance(X, dd.DataFrame):
        return X.map_partitions(_for_frame, shared, meta=predictor.for_frame(X._meta), enforce_metadata=False)
    axes = dict(enumerate(predictor.empty_result.shape[1:], 2))
    return da.blockwise(
        _for_array, (0, *axes), with_whole_rows(X), (0, 1), shared, None,
        new_axes=axes, concatenate=True, meta=predictor.empty_result,
    )  # fmt: skip


class _PartitionPredictor:
    def __init__(self, model: Any, method: str, X: Any) -> None:
        self._model, self._method = copy.deepcopy(model), method  # the caller may refit theirs before this runs
        example = _example_result(getattr(model, method), X)
        if not isinstance(example, np.ndarray | pd.Series | pd.DataFrame) or np.shape(example)[:1] != (1,):
            raise TypeError(f"{method} of this model gives a {type(example).__name__}, not one result for each row.")
        self.empty_result = np.asarray(example)[:0]
        if self.empty_result.ndim > 2 and isinstance(X, dd.DataFrame):
            raise TypeError(f"{method} of this model gives a table for each row, so X must be a Dask array.")
        self._names = model.classes_ if method in _BY_CLASS else getattr(example, "columns", None)
        self._frame_dtype = pd.Series(np.asarray(example).ravel()).dtype

    def for_array(self, X: Any) -> Array:
        if not X.shape[0]:
            return self.empty_result
        # On one thread, since Dask runs a partition on each of its own.
        return np.asarray(run_tasks(lambda _: getattr(self._model, self._method)(X), 1, 1)[0])

    def for_frame(self, X: pd.DataFrame) -> Any:
        values = self.for_array(X)
        if values.ndim == 1:
            return pd.Series(values, X.index, self._frame_dtype, name="prediction")
        return pd.DataFrame(values, X.index, self._names, self._frame_dtype)


def _for_array(X: Any, predictor: _PartitionPredictor) -> Array:
    return predictor.for_array(X)


def _for_frame(X: pd.DataFrame, predictor: _PartitionPredictor) -> Any:
    return predictor.for_frame(X)


def _example_result(method: Any, X: Any) -> Any:
    """Predict one row, to learn the result's shape and type. A real row is read only if a made-up one is refused."""
    made_up = meta_nonempty(X._meta).iloc[:1] if isinstance(X, dd.DataFrame) else np.ones((1, X.shape[1]), X.dtype)
    try:
        with warnings.catch_warnings(action="ignore"):
            return method(made_up)
    except (ValueError, TypeError):
        for partition in with_whole_rows(X).to_delayed().ravel() if isinstance(X, da.Array) else X.to_delayed():
            if (row := partition[:1].compute()).shape[0]:
                return method(row)
        raise
