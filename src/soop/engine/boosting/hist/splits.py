"""The best split of one column of one node.

With G and H for sums of gradients and of curvatures, and λ added to every H, a split gains
    Gl²/Hl + Gr²/Hr - G²/H  =  (Gl·Hr - Gr·Hl)² / (Hl·Hr·(Hl + Hr))  -  G²·λ / (H·(Hl + Hr)).
The second form needs one division a cut, and is exactly 0 where both sides want the same step.
"""

from typing import Any

import numpy as np

from soop.engine.boosting.gradients import from_units
from soop.engine.boosting.hist.histograms import accumulate, column_of, sums_through
from soop.engine.boosting.hist.layout import LANES
from soop.engine.boosting.hist.state import BUNDLE_WORDS, Growth
from soop.model.trees.bins import N_BINS
from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.simd import (
    Vector,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    mask_bits,
    maximum,
    minimum,
    splat,
    where,
)

_CATEGORY_SUPPORT = 10  # rows of average curvature; rarer categories stay together


@inline
def rows_in(growth: Growth, mass: Any) -> Any:
    return mass & ((1 << growth.count_bits) - 1)


@inline
def _bounded_gains(branch: Any, gradients: Vector, curvatures: Vector) -> tuple[Vector, Vector]:
    """The step within the node's bounds, and twice the loss that it removes."""
    steps = minimum(maximum(-gradients / curvatures, branch.lower), branch.upper)
    return steps, -steps * (2.0 * gradients + curvatures * steps)


@helper
def _scan(
    growth: Growth, node: int, column: int, histogram: Ints, missing_right: bool, fewest: int, most: int, best: Any
) -> bool:
    """Try every cut that leaves `fewest` to `most` rows on its left. Says whether one has replaced `best`."""
    rules, branch, bits, direction = (
        growth.rules,
        growth.branches[node],
        growth.count_bits,
        growth.rules.directions[column],
    )
    l2, least = rules.l2 * growth.curvature_scale, (rules.min_curvature + rules.l2) * growth.curvature_scale
    gradient, mass = float(histogram[len(histogram) - 1 - LANES]), histogram[len(histogram) - 1]
    both, row_mask, is_monotone = (mass >> bits) + 2 * l2, (1 << bits) - 1, rules.is_monotone
    fewest, most = max(fewest, rules.min_rows), min(most, (mass & row_mask) - rules.min_rows)
    moved_gradient, moved_mass = histogram[0] * missing_right, histogram[LANES] * missing_right
    top_scores, top_words = splat(0.0, LANES), splat(0, LANES)
    for word in range(0, len(histogram), 2 * LANES):
        masses = load(histogram, word + LANES, LANES) - moved_mass
        left_gradients, left = (
            from_units(load(histogram, word, LANES) - moved_gradient),
            from_units(masses >> bits) + l2,
        )
        right_gradients, right = gradient - left_gradients, both - left
        is_valid = ((masses & row_mask) >= fewest) & ((masses & row_mask) <= most) & (minimum(left, right) >= least)
        if is_monotone:
            left_steps, left_gains = _bounded_gains(branch, left_gradients, left)
            right_steps, right_gains = _bounded_gains(branch, right_gradients, right)
            is_valid &= ((right_steps - left_steps) * direction >= 0.0) & (left_steps != right_steps)
            scores = left_gains + right_gains
        else:
            contrasts = left_gradients * right - right_gradients * left
            scores = contrasts * contrasts / (left * right)
        scores = where(is_valid, scores, 0.0)
        top_words, top_scores = where(scores > top_scores, word, top_words), maximum(scores, top_scores)
    top = lane_max(top_scores)
    if is_monotone:
        gain = top - _bounded_gains(branch, splat(gradient, 1), splat(both - l2, 1))[1][0]
    else:
        gain = (top - gradient * gradient * l2 / (both - l2)) / both
    if not (top > 0 and (gain > best.gain or (gain == best.gain and column < best.column))):
        return False
    cut = lane_min(where(top_scores == top, (top_words >> 1) + lane_numbers(LANES), N_BINS))
    left_gradient, left_mass = sums_through(histogram, cut)
    best.gain, best.column, best.cut, best.missing_right = gain, column, cut, missing_right
    best.gradient, best.mass = left_gradient - moved_gradient, left_mass - moved_mass
    return True


@helper
def scan_column(growth: Growth, node: int, column: int, candidate: int, thread_id: int) -> None:
    histogram, best = column_of(growth, node, column), growth.candidates[candidate]
    n_missing, n_rows = rows_in(growth, histogram[LANES]), rows_in(growth, histogram[len(histogram) - 1])
    if growth.layout.is_categorical[column]:
        _scan_categories(growth, node, column, candidate, thread_id)
    elif n_missing:
        _scan(growth, node, column, histogram, True, 0, n_rows, best)
        _scan(growth, node, column, histogram, False, n_missing + 1, n_rows, best)
    elif _scan(growth, node, column, histogram, False, 0, n_rows, best):
        best.missing_right = 2 * rows_in(growth, best.mass) <= n_rows  # with the greater number


@helper
def _rank_categories(growth: Growth, histogram: Ints, n_codes: int, thread_id: int) -> int:
    """Sort the well-supported codes by their mean gradient, and return their number.

    Their cells go to `spare_cells` from code 1 on, those of all others to code 0, and each code's new place to
    the second line of `spare_keys`.
    """
    keys, places, cells = (
        growth.spare_keys[thread_id],
        growth.spare_keys[thread_id][N_BINS:],
        growth.spare_cells[thread_id],
    )
    bits, mass = growth.count_bits, histogram[len(histogram) - 1]
    support = _CATEGORY_SUPPORT * (1 - 1e-9) * (mass >> bits) / rows_in(growth, mass)
    smoothing, n_ranked = growth.rules.category_smoothing * growth.curvature_scale, 0
    for is_placing in range(2):
        gradient_before = mass_before = 0
        for code in range(n_codes if is_placing else len(histogram) >> 1):
            gradient, mass = sums_through(histogram, code)
            if is_placing:
                place = 0
                for first in range(0, n_codes if keys[code] < np.inf else 0, LANES):
                    others = load(keys, first, LANES)
                    is_earlier = (others == keys[code]) & (lane_numbers(LANES) <= code - first)
                    place += bit_count(mask_bits((others < keys[code]) | is_earlier))
                places[code], n_ranked = place, max(n_ranked, place)
                cells[2 * place] += gradient - gradient_before
                cells[2 * place + 1] += mass - mass_before
            else:
                curvature = (mass - mass_before) >> bits
                keys[code] = (gradient - gradient_before) / (curvature + smoothing) if curvature >= support else np.inf
            gradient_before, mass_before = gradient, mass
    return n_ranked


@inline
def _scan_categories(growth: Growth, node: int, column: int, candidate: int, thread_id: int) -> None:
    """Cut the sorted categories as if they were numbers. The rare ones join the side that has more categories."""
    histogram, best, n_codes = (
        column_of(growth, node, column),
        growth.candidates[candidate],
        growth.layout.n_codes[column],
    )
    n_ranked = _rank_categories(growth, histogram, n_codes, thread_id)
    ranked = growth.spare_cells[thread_id][BUNDLE_WORDS : BUNDLE_WORDS + 2 * LANES * (n_ranked // LANES + 1)]
    accumulate(growth.spare_cells[thread_id], ranked)
    n_rare, n_rows = rows_in(growth, ranked[LANES]), rows_in(growth, ranked[len(ranked) - 1])
    n_first_half = rows_in(growth, sums_through(ranked, (n_ranked + 1) >> 1)[1])
    is_better = _scan(growth, node, column, ranked, True, 0, n_first_half - n_rare, best)
    is_better |= _scan(growth, node, column, ranked, False, n_first_half + 1, n_rows, best)
    if is_better:
        sides, places = growth.candidate_sides[candidate], growth.spare_keys[thread_id][N_BINS:]
        for code in range(n_codes):
            sides[code] = places[code] > best.cut if places[code] else best.missing_right
        if histogram[LANES] == 0:
            sides[0] = 2 * rows_in(growth, best.mass) <= n_rows
