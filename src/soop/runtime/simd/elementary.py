"""`exp` and `log` on float32 and float64 vectors, to a few units in the last place.

LLVM turns both into scalar library calls, which keeps a whole loop from vectorising.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from soop.runtime.jit.decorators import inline
from soop.runtime.simd.vector import Vector, convert, minimum, multiply_add, reinterpret, where

# Taylor coefficients, highest power first: of exp(r), and of log((1 + s) / (1 - s)) / s in s².
_EXP_SINGLE, _EXP_DOUBLE = (tuple(1 / math.factorial(k) for k in range(n, -1, -1)) for n in (6, 12))
_LOG_SINGLE, _LOG_DOUBLE = (tuple(2 / (2 * k + 1) for k in range(n, -1, -1)) for n in (4, 9))
_LOG_2 = math.log(2)
_LOG_2_HEAD = 0.693359375  # few enough bits that its product with an exponent is exact
_LOG_2_TAIL = -2.1219444005469058277e-4
_ROOT_HALF_SINGLE = int(np.float32(0.5**0.5).view(np.int32))
_ROOT_HALF_DOUBLE = int(np.float64(0.5**0.5).view(np.int64))


@intrinsic
def by_precision(typing: Any, vector: Any, single: Any, double: Any) -> Any:
    """`single` for a float32 vector and `double` otherwise, decided at compile time."""
    pick = 1 if vector.dtype == types.float32 else 2
    return (vector, single, double)[pick](vector, single, double), lambda context, builder, _, args: args[pick]


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    value = multiply_add(x, coefficients[0], coefficients[1])
    for power in range(2, len(coefficients)):
        value = multiply_add(value, x, coefficients[power])
    return value


@inline
def exp(x: Vector) -> Vector:
    """Results below the smallest normal float are 0, and those above 0.7 of the largest are infinite."""
    whole, real = by_precision(x, np.int32, np.int64), by_precision(x, np.float32, np.float64)
    fraction_bits, bias = by_precision(x, 23, 52), by_precision(x, 127, 1023)
    # Adding 1.5 * 2**fraction_bits rounds to a whole number, which then sits in the low bits.
    rounder = 1.5 * (1 << fraction_bits) + bias
    capped = minimum((bias + 1) * _LOG_2, x)
    rounded = multiply_add(capped, 1 / _LOG_2, rounder)
    exponent = rounded - rounder
    remainder = multiply_add(exponent, -_LOG_2_TAIL, multiply_add(exponent, -_LOG_2_HEAD, capped))
    power_of_two = reinterpret(reinterpret(rounded, whole) << fraction_bits, real)
    value = _polynomial(remainder, by_precision(x, _EXP_SINGLE, _EXP_DOUBLE)) * power_of_two
    return where(x < (1 - bias) * _LOG_2, 0.0, value)


@inline
def log(x: Vector) -> Vector:
    """For positive, finite, normal `x`. Zero gives a finite value, so that `x * log(x)` is 0 there."""
    whole, real = by_precision(x, np.int32, np.int64), by_precision(x, np.float32, np.float64)
    fraction_bits = by_precision(x, 23, 52)
    bits = reinterpret(x, whole)
    exponent = (bits - by_precision(x, _ROOT_HALF_SINGLE, _ROOT_HALF_DOUBLE)) >> fraction_bits
    mantissa = reinterpret(bits - (exponent << fraction_bits), real)  # from √½ to √2
    ratio = (mantissa - 1) / (mantissa + 1)
    log_mantissa = ratio * _polynomial(ratio * ratio, by_precision(x, _LOG_SINGLE, _LOG_DOUBLE))
    return multiply_add(convert(convert(exponent, np.int32), real), _LOG_2, log_mantissa)
