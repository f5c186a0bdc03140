"""The bytes of a file, unpacked if it is compressed or is a zip archive of one table."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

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
        if (stream := _unpacking_stream(raw)) is None:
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


def _unpacking_stream(raw: bytes) -> Any:
    if not raw.startswith(ZIP_START):
        return next(
            (unpack(io.BytesIO(raw)) for start, unpack in _DECOMPRESSORS.items() if raw.startswith(start)), None
        )
    archive = zipfile.ZipFile(io.BytesIO(raw))
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if any(name.startswith(("xl/", "[Content_Types].xml", "mimetype")) for name in names):
        return None
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]  # macOS adds hidden files
    tables = [name for name in names if name.lower().endswith(_TABLE_SUFFIXES)] or names
    if len(tables) != 1:
        raise TableError(f"it is an archive of {listed(tables) or 'nothing'}; unpack it and name one table")
    return archive.open(tables[0])
