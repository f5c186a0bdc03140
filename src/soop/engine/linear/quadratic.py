"""The minimum of a quadratic model plus an L1 penalty or a floor of 0: the inner problem of a Newton step.

Coordinate descent finds the *support*, the values that are not 0. It nears their minimum slowly when columns are
correlated, so each round ends by solving for them exactly.
"""

import numpy as np

from soop.engine.linear.factor import factorise, remove, solve_in_place
from soop.engine.linear.gram import padded_square
from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.vectors import add_scaled
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

START, GRADIENT, L1, GOAL, _SLOPES, _PULLS, _MOVES, _BEFORE = range(8)
_MOST_ROUNDS = 200
_REMOVAL_WORK = 2**28  # entries of the factor that a round may rotate, in some 0.2 s


@inline
def best_value(value: float, slope: float, curvature: float, l1: float) -> float:
    """The soft threshold."""
    pull = curvature * value - slope
    return (max(pull - l1, 0.0) + min(pull + l1, 0.0)) / curvature if curvature > 0.0 else value


class Quadratic(Struct):
    """Set `hessian` and the first three `vectors`, then `begin`. A value whose curvature is 0 stays at its start."""

    hessian: FloatTable
    vectors: FloatTable
    factor: FloatTable
    support: Ints
    damping: float
    is_non_negative: bool = False
    solved_share: float = 1e-3  # of the gain of all rounds so far, which the last one may add
    gain: float = 0.0  # NaN if the Hessian is not finite

    @classmethod
    def around(cls, hessian: FloatTable, damping: float) -> "Quadratic":
        size = len(hessian)
        require_memory(8 * size**2, f"factoring the Hessian of {size:,} coefficients")
        vectors, support = np.zeros((_BEFORE + 1, size)), np.empty(size, np.int64)
        return cls(hessian=hessian, vectors=vectors, factor=padded_square(size), support=support, damping=damping)

    def minimise(self) -> None:
        """From Python, which hears Ctrl-C between rounds."""
        for count in range(_MOST_ROUNDS):
            checkpoint()
            if _improve(self, count == 0):
                break
        if np.isnan(self.gain):
            raise NotFiniteError

    @inline
    def stops_at_zero(self, index: int) -> bool:
        return self.is_non_negative or self.vectors[L1, index] != 0.0

    @helper
    def begin(self) -> None:
        self.gain = 0.0
        for index in range(len(self.hessian)):
            self.vectors[GOAL, index] = self.vectors[START, index]
            self.vectors[_SLOPES, index] = self.vectors[GRADIENT, index]

    @helper
    def sweep(self) -> bool:
        """Return whether the support or its signs changed."""
        values, slopes, has_changed = self.vectors[GOAL], self.vectors[_SLOPES], False
        for _ in range(3 + len(values) // 60):
            for index in range(len(values)):
                line, old = self.hessian[index], values[index]
                best = best_value(old, slopes[index], line[index], self.vectors[L1, index])
                values[index] = best = max(best, 0.0) if self.is_non_negative else best
                if best != old:
                    add_scaled(slopes, best - old, line)
                    has_changed |= best * old <= 0.0
        return has_changed

    @helper
    def descend_on(self, support: Ints) -> None:
        """Head for the minimum among points of the same signs. A value that reaches 0 on the way stays there."""
        values, size = self.vectors[GOAL], len(support)
        pulls, moves = self.vectors[_PULLS][:size], self.vectors[_MOVES][:size]
        for _ in range(1 + _REMOVAL_WORK // (size * size + 1)):
            for place in range(size):
                moves[place] = pulls[place]
            solve_in_place(self.factor, moves)
            length, blocker = 1.0, -1
            for place in range(size):
                value = values[support[place]]
                if self.stops_at_zero(support[place]) and value * (value + length * moves[place]) < 0.0:
                    length, blocker = -value / moves[place], place
            for place in range(size):
                values[support[place]] += length * moves[place]
                pulls[place] *= 1.0 - length
            if blocker < 0:
                return
            values[support[blocker]] = pulls[blocker] = 0.0
            remove(self.factor, size, blocker)

    @helper
    def solve_support(self) -> None:
        values, slopes, before, size = self.vectors[GOAL], self.vectors[_SLOPES], self.vectors[_BEFORE], 0
        for index in range(len(values)):
            l1 = self.vectors[L1, index]
            if self.hessian[index, index] != 0.0 and (values[index] != 0.0 or not self.stops_at_zero(index)):
                self.support[size], before[size] = index, values[index]
                self.vectors[_PULLS, size] = -slopes[index] - (l1 if values[index] > 0.0 else -l1)
                size += 1
        if not factorise(self.hessian, self.support[:size], self.damping, self.factor):
            self.gain = np.nan
            return
        self.descend_on(self.support[:size])
        for place in range(size):
            add_scaled(slopes, values[self.support[place]] - before[place], self.hessian[self.support[place]])

    @helper
    def improve(self) -> bool:
        """One round. Return whether that was the last."""
        if not self.sweep() and self.gain:
            return True
        self.solve_support()
        vectors, before, gain = self.vectors, self.gain, 0.0
        for index in range(len(self.hessian)):
            start, goal = vectors[START, index], vectors[GOAL, index]
            gain += vectors[L1, index] * (abs(start) - abs(goal))
            gain -= (goal - start) * (vectors[GRADIENT, index] + vectors[_SLOPES, index]) / 2
        self.gain = before if np.isnan(before) else gain
        return not (gain > 0.0 and gain - before > self.solved_share * gain)


@jit_entry
def _improve(model: Quadratic, is_first: bool) -> bool:
    if is_first:
        model.begin()
    return model.improve()
