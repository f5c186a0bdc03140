"""The envelope of a model file: signature, version, lengths and checksum. It is the same in every version."""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

from soop.storage.errors import ModelFileError

SIGNATURE = b"\x89soop\r\n\x1a"  # a transfer as text would change it
_HEAD = struct.Struct("<8sQQQ")  # the signature, the version, and the lengths of the document and the blocks
_CHECKSUM = struct.Struct("<I")


class Contents(NamedTuple):
    version: int
    text: bytes
    blocks: memoryview


def write_frame(file: BinaryIO, version: int, document: Any, blocks: Sequence[Any]) -> None:
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    checksum = 0
    for part in (_HEAD.pack(SIGNATURE, version, len(text), sum(map(len, blocks))), text, *blocks):
        file.write(part)
        checksum = zlib.crc32(part, checksum)
    file.write(_CHECKSUM.pack(checksum))


def read_frame(file: BinaryIO) -> Contents:
    """Read and check the envelope. The caller puts the file's name in front of an error's message."""
    head = file.read(_HEAD.size)
    if not head:
        raise ModelFileError("is empty")
    if not SIGNATURE.startswith(head[: len(SIGNATURE)]):
        hint = "; it looks like a pickle, which soop.load never runs" if head.startswith(b"\x80") else ""
        raise ModelFileError(f"is not a soop model file{hint}")
    if len(head) < _HEAD.size:
        raise ModelFileError(f"is truncated: it has only {len(head)} bytes")
    _, version, text_size, blocks_size = _HEAD.unpack(head)
    rest, end = memoryview(file.read()), text_size + blocks_size
    if len(rest) != end + _CHECKSUM.size:
        fault = "truncated" if len(rest) < end + _CHECKSUM.size else "damaged"
        expected = len(head) + end + _CHECKSUM.size
        raise ModelFileError(f"is {fault}: it has {len(head) + len(rest):,} bytes, and should have {expected:,}")
    if (zlib.crc32(rest[:end], zlib.crc32(head)),) != _CHECKSUM.unpack(rest[end:]):
        raise ModelFileError("is damaged: its checksum is wrong")
    return Contents(version, bytes(rest[:text_size]), rest[text_size:end])
