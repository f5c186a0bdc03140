"""The kernel functions. Each is one class with an entry in `KERNELS`, and has the form::

    K(x, z) = link(t),    t = gamma * sum_j term(x[j], z[j])

A new kernel needs only `term` and `link`. See "Adding a kernel" in docs/svm.md.

The sum is computed in one of two ways. The *direct* sum visits every column. The *expanded* sum is::

    t = factor * sum_j cross_term(p[j], q[j]) + offset(p) + offset(q),    p = scale * (x - centre)

where the cross term is 0 wherever ``p[j]`` or ``q[j]`` is, so that zeros cost nothing. For the RBF kernel this is the
familiar ``|p - q|^2 = |p|^2 + |q|^2 - 2 p.q``. An expanded distance loses digits on huge values, which are therefore
summed directly.
"""

import math
from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Floats
from soop.runtime.jit.checks import require_compiled
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, by_precision, exp, maximum, minimum, multiply_add, reinterpret

_LOG_2 = math.log(2)
_LARGE_NORM = 1e5  # Beyond this, an expanded distance keeps under 11 digits, and float32 under 3.

# Minimax fits of (2**r - 1) / r for |r| <= 1/2, highest power first. 2**r comes within 9.2e-8 and 2.3e-16.
_EXP2_SINGLE = (0.0013264726899, 0.0096715126606, 0.0555073374424, 0.2402224208492, 0.6931469775985)
_EXP2_DOUBLE = (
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


class KernelParams(NamedTuple):
    """What a fitted model stores about its kernel."""

    name: str
    gamma: float
    degree: int
    coef0: float
    centre: Floats


class KernelFunction(Struct):
    """The base of all kernels. Its defaults are correct for any `term` and `link`; overriding them only gains speed.

    The *norm* of a point is the sum that its offset comes from: ``factor * sum_j term(p[j], 0)`` by default.
    """

    degree: int
    coef0: float
    scale: float
    factor: float
    centre_norm: float  # factor * |scale * centre|^2

    allows_centring = False  # Whether the kernel stays the same if a vector is subtracted from all rows.
    max_float32_norm = -1.0  # float32 may be used if no point has a larger norm.
    max_expanded_norm = -1.0  # Dense points are summed directly if one has a larger norm.

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        require_compiled(cls, "term", "link")

    @staticmethod
    def split_gamma(gamma: float) -> tuple[float, float]:
        """Return the `scale` of the points and the `factor` on the sum."""
        return 1.0, gamma

    def term(self, x: Vector, z: Vector) -> Vector:
        """Return one column's part of the sum. It must be symmetric, and 0 where both values are 0."""
        raise NotImplementedError

    def link(self, t: Vector) -> Vector:
        """Turn the sum into the kernel's value."""
        raise NotImplementedError

    @inline
    def add_cross_term(self, total: Vector, x: Vector, z: Vector) -> Vector:
        return total + (self.term(x, z) - (self.term(x, 0.0) + self.term(z, 0.0)))

    @inline
    def add_norm_term(self, total: Vector, x: Vector) -> Vector:
        return total + self.term(x, 0.0)

    @inline
    def offset(self, norm: float, dot_centre: float) -> float:
        """Return a point's offset, given its norm and its dot product with the centre."""
        return norm

    @inline
    def magnitude(self, expanded_norm: float, direct_norm: float) -> float:
        """Return m(p), such that rounding moves K by at most about ``m(p) * m(q)`` times the relative error of a sum.

        The arguments are the parts of the point's norm over the columns that are summed in each way.
        """
        return math.sqrt(1 + 2 * abs(expanded_norm + direct_norm))


class LaplacianKernel(KernelFunction):
    """``exp(-gamma * |x - z|_1)``."""

    allows_centring = True
    max_float32_norm = _LARGE_NORM

    @inline
    def term(self, x: Vector, z: Vector) -> Vector:
        return abs(x - z)

    @inline
    def link(self, t: Vector) -> Vector:
        return _exp2(t * (-1 / _LOG_2))


class _DotProductKernel(KernelFunction):
    """A function of ``gamma * x.z + coef0``. The offsets make up for the centring, and the norm is ``|p|^2``."""

    allows_centring = True
    max_float32_norm = max_expanded_norm = math.inf

    @staticmethod
    def split_gamma(gamma: float) -> tuple[float, float]:
        """The scale is a power of two near the root of gamma. It rounds nothing, and keeps float32 from overflowing."""
        if not gamma:
            return 0.0, 1.0
        scale = 2.0 ** ((math.frexp(gamma)[1] - 1) // 2)
        return scale, gamma / scale / scale

    @inline
    def term(self, x: Vector, z: Vector) -> Vector:
        return x * z

    @inline
    def add_cross_term(self, total: Vector, x: Vector, z: Vector) -> Vector:
        return multiply_add(x, z, total)

    @inline
    def add_norm_term(self, total: Vector, x: Vector) -> Vector:
        return multiply_add(x, x, total)

    @inline
    def offset(self, norm: float, dot_centre: float) -> float:
        return self.factor * self.scale * dot_centre + (self.centre_norm + self.coef0) / 2

    @inline
    def largest_argument(self, norm: float) -> float:
        return (math.sqrt(norm) + math.sqrt(self.centre_norm)) ** 2 + abs(self.coef0)


class LinearKernel(_DotProductKernel):
    """``x.z``. The dual coefficients sum to zero, so centring moves only the intercept, and needs no offsets."""

    @staticmethod
    def split_gamma(gamma: float) -> tuple[float, float]:
        return 1.0, 1.0

    @inline
    def link(self, t: Vector) -> Vector:
        return t

    @inline
    def offset(self, norm: float, dot_centre: float) -> float:
        return 0.0

    @inline
    def magnitude(self, expanded_norm: float, direct_norm: float) -> float:
        return math.sqrt(expanded_norm)


class PolynomialKernel(_DotProductKernel):
    """``(gamma * x.z + coef0) ** degree``."""

    @inline
    def link(self, t: Vector) -> Vector:
        if self.degree == 0:
            return t * 0.0 + 1.0
        power, exponent = t, self.degree - 1
        while exponent:
            if exponent & 1:
                power *= t
            t *= t
            exponent >>= 1
        return power

    @inline
    def magnitude(self, expanded_norm: float, direct_norm: float) -> float:
        return self.largest_argument(expanded_norm) ** (self.degree / 2) * math.sqrt(self.degree)


class SigmoidKernel(_DotProductKernel):
    """``tanh(gamma * x.z + coef0)``."""

    @inline
    def link(self, t: Vector) -> Vector:
        return 1.0 - 2.0 / (exp(minimum(40.0, t + t)) + 1.0)

    @inline
    def magnitude(self, expanded_norm: float, direct_norm: float) -> float:
        return math.sqrt(1 + self.largest_argument(expanded_norm))


class RBFKernel(_DotProductKernel):
    """``exp(-gamma * |x - z|^2)``, as a power of two. The cross term of ``-(x - z)^2 / 2`` is the product ``x * z``."""

    max_float32_norm = max_expanded_norm = _LARGE_NORM

    @staticmethod
    def split_gamma(gamma: float) -> tuple[float, float]:
        return _DotProductKernel.split_gamma(2 / _LOG_2 * gamma)

    @inline
    def term(self, x: Vector, z: Vector) -> Vector:
        return (x - z) * (x - z) * -0.5

    @inline
    def link(self, t: Vector) -> Vector:
        return _exp2(t)

    @inline
    def offset(self, norm: float, dot_centre: float) -> float:
        return -0.5 * norm

    @inline
    def magnitude(self, expanded_norm: float, direct_norm: float) -> float:
        if direct_norm:  # The error of a difference grows with its terms, not with their squares.
            return math.sqrt(math.sqrt(1 + expanded_norm + direct_norm) + expanded_norm)
        return math.sqrt(1 + _LOG_2 * expanded_norm)


KERNELS: dict[str, type[KernelFunction]] = {
    "linear": LinearKernel,
    "poly": PolynomialKernel,
    "rbf": RBFKernel,
    "sigmoid": SigmoidKernel,
    "laplacian": LaplacianKernel,
}


@inline
def _exp2(x: Vector) -> Vector:
    """Return ``2 ** min(x, 0)``. In float64 this takes 11 multiplications, where `exp` takes 17."""
    integer, real = by_precision(x, np.int32, np.int64), by_precision(x, np.float32, np.float64)
    fraction_bits, bias = by_precision(x, 23, 52), by_precision(x, 127, 1023)
    coefficients = by_precision(x, _EXP2_SINGLE, _EXP2_DOUBLE)
    rounder = 1.5 * (1 << fraction_bits) + bias  # Adding it leaves a float's exponent field in the low bits.
    clipped = maximum(-bias, minimum(0.0, x))
    rounded = clipped + rounder
    remainder = clipped - (rounded - rounder)
    value = multiply_add(remainder, coefficients[0], coefficients[1])
    for power in range(2, len(coefficients)):
        value = multiply_add(value, remainder, coefficients[power])
    return multiply_add(value, remainder, 1.0) * reinterpret(reinterpret(rounded, integer) << fraction_bits, real)
