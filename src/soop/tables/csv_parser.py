"""The CSV parser: Arrow's reader, given blocks of UTF-8 in standard quoting and left nothing to guess.

It adds to Arrow what people's files need: rows of any length, the line of each row, and quotes that are only text.
"""

import re
from collections.abc import Callable, Collection, Sequence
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
_EVERY_ROW = {"newlines_in_values": True, "ignore_empty_lines": False}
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


def parse_rows(text: bytes, separator: str) -> list[Row]:
    """The rows of a short text, whatever their lengths. Its first line is line 1."""
    width = 1 + max((line.count(separator.encode()) for line in text.splitlines()), default=0)
    parsed = parse_table(text, 0, separator, ["first"], Expected(), width)
    whole = {row.line: row.cells for row in parsed.odd_rows}
    pairs = zip(parsed.lines[:-1].tolist(), parsed.table["first"].to_pylist(), strict=True)
    return [Row(line + 1, whole.get(line, [cell])) for line, cell in pairs]


def parse_table(text: bytes, start: int, separator: str, names: list[str], expected: Expected, width: int) -> Parsed:
    """The rows from a byte on, of which a whole one has `width` cells.

    Cells are text, except in the columns that hold what is `expected` to the end.
    """
    if separator == " " or not separator.isascii():
        text, start, separator = _with_unit_separators(text[start:], separator), 0, "\x1f"
    if start >= len(text):
        return Parsed(table_of([], names), np.zeros(1, np.int64), [])
    size, cuts = max(_LEAST_BLOCK_BYTES, _BYTES_PER_COLUMN * len(names)), [start]
    while cuts[-1] < len(text):
        cuts.append(row_end(text, cuts[-1], cuts[-1] + size))

    def for_each_block(task: Callable[..., Any], *arguments: Any) -> list[Any]:
        # Arrow's own threads would take half as long again, to find where rows end.
        return run_tasks(lambda i: task(text[cuts[i] : cuts[i + 1]], *arguments), len(cuts) - 1, thread_count())

    if b'"' in text and not all(for_each_block(_has_standard_quoting, separator)):
        text = _with_standard_quoting(text[start:], separator, width)
        cuts = [0, len(text)]  # a stray quote may have put a cut inside a cell
    try:
        blocks = for_each_block(_parse_block, separator, names, expected)
    except pa.ArrowInvalid:  # a later cell is not a bare number
        blocks = for_each_block(_parse_block, separator, names, expected._replace(decimals=()))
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


def _parse_block(block: bytes, separator: str, names: list[str], expected: Expected) -> Parsed:
    skipped, has_quotes = [], b'"' in block

    def skip(row: Any) -> str:
        skipped.append(row)
        return "skip"

    types = {name: pa.float64() if name in expected.decimals else pa.large_string() for name in names}
    table = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(column_names=names, block_size=min(len(block) + 1, 2**30), use_threads=False),
        csv.ParseOptions(delimiter=separator, invalid_row_handler=skip, **_EVERY_ROW),
        csv.ConvertOptions(column_types=types, null_values=list(expected.missing), strings_can_be_null=False),
    )
    check_width(max((row.actual_columns for row in skipped), default=0))
    odd_cells, odd_indices = [_split(row.text, separator) for row in skipped], [row.number - 1 for row in skipped]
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
    return Parsed(pa.table(columns, names), lines, odd_rows)


def _split(row: str, separator: str) -> list[str]:
    """The cells of a row that Arrow skipped for its length."""
    if '"' not in row:
        return row.split(separator)
    cell = rf'(?:"((?:[^"]++|"")*+)"|([^{re.escape(separator)}]*)).'
    found = re.findall(cell, re.sub(r"\r\n?", "\n", row) + separator)
    return [bare or inside.replace('""', '"') for inside, bare in found]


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
    ends, breaks = rf"\x{ord(separator):02x}\r\n", r"\r\n" if separator in _OFTEN_UNQUOTED else ""
    cell = rf'(?:"(?:[^"{breaks}]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    return pc.match_substring_regex(pa.scalar(block, pa.large_binary()), rf"^{cell}(?:[{ends}]{cell})*$").as_py()


def _with_standard_quoting(block: bytes, separator: str, width: int) -> bytes:
    """Remove spaces around quoted cells, and escape each opening quote that is only text.

    A quote is text if nothing closes it at the end of a cell. In a TSV it is also text if the cell would span lines
    that each hold a whole row.
    """
    ends = rb"\x%02x\r\n" % ord(separator)
    opening = re.compile(rb'(?<![^%s]) *"[^%s]*' % (ends, ends))
    quoted = re.compile(rb" *(%s) *(?![^%s])" % (_QUOTED, ends))
    parts, position = [], 0
    while cell := opening.search(block, position):
        parts.append(block[position : cell.start()])
        closed = quoted.match(block, cell.start())
        if closed and not (separator in _OFTEN_UNQUOTED and _spans_rows(block, *closed.span(), separator, width)):
            parts.append(closed[1])
            position = closed.end()
        else:
            parts.append(b'"%s"' % cell[0].replace(b'"', b'""'))
            position = cell.end()
    return b"".join([*parts, block[position:]])


def _spans_rows(block: bytes, start: int, stop: int, separator: str, width: int) -> bool:
    first = block.rfind(b"\n", 0, start) + 1
    first = max(first, block.rfind(b"\r", first, start) + 1)
    lines = list(filter(None, block[first : line_end(block, stop)].splitlines()))
    return len(lines) > 1 and width > 1 and all(line.count(separator.encode()) == width - 1 for line in lines)
