"""The parts of short strings. A code such as ``B/12/P`` is split into runs of letters and runs of digits."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, distinct, floats, matches, without
from soop.columns.categories import category_codes
from soop.runtime.arrays import FloatTable

WHOLE = -1  # the position of the part that is the whole cell
MAX_PARTS = 6
MANY_CATEGORIES = 32  # a tree can learn each of fewer categories by itself
_MIN_REPEATED_SHARE = 0.2  # of the rows; a part is a category only if this many share their value with another row
_MAX_CATEGORY_LENGTH = 80  # characters, on average
_NUMBER = r"^[0-9]{1,15}$"


class Part(NamedTuple):
    """A feature that is one run of a cell's letters or digits, or else the whole cell."""

    position: int  # counted from 0, or `WHOLE`
    categories: list[str] | None  # those that two rows or more hold, commonest first; None if the part is a number

    def name(self) -> str:
        if self.position == WHOLE:
            return "category"
        return f"part {self.position + 1}" + " as a number" * (self.categories is None)

    def role(self) -> str:
        return "number" if self.categories is None else "category"


def write_parts(parts: tuple[Part, ...], values: Values, out: FloatTable) -> None:
    """Fill a column of `out` for each part. Each distinct cell is split once."""
    cells, _, indices = distinct(values)
    runs = _runs(cells) if any(part.position != WHOLE for part in parts) else []
    for index, (position, categories) in enumerate(parts):
        own = cells if position == WHOLE else runs[position]
        codes = _numbers(own) if categories is None else category_codes(own, categories)
        out[:, index] = np.append(codes, np.nan)[indices]


def code_parts(values: Values) -> list[Part]:
    """The parts of a column of compound codes, which has many values, no spaces, and two or more parts that vary."""
    cells, counts, indices = distinct(values)
    if len(cells) <= MANY_CATEGORIES or matches(cells, r"\pL\s+\pL").mean() > 0.5:
        return []
    parts, rows = [], pa.array(indices[indices >= 0])
    for position, runs in enumerate(_runs(cells)):
        present = runs.take(rows).drop_null()
        if len(present) < counts.sum() / 2 or (n_distinct := pc.count_distinct(present).as_py()) < 2:
            continue
        is_number = matches(runs.drop_null(), _NUMBER).mean() > 0.9
        if is_number:
            parts.append(Part(position, None))
        # A number of many values, such as that of a household, may be a label as well as a quantity.
        if (not is_number or n_distinct > MANY_CATEGORIES) and (categories := _repeated(present)):
            parts.append(Part(position, categories))
    return parts if len({part.position for part in parts}) > 1 else []


def has_code_category(values: Values) -> bool:
    """Whether these are codes of three parts or more, of which one is a category of few values."""
    parts = code_parts(values)
    has_few = any(part.categories and len(part.categories) <= MANY_CATEGORIES for part in parts)
    return has_few and len({part.position for part in parts}) > 2


def whole_cell(values: Values) -> list[Part]:
    """Short text that repeats, such as job titles, is a category too."""
    is_short = (pc.mean(pc.utf8_length(values)).as_py() or 0) <= _MAX_CATEGORY_LENGTH
    return [Part(WHOLE, categories)] if is_short and (categories := _repeated(values.drop_null())) else []


def _repeated(values: Values) -> list[str]:
    """The values that occur twice or more, commonest first, or none if they cover few rows."""
    cells, counts, _ = distinct(values)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
    return cells.take(order).to_pylist() if counts[order].sum() >= _MIN_REPEATED_SHARE * len(values) else []


def _runs(cells: Values) -> list[Values]:
    """For each position, the cells' runs at that position, or null where a cell has fewer."""
    run = r"[^\pL\pN]*([\pL\pM]+|\pN+)?"
    pattern = "^" + "".join(run.replace("(", f"(?P<run{position}>") for position in range(MAX_PARTS))
    return [without(runs, pc.equal(runs, "")) for runs in pc.extract_regex(cells, pattern).flatten()]


def _numbers(runs: Values) -> FloatTable:
    return floats(without(runs, pa.array(~matches(runs, _NUMBER))))
