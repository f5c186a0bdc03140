"""The *reasons* for a prediction: the columns with the largest SHAP values, each with its cell."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from soop.columns.arrow import Values, as_text, plain
from soop.inspection.shap import ShapValues
from soop.runtime.arrays import Array

N_REASONS = 3
_MAX_CHARACTERS = 60


class Reason(NamedTuple):
    column: str
    cell: str | None  # None if the value is missing
    effect: float

    def __str__(self) -> str:
        return f"{self.column} is missing" if self.cell is None else f"{self.column} = {self.cell}"


def top_reasons(explained: ShapValues, classes: Array | None, columns: Mapping[str, Values]) -> list[list[Reason]]:
    """Return each row's reasons, the strongest first. A column with no effect is not one.

    For a classifier, `classes` holds the index of each row's predicted class, and an effect is one on that class.
    """
    effects = explained.values
    if classes is not None and effects.ndim == 3:
        effects = effects[np.arange(len(effects)), :, classes]
    elif classes is not None:  # the one score of two classes is that of the second
        effects = effects * np.where(classes, 1, -1)[:, None]
    names, reasons = explained.feature_names, []
    for row, own in enumerate(effects):
        strongest = [index for index in np.argsort(-np.abs(own), kind="stable")[:N_REASONS] if own[index]]
        reasons.append([Reason(names[i], _cell(columns[names[i]], row), float(own[i])) for i in strongest])
    return reasons


def _cell(column: Values, row: int) -> str | None:
    cell = plain(column.slice(row, 1))
    if cell.null_count:
        return None
    if cell.type == pa.float64() and not (number := cell[0].as_py()).is_integer():
        return f"{number:.7g}" if abs(number) < 1e6 else f"{number:.1f}"
    text = as_text(cell)[0].as_py()
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 3] + "..."
