"""Arrays as blocks of compressed bytes, with the entries that describe them in the document."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from soop.runtime.arrays import Array, ByteTable
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count
from soop.storage.errors import require

BLOCK_ITEMS = 2**15
MAX_EXPANSION = 64  # a block that packs tighter is padded, so a file's size bounds the memory that it can claim
_SAMPLE_ITEMS = 2**12
_MAX_COMPRESSED_FRACTION = 0.9
_BLOCKS_PER_TASK = 8

# Spelled out here, so that a change to the trees' own layout shows as a need for a migration.
_NODE = np.dtype([("value", "<f8"), ("jump", "<u4"), ("test", "<u4")], align=True)
_DTYPE_NAME = re.compile(r"b1|[iu][1248]|f[248]|[SU][1-9][0-9]{0,6}|[Mm]8\[([YMWDhms]|[mun]s)\]")

Entry = dict[str, Any]


@lru_cache
def dtype_name(dtype: np.dtype[Any]) -> str | None:
    """Return the dtype's name in a file, or None if a file cannot hold such items."""
    if dtype == _NODE:
        return "node"
    return dtype.str[1:] if _DTYPE_NAME.fullmatch(dtype.str[1:]) else None


@lru_cache
def named_dtype(name: str) -> np.dtype[Any]:
    require(name == "node" or _DTYPE_NAME.fullmatch(name), f"{name!r:.40} is not a type of array")
    return _NODE if name == "node" else np.dtype(f"<{name}")


def checked_shape(shape: Any) -> tuple[int, ...]:
    is_shape = type(shape) is list and len(shape) <= 8 and all(type(size) is int and size >= 0 for size in shape)
    require(is_shape, f"{shape!r:.40} is not the shape of an array")
    return tuple(shape)


def as_stored(array: Array) -> Array:
    """Return `array` as loading will give it back: little-endian, and contiguous in C or Fortran order."""
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    return np.asarray(array, named_dtype(dtype_name(array.dtype) or ""), order=order)


def pack_arrays(arrays: Sequence[Array]) -> tuple[list[Entry], list[Any]]:
    """Return the entries and the compressed blocks of arrays that have been through `as_stored`."""
    entries: list[Entry] = []
    jobs: list[Callable[[], Any]] = []
    for array in arrays:
        items = _items(array)
        packing = _best_packing(items)
        entry = {"dtype": dtype_name(array.dtype), "shape": list(array.shape), "packing": packing}
        entries.append(entry if array.flags.c_contiguous else entry | {"order": "F"})
        jobs += [partial(_pack, block, packing) for block in _in_blocks(items)]
    blocks = _run(jobs)
    sizes = map(len, blocks)
    for entry, array in zip(entries, arrays, strict=True):
        entry["blocks"] = [next(sizes) for _ in range(0, array.size, BLOCK_ITEMS)]
    return entries, blocks


def unpack_arrays(entries: list[Entry], blocks: memoryview) -> list[Array]:
    sizes = [size for entry in entries for size in entry["blocks"]]
    fills_file = all(type(size) is int and size > 0 for size in sizes) and sum(sizes) == len(blocks)
    require(fills_file, "the blocks of its arrays do not add up to its length")
    require_memory(sum(map(_size_of, entries)), "the model in this file")
    arrays = [np.empty(entry["shape"], named_dtype(entry["dtype"]), entry.get("order", "C")) for entry in entries]
    jobs, start = [], 0
    for entry, array in zip(entries, arrays, strict=True):
        for size, items in zip(entry["blocks"], _in_blocks(_items(array)), strict=True):
            jobs.append(partial(_unpack, blocks[start : start + size], entry["packing"], items))
            start += size
    _run(jobs)
    for array in arrays:
        if array.dtype.kind in "bU":
            unit, most = (np.uint8, 1) if array.dtype.kind == "b" else (np.uint32, sys.maxunicode)
            codes: Array = _items(array).view(unit)
            require(codes.max(initial=0) <= most, "an array of flags or text holds something else")
    return arrays


def _size_of(entry: Entry) -> int:
    """Check an entry, and return the size of its array in bytes."""
    n_items, order = math.prod(checked_shape(entry["shape"])), entry.get("order", "C")
    require(entry["packing"] in ("none", "zstd", "shuffled") and order in ("C", "F"), "an array has an unknown layout")
    n_bytes = n_items * named_dtype(entry["dtype"]).itemsize
    fits = n_bytes <= MAX_EXPANSION * sum(entry["blocks"])
    require(fits and len(entry["blocks"]) == -(-n_items // BLOCK_ITEMS), "an array's shape does not match its blocks")
    return n_bytes


def _items(array: Array) -> ByteTable:
    """Return a view with a row of bytes for each item, in the order of memory."""
    return array.reshape(-1, order="A").view(np.uint8).reshape(array.size, array.itemsize)


def _in_blocks(items: ByteTable) -> list[ByteTable]:
    return [items[start : start + BLOCK_ITEMS] for start in range(0, len(items), BLOCK_ITEMS)]


def _best_packing(items: ByteTable) -> str:
    """Try both packings on a sample. Repeated values compress best as they are, and similar ones byte-shuffled."""
    sample = items[len(items) // 3 :][:_SAMPLE_ITEMS] if len(items) > _SAMPLE_ITEMS else items
    if sample.nbytes < 100:
        return "none"
    sizes = {packing: len(_pack(sample, packing)) for packing in ("zstd", "shuffled")}
    best = min(sizes, key=sizes.__getitem__)
    return best if sizes[best] < _MAX_COMPRESSED_FRACTION * sample.nbytes else "none"


def _pack(items: ByteTable, packing: str) -> Any:
    if packing == "none":
        return items.reshape(-1).data
    packed = pa.Codec("zstd", 1).compress((items.T if packing == "shuffled" else items).ravel(), asbytes=True)
    if (n_short := -(-items.nbytes // MAX_EXPANSION) - len(packed)) > 0:
        return packed + b"\x50\x2a\x4d\x18" + n_short.to_bytes(4, "little") + bytes(n_short)  # a frame that zstd skips
    return packed


def _unpack(block: memoryview, packing: str, items: ByteTable) -> None:
    try:
        raw = np.frombuffer(block if packing == "none" else pa.decompress(block, items.nbytes, "zstd"), np.uint8)
        items[:] = raw.reshape(items.shape[::-1]).T if packing == "shuffled" else raw.reshape(items.shape)
    except (OSError, ValueError):
        raise ValueError("a block of an array cannot be unpacked") from None


def _run(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    def run_some(start: int, stop: int) -> list[Any]:
        checkpoint()
        return [job() for job in jobs[start:stop]]

    if len(jobs) <= 4 * _BLOCKS_PER_TASK:
        return run_some(0, len(jobs))
    return [result for some in run_blocks(run_some, len(jobs), _BLOCKS_PER_TASK, thread_count()) for result in some]
