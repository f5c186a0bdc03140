"""Rows moved and scaled so that every kernel has one form:

    K(x, z) = link(stretch * p . q + offset(p) + offset(q)),    p = scale * (x - centre),  q = scale * (z - centre)

The scale is a power of two, so it rounds nothing, and the stretch is what remains of gamma.
"""

import math
from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.elementary import by_precision, exp
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, maximum, minimum, multiply_add, reinterpret

KERNELS = ("linear", "poly", "rbf", "sigmoid")
LINEAR, POLY, RBF, SIGMOID = range(len(KERNELS))

# Minimax fits of (2**r - 1) / r for |r| <= 1/2, highest power first. 2**r comes within 9.2e-8 and 2.3e-16.
_POWER_SINGLE = (0.0013264726899, 0.0096715126606, 0.0555073374424, 0.2402224208492, 0.6931469775985)
_POWER_DOUBLE = (
    7.03817904062973e-09,
    1.0208323175346842e-07,
    1.3215653602422225e-06,
    1.525265942678179e-05,
    0.00015403529994221645,
    0.0013333558225801724,
    0.009618129107983162,
    0.05550410866448181,
    0.240226506959091,
    0.6931471805599492,
)


class Kernel(NamedTuple):
    name: str
    gamma: float
    degree: int
    coef0: float
    centre: Floats


class Points(Struct):
    """Dense in `table`, or sparse in the compressed rows `starts`, `columns` and `values`."""

    link: int
    degree: int
    stretch: float
    n_columns: int
    offsets: Floats
    sizes: Floats  # rounding moves K(x, z) by up to rounding(points, dtype) * size(x) * size(z)
    by_differences: bool = False  # an RBF distance is summed from differences, since dot products would cancel
    n_long: int = 0  # of sparse points, only this many columns are summed so, and the offsets leave them out
    is_sparse: bool = False
    table: FloatTable = np.empty((0, 0))
    starts: Ints = np.empty(0, np.int64)
    columns: Int32s = np.empty(0, np.int32)
    values: Floats = np.empty(0)

    @inline
    def apply_link(self, arguments: Vector) -> Vector:
        if self.link == RBF:
            return _power_of_two(minimum(0.0, arguments))
        if self.link == SIGMOID:
            return 1.0 - 2.0 / (exp(minimum(40.0, arguments + arguments)) + 1.0)
        if self.degree == 0:
            return arguments * 0.0 + 1.0
        power, exponent = arguments, self.degree - 1
        while exponent:
            if exponent & 1:
                power *= arguments
            arguments *= arguments
            exponent >>= 1
        return power


@inline
def _power_of_two(x: Vector) -> Vector:
    """For `x <= 0`. With log2(e) in the stretch, float64 takes 11 multiplications here where `exp` takes 17."""
    whole, real = by_precision(x, np.int32, np.int64), by_precision(x, np.float32, np.float64)
    fraction_bits, bias = by_precision(x, 23, 52), by_precision(x, 127, 1023)
    coefficients = by_precision(x, _POWER_SINGLE, _POWER_DOUBLE)
    rounder = 1.5 * (1 << fraction_bits) + bias  # adding it leaves a float's exponent field in the low bits
    capped = maximum(-bias, x)
    rounded = capped + rounder
    remainder = capped - (rounded - rounder)
    value = multiply_add(remainder, coefficients[0], coefficients[1])
    for power in range(2, len(coefficients)):
        value = multiply_add(value, remainder, coefficients[power])
    return multiply_add(value, remainder, 1.0) * reinterpret(reinterpret(rounded, whole) << fraction_bits, real)


def mean_width(points: Points) -> float:
    """How many terms a dot product has."""
    if not points.is_sparse:
        return points.n_columns
    return points.starts.item(-1) / max(1, len(points.offsets)) + points.n_long


def rounding(points: Points, dtype: type) -> float:
    """The relative error of one kernel value. That of a dot product grows as the root of its length."""
    return (2.0**-24 if dtype is np.float32 else 2.0**-53) * math.sqrt(mean_width(points) + 16)
