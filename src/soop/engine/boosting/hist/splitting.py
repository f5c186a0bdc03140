"""Finding the best split of a leaf on one feature, from its histogram.

With G and H for the sums of gradients and Hessians, and the L2 penalty λ added to every H, a split gains

    Gl²/Hl + Gr²/Hr - G²/H  =  (Gl·Hr - Gr·Hl)² / (Hl·Hr·(Hl + Hr))  -  G²·λ / (H·(Hl + Hr))

(Chen and Guestrin, "XGBoost: A Scalable Tree Boosting System", 2016). The second form is exactly 0 where both
sides would take the same step. It also shows without a division that a threshold cannot beat the best so far, which
holds for nearly all. Categories are sorted by their mean gradient and then split like numbers (Fisher, "On Grouping
for Maximum Homogeneity", 1958).

For the model search, a numeric feature may offer only one random threshold, which gives smoother models (Geurts, Ernst
and Wehenkel, "Extremely randomized trees", 2006).
"""

from typing import Any

import numpy as np

from soop.engine.boosting.hist.bundling import LANES, BinnedData
from soop.engine.boosting.hist.histogram import BUNDLE_WORDS, cumulate, sums_through, total_sums
from soop.engine.boosting.hist.params import HistTreeParams, Quantizer
from soop.engine.boosting.hist.tree import Splits
from soop.model.trees.bins import N_BINS
from soop.runtime import simd
from soop.runtime.arrays import ByteTable, FloatTable, Ints, IntTable
from soop.runtime.fixed_point import to_float
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_below, keyed_bits
from soop.runtime.simd import Vector, lane_numbers, load, maximum, minimum, splat, where

_BELOW_ROUNDING = 1 - 1e-12
_MIN_CATEGORY_ROWS = 10  # Counted in rows of average Hessian. Rarer categories stay together.


class HistSplitter(Struct):
    """Each task improves its own candidate splits, so threads need no locks. `leaf` is a record of `NodeStats`."""

    data: BinnedData
    params: HistTreeParams
    quantizer: Quantizer
    candidates: Splits
    goes_right: ByteTable  # [candidate, bin], for a categorical split
    cells: IntTable  # by thread
    keys: FloatTable  # [thread, bin]: a category's sort key. N_BINS further on is its rank.

    @helper
    def find_best_split(self, leaf: Any, feature: int, histogram: Ints, candidate: int, thread_id: int) -> None:
        """Replace the candidate if this feature has a better split."""
        best, quantizer = self.candidates[candidate], self.quantizer
        n_missing, n_rows = quantizer.count(histogram[LANES]), quantizer.count(total_sums(histogram)[1])
        if self.data.is_categorical[feature]:
            self._scan_categories(leaf, feature, histogram, candidate, thread_id)
            return
        low, high = 0, n_rows  # the rows up to the threshold, with the missing values
        if self.params.has_random_thresholds:
            low = high = self._draw_threshold(feature, histogram, n_missing)
        if n_missing:
            self._scan(leaf, feature, histogram, True, low - n_missing, high - n_missing, best)
            self._scan(leaf, feature, histogram, False, max(low, n_missing + 1), high, best)
        elif self._scan(leaf, feature, histogram, False, low, high, best):
            best.missing_right = 2 * quantizer.count(best.packed) <= n_rows  # They will follow the majority.

    @helper
    def _draw_threshold(self, feature: int, histogram: Ints, n_missing: int) -> int:
        """Draw one of the bins that leave enough rows on each side, and return the number of rows up to it.

        The leaf's gradient is the key of the draw. It is an exact sum, so threads and workers all draw alike.
        """
        gradient, packed = total_sums(histogram)
        n_rows, min_rows = self.quantizer.count(packed), self.params.min_samples_leaf
        first = self._count_bins_below(histogram, max(min_rows, n_missing + 1))
        stop = self._count_bins_below(histogram, n_rows - min_rows + 1) + (n_missing > 0)
        drawn = first + keyed_below(keyed_bits(self.params.seed, gradient), feature, max(0, stop - first))
        return self.quantizer.count(sums_through(histogram, drawn)[1])

    @inline
    def _count_bins_below(self, histogram: Ints, n_rows: int) -> int:
        """The first bin up to which there are `n_rows` rows, or else the last."""
        low, n_bins = 0, len(histogram) >> 1
        while n_bins > 1:
            half = n_bins >> 1
            low += half * (self.quantizer.count(sums_through(histogram, low + half - 1)[1]) < n_rows)
            n_bins -= half
        return low

    @helper
    def _scan(
        self, leaf: Any, feature: int, histogram: Ints, missing_right: bool, min_left: int, max_left: int, best: Any
    ) -> bool:
        """Try each threshold with `min_left` to `max_left` rows on its left. Return whether one has replaced `best`."""
        params, quantizer, direction = self.params, self.quantizer, self.params.monotonic_cst[feature]
        l2, is_monotonic = params.l2_regularization * quantizer.hessian_unit, params.is_monotonic
        min_hessian = (params.min_hessian + params.l2_regularization) * quantizer.hessian_unit
        total_gradient, total_packed = total_sums(histogram)
        gradient, hessian = float(total_gradient), quantizer.hessian(total_packed) + 2 * l2
        min_left = max(min_left, params.min_samples_leaf)
        max_left = min(max_left, quantizer.count(total_packed) - params.min_samples_leaf)
        missing_gradient, missing_packed = histogram[0] * missing_right, histogram[LANES] * missing_right
        if is_monotonic:
            parent_score, weight = _bounded_gains(leaf, splat(gradient, 1), splat(hessian - l2, 1))[1][0], 1.0
        else:
            parent_score, weight = gradient * gradient * l2 / (hessian - l2), hessian
        min_score = (best.gain * weight + parent_score) * _BELOW_ROUNDING  # A lower one cannot replace `best`.
        top_scores, top_words, has_contender = splat(0.0, LANES), splat(0, LANES), False
        for word in range(0, len(histogram), 2 * LANES):
            packed = load(histogram, word + LANES, LANES) - missing_packed
            g_left = to_float(load(histogram, word, LANES) - missing_gradient)
            h_left, n_left = to_float(quantizer.hessian(packed)) + l2, quantizer.count(packed)
            g_right, h_right = gradient - g_left, hessian - h_left
            # Only the sign counts, which is negative outside the bounds. AVX2 takes much longer over two comparisons.
            slack = (n_left - min_left) | (max_left - n_left)
            if is_monotonic:
                left_steps, left_gains = _bounded_gains(leaf, g_left, h_left)
                right_steps, right_gains = _bounded_gains(leaf, g_right, h_right)
                is_ordered = ((right_steps - left_steps) * direction >= 0.0) & (left_steps != right_steps)
                scores = where(is_ordered, left_gains + right_gains, 0.0)
            else:
                contrasts = g_left * h_right - g_right * h_left
                squares, products = contrasts * contrasts, h_left * h_right
                if not simd.mask_bits((slack >= 0) & (squares > min_score * products)):
                    continue
                scores = squares / products
            scores, has_contender = where((slack >= 0) & (minimum(h_left, h_right) >= min_hessian), scores, 0.0), True
            top_words, top_scores = where(scores > top_scores, word, top_words), maximum(scores, top_scores)
        if not has_contender:
            return False
        top = simd.lane_max(top_scores)
        gain = (top - parent_score) / weight
        if not (top > 0 and is_better(gain, feature, best)):
            return False
        threshold = simd.lane_min(where(top_scores == top, (top_words >> 1) + lane_numbers(LANES), N_BINS))
        left_gradient, left_packed = sums_through(histogram, threshold)
        best.gain, best.feature, best.threshold, best.missing_right = gain, feature, threshold, missing_right
        best.gradient, best.packed = left_gradient - missing_gradient, left_packed - missing_packed
        return True

    @inline
    def _scan_categories(self, leaf: Any, feature: int, histogram: Ints, candidate: int, thread_id: int) -> None:
        """Scan the sorted categories. The rare ones share bin 0, and join the side that has more categories."""
        best, n_bins, quantizer = self.candidates[candidate], self.data.n_bins[feature], self.quantizer
        n_ranked = self._rank_categories(histogram, n_bins, thread_id)
        ranked = self.cells[thread_id][BUNDLE_WORDS : BUNDLE_WORDS + 2 * LANES * (n_ranked // LANES + 1)]
        cumulate(self.cells[thread_id], ranked)
        n_rare, n_rows = quantizer.count(ranked[LANES]), quantizer.count(total_sums(ranked)[1])
        n_first_half = quantizer.count(sums_through(ranked, (n_ranked + 1) >> 1)[1])
        has_improved = self._scan(leaf, feature, ranked, True, 0, n_first_half - n_rare, best)
        has_improved |= self._scan(leaf, feature, ranked, False, n_first_half + 1, n_rows, best)
        if has_improved:
            goes_right, ranks = self.goes_right[candidate], self.keys[thread_id][N_BINS:]
            for category in range(n_bins):
                goes_right[category] = ranks[category] > best.threshold if ranks[category] else best.missing_right
            if histogram[LANES] == 0:
                goes_right[0] = 2 * quantizer.count(best.packed) <= n_rows

    @helper
    def _rank_categories(self, histogram: Ints, n_bins: int, thread_id: int) -> int:
        """Rank the common categories from 1 and the rare ones 0, fill `cells` by rank, and return the highest rank."""
        keys, ranks, cells = self.keys[thread_id], self.keys[thread_id][N_BINS:], self.cells[thread_id]
        quantizer, total = self.quantizer, total_sums(histogram)[1]
        min_hessian = _MIN_CATEGORY_ROWS * (1 - 1e-9) * quantizer.hessian(total) / quantizer.count(total)
        smoothing, n_ranked = self.params.category_smoothing * quantizer.hessian_unit, 0
        for category in range(len(histogram) >> 1):
            gradient, packed = _bin_sums(histogram, category)
            hessian = quantizer.hessian(packed)
            keys[category] = gradient / (hessian + smoothing) if hessian >= min_hessian else np.inf
        for category in range(n_bins):
            rank, key = 0, keys[category]
            if key < np.inf:
                for first in range(0, n_bins, LANES):
                    others = load(keys, first, LANES)
                    is_earlier_tie = (others == key) & (lane_numbers(LANES) <= category - first)
                    rank += bit_count(simd.mask_bits((others < key) | is_earlier_tie))
            ranks[category], n_ranked = rank, max(n_ranked, rank)
            gradient, packed = _bin_sums(histogram, category)
            cells[2 * rank] += gradient
            cells[2 * rank + 1] += packed
        return n_ranked


@inline
def is_better(gain: float, feature: int, best: Any) -> bool:
    """Ties go to the first feature, so the result does not depend on how threads share the features."""
    return gain > best.gain or (gain == best.gain and feature < best.feature)


@inline
def _bin_sums(histogram: Ints, index: int) -> tuple[int, int]:
    gradient, packed = sums_through(histogram, index)
    gradient_before, packed_before = sums_through(histogram, index - 1) if index else (0, 0)
    return gradient - gradient_before, packed - packed_before


@inline
def _bounded_gains(leaf: Any, gradients: Vector, hessians: Vector) -> tuple[Vector, Vector]:
    """The Newton step clipped to the leaf's bounds, and twice the loss that it removes."""
    steps = minimum(maximum(-gradients / hessians, leaf.lower), leaf.upper)
    return steps, -steps * (2.0 * gradients + hessians * steps)
