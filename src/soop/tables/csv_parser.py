"""The CSV parser: Arrow's reader, given blocks of UTF-8 in standard quoting and left nothing to guess.

It adds to Arrow what people's files need: rows of any length, the line of each row, and quotes that are only text.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from soop.columns.arrow import Values, is_text, without
from soop.columns.formats import mask_missing
from soop.columns.numbers import plain_integers
from soop.runtime.arrays import Ints
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tables.cells import Row, table_of
from soop.tables.options import LONGEST_CELL, TableError, check_width

_LEAST_BLOCK_BYTES = 2**22
_BYTES_PER_COLUMN = 4096  # in a block, so that a wide table does not fall into millions of pieces
_LINE_END = re.compile(rb"\r\n?|\n|\Z")
_QUOTED = rb'"(?:[^"]++|"")*+"'
_OFTEN_UNQUOTED = "\t|"  # the separators of files that commonly quote nothing


class Expected(NamedTuple):
    """The columns that start with bare numbers, and the cells that mean missing among numbers."""

    decimals: Collection[str] = ()
    integers: Collection[str] = ()
    missing: Sequence[str] = ()


class Parsed(NamedTuple):
    """Rows of the wrong length are padded or cut in `table`, and are whole in `odd_rows`."""

    table: pa.Table
    lines: Ints  # on which each row starts, and last the line after them; the first line is 0
    odd_rows: list[Row]
    has_stray_quotes: bool = False


def parse_rows(text: bytes, separator: str) -> list[Row]:
    """The rows of a short text, whatever their lengths. Its first line is line 1."""
    if not text:
        return []
    width = 1 + max(line.count(separator.encode()) for line in text.splitlines())
    parsed = _parse_block(text, separator, ["first"], Expected(), width)
    whole = {row.line: row.cells for row in parsed.odd_rows}
    pairs = zip(parsed.lines[:-1].tolist(), parsed.table["first"].to_pylist(), strict=True)
    return [Row(line + 1, whole.get(line, [cell])) for line, cell in pairs]


def parse_table(text: bytes, start: int, separator: str, names: list[str], expected: Expected) -> Parsed:
    """The rows from a byte on. Cells are text, except in the columns that hold what is `expected` to the end."""
    size, cuts = max(_LEAST_BLOCK_BYTES, _BYTES_PER_COLUMN * len(names)), [start]
    while cuts[-1] < len(text):
        cuts.append(row_end(text, cuts[-1], cuts[-1] + size))

    def parse(cuts: list[int], expected: Expected) -> list[Parsed]:
        # Arrow's own threads would take half as long again, to find where rows end.
        return run_tasks(
            lambda index: _parse_block(text[cuts[index] : cuts[index + 1]], separator, names, expected, len(names)),
            len(cuts) - 1,
            thread_count(),
        )

    if len(cuts) == 1:
        return Parsed(table_of([], names), np.zeros(1, np.int64), [])
    blocks = None
    if expected.decimals:
        with suppress(pa.ArrowInvalid):  # a later cell is not a bare number
            blocks = parse(cuts, expected)
    expected = expected._replace(decimals=())
    blocks = blocks or parse(cuts, expected)
    if len(blocks) > 1 and any(block.has_stray_quotes for block in blocks):  # then a cut may lie inside a cell
        blocks = parse([start, len(text)], expected)
    offsets = np.cumsum([0, *(block.lines[-1] for block in blocks)])
    pairs = list(zip(blocks, offsets.tolist(), strict=False))
    return Parsed(
        pa.table(list(map(_joined, zip(*(block.table.columns for block in blocks), strict=True))), names),
        np.concatenate([*(block.lines[:-1] + offset for block, offset in pairs), offsets[-1:]]),
        [Row(row.line + offset, row.cells) for block, offset in pairs for row in block.odd_rows],
    )


def line_end(text: bytes, position: int) -> int:
    """The start of the next line."""
    return next(_LINE_END.finditer(text, min(position, len(text)))).end()


def row_end(text: bytes, start: int, position: int) -> int:
    """The first line end from `position` on that lies outside quotes, as far as counting them from `start` can tell."""
    first = end = line_end(text, position)
    n_quotes = text.count(b'"', start, end) if text.find(b'"', start, end) >= 0 else 0
    while n_quotes % 2 and end < min(len(text), first + LONGEST_CELL):
        start, end = end, line_end(text, end)
        n_quotes += text.count(b'"', start, end)
    return first if n_quotes % 2 else end


def _joined(parts: Sequence[Values]) -> Values:
    """One column from its blocks. Integers turn back into text if any block is text."""
    kind = next((part.type for part in parts if is_text(part)), parts[0].type)
    return pa.chunked_array(
        [chunk for part in parts for chunk in (part if part.type == kind else part.cast(kind)).chunks], kind
    )


def _parse_block(block: bytes, separator: str, names: list[str], expected: Expected, width: int) -> Parsed:
    if separator == " " or not separator.isascii():
        block, separator = _with_unit_separators(block, separator), "\x1f"
    has_quotes, has_stray_quotes = b'"' in block, False
    if has_quotes and not _has_standard_quoting(block, separator):
        block, has_stray_quotes = _with_standard_quoting(block, separator, width)
    types = {name: pa.float64() if name in expected.decimals else pa.large_string() for name in names}
    table, skipped = _read_csv(block, separator, types, expected.missing)
    odd_cells = _split(skipped, separator)
    odd_indices = [row.number - 1 for row in skipped]
    if skipped:
        table = _with_rows(table, odd_cells, odd_indices, expected.missing)
    columns, n_breaks = [], np.zeros(len(table), np.int64)
    for name, cells in zip(names, table.columns, strict=True):
        if name not in expected.decimals:
            if len(block) > LONGEST_CELL < cells.nbytes and pc.max(pc.utf8_length(cells)).as_py() > LONGEST_CELL:
                raise TableError(f"it has a cell past the limit of {LONGEST_CELL:,} characters")
            if has_quotes and _has_line_breaks(cells):
                cells = pc.replace_substring_regex(cells, r"\r\n?", "\n")
                n_breaks += np.asarray(pc.count_substring(cells, "\n"))
        if name in expected.integers and (numbers := plain_integers(without(cells, pc.equal(cells, "")))) is not None:
            cells = numbers
        columns.append(cells)
    n_breaks[odd_indices] = [sum(cell.count("\n") for cell in cells) for cells in odd_cells] if has_quotes else 0
    lines = np.r_[0, np.cumsum(1 + n_breaks)]
    odd_rows = list(map(Row, lines[odd_indices].tolist(), odd_cells))
    return Parsed(pa.table(columns, names), lines, odd_rows, has_stray_quotes)


def _read_csv(block: bytes, separator: str, types: dict[str, Any], missing: Sequence[str] = ()) -> tuple[pa.Table, Any]:
    """The rows that have a cell for each of `types`, and Arrow's records of the others. An empty line is a row."""
    skipped = []

    def skip(row: Any) -> str:
        skipped.append(row)
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=list(types), block_size=min(len(block) + 1, 2**30), use_threads=False),
        csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
        ),
        csv.ConvertOptions(column_types=types, null_values=list(missing), strings_can_be_null=False),
    )
    return table, skipped


def _split(skipped: list[Any], separator: str) -> list[list[str]]:
    """The cells of the rows that Arrow skipped. Those with quotes are parsed again, in groups of equal length."""
    cells = [row.text.split(separator) for row in skipped]
    by_width: dict[int, list[int]] = {}
    for index, row in enumerate(skipped):
        check_width(row.actual_columns)
        if '"' in row.text:
            by_width.setdefault(row.actual_columns, []).append(index)
    for width, indices in by_width.items():
        text = "".join(re.sub(r"\r\n?", "\n", skipped[index].text) + "\n" for index in indices)
        table, _ = _read_csv(text.encode(), separator, dict.fromkeys(map(str, range(width)), pa.string()))
        for index, *row in zip(indices, *table.to_pydict().values(), strict=True):
            cells[index] = row
    return cells


def _with_rows(table: pa.Table, rows: list[list[str]], indices: list[int], missing: Sequence[str]) -> pa.Table:
    """The table with further rows at these indices of the result."""
    pairs = zip(table_of(rows, table.column_names).columns, table.columns, strict=True)
    added = [cells if is_text(own) else mask_missing(cells, missing).cast(own.type) for cells, own in pairs]
    is_added = np.isin(np.arange(len(table) + len(rows)), indices)
    order = np.where(is_added, len(table) + np.cumsum(is_added), np.cumsum(~is_added)) - 1
    return pa.concat_tables([table, pa.table(added, table.column_names)]).take(order)


def _has_line_breaks(cells: Values) -> bool:
    contents = (data.to_pybytes() for chunk in cells.chunks if (data := chunk.buffers()[2]) is not None)
    return any(b"\n" in content or b"\r" in content for content in contents)


def _with_unit_separators(block: bytes, separator: str) -> bytes:
    """Arrow needs a separator of one byte. A run of spaces counts as one, and as none at either end of a line."""
    between = rb"(?<![^\r\n]) +| +(?![^\r\n])|( +)" if separator == " " else b"(%s)" % separator.encode()
    return re.sub(b"(%s)|%s" % (_QUOTED, between), lambda found: found[1] or (b"\x1f" if found[2] else b""), block)


def _has_standard_quoting(block: bytes, separator: str) -> bool:
    """Whether every cell that starts with a quote ends with one, and none can have joined two rows."""
    data = np.frombuffer(b"\n" + block + b"\n", np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    before, after, edges = data[quotes - 1], data[quotes[1::2] + 1], list(b'"\r\n' + separator.encode())
    if not np.isin(before, [*edges, ord(" ")], kind="sort").any():  # every quote is inside a cell, as in 5" pipe
        return True
    if (
        separator in _OFTEN_UNQUOTED
        and (quotes.searchsorted(np.flatnonzero(np.isin(data, list(b"\r\n"), kind="sort"))) % 2).any()
    ):
        return False
    # Quotes then open and close in turn, and a doubled one closes and opens again.
    return len(quotes) % 2 == 0 and bool(np.isin(np.r_[before[::2], after], edges, kind="sort").all())


def _with_standard_quoting(block: bytes, separator: str, width: int) -> tuple[bytes, bool]:
    """Remove spaces around quoted cells, and escape each opening quote that is only text. Tells if there was one.

    A quote is text if nothing closes it at the end of a cell. In a TSV it is also text if the cell would span lines
    that each hold a whole row.
    """
    ends = rb"\x%02x\r\n" % ord(separator)
    opening = re.compile(rb'(?<![^%s]) *"[^%s]*' % (ends, ends))
    quoted = re.compile(rb" *(%s) *(?![^%s])" % (_QUOTED, ends))
    parts, position, has_stray_quotes = [], 0, False
    while cell := opening.search(block, position):
        parts.append(block[position : cell.start()])
        closed = quoted.match(block, cell.start())
        if closed and not (separator in _OFTEN_UNQUOTED and _spans_rows(block, *closed.span(), separator, width)):
            parts.append(closed[1])
            position = closed.end()
        else:
            parts.append(b'"%s"' % cell[0].replace(b'"', b'""'))
            position, has_stray_quotes = cell.end(), True
    return b"".join([*parts, block[position:]]), has_stray_quotes


def _spans_rows(block: bytes, start: int, stop: int, separator: str, width: int) -> bool:
    first = block.rfind(b"\n", 0, start) + 1
    first = max(first, block.rfind(b"\r", first, start) + 1)
    lines = list(filter(None, block[first : line_end(block, stop)].splitlines()))
    return len(lines) > 1 and width > 1 and all(line.count(separator.encode()) == width - 1 for line in lines)
