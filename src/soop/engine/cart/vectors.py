"""Small SIMD routines that the engine shares. Its arrays end in `PADDING`, so a load may run past the last sample."""

import numpy as np

from soop.runtime.arrays import Floats, Int32s, Ints
from soop.runtime.fixed_point import to_float
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.simd import (
    Vector,
    convert,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    splat,
    where,
)

LANES = 8  # of 64 bits
KEY_LANES = 16  # of 32 bits
PADDING = 2 * KEY_LANES
MAX_KEY = 2**31 - 1


@inline
def load_floats(terms: Ints, start: int) -> Vector:
    return to_float(load(terms, start, LANES))


@inline
def first_lanes(count: int) -> Vector:
    return lane_numbers(LANES) < count


@inline
def first_keys(count: int) -> Vector:
    """`first_lanes`, for eight keys. On AVX2 a mask is as wide as the lanes compared, and resizing it is slow."""
    return convert(lane_numbers(LANES), np.int32) < count


@inline
def key_lane_numbers() -> Vector:
    return convert(lane_numbers(KEY_LANES), np.int32)


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@inline
def sum_floats(values: Floats, count: int) -> float:
    total = splat(0.0, LANES)
    for i in range(0, count, LANES):
        total += where(first_lanes(count - i), load(values, i, LANES), 0.0)
    return lane_sum(total)


@inline
def sum_up_to(keys: Int32s, terms: Ints, start: int, stop: int, cut: int) -> int:
    """The sum of the terms from `start` to `stop` whose key is at most `cut`."""
    total, last = splat(0, KEY_LANES), start + ((stop - start) & -KEY_LANES)
    for i in range(start, last, KEY_LANES):
        total += where(load(keys, i, KEY_LANES) <= cut, load(terms, i, KEY_LANES), 0)
    counted = (load(keys, last, KEY_LANES) <= cut) & (key_lane_numbers() < stop - last)
    return lane_sum(total + where(counted, load(terms, last, KEY_LANES), 0))


@helper
def key_range(keys: Int32s, count: int, ignored: int) -> tuple[int, int]:
    """The lowest and the highest of the first `count` keys, other than `ignored`."""
    low, high = splat(np.int32(MAX_KEY), KEY_LANES), splat(np.int32(-MAX_KEY), KEY_LANES)
    for i in range(0, count, KEY_LANES):
        block = load(keys, i, KEY_LANES)
        counted = (key_lane_numbers() < count - i) & (block != ignored)
        low, high = where(counted, minimum(low, block), low), where(counted, maximum(high, block), high)
    return np.int64(lane_min(low)), np.int64(lane_max(high))  # type: ignore[return-value]
