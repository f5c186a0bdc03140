"""The bytes of a file, unpacked if it is compressed or is a zip archive of one table."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from soop.columns.spelling import listed
from soop.runtime.memory import require_memory
from soop.tables.options import TableError, check_unpacked, damaged

ZIP_START = b"PK\x03\x04"
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, UnicodeError)

_BLOCK_BYTES = 2**22
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **dict.fromkeys((b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".xls")


def read_bytes(source: str, path: Path) -> bytes:
    """A workbook is a zip archive too, but is returned as it is."""
    require_memory(2 * path.stat().st_size, f"reading {source}")  # for the bytes, and the text or the table
    raw = path.read_bytes()
    try:
        if (stream := _unpacking_stream(io.BytesIO(raw))) is None:
            return raw
        unpacked = io.BytesIO()
        with stream:
            while block := stream.read(_BLOCK_BYTES):
                unpacked.write(block)
                check_unpacked(unpacked.tell(), len(raw))
                require_memory(unpacked.tell(), f"reading {source}")
        return unpacked.getvalue()
    except (*ARCHIVE_ERRORS, ValueError) as error:
        raise error if isinstance(error, TableError) else damaged(error) from None


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    """What `read_bytes` gives, as a stream."""
    with path.open("rb") as file:
        stream = _unpacking_stream(file)
        file.seek(0 if stream is None else file.tell())
        with stream or file as opened:
            yield opened


def _unpacking_stream(file: IO[bytes]) -> Any:
    head = file.read(max(map(len, _DECOMPRESSORS)))
    file.seek(0)
    if not head.startswith(ZIP_START):
        return next((unpack(file) for start, unpack in _DECOMPRESSORS.items() if head.startswith(start)), None)
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if any(name.startswith(("xl/", "[Content_Types].xml", "mimetype")) for name in names):
        return None
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]  # macOS adds hidden files
    tables = [name for name in names if name.lower().endswith(_TABLE_SUFFIXES)] or names
    if len(tables) != 1:
        raise TableError(f"it is an archive of {listed(tables) or 'nothing'}; unpack it and name one table")
    return archive.open(tables[0])
