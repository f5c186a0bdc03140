"""A data frame as cells, so that it takes the same path as a file."""

from typing import Any

import numpy as np
import pyarrow as pa

from soop.columns.arrow import arrow_table
from soop.columns.frames import as_known_frame, is_frame
from soop.tables.cells import Cells


def frame_cells(frame: Any, source: str) -> Cells:
    """Take a pandas, polars or Arrow table, or records. Messages call it `source`, and count its rows from 1."""
    if not isinstance(frame, pa.Table) and not is_frame(frame := as_known_frame(frame)):
        raise TypeError(f"{source} must be a table with named columns, not a {type(frame).__name__}")
    table = arrow_table(frame)
    return Cells(source, table, np.arange(1, len(table) + 1))
