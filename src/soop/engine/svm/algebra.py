"""Operations on short runs of floats, for kernels."""

from soop.runtime.arrays import Floats
from soop.runtime.jit.decorators import inline
from soop.runtime.simd import lane_sum, load, multiply_add, splat, store

_LANES = 8


@inline
def dot(left: Floats, right: Floats) -> float:
    """Over the length of `left`."""
    whole = len(left) & -_LANES
    totals = splat(0.0, _LANES)
    for start in range(0, whole, _LANES):
        totals = multiply_add(load(left, start, _LANES), load(right, start, _LANES), totals)
    rest = 0.0
    for position in range(len(left) & (_LANES - 1)):
        rest += left[whole + position] * right[whole + position]
    return lane_sum(totals) + rest


@inline
def add_multiple(total: Floats, factor: float, addend: Floats) -> None:
    """`total += factor * addend`, over the length of `total`."""
    whole = len(total) & -_LANES
    for start in range(0, whole, _LANES):
        store(total, start, multiply_add(load(addend, start, _LANES), factor, load(total, start, _LANES)))
    for position in range(len(total) & (_LANES - 1)):
        total[whole + position] += factor * addend[whole + position]
