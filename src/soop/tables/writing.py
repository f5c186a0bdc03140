"""Tables for people to open: CSV that is safe in a spreadsheet, or Parquet."""

import codecs
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from soop.columns.arrow import Values, as_text, is_text, matches, whole_array
from soop.columns.spelling import counted, quoted
from soop.storage.atomic import atomic_write

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")

_FORMULA = r"^\s*(=.*\S|[-+@].*[\pL\pN])"
# A sign before a number, or before plain words, computes nothing...
_HARMLESS = r"^\s*[-+@]([$€£¥₩]?[\d.,]+([eE][-+]?\d+)?%?|[\pL\pN_. -]*)\s*$"
# ...unless those are a sum or name a cell.
_COMPUTES = r"^\s*[-+]\s*([\d.]+(\s*-\s*[\d.]+)+|[A-Za-z]{1,3}\d+)\s*$"


def write_table(path: Path, batches: Iterable[pa.Table]) -> list[str]:
    """Write at least one batch, and return notes on what had to be altered."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        _write_parquet(path, batches)
        return []
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    formulas: list[str] = []
    n_formulas, only_ascii = 0, True
    with tempfile.TemporaryFile() as body:
        for index, batch in enumerate(batches):
            header = [[pa.array([name]) for name in batch.column_names]] if index == 0 else []
            for columns in (*header, batch.columns):
                columns, found = zip(*map(_neutralised, columns), strict=True)
                n_formulas += sum(map(len, found))
                formulas = formulas or [cells[0].as_py() for cells in found if len(cells)]
                text = _csv_text(columns, separator)
                only_ascii &= text.isascii()
                body.write(text)
        body.seek(0)
        with atomic_write(path) as file:
            file.write(b"" if only_ascii else codecs.BOM_UTF8)  # without it, Excel assumes the local code page
            shutil.copyfileobj(body, file)
    if not formulas:
        return []
    return [f"put ' before {counted(n_formulas, 'cell')} that a spreadsheet would run, such as {quoted(formulas[0])}"]


def _write_parquet(path: Path, batches: Iterable[pa.Table]) -> None:
    batches = iter(batches)
    first = next(batches)
    with atomic_write(path) as file, pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def _neutralised(values: Values) -> tuple[Values, Values]:
    """The values as text, and those of them that were formulas."""
    cells = whole_array(as_text(values)).cast(pa.large_string())
    if not is_text(values) or not (formula := matches(cells, f"(?s){_FORMULA}")).any():
        return cells, cells[:0]
    formula &= ~matches(cells, _HARMLESS) | matches(cells, _COMPUTES)
    return pc.if_else(formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells), cells.filter(formula)


def _csv_text(columns: Iterable[Values], separator: str) -> bytes:
    def joined(*parts: Values | str) -> Values:
        return pc.binary_join_element_wise(
            *(pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in parts)
        )

    fields = []
    for cells in columns:
        cells = cells.fill_null("")
        # Semicolons and tabs too, since a spreadsheet may be set to split on them.
        if (special := matches(cells, r'[",;\t\r\n]')).any():
            cells = pc.if_else(special, joined('"', pc.replace_substring(cells, '"', '""'), '"', ""), cells)
        fields.append(cells)
    lines = joined(*fields, separator).to_pylist()
    return "\n".join([*lines, ""]).encode()
