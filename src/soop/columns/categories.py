"""The category encoder."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, distinct, floats
from soop.columns.spelling import category_key, loose_key, merge_spellings
from soop.runtime.arrays import Array


def merge_rare_spellings(cells: Values) -> tuple[Values, dict[str, str]]:
    return merge_spellings(cells, cells.unique().drop_null())


def category_codes(cells: Values, levels: list[str]) -> Array:
    """Each cell's place among the levels, or NaN."""
    spellings, _, places = distinct(cells)
    codes = _places_by(category_key, spellings, levels)
    if (unseen := np.isnan(codes)).any():
        codes[unseen] = _places_by(_forgiving_key, spellings.filter(unseen), list(map(_forgiving_key, levels)))
    return np.append(codes, np.nan)[places]


def _forgiving_key(spelling: str) -> str:
    """A spreadsheet turns the code 007 into 7, and a column with gaps into 7.0."""
    digits = spelling.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else loose_key(spelling)


def _places_by(key: Callable[[str], str], spellings: Values, levels: list[str]) -> Array:
    keys = pa.array(map(key, spellings.to_pylist()), pa.large_string())
    return floats(pc.index_in(keys, pa.array(levels, keys.type))).copy()
