"""Small vector routines that the engine shares. Its arrays end in `PADDING`, so loads may run past their rows."""

import numpy as np

from soop.runtime.arrays import Floats, Int32s, Ints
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
    reinterpret,
    splat,
    where,
)

LANES = 8
KEY_LANES = 16
PADDING = 2 * KEY_LANES
LARGEST_KEY = 2**31 - 1

# Floats near 1.5 * 2**52 count in ones. Adding it converts to and from int64, which AVX2 has no instruction for.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


@inline
def to_amounts(reals: Vector) -> Vector:
    return reinterpret(reals + _ROUNDER, np.int64) - _ROUNDER_BITS


@inline
def load_reals(amounts: Ints, start: int) -> Vector:
    return reinterpret(load(amounts, start, LANES) + _ROUNDER_BITS, np.float64) - _ROUNDER


@inline
def first_lanes(count: int) -> Vector:
    return lane_numbers(LANES) < count


@inline
def first_key_lanes(count: int) -> Vector:
    return convert(lane_numbers(KEY_LANES), np.int32) < count


@inline
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@inline
def scale_below(value: float, bits: int) -> float:
    """The power of two that takes `value` to just under 2**bits, so that scaling loses nothing."""
    exponent = (reinterpret(value, np.int64) >> 52) - 1023
    return reinterpret(max(1, min(1022 + bits - exponent, 2046)) << 52, np.float64)


@inline
def sum_reals(values: Floats, count: int) -> float:
    total = splat(0.0, LANES)
    for place in range(0, count, LANES):
        total += where(first_lanes(count - place), load(values, place, LANES), 0.0)
    return lane_sum(total)


@inline
def sum_up_to(keys: Int32s, amounts: Ints, start: int, stop: int, cut: int) -> int:
    """The amounts of the rows from `start` to `stop` whose key is at most `cut`."""
    total, last = splat(0, KEY_LANES), start + ((stop - start) & -KEY_LANES)
    for place in range(start, last, KEY_LANES):
        total += where(load(keys, place, KEY_LANES) <= cut, load(amounts, place, KEY_LANES), 0)
    counted = (load(keys, last, KEY_LANES) <= cut) & first_key_lanes(stop - last)
    return lane_sum(total + where(counted, load(amounts, last, KEY_LANES), 0))


@helper
def key_range(keys: Int32s, count: int, ignored: int) -> tuple[int, int]:
    """The lowest and highest of the keys other than `ignored`."""
    low, high = splat(np.int32(LARGEST_KEY), KEY_LANES), splat(np.int32(-LARGEST_KEY), KEY_LANES)
    for place in range(0, count, KEY_LANES):
        some = load(keys, place, KEY_LANES)
        counted = first_key_lanes(count - place) & (some != ignored)
        low, high = where(counted, minimum(low, some), low), where(counted, maximum(high, some), high)
    return np.int64(lane_min(low)), np.int64(lane_max(high))  # type: ignore[return-value]
