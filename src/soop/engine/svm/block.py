"""A few hundred variables with their kernel matrix, optimised a pair at a time (second-order SMO)."""

import numpy as np

from soop.engine.svm.problem import FAR
from soop.model.svm.tiles import padded
from soop.runtime.arrays import Floats, Ints, aligned
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import (
    Vector,
    lane_max,
    lane_numbers,
    load,
    maximum,
    multiply_add,
    reinterpret,
    splat,
    store,
)

LANES = 16
LARGEST_BLOCK = 1024
_GRAM_TILE = 32
_LEAST_CURVATURE = 1e-12
_SNAP = 1e-14


class Block(Struct):
    """Members past `size`, up to `width`, are padding that cannot move."""

    capacity: int
    size: int = 0
    width: int = 0
    stride: int = 0
    n_groups: int = 1
    gram: Floats
    diagonal: Floats
    slopes: Floats
    values: Floats
    lower: Floats
    upper: Floats
    rise_bars: Floats  # for each group, 0 where a member of it can rise and -FAR elsewhere
    fall_bars: Floats
    groups: Ints
    points: Ints
    sides: Ints
    rows: Ints

    @inline
    def lay_out(self) -> None:
        """Call once the size is known."""
        self.width = -(-self.size // LANES) * LANES
        self.stride = -(-self.size // _GRAM_TILE) * _GRAM_TILE + LANES

    @inline
    def gram_row(self, member: int) -> Floats:
        return self.gram[member * self.stride : member * self.stride + self.width]

    @inline
    def is_free(self, member: int) -> bool:
        return self.lower[member] < self.values[member] < self.upper[member]

    @inline
    def room(self, member: int, direction: float) -> float:
        return self.upper[member] - self.values[member] if direction > 0 else self.values[member] - self.lower[member]

    @inline
    def move(self, member: int, change: float) -> None:
        """What rounding leaves just short of a bound goes onto it, or it would pass for a free variable."""
        value = self.values[member] + change
        if self.room(member, change) - abs(change) <= _SNAP * abs(change):
            value = self.upper[member] if change > 0 else self.lower[member]
        self.values[member] = value
        self.note_bars(member)

    @inline
    def note_bars(self, member: int) -> None:
        place = self.groups[member] * self.capacity + member
        self.rise_bars[place] = 0.0 if self.values[member] < self.upper[member] else -FAR
        self.fall_bars[place] = 0.0 if self.values[member] > self.lower[member] else -FAR

    @helper
    def prepare(self) -> None:
        """Call once the members and their kernel values are in place."""
        for member in range(self.width):
            for group in range(self.n_groups):
                self.rise_bars[group * self.capacity + member] = self.fall_bars[group * self.capacity + member] = -FAR
            if member < self.size:
                self.diagonal[member] = self.gram_row(member)[member]
                self.note_bars(member)
                for padding in range(self.size, self.width):
                    self.gram_row(member)[padding] = 0.0
            else:
                self.diagonal[member] = self.slopes[member] = 0.0
                self.lower[member] = self.values[member] = self.upper[member] = 0.0
                self.groups[member] = 0


def make_block(n_variables: int) -> Block:
    capacity = min(LARGEST_BLOCK, padded(n_variables))
    diagonal, slopes, values, lower, upper, *_ = reals = aligned((9, capacity))
    groups, points, sides, rows = np.empty((4, capacity), np.int64)
    return Block(
        capacity=capacity,
        gram=aligned(capacity * (capacity + LANES)),
        diagonal=diagonal,
        slopes=slopes,
        values=values,
        lower=lower,
        upper=upper,
        rise_bars=reals[5:7].ravel(),
        fall_bars=reals[7:].ravel(),
        groups=groups,
        points=points,
        sides=sides,
        rows=rows,
    )


@inline
def _numbered(scores: Vector, start: int) -> Vector:
    """Scores with their members' numbers in the lowest bits, so that a maximum also tells whose it is."""
    return reinterpret((reinterpret(scores, np.int64) & -LARGEST_BLOCK) | (lane_numbers(LANES) + start), np.float64)


@inline
def _winner(best: Vector) -> int:
    return reinterpret(lane_max(best), np.int64) & (LARGEST_BLOCK - 1)


@inline
def widest_pair(block: Block) -> tuple[float, int, int]:
    """The block's gap, with the members that should rise and fall."""
    gap, riser, faller = -FAR, 0, 0
    for bars in range(0, block.n_groups * block.capacity, block.capacity):
        best_rise = best_fall = splat(-np.inf, LANES)
        for start in range(0, block.width, LANES):
            slopes = load(block.slopes, start, LANES)
            best_rise = maximum(_numbered(load(block.rise_bars, bars + start, LANES) - slopes, start), best_rise)
            best_fall = maximum(_numbered(load(block.fall_bars, bars + start, LANES) + slopes, start), best_fall)
        low, high = _winner(best_rise), _winner(best_fall)
        width = block.slopes[high] - block.slopes[low]
        if width > gap and block.rise_bars[bars + low] == block.fall_bars[bars + high] == 0:
            gap, riser, faller = width, low, high
    return gap, riser, faller


@inline
def _best_partner(block: Block, riser: int) -> int:
    """The member whose fall against `riser` would lower the objective most, bounds aside.

    That is the greatest `excess / sqrt(curvature)`. A float's bits are nearly its logarithm, which spares a division.
    """
    row, bars = block.gram_row(riser), block.groups[riser] * block.capacity
    best = splat(-(2**62), LANES)
    for start in range(0, block.width, LANES):
        excess = load(block.slopes, start, LANES) - block.slopes[riser] + load(block.fall_bars, bars + start, LANES)
        diagonals = load(block.diagonal, start, LANES) + block.diagonal[riser]
        curvature = maximum(multiply_add(load(row, start, LANES), -2.0, diagonals), _LEAST_CURVATURE)
        score = reinterpret(maximum(excess, 0.0), np.int64) - (reinterpret(curvature, np.int64) >> 1)
        best = maximum((score & -LARGEST_BLOCK) | (lane_numbers(LANES) + start), best)
    return lane_max(best) & (LARGEST_BLOCK - 1)


@helper
def step_pairs(block: Block, target: float, most_steps: int) -> tuple[int, float]:
    """Narrow the gap to `target` if so many steps can. Returns the steps taken and the gap."""
    n_steps = 0
    while True:
        gap, riser, steepest = widest_pair(block)
        if gap <= target or n_steps >= most_steps:
            return n_steps, gap
        faller = _best_partner(block, riser)
        is_barred = block.fall_bars[block.groups[riser] * block.capacity + faller] < 0
        if is_barred or not block.slopes[faller] > block.slopes[riser]:  # the slopes are tiny, or not finite
            faller = steepest
        rising, falling = block.gram_row(riser), block.gram_row(faller)
        diagonals = block.diagonal[riser] + block.diagonal[faller]
        curvature = diagonals - 2 * rising[faller]
        step = (block.slopes[faller] - block.slopes[riser]) / (curvature if curvature > 0 else _LEAST_CURVATURE)
        step = min(step, block.room(riser, 1.0), block.room(faller, -1.0))
        block.move(riser, step)
        block.move(faller, -step)
        for start in range(0, block.width, LANES):
            difference = load(rising, start, LANES) - load(falling, start, LANES)
            store(block.slopes, start, multiply_add(difference, step, load(block.slopes, start, LANES)))
        n_steps += 1
