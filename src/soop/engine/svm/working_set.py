"""The working set: up to 1,024 variables with their own Gram matrix, and how they are selected.

A round takes the worst KKT violators, and keeps the free variables of the round before. See Joachims, "Making
large-scale SVM learning practical", 1999, and Wen et al., "ThunderSVM", 2018.
"""

from typing import Any

import numpy as np

from soop.engine.svm.dual_problem import HUGE, LOW, UP, DualProblem
from soop.model.svm.tiles import padded
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints, IntTable, aligned
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import lane_max, lane_numbers, load, maximum, splat, store, where

LANES = 16
MAX_WORKING_SET = 1024
_GRAM_TILE = 32
_SNAP = 1e-14


class WorkingSet(Struct):
    """Its variables are called members. Those from `size` up to `width` are padding that cannot move."""

    capacity: int
    size: int = 0
    width: int = 0
    stride: int = 0
    n_groups: int = 1
    gram: Floats  # (size, stride), flattened
    diagonal: Floats
    gradient: Floats  # The derivatives G.
    alpha: Floats
    lower: Floats
    upper: Floats
    up_mask: Floats  # (n_groups, capacity), flattened. It is 0 for the group's members in I_up, and -HUGE elsewhere.
    low_mask: Floats
    groups: Ints
    points: Ints
    sides: Ints
    rows: Ints

    @inline
    def lay_out(self) -> None:
        """Call this once the size is known."""
        self.width = -(-self.size // LANES) * LANES
        self.stride = -(-self.size // _GRAM_TILE) * _GRAM_TILE + LANES

    @inline
    def gram_row(self, member: int) -> Floats:
        return self.gram[member * self.stride : member * self.stride + self.width]

    @inline
    def is_free(self, member: int) -> bool:
        return self.lower[member] < self.alpha[member] < self.upper[member]

    @inline
    def room(self, member: int, direction: float) -> float:
        """Return the distance to the bound in that direction."""
        return self.upper[member] - self.alpha[member] if direction > 0 else self.alpha[member] - self.lower[member]

    @inline
    def move(self, member: int, change: float) -> None:
        """A value that rounding leaves just short of a bound is put on it, or it would pass for a free variable."""
        value = self.alpha[member] + change
        if self.room(member, change) - abs(change) <= _SNAP * abs(change):
            value = self.upper[member] if change > 0 else self.lower[member]
        self.alpha[member] = value
        self.update_masks(member)

    @inline
    def update_masks(self, member: int) -> None:
        index = self.groups[member] * self.capacity + member
        self.up_mask[index] = 0.0 if self.alpha[member] < self.upper[member] else -HUGE
        self.low_mask[index] = 0.0 if self.alpha[member] > self.lower[member] else -HUGE

    @helper
    def prepare(self) -> None:
        """Call this once the members and their Gram matrix are in place."""
        for member in range(self.width):
            for group in range(self.n_groups):
                self.up_mask[group * self.capacity + member] = self.low_mask[group * self.capacity + member] = -HUGE
            if member < self.size:
                self.diagonal[member] = self.gram_row(member)[member]
                self.update_masks(member)
                for padding in range(self.size, self.width):
                    self.gram_row(member)[padding] = 0.0
            else:
                self.diagonal[member] = self.gradient[member] = 0.0
                self.lower[member] = self.alpha[member] = self.upper[member] = 0.0
                self.groups[member] = 0


def make_working_set(n_variables: int) -> WorkingSet:
    capacity = min(MAX_WORKING_SET, padded(n_variables))
    reals = aligned((9, capacity))
    fields: dict[str, Any] = dict(zip(("diagonal", "gradient", "alpha", "lower", "upper"), reals[:5], strict=True))
    fields |= zip(("groups", "points", "sides", "rows"), np.empty((4, capacity), np.int64), strict=True)
    fields |= {"up_mask": reals[5:7].ravel(), "low_mask": reals[7:].ravel()}
    return WorkingSet(**fields, capacity=capacity, gram=aligned(capacity * (capacity + LANES)))


class Selector(Struct):
    """Selects working sets. A variable's number is ``2 * point + side``, and its score is -G in I_up and G in I_low."""

    n_new: int = 0
    max_kept: int = 0
    n_kept: int = 0
    kept: Ints  # The most recently selected come first.
    is_taken: Bools
    scores: FloatTable  # A row for I_up and one for I_low, in each group.
    candidates: IntTable

    @inline
    def keep(self, point: int, side: int) -> None:
        """Put a variable into the next working set, if there is room."""
        if self.n_kept < self.max_kept:
            self.kept[self.n_kept] = 2 * point + side
            self.n_kept += 1


def make_selector(n_points: int, capacity: int) -> Selector:
    return Selector(
        kept=np.empty(capacity, np.int64),
        is_taken=np.zeros(2 * n_points, np.bool_),
        scores=np.empty((4, capacity)),
        candidates=np.empty((4, capacity), np.int64),
    )


@helper
def select_working_set(selector: Selector, problem: DualProblem, working_set: WorkingSet) -> None:
    """Fill the working set with members, and update `problem.violation`."""
    working_set.size, working_set.n_groups, problem.violation = 0, problem.n_groups, -HUGE
    n_buckets = max(1, selector.n_new // (2 * problem.n_groups * LANES)) * LANES
    for group in range(problem.n_groups):
        up, low = 2 * group + UP, 2 * group + LOW
        best_up = _find_violators(problem, group, UP, selector.scores[up][:n_buckets], selector.candidates[up])
        best_low = _find_violators(problem, group, LOW, selector.scores[low][:n_buckets], selector.candidates[low])
        problem.violation = max(problem.violation, best_up + best_low)
        for bucket in range(n_buckets):
            for row, opposite in ((up, best_low), (low, best_up)):
                if selector.scores[row, bucket] > max(-opposite, -HUGE):  # It is in a violating pair.
                    _add_member(selector, problem, working_set, selector.candidates[row, bucket])
    for index in range(selector.n_kept):
        _add_member(selector, problem, working_set, selector.kept[index])
    for member in range(working_set.size):
        selector.is_taken[2 * working_set.points[member] + working_set.sides[member]] = False


@helper
def _find_violators(problem: DualProblem, group: int, index_set: int, scores: Floats, candidates: Ints) -> float:
    """Approximate the top violators by the best of each strided bucket, and return the highest score.

    That is nearly as good as the true top k, and needs neither a heap nor a branch.
    """
    sign = 2.0 * index_set - 1
    for bucket in range(0, len(scores), LANES):
        store(scores, bucket, splat(-HUGE, LANES))
    highest = splat(-HUGE, LANES)
    for side in problem.sides_of(group):
        shift, bit, bucket = (1 - 2 * side) * problem.epsilon, 1 << (2 * side + index_set), 0
        for start in range(0, problem.n_points, LANES):
            is_in_set = (load(problem.status, start, LANES) & bit) != 0
            score = where(is_in_set, (load(problem.gradient, start, LANES) + shift) * sign, -HUGE)
            best, variables = load(scores, bucket, LANES), (lane_numbers(LANES) + start) * 2 + side
            store(candidates, bucket, where(score > best, variables, load(candidates, bucket, LANES)))
            store(scores, bucket, maximum(score, best))
            highest = maximum(score, highest)
            bucket = bucket + LANES if bucket + LANES < len(scores) else 0
    return lane_max(highest)


@helper
def _add_member(selector: Selector, problem: DualProblem, working_set: WorkingSet, variable: int) -> None:
    if selector.is_taken[variable] or working_set.size == working_set.capacity:
        return
    selector.is_taken[variable] = True
    member, point, side = working_set.size, variable >> 1, variable & 1
    working_set.points[member], working_set.sides[member], working_set.rows[member] = point, side, problem.rows[point]
    working_set.groups[member] = side * (problem.n_groups - 1)
    (lower, upper), alpha = problem.bounds(side, point), problem.alpha[side, point]
    if problem.keeps_remainders:  # The working set then holds changes of alpha, which have all their digits.
        remainder = problem.remainders[side, point]
        lower, upper, alpha = (lower - alpha) - remainder, (upper - alpha) - remainder, 0.0
    working_set.gradient[member], working_set.alpha[member] = problem.derivative(side, point), alpha
    working_set.lower[member], working_set.upper[member] = lower, upper
    working_set.size += 1
