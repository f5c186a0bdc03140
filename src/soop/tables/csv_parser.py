"""The CSV parser. It cuts UTF-8 text into blocks, has threads parse them, and joins the results as Arrow columns.

Unlike Arrow's own reader, it takes rows of any length, knows the line of each row, and tells 007 from 7.
"""

import math
import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values
from soop.runtime.arrays import Array, Bools, Floats, Ints
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tables.bare_numbers import EMPTY, MISSING_WORD, NumberParser, are_integers, are_numbers, number_parser
from soop.tables.cells import Row, table_of
from soop.tables.options import LONGEST_CELL, TableError, check_width
from soop.tables.tokenizer import VECTOR_BYTES, Block, Source, copy_cells, locate_cells, most_rows, parse_block

_BLOCK_BYTES = 2**20
# A long text has blocks up to four times as large, since each makes a piece of every column.
_MANY_BLOCKS, _MOST_GROWTH = 16, 4
_BYTES_PER_COLUMN = 4096  # in a block, so that a wide table does not fall into millions of pieces
_SAMPLE_SHARE = 1 / 32  # of a block, to see which columns start with numbers
_LINE_END = re.compile(rb"\r\n?|\n|\Z")
_QUOTED = rb'"(?:[^"]++|"")*+"'
_OFTEN_UNQUOTED = "\t|"  # the separators of files that commonly quote nothing


class Parsed(NamedTuple):
    """Rows of the wrong length are padded or cut in `table`, and are whole in `odd_rows`."""

    table: pa.Table
    lines: Ints  # on which each row starts, and last the line after them; the first line is 0
    odd_rows: list[Row]
    has_missing_word: Bools  # whether a word such as NA became a null in the row


def parse_rows(text: bytes, separator: str) -> list[Row]:
    """The rows of a short text, whatever their lengths. Its first line is line 1."""
    width = 1 + max((line.count(separator.encode()) for line in text.splitlines()), default=0)
    parsed = parse_table(text, 0, separator, ["first"], width)
    whole = {row.line: row.cells for row in parsed.odd_rows}
    pairs = zip(parsed.lines[:-1].tolist(), parsed.table["first"].to_pylist(), strict=True)
    return [Row(line + 1, whole.get(line, [cell])) for line, cell in pairs]


def parse_table(
    text: bytes,
    start: int,
    separator: str,
    names: list[str],
    width: int,
    convertible: Collection[str] = (),
    missing: Sequence[str] = (),
) -> Parsed:
    """The rows from a byte on, of which a whole one has `width` cells.

    Cells are text, except in the `convertible` columns that hold nothing but bare numbers and `missing` words.
    """
    if separator == " " or not separator.isascii():
        text, start, separator = _with_unit_separators(text[start:], separator), 0, "\x1f"
    if start >= len(text):
        return Parsed(table_of([], names), np.zeros(1, np.int64), [], np.zeros(0, bool))
    content = np.frombuffer(text, np.uint8)
    source = Source(text=content, separator=ord(separator), width=width, may_be_unquoted=separator in _OFTEN_UNQUOTED)
    size = min(max(_BLOCK_BYTES, len(text) // _MANY_BLOCKS), _MOST_GROWTH * _BLOCK_BYTES)
    size, cuts = max(size, _BYTES_PER_COLUMN * len(names)), [start]
    while cuts[-1] < len(text):
        cuts.append(line_end(text, cuts[-1] + size))
    parser, is_number = number_parser(missing), np.array([name in convertible for name in names])
    if is_number.any():
        sample = _parse(source, start, min(len(text), start + 1 + int(_SAMPLE_SHARE * size)), parser, is_number)
        is_number[is_number] = are_numbers(sample.kinds)
    while True:
        blocks = _parse_blocks(source, cuts, parser, is_number)
        kinds = np.bitwise_or.reduce([block.kinds for block in blocks])
        if are_numbers(kinds).all():
            return _joined(source, blocks, names, kinds)
        is_number[is_number] = are_numbers(kinds)  # a later cell is not a bare number


def line_end(text: bytes, position: int) -> int:
    """The start of the next line."""
    return next(_LINE_END.finditer(text, min(position, len(text)))).end()


def row_end(text: bytes, position: int) -> int:
    """The first line end from `position` on that lies outside quotes, as far as counting them can tell."""
    first = end = line_end(text, position)
    n_quotes = text.count(b'"', 0, end)
    while n_quotes % 2 and end < min(len(text), first + LONGEST_CELL):
        start, end = end, line_end(text, end)
        n_quotes += text.count(b'"', start, end)
    return first if n_quotes % 2 else end


def _parse_blocks(source: Source, cuts: list[int], parser: NumberParser, is_number: Bools) -> list[Block]:
    """Each thread assumes that a row starts at its cut. A block whose cut lay inside a quoted cell is parsed again."""
    blocks = run_tasks(lambda i: _parse(source, cuts[i], cuts[i + 1], parser, is_number), len(cuts) - 1, thread_count())
    for index in range(1, len(blocks)):
        if (start := blocks[index - 1].end) != cuts[index]:
            blocks[index] = _parse(source, start, max(start, cuts[index + 1]), parser, is_number)
    return blocks


def _parse(source: Source, start: int, stop: int, parser: NumberParser, is_number: Bools) -> Block:
    n_rows, n_numbers = most_rows(source, start, stop), int(is_number.sum())
    n_texts = len(is_number) - n_numbers
    require_memory(8 * n_rows * len(is_number), "reading the table")  # a short row takes as much as a whole one
    block = Block(
        start=start,
        stop=stop,
        parser=parser,
        slots=np.where(is_number, np.cumsum(is_number) - 1, -np.cumsum(~is_number)),
        numbers=_empty((n_numbers, n_rows), np.float64),
        locations=_empty((n_texts, n_rows), np.int64),
        kinds=np.zeros(n_numbers, np.int64),
        n_bytes=np.zeros(n_texts, np.int64),
        row_starts=_empty((n_rows,), np.int64),
        lines=_empty((n_rows + 1,), np.int64),
        n_cells=_empty((n_rows,), np.int64),
        has_missing_word=np.empty(n_rows, bool),
    )
    parse_block(source, block)
    return block


def _empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """An array from Arrow's pool, which takes far fewer page faults than NumPy does for a megabyte."""
    return np.ndarray(shape, dtype, pa.allocate_buffer(math.prod(shape) * np.dtype(dtype).itemsize))


def _joined(source: Source, blocks: list[Block], names: list[str], kinds: Ints) -> Parsed:
    offsets = np.cumsum([0, *(block.lines[block.n_rows] for block in blocks)]).tolist()
    odd_rows = [row for block, offset in zip(blocks, offsets, strict=False) for row in _odd_rows(source, block, offset)]
    parts = run_tasks(lambda i: _columns(source, blocks[i], kinds), len(blocks), thread_count())
    lines = [block.lines[: block.n_rows] + offset for block, offset in zip(blocks, offsets, strict=False)]
    return Parsed(
        pa.Table.from_batches([pa.RecordBatch.from_arrays(columns, names) for columns in parts]),
        np.concatenate([*lines, offsets[-1:]]),
        odd_rows,
        np.concatenate([block.has_missing_word[: block.n_rows] for block in blocks]),
    )


def _columns(source: Source, block: Block, kinds: Ints) -> list[Values]:
    numbers, locations = block.numbers[:, : block.n_rows], block.locations[:, : block.n_rows]
    is_integer, has_nulls = are_integers(kinds).tolist(), (block.kinds & (EMPTY | MISSING_WORD) != 0).tolist()
    columns = [
        _number_column(numbers[slot], is_integer[slot], has_nulls[slot])
        if slot >= 0
        else _text_column(source, locations[~slot], int(block.n_bytes[~slot]))
        for slot in block.slots.tolist()
    ]
    block.locations = np.empty((0, 0), np.int64)  # frees their memory for the next block's text
    return columns


def _number_column(numbers: Floats, is_integer: bool, has_nulls: bool) -> Values:
    validity = pa.py_buffer(np.packbits(numbers == numbers, bitorder="little")) if has_nulls else None
    if is_integer:
        with np.errstate(invalid="ignore"):  # what NaN becomes is hidden by its null
            numbers.view(np.int64)[:] = numbers
    kind = pa.int64() if is_integer else pa.float64()
    return pa.Array.from_buffers(kind, len(numbers), [validity, pa.py_buffer(numbers)])


def _text_column(source: Source, locations: Ints, n_bytes: int) -> Values:
    offsets, content = _empty((len(locations) + 1,), np.int64), _empty((n_bytes + VECTOR_BYTES,), np.uint8)
    copy_cells(source, locations, offsets, content)
    cells = pa.Array.from_buffers(pa.large_string(), len(locations), [None, offsets.base, content.base])
    if n_bytes > LONGEST_CELL < np.diff(offsets).max() and pc.max(pc.utf8_length(cells)).as_py() > LONGEST_CELL:
        raise TableError(f"it has a cell past the limit of {LONGEST_CELL:,} characters")
    return cells


def _odd_rows(source: Source, block: Block, first_line: int) -> list[Row]:
    rows = np.flatnonzero(block.n_cells[: block.n_rows] != len(block.slots))
    if not len(rows):
        return []
    n_cells = block.n_cells[rows]
    check_width(int(n_cells.max()))
    locations = np.empty(n_cells.sum(), np.int64)
    n_bytes = locate_cells(source, block.row_starts[rows], n_cells, locations)
    cells = _text_column(source, locations, n_bytes).to_numpy(zero_copy_only=False).tolist()
    bounds = pairwise([0, *np.cumsum(n_cells).tolist()])
    return [Row(first_line + line, cells[a:b]) for line, (a, b) in zip(block.lines[rows].tolist(), bounds, strict=True)]


def _with_unit_separators(block: bytes, separator: str) -> bytes:
    """The kernels need a separator of one byte. A run of spaces counts as one, and as none at either end of a line."""
    between = rb"(?<![^\r\n]) +| +(?![^\r\n])|( +)" if separator == " " else b"(%s)" % separator.encode()
    return re.sub(b"(%s)|%s" % (_QUOTED, between), lambda found: found[1] or (b"\x1f" if found[2] else b""), block)
