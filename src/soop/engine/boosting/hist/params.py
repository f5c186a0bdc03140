"""The parameters of histogram trees, and the fixed-point format of their sums."""

from typing import Any

import numpy as np

from soop.engine.boosting.gradients import FIXED_BITS, GradientState
from soop.runtime.arrays import ByteTable, Int8s
from soop.runtime.fixed_point import scale_below
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import reinterpret

NONE = -1
MAX_ROWS = 2**30  # With more, a packed sum has too few bits left for the Hessian.


class HistTreeParams(Struct):
    """The estimator's parameters of the same names. MAX_ROWS stands for no limit."""

    learning_rate: float
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    subsample: float
    linear_leaves: bool
    monotonic_cst: Int8s
    interaction_groups: ByteTable  # [group, column]. If there are any, a branch uses the columns of only one.
    max_interacting: int  # The number of columns that a branch may use, or 0 for any number.
    seed: int
    has_random_thresholds: bool = False  # Only the model search sets it.
    # The booster derives these from the data and the loss.
    max_nodes: int = 1
    is_monotonic: bool = False
    has_exponential_tails: bool = False
    min_hessian: float = 0.0
    category_smoothing: float = 0.0


class Quantizer(Struct):
    """Gradients and Hessians are summed as int64, so that the order of summation cannot change a tree.

    A sum over rows is two integers. One is the gradient. The other, called *packed*, is the Hessian shifted left by
    `count_bits` plus the number of rows. One 16-byte addition therefore updates all three statistics of a bin.
    """

    count_bits: int
    gradient_scale: float = 1.0  # These two take the values in `GradientState.pairs` to integers.
    hessian_scale: float = 1.0
    hessian_unit: float = 1.0  # The integer that stands for a true Hessian of 1.
    step_scale: float = 1.0  # Takes a ratio of an integer gradient and Hessian to a true Newton step.

    @inline
    def rescale(self, gradients: GradientState, output: int) -> None:
        """Choose the finest scales at which no sum of this output can overflow."""
        gradient_bound, hessian_bound = gradients.sum_bounds(output)
        gradient_scale = self.gradient_scale = scale_for_sum(gradient_bound, FIXED_BITS)
        hessian_scale = self.hessian_scale = scale_for_sum(hessian_bound, min(FIXED_BITS, 63 - self.count_bits))
        gradient_factor, hessian_factor = gradients.scales[0], gradients.scales[1]
        self.hessian_unit = hessian_scale * hessian_factor
        self.step_scale = hessian_scale / gradient_scale * (hessian_factor / gradient_factor)

    @inline
    def count(self, packed: Any) -> Any:
        return packed & ((1 << self.count_bits) - 1)

    @inline
    def hessian(self, packed: Any) -> Any:
        # A packed sum is never negative, and AVX2 has no signed shift of 64 bits.
        return reinterpret(reinterpret(packed, np.uint64) >> self.count_bits, np.int64)


@inline
def scale_for_sum(bound: float, bits: int) -> float:
    """The largest power of two that keeps `bound` within `bits` bits, with one to spare for rounding."""
    return scale_below(bound, bits - 1)
