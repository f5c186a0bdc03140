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
from soop.tables.cells import Dialect

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")

_FORMULA = r"^\s*(=.*\S|[-+@].*[\pL\pN])"
# A sign computes nothing before a number, or before one word that does not name a cell.
_HARMLESS = r"^\s*[-+@]([$€£¥₩]?[\d.,]+([eE][-+]?\d+)?%?|[\pL\pN_]+)\s*$"
_CELL_NAME = r"(?i)^\s*[-+@]([a-z]{1,3}\d+|r\d*c\d*|true|false)\s*$"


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
                columns, found = zip(*map(_escaped, columns), strict=True)
                n_formulas += sum(map(len, found))
                formulas = formulas or [cells[0].as_py() for cells in found if len(cells)]
                # A spreadsheet may be set to split on any of these characters.
                text = csv_text(columns, Dialect(separator=separator), also_quoted=",;\t").encode()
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


def _escaped(values: Values) -> tuple[Values, Values]:
    """The values as text with an apostrophe before each formula, and those formulas."""
    cells = whole_array(as_text(values)).cast(pa.large_string())
    if not is_text(values) or not (formula := matches(cells, f"(?s){_FORMULA}")).any():
        return cells, cells[:0]
    formula &= ~matches(cells, _HARMLESS) | matches(cells, _CELL_NAME)
    return pc.if_else(formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells), cells.filter(formula)


def csv_text(columns: Iterable[Values], dialect: Dialect, also_quoted: str = "") -> str:
    """The lines for some columns of text. A cell is quoted if it must be, or if it has one of `also_quoted`."""

    def joined(*parts: Values | str) -> Values:
        return pc.binary_join_element_wise(
            *(pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in parts)
        )

    special = "".join(rf"\x{{{ord(character):x}}}" for character in f'"\r\n{dialect.separator}{also_quoted}')
    fields = []
    for column in columns:
        cells = whole_array(column).cast(pa.large_string()).fill_null("")
        if (needs_quotes := matches(cells, f"[{special}]")).any():
            cells = pc.if_else(needs_quotes, joined('"', pc.replace_substring(cells, '"', '""'), '"', ""), cells)
        fields.append(cells)
    return dialect.line_end.join([*joined(*fields, dialect.separator).to_pylist(), ""])
