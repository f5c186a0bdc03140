"""The kernels of the CSV parser, which find the rows and cells of UTF-8 text and convert bare numbers on the way.

Quoting follows RFC 4180, with what people's files need besides. Spaces may stand around a quoted cell. An opening
quote is only text if nothing closes it at the end of a cell, or if the cell would span lines of a TSV that each hold a
whole row.
"""

import numpy as np

from soop.runtime.arrays import Bools, Bytes, FloatTable, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import bit_count, trailing_zeros
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import load, mask_bits, store
from soop.tables.bare_numbers import EMPTY, MISSING_WORD, NumberParser

VECTOR_BYTES = 32
_QUOTE, _SPACE, _LF, _CR = b'" \n\r'
# A cell's location is one integer: its start, then its length, then a bit that is set if it has "" or CR to replace.
_LENGTH_BITS = 22
_LONGEST = 2**_LENGTH_BITS - 1  # a longer cell is cut, and is still past the limit of a million characters


class Source(Struct):
    text: Bytes
    separator: int
    width: int  # the cells of a whole row
    may_be_unquoted: bool  # whether files with this separator commonly quote nothing


class Block(Struct):
    """The rows that start from byte `start` to byte `stop`. The last of them may run on past it."""

    start: int
    stop: int
    parser: NumberParser
    slots: Ints  # each column's row in `numbers`, or the complement of its row in `locations`
    # The rest is filled by `parse_block`.
    numbers: FloatTable
    locations: IntTable
    kinds: Ints  # of the cells in each column of numbers
    n_bytes: Ints  # in each column of text, at most
    row_starts: Ints
    lines: Ints  # on which each row starts, and last the line after them
    n_cells: Ints
    has_missing_word: Bools
    n_rows: int = 0
    end: int = 0  # the start of the next row


@jit_entry
def most_rows(source: Source, start: int, stop: int) -> int:
    """Return a close upper bound on the rows that start in this range of bytes."""
    n_rows = 1 + (stop - start) % VECTOR_BYTES
    for position in range(start, stop - VECTOR_BYTES + 1, VECTOR_BYTES):
        chunk = load(source.text, position, VECTOR_BYTES)
        feeds = mask_bits(chunk == _LF)
        n_rows += bit_count(feeds | (mask_bits(chunk == _CR) & ~(feeds >> 1)))
    return n_rows


@jit_entry
def parse_block(source: Source, block: Block) -> None:
    """Fill the block. Short rows are padded with empty cells, and long ones are cut."""
    text, n_columns = source.text, len(block.slots)
    position, row, line = block.start, 0, 0
    while position < block.stop:
        block.row_starts[row], block.lines[row] = position, line
        column, row_kinds, has_more = 0, 0, True
        while has_more:
            start, stop, end, n_breaks, is_escaped = _cell(source, position)
            if column < n_columns:
                slot = block.slots[column]
                if slot >= 0:
                    block.numbers[slot, row], kind = block.parser.parse(text, start, stop)
                    block.kinds[slot] |= kind
                    row_kinds |= kind
                else:
                    block.locations[~slot, row] = _location(start, stop, is_escaped)
                    block.n_bytes[~slot] += stop - start
            has_more = end < len(text) and text[end] == source.separator
            position, column, line = end + 1, column + 1, line + n_breaks
        is_blank = position == block.row_starts[row] + 1
        block.n_cells[row] = n_columns if is_blank else column
        block.has_missing_word[row] = row_kinds & MISSING_WORD != 0
        for slot in range(column, n_columns):
            _store_empty(block, block.slots[slot], row)
        position += position < len(text) and text[position - 1] == _CR and text[position] == _LF
        row, line = row + 1, line + 1
    block.lines[row], block.n_rows, block.end = line, row, min(position, len(text))


@jit_entry
def locate_cells(source: Source, row_starts: Ints, n_cells: Ints, locations: Ints) -> int:
    """Write the location of every cell of some rows, and return their bytes."""
    index = n_bytes = 0
    for row in range(len(row_starts)):
        position = row_starts[row]
        for _ in range(n_cells[row]):
            start, stop, end, _n_breaks, is_escaped = _cell(source, position)
            locations[index] = _location(start, stop, is_escaped)
            position, index, n_bytes = end + 1, index + 1, n_bytes + stop - start
    return n_bytes


@jit_entry
def copy_cells(source: Source, locations: Ints, offsets: Ints, content: Bytes) -> None:
    """Fill the two buffers of an Arrow array of strings. `content` must have a vector's bytes to spare."""
    text, offset = source.text, 0
    for index in range(len(locations)):
        offsets[index], location = offset, locations[index]
        start, length = location >> (_LENGTH_BITS + 1), (location >> 1) & _LONGEST
        if location & 1 or start + length + VECTOR_BYTES > len(text):
            offset = _copy_bytes(text[start : start + length], location & 1 != 0, content, offset)
        else:
            for done in range(0, length, VECTOR_BYTES):
                store(content, offset + done, load(text, start + done, VECTOR_BYTES))
            offset += length
    offsets[len(locations)] = offset


@helper
def _copy_bytes(cell: Bytes, is_escaped: bool, content: Bytes, offset: int) -> int:
    """Append a cell, with one quote for two and LF for every line break, and return its end."""
    index = 0
    while index < len(cell):
        byte = cell[index]
        content[offset] = _LF if byte == _CR else byte
        is_pair = byte == _QUOTE or (byte == _CR and index + 1 < len(cell) and cell[index + 1] == _LF)
        index, offset = index + 1 + (is_escaped and is_pair), offset + 1
    return offset


@helper
def _store_empty(block: Block, slot: int, row: int) -> None:
    if slot >= 0:
        block.numbers[slot, row] = np.nan
        block.kinds[slot] |= EMPTY
    else:
        block.locations[~slot, row] = 0


@inline
def _location(start: int, stop: int, is_escaped: bool) -> int:
    return (start << _LENGTH_BITS | min(stop - start, _LONGEST)) << 1 | is_escaped


@inline
def _cell(source: Source, position: int) -> tuple[int, int, int, int, bool]:
    """Return the start and stop of a cell's content, its delimiter, its line breaks and whether it is escaped."""
    text = source.text
    if position < len(text) and (text[position] == _QUOTE or text[position] == _SPACE):
        quoted = _quoted_cell(source, position)
        if quoted[0]:
            return quoted
    end = _find(text, position, source.separator)
    return position, end, end, 0, False


@helper
def _quoted_cell(source: Source, position: int) -> tuple[int, int, int, int, bool]:
    """Return what `_cell` does, with a start of 0 if the cell is not quoted."""
    text = source.text
    opening = _skip_spaces(text, position)
    if opening == len(text) or text[opening] != _QUOTE:
        return 0, 0, 0, 0, False
    closing, n_breaks, is_escaped = _find(text, opening + 1, _QUOTE), 0, False
    while closing + 1 < len(text) and (text[closing] != _QUOTE or text[closing + 1] == _QUOTE):
        is_pair = text[closing] == _QUOTE or (text[closing] == _CR and text[closing + 1] == _LF)
        n_breaks += text[closing] != _QUOTE
        is_escaped |= text[closing] != _LF
        closing = _find(text, closing + 1 + is_pair, _QUOTE)
    if closing == len(text) or text[closing] != _QUOTE:
        return 0, 0, 0, 0, False
    end = _skip_spaces(text, closing + 1)
    ends_cell = end == len(text) or text[end] == source.separator or text[end] == _LF or text[end] == _CR
    if not ends_cell or (n_breaks and source.may_be_unquoted and _are_whole_rows(source, position, end)):
        return 0, 0, 0, 0, False
    return opening + 1, closing, end, n_breaks, is_escaped


@helper
def _are_whole_rows(source: Source, start: int, stop: int) -> bool:
    """Return whether each line that these bytes touch is empty or has the separators of a whole row."""
    text = source.text
    while start and text[start - 1] != _LF and text[start - 1] != _CR:
        start -= 1
    while start < stop:
        end, n_cells = _find(text, start, source.separator), 1
        while end < len(text) and text[end] == source.separator:
            end, n_cells = _find(text, end + 1, source.separator), n_cells + 1
        if end > start and n_cells != source.width:
            return False
        start = end + 1
    return source.width > 1


@inline
def _find(text: Bytes, position: int, wanted: int) -> int:
    """Return the position of the next `wanted` byte or line break, or else the end of the text."""
    while position + VECTOR_BYTES <= len(text):
        chunk = load(text, position, VECTOR_BYTES)
        found = mask_bits((chunk == wanted) | (chunk == _LF) | (chunk == _CR))
        if found:
            return position + trailing_zeros(found)
        position += VECTOR_BYTES
    while position < len(text) and text[position] != wanted and text[position] != _LF and text[position] != _CR:
        position += 1
    return position


@inline
def _skip_spaces(text: Bytes, position: int) -> int:
    while position < len(text) and text[position] == _SPACE:
        position += 1
    return position
