"""The target column of a table: whether it holds classes or numbers, and its value in each row."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, as_text, flags, floats, is_date, is_number, is_text, trimmed
from soop.columns.categories import category_codes, merge_rare_spellings
from soop.columns.formats import STRAY_SHARE, guess_readings
from soop.columns.spelling import counted, quoted
from soop.runtime.arrays import Floats
from soop.tables.cells import Cells
from soop.tables.options import TableError

MAX_NUMBERED_CLASSES = 12
MAX_CLASSES = 1000


class Target(NamedTuple):
    values: Values  # null in rows with no target
    labels: list[str] | None  # the distinct values in order, as typed; None for regression
    reason: str

    def task(self) -> str:
        return "regression" if self.labels is None else "classification"


def read_target(cells: Cells, name: str, values: Values, task: str | None) -> Target:
    """`values` is the column as typed by the reader. `task` is classification, regression or None to infer it."""
    if values.null_count == len(values):
        raise TableError(f"the target {name!r} is empty")
    if is_date(values) and task != "classification":
        raise TableError(f"the target {name!r} holds dates; give --task classification to take each as a class")
    if not (is_text(values) or is_number(values) or is_date(values)):
        raise TableError(f"the target {name!r} holds {values.type}")
    if is_text(values):
        values, _ = merge_rare_spellings(values)
    n_distinct, n_rows = pc.count_distinct(values).as_py(), len(values) - values.null_count
    if n_distinct == 1:
        raise TableError(f"the target {name!r} is {quoted(as_text(values).drop_null()[0].as_py())} in every row")
    if is_text(values) and task != "classification" and (task or n_distinct > MAX_NUMBERED_CLASSES):
        values = _as_numbers(cells, name, values, required=task is not None)
    if is_number(values):
        y = floats(values)
        if np.isinf(y).any():
            raise TableError(
                f"the target {name!r} is infinite on {cells.place(np.isinf(y).argmax())}; --na inf leaves it out"
            )
        few = n_distinct <= min(MAX_NUMBERED_CLASSES, n_rows / 3) and np.array_equal(y, np.floor(y), equal_nan=True)
        if task == "regression" or (task is None and not few and n_distinct > 2):
            return Target(values, None, counted(n_distinct, "distinct number"))
    if task is None and (n_distinct > MAX_CLASSES or n_distinct > max(20, n_rows / 2)):
        raise TableError(
            f"the target {name!r} has {n_distinct:,} different labels in {n_rows:,} rows; "
            "give --task classification if each is a class"
        )
    return _classes(cells.table[name], values)


def _as_numbers(cells: Cells, name: str, values: Values, *, required: bool) -> Values:
    """Read text as numbers. A stray word among them is an error, so that they do not become a thousand classes."""
    readings = guess_readings(values, ("number",), tolerance=1.0 if required else STRAY_SHARE)
    if not readings and not required:
        return values
    if readings and not len(readings[0].unread):
        return readings[0].values
    row = readings[0].unread[0] if readings else flags(values.is_valid()).argmax()
    cell = quoted(values[row].as_py())
    raise TableError(
        f"{cells.place(row)}: the target {name!r} is {cell}, not a number; --na {cell} leaves such rows out, "
        "and --task classification takes every value as a class"
    )


def _classes(cells: Values, values: Values) -> Target:
    """Sort the classes, and label each with its most common spelling."""
    if not is_number(values) or np.nanmax(floats(values) % 1) > 0:  # to a classifier, fractions are not classes
        values = as_text(values)
    if is_text(values) and set(values.drop_null().unique().to_pylist()) == {"False", "True"}:
        values = pc.equal(values, "True")
    spellings = pa.table({"value": values, "label": trimmed(as_text(cells))}).drop_null()
    counts = spellings.group_by(["value", "label"], use_threads=False).aggregate([([], "count_all")])
    counts = counts.sort_by([("value", "ascending"), ("count_all", "ascending"), ("label", "descending")])
    labels = list(dict(zip(counts["value"].to_pylist(), counts["label"].to_pylist(), strict=True)).values())
    return Target(values, labels, f"{len(labels):,} classes")


def label_codes(text: Values, labels: list[str]) -> Floats:
    """Give each cell's index in `labels`, or NaN. A cell may be spelled differently from its label, as 1.0 and 1."""
    text = trimmed(text)
    codes = floats(pc.index_in(text, pa.array(labels, text.type)))
    codes = np.where(np.isnan(codes), category_codes(text, labels), codes)
    if np.isnan(codes).any():
        known, given = (guess_readings(each, ("number",), tolerance=1) for each in (pa.array(labels), text))
        if known and given and not len(known[0].unread):
            numbers = (reading[0].values.cast(pa.float64(), safe=False) for reading in (given, known))
            codes = np.where(np.isnan(codes), floats(pc.index_in(*numbers, skip_nulls=True)), codes)
    return codes
