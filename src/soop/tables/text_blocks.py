"""A delimited text that is too large for memory, as blocks of rows. The first block settles how it is written."""

import codecs
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import IO

from soop.tables.cells import Cells
from soop.tables.csv_parser import row_end
from soop.tables.delimited import decoded, read_delimited, with_body
from soop.tables.footers import keep_data
from soop.tables.options import LONGEST_CELL, Options, TableError, damaged
from soop.tables.unpacking import ARCHIVE_ERRORS, ZIP_START, open_unpacked

_BLOCK_BYTES = 2**24


def text_blocks(source: str, path: Path, options: Options, verbatim: Sequence[str]) -> Iterator[Cells]:
    """A column that is not `verbatim` may be numbers in one block and text in another."""
    try:
        with open_unpacked(path) as stream:
            encoding, notes = _encoding(stream.read(_BLOCK_BYTES), options)
        with open_unpacked(path) as stream:
            blocks = pairwise(chain(_whole_rows(io.TextIOWrapper(stream, encoding, newline="")), [b""]))
            text, following = next(blocks, (b"", b""))
            text = text.removeprefix(codecs.BOM_UTF8)
            first = read_delimited(source, text, replace(options, encoding="utf-8"), verbatim)
            assert first.dialect is not None
            first = replace(first, notes=notes + first.notes, dialect=first.dialect._replace(encoding=encoding))
            yield keep_data(first, options, is_last=not following)
            line = 1 + _count_lines(text)
            for text, following in blocks:
                cells = with_body(replace(first, notes=[]), text, 0, line, options, verbatim)
                yield keep_data(cells, options, is_first=False, is_last=not following)
                line += _count_lines(text)
    except UnicodeError as error:
        raise TableError(f"it is not all in the encoding of its start ({error}); give its --encoding") from None
    except ARCHIVE_ERRORS as error:
        raise damaged(error) from None


def _count_lines(text: bytes) -> int:
    return text.count(b"\n") or text.count(b"\r")


def _encoding(start: bytes, options: Options) -> tuple[str, list[str]]:
    if start.startswith((ZIP_START, b"PAR1")):
        raise TableError("it is too large for memory, and only text and unpacked Parquet can be read in parts")
    if options.encoding or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return options.encoding or "utf-16", []
    return decoded(start[: 1 + max(start.rfind(b"\n"), start.rfind(b"\r"))], None)[1:]


def _whole_rows(stream: IO[str]) -> Iterator[bytes]:
    """UTF-8 that is cut between rows. Enough is read ahead for a quoted cell to end."""
    text = b""
    while more := stream.read(_BLOCK_BYTES).encode():
        text += more
        while len(text) > _BLOCK_BYTES + 2 * min(LONGEST_CELL, _BLOCK_BYTES):
            end = row_end(text, _BLOCK_BYTES)
            if end == len(text):
                break
            yield text[:end]
            text = text[end:]
    if text:
        yield text
