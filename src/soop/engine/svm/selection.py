"""The choice of each round's block: the worst violators, and the free variables of the round before."""

import numpy as np

from soop.engine.svm.block import LANES, Block
from soop.engine.svm.problem import FALL, FAR, RISE, Problem
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import lane_max, lane_numbers, load, maximum, splat, store, where


class Selection(Struct):
    """Variable `2 * point + side` is more urgent the lower its slope if it is to rise, and the higher if to fall."""

    n_new: int = 0
    most_kept: int = 0
    n_kept: int = 0
    kept: Ints  # youngest first
    taken: Bools
    urgencies: FloatTable  # a row for each group and direction
    candidates: IntTable


def make_selection(n_points: int, block: Block) -> Selection:
    return Selection(
        kept=np.empty(block.capacity, np.int64),
        taken=np.zeros(2 * n_points, np.bool_),
        urgencies=np.empty((4, block.capacity)),
        candidates=np.empty((4, block.capacity), np.int64),
    )


@helper
def _gather(problem: Problem, group: int, direction: int, urgencies: Floats, candidates: Ints) -> float:
    """Deal the variables into hands like cards, and find the most urgent of each. Returns the greatest urgency.

    That is nearly as good a choice as the most urgent of all, and needs neither a heap nor a branch.
    """
    sign = 2.0 * direction - 1
    for hand in range(0, len(urgencies), LANES):
        store(urgencies, hand, splat(-FAR, LANES))
    greatest = splat(-FAR, LANES)
    for side in range(group, group + 3 - problem.n_groups):
        shift, bit, hand = (1 - 2 * side) * problem.epsilon, 1 << (2 * side + direction), 0
        for start in range(0, problem.count, LANES):
            can_move = (load(problem.moves, start, LANES) & bit) != 0
            urgency = where(can_move, (load(problem.gradient, start, LANES) + shift) * sign, -FAR)
            best, variables = load(urgencies, hand, LANES), (lane_numbers(LANES) + start) * 2 + side
            store(candidates, hand, where(urgency > best, variables, load(candidates, hand, LANES)))
            store(urgencies, hand, maximum(urgency, best))
            greatest = maximum(urgency, greatest)
            hand = hand + LANES if hand + LANES < len(urgencies) else 0
    return lane_max(greatest)


@helper
def _admit(selection: Selection, problem: Problem, block: Block, variable: int) -> None:
    if selection.taken[variable] or block.size == block.capacity:
        return
    selection.taken[variable] = True
    member, point, side = block.size, variable >> 1, variable & 1
    block.points[member], block.sides[member], block.rows[member] = point, side, problem.rows[point]
    block.groups[member] = side * (problem.n_groups - 1)
    (lower, upper), value = problem.bounds(side, point), problem.values[side, point]
    if problem.keeps_remainders:  # the block then works on changes, which have all their digits
        remainder = problem.remainders[side, point]
        lower, upper, value = (lower - value) - remainder, (upper - value) - remainder, 0.0
    block.slopes[member], block.values[member] = problem.slope(side, point), value
    block.lower[member], block.upper[member] = lower, upper
    block.size += 1


@helper
def choose_block(selection: Selection, problem: Problem, block: Block) -> None:
    """Fill the block's members, and bring `problem.gap` up to date."""
    block.size, block.n_groups, problem.gap = 0, problem.n_groups, -FAR
    length = max(1, selection.n_new // (2 * problem.n_groups * LANES)) * LANES
    for group in range(problem.n_groups):
        rise, fall = 2 * group + RISE, 2 * group + FALL
        to_rise = _gather(problem, group, RISE, selection.urgencies[rise][:length], selection.candidates[rise])
        to_fall = _gather(problem, group, FALL, selection.urgencies[fall][:length], selection.candidates[fall])
        problem.gap = max(problem.gap, to_rise + to_fall)
        for place in range(length):
            for row, opposite in ((rise, to_fall), (fall, to_rise)):
                if selection.urgencies[row, place] > max(-opposite, -FAR):
                    _admit(selection, problem, block, selection.candidates[row, place])
    for place in range(selection.n_kept):
        _admit(selection, problem, block, selection.kept[place])
    for member in range(block.size):
        selection.taken[2 * block.points[member] + block.sides[member]] = False


@inline
def keep(selection: Selection, point: int, side: int) -> None:
    if selection.n_kept < selection.most_kept:
        selection.kept[selection.n_kept] = 2 * point + side
        selection.n_kept += 1
