"""A text file, perhaps gzipped, as a stream of characters."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from charset_normalizer import from_bytes

from soop.tables.options import LONGEST_LINE, TableError, check_unpacked

BLOCK_BYTES = 2**20
JUDGED_BYTES = 2**25  # judging a whole gigabyte would double the time to read it
# Only with ascii on the list does a sound UTF-8 reading end the search, before CP949 can outscore it.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp949", "cp1252"]
_MOST_MESS = 0.5  # at the default of 0.2, a column of £ or °C rules out UTF-8 even after its mark


class _Unpacking(gzip.GzipFile):
    n_packed = 0

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(BLOCK_BYTES), b""))
        return self._checked(super().read(size))

    def _checked(self, block: bytes) -> bytes:
        check_unpacked(self.tell(), self.n_packed)
        return block


class TextFile(NamedTuple):
    path: Path
    packed: bool
    encoding: str = "utf-8"

    def binary(self) -> Any:
        if not self.packed:
            return self.path.open("rb")
        file = _Unpacking(self.path)
        file.n_packed = self.path.stat().st_size
        return file

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        """By default every kind of line end arrives as a line feed."""
        with io.TextIOWrapper(self.binary(), "utf-8-sig" if self.is_utf8() else self.encoding, newline=newline) as file:
            yield file

    def is_utf8(self) -> bool:
        return self.encoding.lower().replace("_", "-") in ("utf-8", "utf8", "utf-8-sig")

    def unpacked_size(self) -> int:
        """In bytes; for a gzipped file, estimated from its start."""
        size = self.path.stat().st_size
        if not self.packed:
            return size
        with self.binary() as file:
            n_unpacked = len(file.read(8 * BLOCK_BYTES))
            return n_unpacked * size // file.fileobj.tell()

    def detected(self) -> "TextFile":
        """The file with the encoding that its start is in."""
        with self.binary() as file:
            raw = file.read(JUDGED_BYTES) + file.readline(LONGEST_LINE)
            raw = raw[: len(raw) & -2] if file.read(1) else raw  # a line feed may be half of a UTF-16 character
        match = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=_MOST_MESS, preemptive_behaviour=False).best()
        if match is None:
            raise TableError("it is not text in UTF-8, UTF-16, CP949 or CP1252; if it is text, give its --encoding")
        encoding = match.encoding.replace("ascii", "utf_8").replace("_", "-")
        return self._replace(encoding="utf-8-sig" if encoding == "utf-8" and match.bom else encoding)


def lines_of(file: TextIO) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise TableError(f"it has a line of over {LONGEST_LINE:,} characters, which is the limit")
        yield line
