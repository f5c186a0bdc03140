"""One pass over all rows, for what a sample cannot tell: the classes, the types, and how often values repeat.

Types are inferred by the usual code, from the sample together with a few telling rows: for each column those with its
least and greatest value, a missing value, and each way of writing a value. Distinct values are counted by a sketch of
the k minimum values; see Bar-Yossef et al., "Counting distinct elements in a data stream", 2002.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from soop.auto.validation.splits import random_draws
from soop.columns.arrow import Values, as_text, distinct, flags, floats, is_date, is_number, is_text
from soop.columns.formats import MISSING_VALUES, mask_missing
from soop.columns.numbers import plain_numbers
from soop.runtime.arrays import Floats, Ints
from soop.tables.cells import Cells
from soop.tables.partitioned import Batch, concatenated

POSITION, LINE = "\0position", "\0line"  # columns that go with the rows that are taken out of the table

_SKETCHED_VALUES, _COMMON_VALUES = 4096, 256
_MAX_CLASSES = 10_000
_MAX_SHAPES, _SHAPE_LENGTH = 64, 32
_SHAPES = ((r"\pL+", "a"), (r"\b(1[3-9]|[23]\d)\b", "D"), (r"\d+", "9"))  # D cannot be a month
_MAX_TELLING_ROWS = 5000  # beyond these, they are chosen again among themselves
_MAX_NOTES = 10


def value_keys(values: Values) -> Ints:
    """An integer that equal values share, in any partition and process. 3 and 3.0 are equal."""
    if is_date(values) or pa.types.is_integer(values.type):
        return np.asarray(values.cast(pa.int64()).fill_null(-(2**63)))
    if is_number(values):
        numbers = floats(values)
        is_whole = (np.abs(numbers) < 2.0**63) & (numbers == np.floor(numbers))
        bits = np.where(np.isnan(numbers), -(2**63), numbers.view(np.int64))
        return np.where(is_whole, np.where(is_whole, numbers, 0).astype(np.int64), bits)
    words, _, places = distinct(as_text(values))
    hashes = pd.util.hash_array(np.array(words.to_pylist(), object), categorize=False)
    return np.append(hashes.view(np.int64), -(2**63))[places]


def comparable(values: Values) -> Values:
    """Text without the cells that may mean missing, and as numbers if that is all it has."""
    if not is_text(values):
        return values
    numbers = plain_numbers(values := mask_missing(values, MISSING_VALUES))
    return values if numbers is None else numbers


@dataclass(frozen=True)
class Sketch:
    """The values of a column with the lowest hashes, followed by the commonest of the others, and their counts."""

    hashes: Floats
    counts: Ints
    n_rows: int  # that have a value
    is_text: bool

    @classmethod
    def of(cls, values: Values) -> "Sketch":
        found, counts = pc.value_counts(values.drop_null()).flatten()
        return cls(value_hashes(found), np.asarray(counts), len(values) - values.null_count, is_text(values))._trimmed()

    def __add__(self, other: "Sketch") -> "Sketch":
        hashes, counts = np.r_[self.hashes, other.hashes], np.r_[self.counts, other.counts]
        return Sketch(hashes, counts, self.n_rows + other.n_rows, self.is_text or other.is_text)._trimmed()

    def _trimmed(self) -> "Sketch":
        hashes, places = np.unique(self.hashes, return_inverse=True)
        counts = np.bincount(places, self.counts).astype(np.int64)
        common = _SKETCHED_VALUES + np.sort(np.argsort(-counts[_SKETCHED_VALUES:], kind="stable")[:_COMMON_VALUES])
        kept = np.r_[: min(len(hashes), _SKETCHED_VALUES), common]
        return replace(self, hashes=hashes[kept], counts=counts[kept])

    def is_exact(self) -> bool:
        return len(self.hashes) < _SKETCHED_VALUES

    def n_distinct(self) -> int:
        return (
            len(self.hashes) if self.is_exact() else round((_SKETCHED_VALUES - 1) / self.hashes[_SKETCHED_VALUES - 1])
        )


def value_hashes(values: Values) -> Floats:
    return random_draws(value_keys(values), 0)


class TargetColumn(NamedTuple):
    name: str
    missing: Sequence[str] | None  # the text that means that a row has no target; None if none does

    def labels(self, table: pa.Table) -> Values:
        values = table[self.name] if self.name in table.column_names else pa.nulls(len(table), pa.string())
        return mask_missing(values, self.missing) if is_text(values) and self.missing else values


@dataclass(frozen=True)
class Survey:
    """The surveys of consecutive batches add up to that of all their rows."""

    n_rows: int
    n_labelled: int
    n_bytes: int
    classes: Counter[str] | None  # the rows of each value of the target, unless it has very many
    sketches: dict[str, Sketch]  # of the columns of text or whole numbers
    telling: Cells  # with the columns `POSITION` and `LINE`, and the notes from reading

    def __add__(self, other: "Survey") -> "Survey":
        classes = None if self.classes is None or other.classes is None else self.classes + other.classes
        both = self.sketches.keys() & other.sketches.keys()
        sketches = self.sketches | other.sketches | {name: self.sketches[name] + other.sketches[name] for name in both}
        table = concatenated([self.telling.table, other.telling.table])
        notes = list(dict.fromkeys(self.telling.notes + other.telling.notes))[:_MAX_NOTES]
        return Survey(
            self.n_rows + other.n_rows,
            self.n_labelled + other.n_labelled,
            self.n_bytes + other.n_bytes,
            None if classes is None or len(classes) > _MAX_CLASSES else classes,
            sketches,
            replace(self.telling, table=telling_rows(table) if len(table) > _MAX_TELLING_ROWS else table, notes=notes),
        )


def survey_batch(batch: Batch, target: TargetColumn) -> Survey:
    table, labels = batch.cells.table, target.labels(batch.cells.table).drop_null()
    columns = dict(zip(table.column_names, map(comparable, table.columns), strict=True))
    classes = None
    if not pa.types.is_nested(labels.type) and len(counted := pc.value_counts(labels)) <= _MAX_CLASSES:
        values, counts = counted.flatten()
        classes = Counter(dict(zip(as_text(values).to_pylist(), counts.to_pylist(), strict=True)))
    sketches = {name: Sketch.of(own) for name, own in columns.items() if is_text(own) or own.type == pa.int64()}
    rows = np.unique(np.array([row for values in columns.values() for row in _telling(values)], np.int64))
    telling = replace(batch.cells, table=taken(batch, rows), lines=rows[:0], uneven={})
    return Survey(len(table), len(labels), table.nbytes, classes, sketches, telling)


def taken(batch: Batch, rows: Ints) -> pa.Table:
    """Some rows with their places. The rows of a text have lines, and any other counts from the table's start."""
    cells, positions = batch
    lines = cells.lines[rows] if cells.dialect else positions[rows] + 1
    return cells.table.take(rows).append_column(POSITION, [positions[rows]]).append_column(LINE, [lines])


def telling_rows(table: pa.Table) -> pa.Table:
    columns = table.drop_columns([POSITION, LINE]).columns
    return table.take(np.unique(np.array([row for own in columns for row in _telling(comparable(own))], np.int64)))


def _telling(values: Values) -> Iterator[int]:
    if values.null_count:
        yield int(flags(values.is_null()).argmax())
    if values.null_count == len(values):
        return
    if is_number(values):
        numbers = floats(values)
        lowest, highest = (np.nanargmin, np.nanargmax) if values.null_count else (np.argmin, np.argmax)
        yield from (int(lowest(numbers)), int(highest(numbers)))
    elif is_date(values) or is_text(values):
        yield from (pc.index(values, extreme).as_py() for extreme in pc.min_max(values).values())
    else:
        yield int(flags(values.is_valid()).argmax())
    if is_text(values):
        words, _, places = distinct(values)
        shapes = pc.utf8_slice_codeunits(words, 0, _SHAPE_LENGTH)
        for pattern, mark in _SHAPES:
            shapes = pc.replace_substring_regex(shapes, pattern, mark)
        for first in np.unique(distinct(shapes)[2], return_index=True)[1][:_MAX_SHAPES]:
            yield int((places == first).argmax())
