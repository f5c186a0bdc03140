"""What differs between the supported versions of PyArrow."""

import unicodedata
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# Version 24 and those before it answer NFKC with NFKD, which splits each Hangul syllable and accented letter.
_COMPOSES = pc.utf8_normalize("e\u0301", "NFKC").as_py() == "\u00e9"


def nfkc(cells: Any) -> Any:
    """Return an array of text, chunked or not, in Unicode's form NFKC."""
    if _COMPOSES:
        return pc.utf8_normalize(cells, "NFKC")
    if isinstance(cells, pa.ChunkedArray):
        return pa.chunked_array(list(map(nfkc, cells.chunks)), cells.type)
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    return pa.array([cell and unicodedata.normalize("NFKC", cell) for cell in cells.to_pylist()], cells.type)
