"""The quick way through a body whose rows all fit the header: Arrow's CSV reader, with nothing left to its guesses."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from soop.columns.arrow import Values, is_text
from soop.columns.numbers import plain_integers
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tables.cells import Row
from soop.tables.options import LONGEST_CELL, TableError
from soop.tables.text_file import BLOCK_BYTES, TextFile

_LEAST_BLOCK_BYTES = 2**22
_FOOTER_BYTES = 2**14
_BYTES_PER_COLUMN = 4096  # in a block, so that a wide table does not fall into millions of pieces


class Body(NamedTuple):
    """Rows in UTF-8, between two bytes of a file."""

    path: Path
    start: int
    stop: int
    separator: str
    names: list[str]


class Expected(NamedTuple):
    """The columns that start with bare numbers, and the cells that are gaps among numbers."""

    decimals: Collection[str] = ()
    integers: Collection[str] = ()
    gaps: Sequence[str] = ()


def read_regular(
    file: TextFile, first_line: int, separator: str, names: list[str], expected: Expected
) -> tuple[pa.Table, list[Row]] | None:
    """The cells and any closing lines of one cell, or None if the `csv` module might read them otherwise.

    Cells come as text, except in columns that are as `expected` to the end.
    """
    if separator == " " or not separator.isascii():
        return None
    with _in_utf8(file, first_line) as (path, start):
        body, footer = _without_footer(Body(path, start, path.stat().st_size, separator, names), first_line)
        cuts = _cuts(body)
        for attempt in (expected, expected._replace(decimals=())) if expected.decimals else (expected,):
            with suppress(pa.ArrowInvalid):
                return _parsed(body, cuts, attempt), footer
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
        text.seek(body.start)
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


def _cuts(body: Body) -> list[int]:
    """Line ends that part the body into blocks, outside quotes as far as counting them can tell."""
    size, cuts = max(_LEAST_BLOCK_BYTES, _BYTES_PER_COLUMN * len(body.names)), [body.start]
    with body.path.open("rb") as file:
        file.seek(body.start)
        while cuts[-1] + size < body.stop:
            block = file.read(size)
            n_quotes = (block.count(b'"') if b'"' in block else 0) + file.readline().count(b'"')
            while n_quotes % 2 and file.tell() < cuts[-1] + size + LONGEST_CELL and (line := file.readline()):
                n_quotes += line.count(b'"')
            cuts.append(file.tell())
    return [cut for cut in cuts if cut < body.stop] + [body.stop]


def _parsed(body: Body, cuts: list[int], expected: Expected) -> pa.Table:
    """On our own threads: Arrow's would take half as long again to find where rows end."""
    types = {name: pa.float64() if name in expected.decimals else pa.large_string() for name in body.names}
    conversion = csv.ConvertOptions(column_types=types, null_values=list(expected.gaps), strings_can_be_null=False)
    parsing = csv.ParseOptions(delimiter=body.separator, newlines_in_values=True)

    def parse(index: int) -> list[Values]:
        block = file.read_at(cuts[index + 1] - cuts[index], cuts[index])
        reading = csv.ReadOptions(column_names=body.names, block_size=min(len(block) + 1, 2**30), use_threads=False)
        table = _checked(csv.read_csv(pa.BufferReader(block), reading, parsing, conversion), block, body.separator)
        return [
            numbers if name in expected.integers and (numbers := plain_integers(cells)) is not None else cells
            for name, cells in zip(body.names, table.columns, strict=True)
        ]

    with pa.OSFile(str(body.path)) as file:
        blocks = run_tasks(parse, len(cuts) - 1, thread_count())
    return pa.table(list(map(_joined, zip(*blocks, strict=True))), body.names)


def _joined(parts: Sequence[Values]) -> Values:
    """Integers turn back into text if any part is."""
    kind = next((part.type for part in parts if is_text(part)), parts[0].type)
    return pa.chunked_array(
        [chunk for part in parts for chunk in (part if part.type == kind else part.cast(kind)).chunks], kind
    )


def _checked(table: pa.Table, block: bytes, separator: str) -> pa.Table:
    """Arrow lets a stray quote swallow rows, and keeps the quotes of a cell that has a space before them."""
    has_quotes, is_suspect = b'"' in block, False
    for index, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if not is_text(cells):
            continue
        if cells.nbytes > LONGEST_CELL and pc.max(pc.utf8_length(cells)).as_py() > LONGEST_CELL:
            raise TableError(f"column {name!r} has a cell past the limit of {LONGEST_CELL:,} characters")
        if has_quotes and (found := _special_bytes(cells)):
            is_suspect = True
            if b"\r" in found:
                table = table.set_column(index, name, pc.replace_substring_regex(cells, r"\r\n?", "\n"))
    if is_suspect and not _is_properly_quoted(block, separator):
        raise pa.ArrowInvalid("a quote is out of place")
    return table


def _special_bytes(cells: Values) -> set[bytes]:
    contents = (chunk.buffers()[2].to_pybytes() for chunk in cells.chunks if chunk.buffers()[2] is not None)
    return {byte for content in contents for byte in (b'"', b"\n", b"\r") if byte in content}


def _is_properly_quoted(block: bytes, separator: str) -> bool:
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*" *| *(?:[^" {ends}][^{ends}]*)?)'
    return pc.match_substring_regex(pa.scalar(block, pa.large_binary()), rf"^{cell}(?:[{ends}]{cell})*$").as_py()
