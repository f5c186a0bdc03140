"""SIMD vectors for compiled code, as portable LLVM that each processor lowers to the instructions that it has.

Vectors have Python's arithmetic, bitwise and comparison operators, and `v[lane]`. A scalar operand is converted to the
vector's dtype, so float32 stays float32. A float beside a vector of integers or booleans does not compile, since it
would be truncated. A comparison gives a vector of booleans. Lane counts must be constants.
"""

from soop.runtime.simd.elementary import by_precision, exp, log
from soop.runtime.simd.masked import load_until, store_until
from soop.runtime.simd.vector import (
    Vector,
    convert,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    mask_bits,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    shuffle,
    spill,
    splat,
    square_root,
    store,
    take,
    where,
)

__all__ = [
    "Vector",
    "by_precision",
    "convert",
    "exp",
    "lane_max",
    "lane_min",
    "lane_numbers",
    "lane_sum",
    "load",
    "load_until",
    "log",
    "mask_bits",
    "maximum",
    "minimum",
    "multiply_add",
    "reinterpret",
    "shuffle",
    "spill",
    "splat",
    "square_root",
    "store",
    "store_until",
    "take",
    "where",
]
