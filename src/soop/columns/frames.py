"""The little that estimators need from pandas and polars frames."""

from collections.abc import Mapping
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_pandas_series, is_polars_dataframe
from scipy.sparse import issparse

from soop.runtime.arrays import Array


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and (isinstance(X, pd.DataFrame) or is_polars_dataframe(X))


def as_known_frame(X: Any, names: Array | None = None) -> Any:
    """Records, or another library's table such as Arrow's, as a pandas frame. Anything else is returned as it is.

    Records are a dict of values, a dict of columns, a list of dicts, or a series labelled by `names`, which are the
    columns of the fit. Their keys are matched to those names in any order.
    """
    if X is None or type(X) is np.ndarray or is_frame(X) or issparse(X):
        return X
    if is_pandas_series(X) and names is not None and X.index.isin(names).any():
        X = X.to_dict()
    if isinstance(X, Mapping):
        frame = pd.DataFrame(dict(X) if any(map(pd.api.types.is_list_like, X.values())) else [X])
    elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        frame = pd.DataFrame(list(X))
    else:
        return narwhals.from_native(X, eager_only=True).to_pandas() if is_into_dataframe(X) else X
    return frame[names] if names is not None and set(names) <= set(frame.columns) else frame


def numeric_values(frame: Any) -> Array | None:
    """The frame as one float matrix, if it converts by itself: no text and no nullable pandas columns."""
    if isinstance(frame, pd.DataFrame):
        if len(frame) == 1 and (row := frame.to_numpy()).dtype.kind in "fiu":  # quicker than listing the dtypes
            return row if row.dtype == np.float32 else row.astype(np.float64, copy=False)
        dtypes = set(frame.dtypes.tolist())
        if not dtypes or not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        return frame.to_numpy(np.float32 if np.result_type(*dtypes) == np.float32 else np.float64)
    values = frame.to_numpy()
    if values.dtype.kind not in "fiub":
        return None
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
