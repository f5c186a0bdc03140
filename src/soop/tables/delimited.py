"""CSV, TSV and the like: decodes the text, finds its separator and header, and parses the body."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import dropwhile

import numpy as np
from charset_normalizer import from_bytes

from soop.columns.formats import MISSING_VALUES
from soop.columns.numbers import PLAIN_NUMBER
from soop.columns.spelling import name_key, quoted
from soop.tables.cells import Cells, Dialect, Row, table_of
from soop.tables.csv_parser import line_end, parse_rows, parse_table, row_end
from soop.tables.header import HEAD_ROWS, find_layout, head_of
from soop.tables.options import Options, TableError

LARGE_BYTES = 2**16  # in a smaller file, numbers are kept as text first, so that notes quote them as typed

_ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]  # ASCII is UTF-8, and listing it would decode the file twice
_HEAD_BYTES, _MORE_HEAD_ROWS = 2**16, 8  # long rows end the head early, a few rows past these bytes
_SEPARATORS = "\t;|,"  # on a tie the first wins, since cells are likeliest to hold commas
_OTHER_FORMATS = {
    rb'\s*(\[\s*)?(\{\s*"|[{\[] *[\r\n])': "JSON, not a table; save it as CSV or Parquet",
    rb"(?i)\s*<(!doctype|html|table|meta|\?xml)": "a web page or XML; save it from a spreadsheet as xlsx or CSV",
    rb"(?i)(\s*+%.*+)*+\s*@relation\s": "ARFF; load it with scipy.io.arff.loadarff, and save it as CSV",
    rb"(#.*+\s|[-+\d]+ *\r?\n){0,99}+[-+\d.,]+( qid:\d+)?([ \t]+\d+:[-+.\deE]+)+ *(#|[\r\n]|$)": (
        "LIBSVM data; load it with sklearn.datasets.load_svmlight_file"
    ),
    rb'(?="[^,;|\r\n]*+([,;|]))(?:(?=(?>[^\r\n]*?\1){2})"(?:[^"\r\n]|"")*+"(?:[\r\n]+|\Z)){2,}+\Z': (
        "lines that are each quoted as one cell; remove those quotes, or give --separator tab to keep the one column"
    ),
    rb"version \S+git-lfs": "only a Git LFS pointer; `git lfs pull` fetches the table",
    rb"(?s).{257}ustar[ \0]": "a tar archive; unpack it and name one table",
    rb"([^\0]?\0){2}": "zero bytes, as text does not; if it is UTF-16, give --encoding utf-16-le",
}


def read_delimited(source: str, raw: bytes, options: Options, verbatim: Sequence[str] | None) -> Cells:
    text, encoding, notes = decoded(raw, options.encoding)
    start = text[: _head_end(text, options.header or 0)]
    declared = re.match(rb'"?sep=([ -~\t])"?[,;\t ]*[\r\n]', start)
    split_by = cache(partial(_first_rows, start))
    separator = options.separator or (declared[1].decode() if declared else _best_separator(text, split_by, options))
    head = head_of(split_by(separator)[1 if declared else 0 :], options)
    layout = find_layout(head, options)
    n_breaks = sum(cell.count("\n") for row in head if row.line == layout.last_line for cell in row.cells)
    first_line, position = layout.last_line + n_breaks + 1, 0
    for _ in range(first_line - 1):
        position = line_end(text, position)
    dialect = Dialect(encoding, separator, "\r\n" if start[: line_end(start, 0)].endswith(b"\r\n") else "\n")
    top = Cells(source, table_of([], layout.names), np.empty(0, np.int64), notes + layout.notes, dialect, layout.header)
    return with_body(top, text, position, first_line, options, verbatim)


def with_body(
    top: Cells, text: bytes, position: int, first_line: int, options: Options, verbatim: Sequence[str] | None
) -> Cells:
    """The rows of UTF-8 `text` from a byte on, under the names and in the dialect of `top`."""
    assert top.dialect is not None
    names, convertible, missing = top.table.column_names, set(), (*MISSING_VALUES, *options.na)
    if len(text) >= LARGE_BYTES and verbatim is not None:
        as_typed = set(map(name_key, verbatim))
        convertible = {name for name in names if name_key(name) not in as_typed}
    parsed = parse_table(text, position, top.dialect.separator, names, len(names), convertible, missing)
    uneven = {row.line + first_line: row.cells for row in parsed.odd_rows if row.is_uneven(len(names))}
    lines = parsed.lines[:-1] + first_line
    missing_word_lines = lines[parsed.has_missing_word]
    return replace(top, table=parsed.table, lines=lines, uneven=uneven, missing_word_lines=missing_word_lines)


def decoded(raw: bytes, encoding: str | None) -> tuple[bytes, str, list[str]]:
    """The text as UTF-8, the name of the file's encoding, and a note if that is a guess."""
    if encoding is not None:
        try:
            return raw.decode(encoding).encode().removeprefix(codecs.BOM_UTF8), encoding, []
        except UnicodeError as error:
            raise TableError(f"it is not in {encoding} ({error}); give its --encoding") from None
    # A chunk of one character gives the library's plausibility score nothing to go on, so valid UTF-8 always wins.
    match = from_bytes(raw, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise TableError("it is not text in UTF-8, UTF-16, CP949 or CP1252; if it is text, give its --encoding")
    if match.encoding == "utf_8":
        return raw.removeprefix(codecs.BOM_UTF8), "utf-8-sig" if match.bom else "utf-8", []
    text, encoding = str(match), match.encoding.replace("_", "-")
    if match.bom or not (found := re.search(r"[^\0-\x7f].{0,40}", text)):
        return text.encode(), encoding, []
    sample = (text[max(0, found.start() - 10) : found.start()] + found[0]).strip()
    note = f"it is not UTF-8, and was guessed to be {encoding}: {quoted(sample)}; if that is garbled, give --encoding"
    return text.encode(), encoding, [note]


def _head_end(text: bytes, header_line: int) -> int:
    """The end of the first rows, which are enough to find the separator and the header."""
    end = n_more = 0
    for n_lines, line in enumerate(re.finditer(rb"[^\r\n]+", text), 1 - header_line):
        end = line.end()
        n_more += n_lines > 0 and end > _HEAD_BYTES
        if n_lines >= HEAD_ROWS or n_more >= _MORE_HEAD_ROWS:
            break
    return row_end(text, end)


def _first_rows(start: bytes, separator: str) -> list[Row]:
    """NumPy and gnuplot write the names above columns as a comment, whose mark would count as one more name."""
    rows = parse_rows(start, separator)
    first = next((index for index, row in enumerate(rows) if row.cells[0] != "#"), 0)
    if separator == " " and first and len(rows[first - 1].cells) == len(rows[first].cells) + 1:
        del rows[first - 1].cells[0]
        for comment in rows[: first - 1]:
            comment.cells[:] = [" ".join(comment.cells)]
    return rows


def _best_separator(text: bytes, split_by: Callable[[str], list[Row]], options: Options) -> str:
    """The one that gives the most rows the same number of cells. Formats that are not tables are refused by name."""
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, text):
            raise TableError(f"it holds {what}")

    def rows(separator: str) -> list[list[str]]:
        return [row.cells for row in split_by(separator) if row.line >= (options.header or 1) and row.cells != [""]]

    def n_even_rows(separator: str) -> int:
        # A quote that is left open shows that a quoted cell was split, unless this is a TSV that quotes nothing.
        is_split = re.compile(r'"[^"]*').fullmatch
        may_be_split = separator != "\t" and text.find(b'"', 0, end) >= 0
        widths = Counter(len(cells) for cells in rows(separator) if not (may_be_split and any(map(is_split, cells))))
        n_single = widths.pop(1, 0)
        return max(widths.values(), default=0) if 4 * widths.total() >= n_single else 0

    end = _head_end(text, options.header or 0)
    scores = {mark: n_even_rows(mark) for mark in _SEPARATORS if text.find(mark.encode(), 0, end) >= 0}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # Spaces separate columns rather than words if every row has as many cells, and some column holds numbers.
    spaced = list(dropwhile(lambda cells: cells[0].startswith("#"), rows(" ")))
    is_even = len(spaced) > 2 and len(set(map(len, spaced))) == 1 and len(spaced[0]) > 1
    has_numbers = any(all(map(PLAIN_NUMBER.fullmatch, column)) for column in zip(*spaced[1:], strict=False))
    return " " if is_even and has_numbers else ","
