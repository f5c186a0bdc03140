"""Dot products and scaled sums (BLAS level 1) of spans, for compiled code. All sums are in float64."""

import numpy as np

from soop.runtime.arrays import Array, Floats
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.simd import Vector, convert, lane_sum, load, load_until, multiply_add, splat, store, store_until

LANES = 8


@inline
def load_doubles(values: Array, first: int) -> Vector:
    """Return ``values[first : first + LANES]`` as float64, with 0 in the lanes past the end."""
    return convert(load_until(values, first, len(values), LANES), np.float64)


@inline
def _load_whole(values: Array, first: int) -> Vector:
    return convert(load(values, first, LANES), np.float64)


@helper
def dot(left: Array, right: Floats) -> float:
    """Return ``left @ right[: len(left)]``."""
    even = odd = splat(0.0, LANES)
    whole = len(left) - len(left) % (2 * LANES)
    for first in range(0, whole, 2 * LANES):
        even = multiply_add(_load_whole(left, first), load(right, first, LANES), even)
        odd = multiply_add(_load_whole(left, first + LANES), load(right, first + LANES, LANES), odd)
    for first in range(whole, len(left), LANES):
        even = multiply_add(load_doubles(left, first), load_until(right, first, len(left), LANES), even)
    return lane_sum(even + odd)


@helper
def add_scaled(target: Floats, scale: float, source: Array) -> None:
    """Do ``target += scale * source[: len(target)]``."""
    whole = len(target) - len(target) % LANES
    for first in range(0, whole, LANES):
        store(target, first, multiply_add(_load_whole(source, first), scale, load(target, first, LANES)))
    if whole < len(target):
        sums = multiply_add(load_doubles(source, whole), scale, load_doubles(target, whole))
        store_until(target, whole, len(target), sums)
