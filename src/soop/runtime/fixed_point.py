"""Fixed-point numbers: floats scaled by a power of two and rounded to int64.

Integer sums are exact, so they do not depend on the order of the rows or on the number of threads. The vector
conversions here need magnitudes below 2**51.
"""

import math

import numpy as np

from soop.runtime.jit.decorators import inline
from soop.runtime.simd import Vector, multiply_add, reinterpret

# Floats near 1.5 * 2**52 are spaced exactly 1 apart, so adding it rounds to an integer that can be read from the bits.
# AVX2 has no instruction that converts between float64 and int64.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))


@inline
def to_fixed(values: Vector, scale: float) -> Vector:
    """`values * scale`, rounded to the nearest int64."""
    return reinterpret(multiply_add(values, scale, _ROUNDER), np.int64) - _ROUNDER_BITS


@inline
def to_float(integers: Vector) -> Vector:
    """The same numbers as float64, still scaled."""
    return reinterpret(integers + _ROUNDER_BITS, np.float64) - _ROUNDER


@inline
def scale_below(value: float, bits: int) -> float:
    """The power of two that takes a positive `value` to just under 2**bits. For compiled code only."""
    exponent = (reinterpret(value, np.int64) >> 52) - 1023
    return reinterpret(max(1, min(1022 + bits - exponent, 2046)) << 52, np.float64)


def power_of_two(exponent: int) -> float:
    """2**exponent, clipped to the normal floats."""
    return math.ldexp(1.0, max(-1022, min(exponent, 1023)))
