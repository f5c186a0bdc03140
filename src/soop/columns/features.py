"""The features of each kind of column: what is learned from training rows, and how values become numbers."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, distinct, floats, whole_array
from soop.columns.categories import category_codes
from soop.columns.kinds import Column
from soop.columns.spelling import category_key
from soop.runtime.arrays import Array, FloatTable

_DAY = 86_400e6  # microseconds
_DATE_PARTS = {
    "time": lambda dates: pc.divide(dates.cast(pa.int64()).cast(pa.float64(), safe=False), _DAY),
    "year": pc.year,
    "month": pc.month,
    "day": pc.day,
    "day of year": pc.day_of_year,
    "weekday": pc.day_of_week,
    "hour": pc.hour,
}
_CYCLES = ("month", "weekday", "hour")
_TEXT_SIZES = {"length": pc.utf8_length, "digits": lambda text: pc.count_substring_regex(text, r"\d")}


class Features(NamedTuple):
    """`terms` are a category's levels, commonest first, a date's parts or a text's tokens."""

    column: Column
    terms: list[str]

    def names(self) -> list[str]:
        name, kind = self.column.name, self.column.kind
        if kind == "date":
            return [f"{name}: {part}" for part in self.terms]
        if kind == "text":
            return [f"{name}: {size}" for size in _TEXT_SIZES] + [f"{name}: has {token}" for token in self.terms]
        return [name]

    def roles(self) -> list[str]:
        """For each feature: number, level (a category's code), cycle (as a weekday) or token (0 or 1)."""
        if self.column.kind == "date":
            return ["cycle" if part in _CYCLES else "number" for part in self.terms]
        if self.column.kind == "text":
            return ["number"] * len(_TEXT_SIZES) + ["token"] * len(self.terms)
        return ["level" if self.column.kind == "category" else "number"]

    def is_sound(self) -> bool:
        """Whether the terms and the format suit the kind, as they must in a loaded model."""
        kind, read_as = self.column.kind, self.column.format.type
        if kind == "date":
            return read_as == "date" and set(self.terms) <= set(_DATE_PARTS)
        return kind != "number" or read_as in ("number", "duration")

    def widened(self, values: Values) -> "Features":
        if self.column.kind != "category":
            return self
        return Features(self.column, list(dict.fromkeys(self.terms + learn_features(self.column, values, 0).terms)))

    def write(self, values: Values, out: FloatTable) -> None:
        """Fill `out`, which is zeroed and has a column for each of `names`."""
        if self.column.kind == "number":
            numbers = floats(values)
            out[:, 0] = np.where(np.isinf(numbers), np.nan, numbers)
        elif self.column.kind == "category":
            out[:, 0] = category_codes(values, self.terms)
        elif self.column.kind == "date":
            for index, part in enumerate(self.terms):
                out[:, index] = floats(_DATE_PARTS[part](values))
        else:
            values = _regular(values)
            for index, size in enumerate(_TEXT_SIZES.values()):
                out[:, index] = floats(size(values))
            rows, tokens = _tokens(values)
            places = np.asarray(pc.index_in(tokens, pa.array(self.terms, tokens.type)).fill_null(-1))
            out[rows[places >= 0], len(_TEXT_SIZES) + places[places >= 0]] = 1


def learn_features(column: Column, values: Values, most_tokens: int) -> Features:
    terms = []
    if column.kind == "category":
        spellings, counts, _ = distinct(values)
        terms = list(dict.fromkeys(map(category_key, _commonest_first(spellings, counts))))
    elif column.kind == "date":
        terms = [
            name for name, part in _DATE_PARTS.items() if name == "time" or pc.count_distinct(part(values)).as_py() > 1
        ]
    elif column.kind == "text":
        rows, tokens = _tokens(_regular(values))
        spellings, _, places = distinct(tokens)
        counts = np.bincount(np.unique(places.astype(np.int64) * len(values) + rows) // len(values))  # once a row
        useful = (counts > 1) & (counts < len(values))
        terms = _commonest_first(spellings.filter(useful), counts[useful], most_tokens)
    return Features(column, terms)


def _commonest_first(spellings: Values, counts: Array, most: int | None = None) -> list[str]:
    order = [("count", "descending"), ("spelling", "ascending")]
    return pa.table({"spelling": spellings, "count": counts}).sort_by(order)["spelling"][:most].to_pylist()


def _regular(text: Values) -> Values:
    return pc.utf8_lower(pc.utf8_normalize(whole_array(text), "NFKC"))


def _tokens(text: Values) -> tuple[Array, Values]:
    """Every word, Chinese character, currency sign, ! and ?, and the row that it is in."""
    text = pc.replace_substring_regex(text.fill_null(""), r"[\p{Han}\p{Sc}!?]", r" \0 ")
    words = pc.split_pattern_regex(text, r"[^\pL\pN\pM\p{Sc}!?]+")
    tokens = words.flatten()
    real = pc.not_equal(tokens, "")
    return np.asarray(pc.list_parent_indices(words).filter(real)), tokens.filter(real)
