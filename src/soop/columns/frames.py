"""The little that estimators need from pandas and polars frames."""

from typing import Any

import narwhals
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_polars_dataframe

from soop.runtime.arrays import Array


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and (is_pandas_dataframe(X) or is_polars_dataframe(X))


def as_known_frame(X: Any, names: Array | None = None) -> Any:
    """Any other library's table, such as Arrow's, as a pandas frame, so that its column names count too."""
    if type(X) is np.ndarray or is_frame(X) or not is_into_dataframe(X):
        return X
    return narwhals.from_native(X, eager_only=True).to_pandas()


def numeric_values(frame: Any) -> Array | None:
    """The frame as one float matrix, if it converts by itself: no text and no nullable pandas columns."""
    if is_pandas_dataframe(frame):
        dtypes = set(frame.dtypes.tolist())
        if not dtypes or not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return None
        return frame.to_numpy(np.float32 if np.result_type(*dtypes) == np.float32 else np.float64)
    values = frame.to_numpy()
    if values.dtype.kind not in "fiub":
        return None
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
