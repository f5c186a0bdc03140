"""Encodes one record, a dict of cells, without building a frame and an Arrow table, which takes several milliseconds.

It gives the codes and the warnings of the general path. A record that it is not sure of is left to that path, which
also words every error.
"""

import math
import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from soop.columns.arrow import plain, trim
from soop.columns.categories import CategoryEncoder, Factorized, ValueCounts
from soop.columns.features import Features
from soop.columns.formats import MISSING_CELLS, Format
from soop.columns.kinds import ENTITY, Column, convert_column
from soop.columns.numbers import SURELY_DECIMAL_POINT, WHOLE_NUMBER
from soop.runtime.arrays import FloatTable

_INTEGERS = {int, np.int64, np.int32}
_NUMBERS = {float, np.float64, np.float32, *_INTEGERS}
_LABELS = {str, np.str_, bool, np.bool_, *_INTEGERS}
_CELLS = {type(None), *_NUMBERS, *_LABELS, date, datetime, pd.Timestamp}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?", re.ASCII)


class RecordEncoder:
    def __init__(self, features: list[Features], n_fitted_rows: int) -> None:
        self.features, self._n_fitted_rows = features, n_fitted_rows
        self._stops = np.cumsum([len(each.roles()) for each in features]).tolist()
        self._categories = [CategoryEncoder(each.terms) for each in features]

    def codes(self, record: dict[Any, Any]) -> FloatTable | None:
        """Return a matrix of one row, or None if the record needs the general path."""
        if not _CELLS.issuperset(map(type, record.values())):
            return None
        out, counts, start = np.empty((1, self._stops[-1])), ValueCounts(1), 0
        try:
            for features, categories, stop in zip(self.features, self._categories, self._stops, strict=True):
                column, cell = features.column, record[features.column.name]
                cell = None if cell != cell else cell
                if column.kind == "number":
                    out[0, start] = _number(cell, column.format)
                elif column.kind == "category":
                    out[0, start] = self._category(cell, column, categories, counts)
                elif column.kind == "date":
                    out[0, start:stop] = np.nan if cell is None else features.date_codes(_date(cell, column.format))
                if features.reads_spelling():
                    features.write(convert_column(plain(pa.array([cell])), column), out[:, start:stop])
                start = stop
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        counts.warn()
        return out

    def _category(self, cell: Any, column: Column, categories: CategoryEncoder, counts: ValueCounts) -> float:
        if cell is not None and type(cell) not in _LABELS:
            raise TypeError
        if cell is None or (text := trim(str(cell))) in MISSING_CELLS:
            return np.nan
        if text in categories.codes:
            return categories.codes[text]
        cells = Factorized([text], np.zeros(1, np.int64))
        codes = categories.encode(cells)
        if column.reason != ENTITY:
            counts.count_unseen(column.name, cells, codes, len(categories.codes), self._n_fitted_rows)
        return codes[0]


def _number(cell: Any, format: Format) -> float:
    if cell is None:
        return np.nan
    is_plain_text = type(cell) is str and format.type == "number" and format.style != "comma" and not format.unit
    if type(cell) in _NUMBERS or (
        is_plain_text and (SURELY_DECIMAL_POINT.fullmatch(cell) or WHOLE_NUMBER.fullmatch(cell))
    ):
        return number if math.isfinite(number := float(cell)) else np.nan
    raise TypeError


def _date(cell: Any, format: Format) -> datetime:
    """Return the moment in UTC. A time zone that has appeared or disappeared needs the general path's warning."""
    is_iso = type(cell) is date or (type(cell) is str and _ISO_DATE.fullmatch(cell))
    moment = datetime.fromisoformat(str(cell)) if is_iso else cell
    if not isinstance(moment, datetime) or (moment.tzinfo is None) == bool(format.unit):
        raise TypeError
    moment = moment.to_pydatetime(warn=False) if isinstance(moment, pd.Timestamp) else moment
    return moment.astimezone(UTC).replace(tzinfo=None) if format.unit else moment
