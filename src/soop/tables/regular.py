"""The quick way through a body whose rows all fit the header: Arrow's CSV reader, with nothing left to its guesses."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from soop.columns.arrow import Values, is_text
from soop.runtime.threads import thread_count
from soop.tables.cells import Row
from soop.tables.options import LONGEST_CELL, TableError
from soop.tables.text_file import BLOCK_BYTES, TextFile

_FOOTER_BYTES = 2**14
_BYTES_PER_COLUMN = 4096  # in a block, so that a wide table does not fall into millions of pieces


class Body(NamedTuple):
    """Rows in UTF-8, between two bytes of a file."""

    path: Path
    start: int
    stop: int
    separator: str
    names: list[str]


def read_regular(
    file: TextFile, first_line: int, separator: str, names: list[str], decimals: Collection[str], gaps: Sequence[str]
) -> tuple[pa.Table, list[Row]] | None:
    """The cells as text and any closing lines of one cell, or None if the `csv` module might read them otherwise.

    The `decimals` come as numbers, unless one of them holds something that is neither a number nor one of `gaps`.
    """
    if separator == " " or not separator.isascii():
        return None
    with _in_utf8(file, first_line) as (path, start):
        body, footer = _without_footer(Body(path, start, path.stat().st_size, separator, names), first_line)
        for attempt in (decimals, ()) if decimals else ((),):
            with suppress(pa.ArrowInvalid):
                table = _checked(_parsed(body, attempt, gaps), body)
                return None if table is None else (table, footer)
    return None


def _without_footer(body: Body, first_line: int) -> tuple[Body, list[Row]]:
    """One footnote must not send a long file the slow way."""
    with body.path.open("rb") as file:
        file.seek(max(body.start, body.stop - _FOOTER_BYTES))
        lines = file.read().splitlines(keepends=True)[1:]
    is_single = re.compile(b'[^"%s]*' % re.escape(body.separator.encode())).fullmatch
    footer = list(takewhile(is_single, reversed(lines)))[::-1]
    if len(body.names) == 1 or not any(line.strip(b"\r\n") for line in footer):
        return body, []
    with body.path.open(encoding="latin-1") as text:
        text.buffer.seek(body.start)
        footer_line = first_line + sum(1 for _ in text) - len(footer)
    rows = [Row(number, [line.decode().rstrip("\r\n")]) for number, line in enumerate(footer, footer_line)]
    return body._replace(stop=body.stop - sum(map(len, footer))), rows


@contextmanager
def _in_utf8(file: TextFile, first_line: int) -> Iterator[tuple[Path, int]]:
    """The file itself or an unpacked and decoded copy, and the byte at which the line starts."""
    if file.is_utf8() and not file.packed:
        with file.path.open(encoding="latin-1", newline="") as text:  # a character for each byte
            start = sum(len(text.readline()) for _ in range(first_line - 1))
        yield file.path, start
        return
    with tempfile.TemporaryDirectory(prefix="soop-") as folder:
        path = Path(folder, "body.csv")
        with file.text() as text, path.open("w", encoding="utf-8", newline="") as copy:
            for _ in range(first_line - 1):
                text.readline()
            shutil.copyfileobj(text, copy, BLOCK_BYTES)
        yield path, 0


def _parsed(body: Body, decimals: Collection[str], gaps: Sequence[str]) -> pa.Table:
    types = {name: pa.float64() if name in decimals else pa.large_string() for name in body.names}
    block_size = max(BLOCK_BYTES, _BYTES_PER_COLUMN * len(types))
    with pa.OSFile(str(body.path)) as file, _arrow_threads() as use_threads:
        return csv.read_csv(
            file.get_stream(body.start, body.stop - body.start),
            csv.ReadOptions(column_names=body.names, block_size=block_size, use_threads=use_threads),
            csv.ParseOptions(delimiter=body.separator, newlines_in_values=True),
            csv.ConvertOptions(column_types=types, null_values=list(gaps), strings_can_be_null=False),
        )


@contextmanager
def _arrow_threads() -> Iterator[bool]:
    """Whether to use Arrow's pool, which belongs to the whole process and is narrowed only for the while."""
    ours, theirs = thread_count(), pa.cpu_count()
    narrowed = 1 < ours < theirs
    if narrowed:
        pa.set_cpu_count(ours)
    try:
        yield ours > 1
    finally:
        if narrowed:
            pa.set_cpu_count(theirs)


def _checked(table: pa.Table, body: Body) -> pa.Table | None:
    """Arrow lets a stray quote swallow rows, and keeps the quotes of a cell that has a space before them."""
    suspect = False
    for index, (name, cells) in enumerate(zip(body.names, table.columns, strict=True)):
        if is_text(cells):
            found = _special_bytes(cells)
            suspect |= bool(found)
            if any(chunk.nbytes > LONGEST_CELL and _longest(chunk) > LONGEST_CELL for chunk in cells.chunks):
                raise TableError(f"column {name!r} has a cell past the limit of {LONGEST_CELL:,} characters")
            if b"\r" in found:
                table = table.set_column(index, name, pc.replace_substring_regex(cells, r"\r\n?", "\n"))
    return table if not suspect or _is_properly_quoted(body) else None


def _special_bytes(cells: Values) -> set[bytes]:
    contents = (chunk.buffers()[2].to_pybytes() for chunk in cells.chunks if chunk.buffers()[2] is not None)
    return {byte for content in contents for byte in (b'"', b"\n", b"\r") if byte in content}


def _longest(cells: Values) -> int:
    return pc.max(pc.utf8_length(cells)).as_py() or 0


def _is_properly_quoted(body: Body) -> bool:
    ends = rf"\x{ord(body.separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*" *| *(?:[^" {ends}][^{ends}]*)?)'
    with pa.memory_map(str(body.path)) as file:
        content = file.read_buffer()
        bounds = pa.py_buffer(np.array([body.start, body.stop], np.int64))
        whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, content])
        return pc.match_substring_regex(whole, rf"^{cell}(?:[{ends}]{cell})*$")[0].as_py()
