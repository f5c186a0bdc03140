"""The category encoder that all estimators share, and the count of values that it does not know."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from soop.columns.arrow import Values, distinct
from soop.columns.drift import Comparison
from soop.columns.errors import ColumnWarning, DriftWarning
from soop.columns.formats import MISSING_VALUES
from soop.columns.spelling import category_key, listed, quoted
from soop.runtime.arrays import Floats, Ints
from soop.runtime.warning import warn_caller

_MANY_UNSEEN, _NEARLY_ALL_UNSEEN = 0.2, 0.95  # shares of a column's values
_ROWS_PER_RARE_CATEGORY = 10
_FEW = 10  # in fewer rows, a column may be empty or all new by chance
_MAX_DRIFTS = 10  # further columns are only named
_BOOLEAN_KEYS = {"true": "1", "false": "0"}


class Factorized(NamedTuple):
    """A column as a list of values, and each row's index in that list, or -1 if it is missing."""

    values: list[Any]
    indices: Ints

    @classmethod
    def of(cls, column: Values) -> "Factorized":
        values, _, indices = distinct(column)
        return cls(values.to_pylist(), indices)


class CategoryEncoder:
    """Maps a value to its position among the categories.

    A value that equals no category takes the first one that differs from it only in spelling or type, so that
    ``" yes"`` finds ``"Yes"``, ``7.0`` finds ``"007"`` and ``1`` finds ``"True"``.
    """

    def __init__(self, categories: Iterable[Any]) -> None:
        self.codes = {category: code for code, category in enumerate(categories)}

    @cached_property
    def _codes_by_key(self) -> dict[str, int]:
        return {_match_key(category): code for category, code in reversed(self.codes.items())}

    def encode(self, column: Factorized) -> Floats:
        """Each row's code, or NaN if its value is missing or unseen."""
        codes = np.fromiter(map(self.codes.get, column.values, repeat(np.nan)), float, len(column.values))
        for index in np.flatnonzero(np.isnan(codes)).tolist():
            if pd.isna(value := column.values[index]) is not True:
                codes[index] = self._codes_by_key.get(_match_key(value), np.nan)
        return np.append(codes, np.nan)[column.indices]


def category_codes(cells: Values, categories: list[str]) -> Floats:
    """Each cell's position among the categories, or NaN."""
    return CategoryEncoder(categories).encode(Factorized.of(cells))


def _match_key(value: Any) -> str:
    """A spreadsheet turns the code 007 into 7, and pandas turns it into 7.0 in a column with missing values."""
    digits = str(value).removesuffix(".0")
    if digits.removeprefix("-").isdecimal():
        return digits.lstrip("0") or "0"
    key = category_key(str(value))
    return _BOOLEAN_KEYS.get(key, key)


def learn_categories(cells: Values) -> dict[str, str]:
    """The category of each spelling in a column of text, from the commonest spelling to the rarest.

    A spelling is a category of its own unless it is a rare variant of a common one: ``Polish`` and ``polish`` stay
    apart if both are common. Variants of yes and no, and those that differ only in spacing or Unicode form, are
    merged however common they are.
    """
    spellings, counts, _ = distinct(cells)
    commonest: dict[str, tuple[str, int]] = {}
    categories = {}
    for spelling, count in sorted(zip(spellings.to_pylist(), counts.tolist(), strict=True), key=_commonest_first):
        key = category_key(spelling)
        usual, usual_count = commonest.setdefault(key, (spelling, count))
        is_variant = usual != spelling and (
            usual_count >= count * (2 if count < 5 else 10)
            or key in ("yes", "no", *_BOOLEAN_KEYS)
            or category_key(spelling, fold_case=False) == category_key(usual, fold_case=False)
        )
        categories[spelling] = usual if is_variant else spelling
    return categories


def _commonest_first(item: tuple[str, int]) -> tuple[int, str]:
    return -item[1], item[0]


def merge_rare_spellings(cells: Values) -> tuple[Values, dict[str, str]]:
    """Replace each spelling by its category, and tell which were replaced."""
    replaced = {spelling: category for spelling, category in learn_categories(cells).items() if spelling != category}
    if not replaced:
        return cells, {}
    spellings, indices = Factorized.of(cells)
    merged = pa.array([replaced.get(spelling, spelling) for spelling in spellings], cells.type)
    return merged.take(pa.array(indices, mask=indices < 0)), replaced


@dataclass
class ValueCounts:
    """How many values of each column of new rows are present or unseen, and how they lie. Batches can be added."""

    n_rows: int = 0
    n_present: Counter[str] = field(default_factory=Counter)
    n_unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    with_rare_categories: set[str] = field(default_factory=set)  # such as tickets, where new ones are no surprise
    comparisons: dict[str, Comparison] = field(default_factory=dict)

    def count_unseen(self, name: str, column: Factorized, codes: Floats, n_categories: int, n_fitted_rows: int) -> None:
        """Count a categorical column, given the `codes` of its rows."""
        counts = np.bincount(column.indices[np.isnan(codes)] + 1)[1:]
        unseen = [index for index in np.flatnonzero(counts).tolist() if not _is_missing(column.values[index])]
        self.n_present[name] = int(np.count_nonzero(~np.isnan(codes)) + counts[unseen].sum())
        if unseen:
            self.n_unseen[name], self.examples[name] = int(counts[unseen].sum()), str(column.values[unseen[0]])
        if n_categories > max(_FEW, n_fitted_rows / _ROWS_PER_RARE_CATEGORY):
            self.with_rare_categories.add(name)

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        n_present = self.n_present.copy()
        n_present.update(other.n_present)  # unlike +, this keeps the counts of 0
        both = self.comparisons.keys() & other.comparisons.keys()
        summed = {name: self.comparisons[name].plus(other.comparisons[name]) for name in both}
        return ValueCounts(
            self.n_rows + other.n_rows,
            n_present,
            self.n_unseen + other.n_unseen,
            other.examples | self.examples,
            self.with_rare_categories | other.with_rare_categories,
            self.comparisons | other.comparisons | summed,
        )

    def with_columns_of(self, other: "ValueCounts") -> "ValueCounts":
        """Join the counts of the same rows. A column that both have is not counted twice."""
        return ValueCounts(
            self.n_rows,
            Counter({**other.n_present, **self.n_present}),
            Counter({**other.n_unseen, **self.n_unseen}),
            other.examples | self.examples,
            other.with_rare_categories | self.with_rare_categories,
            other.comparisons | self.comparisons,
        )

    def messages(self) -> list[str]:
        return list(map(str, self._warnings()))

    def _warnings(self) -> list[ColumnWarning]:
        messages, reported = [], {name for name, count in self.n_present.items() if not count}
        if self.n_rows >= _FEW and (empty := [name for name, count in self.n_present.items() if not count]):
            messages.append(f"the model needs {listed(empty)}, but no row has a value there")
        for name, n_unseen in self.n_unseen.items():
            share = n_unseen / self.n_present[name]
            if name in self.with_rare_categories and (share <= _NEARLY_ALL_UNSEEN or n_unseen < _FEW):
                continue
            if share > _MANY_UNSEEN:
                reported.add(name)
                messages.append(
                    f"{share:.0%} of the values of {name!r} were not seen in training and count as missing, "
                    f"such as {quoted(self.examples[name])}"
                )
        drifts = {name: each.message(name) for name, each in self.comparisons.items() if name not in reported}
        drifted = [name for name, message in drifts.items() if message]
        moved = [drifts[name] for name in drifted[:_MAX_DRIFTS]]
        if len(drifted) > _MAX_DRIFTS:
            moved.append(f"drift was also found in {listed(drifted[_MAX_DRIFTS:])}")
        return [*map(ColumnWarning, messages), *map(DriftWarning, moved)]

    def warn(self) -> None:
        for warning in self._warnings():
            warn_caller(warning)


def _is_missing(value: Any) -> bool:
    return pd.isna(value) is True or (isinstance(value, str) and value.strip() in MISSING_VALUES)
