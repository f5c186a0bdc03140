"""A competition's sample submission, filled in. A program grades it, so no cell of the sample's is altered."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, as_text, flags, floats, is_number, matches, trimmed
from soop.columns.formats import guess_readings
from soop.columns.spelling import Names, listed, quoted
from soop.runtime.arrays import Ints
from soop.storage.atomic import atomic_write
from soop.tables.cells import Cells, Dialect
from soop.tables.options import HeaderError, Options, TableError
from soop.tables.reading import naming, read_cells
from soop.tables.writing import csv_text


@dataclass(frozen=True)
class Submission:
    sample: Cells
    slots: dict[str, list[str]]  # for each target its column of the sample, or one column for each class
    rows: Ints  # the row of the test file for each row of the sample
    notes: list[str]

    def asks_for_probabilities(self, target: str, labels: list[str]) -> bool:
        """Whether the sample has 0.5 or the like, or else 0.0 throughout, where labels would stand."""
        if len(self.slots[target]) > 1:
            return True
        cells = trimmed(as_text(self.sample.table[self.slots[target][0]]))
        readings = guess_readings(cells, ("number",))
        if not readings or flags(pc.is_in(cells, pa.array(labels))).all():
            return False
        numbers = floats(readings[0].values.drop_null())
        fractions = ((numbers >= 0) & (numbers <= 1)).all() and (numbers % 1 > 0).any()
        return bool(fractions or (len(labels) == 2 and matches(cells, r"^0[.,]0+$").all()))

    def filled(self, answers: Mapping[str, Values]) -> pa.Table:
        """The sample with `answers`, which has the predictions for the test file by column of the sample."""
        table = self.sample.table
        return pa.table(
            {name: answers[name].take(self.rows) if name in answers else table[name] for name in table.column_names}
        )

    def write(self, path: Path, answers: Mapping[str, Values]) -> None:
        """Write the filled sample in the sample's own dialect, with its header if it has one."""
        sample, filled, dialect = self.sample, self.filled(answers), self.sample.dialect or Dialect()
        columns = []
        for name, values in zip(filled.column_names, filled.columns, strict=True):
            has_commas = (
                name in answers and is_number(values) and matches(as_text(sample.table[name]), r"^-?\d+,\d+$").any()
            )
            columns.append(pc.replace_substring(as_text(values), ".", ",") if has_commas else as_text(values))
        header = [pa.array([name]) for name in sample.header or filled.column_names]
        text = "" if sample.dialect and sample.header is None else csv_text(header, dialect)
        with atomic_write(path) as file:
            file.write((text + csv_text(columns, dialect)).encode(dialect.encoding))


def read_submission(
    path: str | os.PathLike[str] | Cells, test: Cells, labels: Mapping[str, list[str] | None], key: str | None
) -> Submission:
    """Match the sample to the test file, and to the targets with their `labels`, before any time goes on training."""
    sample = path if isinstance(path, Cells) else _read_sample(path, test, labels, key)
    with naming(sample.source):
        in_test, targets = Names(test.table.column_names), Names(labels)
        names = sample.table.column_names
        keys = {name: match for name in names if (match := in_test.get(name)) and not targets.get(name)}
        free = [name for name in names if name not in keys]
        is_placeholder = len(sample.table) > 1 and pc.count_distinct(sample.table[0]).as_py() <= 1
        if not keys and len(names) > len(labels) and not targets.get(names[0]) and not is_placeholder:
            free = names[1:]  # the first is a key under another name, or one that the test file lacks
            if (match := key and in_test.get(key)) and _same_cells(sample.table[names[0]], test.table[match]):
                keys = {names[0]: match}
        slots = _slots(free, labels)
        _check_encoding(sample, labels)
        if keys:
            return Submission(sample, slots, _rows_by_key(sample, test, keys), [])
        if len(sample.table) != len(test.table):
            raise TableError(
                f"it shares no column with {test.source}, and has {len(sample.table):,} rows to its {len(test.table):,}"
            )
        note = f"it shares no column with {test.source}, so their rows are matched in order"
        return Submission(sample, slots, np.arange(len(test.table)), [note])


def _read_sample(
    path: str | os.PathLike[str], test: Cells, labels: Mapping[str, list[str] | None], key: str | None
) -> Cells:
    """A sample has no header if its first row looks like data, or if it needs that row to match the test file."""
    with suppress(HeaderError):
        sample = read_cells(path, Options(keep_rows=True))
        known = Names([*test.table.column_names, *labels])
        if len(sample.table) != len(test.table) - 1 or any(map(known.get, sample.table.column_names)):
            return sample
    sample = read_cells(path, Options(keep_rows=True, no_header=True))
    # Name the columns, so that they are matched as those of any sample: a key, then the targets or the classes.
    width, (classes, *_) = sample.table.num_columns, labels.values()
    names = list(labels) if width <= len(labels) + 1 else list(classes or ())
    if width == len(names) + 1:
        candidates = [*filter(None, [key and Names(test.table.column_names).get(key)]), *test.table.column_names[:1]]
        names.insert(
            0, next((name for name in candidates if _same_cells(sample.table[0], test.table[name])), "row key")
        )
    if len(names) != width:
        raise TableError(f"{sample.source}: it has no header, and its {width} columns do not fit the targets; add one")
    return replace(sample, table=sample.table.rename_columns(names), dialect=sample.dialect or Dialect())


def _same_cells(first: Values, second: Values) -> bool:
    return bool(flags(pc.is_in(trimmed(as_text(first)), trimmed(as_text(second)))).all())


def _slots(free: list[str], labels: Mapping[str, list[str] | None]) -> dict[str, list[str]]:
    names = Names(free)
    slots = {target: [match] for target in labels if (match := names.get(target))}
    spare = [name for name in free if [name] not in slots.values()]
    waiting = [target for target in labels if target not in slots]
    if len(waiting) == 1 and len(classes := labels[waiting[0]] or []) == len(spare) > 1:
        by_class = [_column_of_class(label, spare) for label in classes]
        if None not in by_class and len(set(by_class)) == len(classes):
            return slots | {waiting[0]: [name for name in by_class if name]}
    if len(waiting) == len(spare) == 1:
        return slots | {waiting[0]: spare}
    if spare:
        raise TableError(f"nothing fills its column {listed(spare)}; give each target its own --target")
    if waiting:
        raise TableError(f"it has no column for the target {listed(waiting)}")
    return slots


def _column_of_class(label: str, names: list[str]) -> str | None:
    """The one named after the label, alone or after a prefix as in Status_C."""
    suffixed = [name for name in names if name.endswith(label) and not name[: -len(label)][-1:].isalnum()]
    return Names(names).get(label) or min(suffixed, key=len, default=None)


def _check_encoding(sample: Cells, labels: Mapping[str, list[str] | None]) -> None:
    encoding = (sample.dialect or Dialect()).encoding
    try:
        "".join(label for classes in labels.values() for label in classes or ()).encode(encoding)
    except UnicodeEncodeError as error:
        raise TableError(
            f"its encoding, {encoding}, lacks the labels' {error.object[error.start]!r}; save it as UTF-8"
        ) from None


def _rows_by_key(sample: Cells, test: Cells, keys: dict[str, str]) -> Ints:
    pairs = [_comparable(sample.table[ours], test.table[theirs]) for ours, theirs in keys.items()]
    wanted, given = (list(zip(*(pair[side].to_pylist() for pair in pairs), strict=True)) for side in (0, 1))
    if wanted == given:
        return np.arange(len(given))
    row_of = {key: row for row, key in enumerate(given)}
    if len(row_of) < len(given):
        raise TableError(f"{listed(list(keys))} repeats in {test.source}, whose rows are not in the sample's order")
    rows = np.array([row_of.get(key, -1) for key in wanted], np.int64)
    if (rows < 0).any():
        row = int(rows.argmin())
        raise TableError(f"{sample.place(row)}: {quoted(', '.join(map(str, wanted[row])))} is not in {test.source}")
    return rows


def _comparable(ours: Values, theirs: Values) -> tuple[Values, Values]:
    """As typed if that matches them, or else by value: 892.0 is 892, and 2021/1/2 is 2021-01-02."""
    texts = trimmed(as_text(ours)), trimmed(as_text(theirs))
    if not _same_cells(*texts):
        first, second = (guess_readings(text, ("number", "date")) for text in texts)
        if len(first) == len(second) == 1:
            return as_text(first[0].values), as_text(second[0].values)
    return texts
