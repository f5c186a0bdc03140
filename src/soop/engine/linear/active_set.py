"""An active-set method for a quadratic with an L1 penalty or with non-negative variables::

    minimize  gradient @ (x - start) + (x - start) @ hessian @ (x - start) / 2 + l1 @ abs(x)

Coordinate descent finds the *support*, the variables that are not 0, but converges slowly if columns are correlated. So
each round ends by solving for the support exactly, as in feature-sign search (Lee, Battle, Raina and Ng, 2007).
"""

import math

import numpy as np

from soop.engine.linear.cholesky import DAMPINGS
from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg import cholesky
from soop.runtime.linalg.symmetric import BLOCK_WIDTH, padded_zeros
from soop.runtime.linalg.vectors import add_scaled
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

_MAX_ROUNDS = 200
_DOWNDATE_WORK = 2**28  # entries of the factor that one round may rotate, in about 0.2 s


@inline
def soft_threshold(value: float, slope: float, hessian: float, l1: float) -> float:
    """Return the minimum along one coordinate, given its value and the two derivatives of the quadratic there."""
    unpenalized = hessian * value - slope
    return (max(unpenalized - l1, 0.0) + min(unpenalized + l1, 0.0)) / hessian if hessian > 0.0 else value


class _ActiveSet(Struct):
    hessian: FloatTable
    l1: Floats
    x: Floats
    gradient: Floats  # of the quadratic at x
    is_non_negative: bool
    damping: float
    support: Ints
    factor: FloatTable  # of the Hessian of the support
    scratch: FloatTable  # three vectors, each with an entry for each variable of the support

    @inline
    def stops_at_zero(self, index: int) -> bool:
        return self.is_non_negative or self.l1[index] != 0.0

    @helper
    def sweep(self) -> bool:
        """Run a few sweeps of coordinate descent. Return whether the support or its signs changed."""
        x, has_changed = self.x, False
        for _ in range(3 + len(x) // 60):
            for index in range(len(x)):
                old = x[index]
                new = soft_threshold(old, self.gradient[index], self.hessian[index, index], self.l1[index])
                x[index] = new = max(new, 0.0) if self.is_non_negative else new
                if new != old:
                    add_scaled(self.gradient, new - old, self.hessian[index])
                    has_changed |= new * old <= 0.0
        return has_changed

    @helper
    def factorize(self, size: int) -> bool:
        for extra in DAMPINGS:
            for row in range(size):
                source, target = self.hessian[self.support[row]], self.factor[row]
                for column in range(row // BLOCK_WIDTH * BLOCK_WIDTH, -(-size // BLOCK_WIDTH) * BLOCK_WIDTH):
                    target[column] = source[self.support[column]] if row <= column < size else 0.0
                target[row] *= 1.0 + self.damping + extra
            if cholesky.factorize(self.factor, size):
                return True
        return False

    @helper
    def downdate(self, size: int, place: int) -> None:
        """Change the factor so that this row and column of its matrix become those of the identity."""
        factor = self.factor
        for row in range(place + 1, size):
            cholesky.givens_rotate(factor[row][row:size], factor[place][row:size])
        for row in range(place):
            factor[row, place] = 0.0
        factor[place, place] = 1.0

    @helper
    def descend(self, support: Ints, residual: Floats) -> None:
        """Move to the minimum among points of the same signs. A variable that reaches 0 on the way stays there."""
        x, size = self.x, len(support)
        step = self.scratch[2][:size]
        for _ in range(1 + _DOWNDATE_WORK // (size * size + 1)):
            for place in range(size):
                step[place] = residual[place]
            cholesky.solve(self.factor, step)
            length, blocking = 1.0, -1
            for place in range(size):
                value = x[support[place]]
                if self.stops_at_zero(support[place]) and value * (value + length * step[place]) < 0.0:
                    length, blocking = -value / step[place], place
            for place in range(size):
                x[support[place]] += length * step[place]
                residual[place] *= 1.0 - length
            if blocking < 0:
                return
            x[support[blocking]] = residual[blocking] = 0.0
            self.downdate(size, blocking)


@jit_entry
def _run_round(state: _ActiveSet, start: Floats, start_gradient: Floats, decrease: float) -> float:
    """Return the decrease since `start`, given what it was before this round, or NaN if the Hessian is not finite."""
    if not state.sweep() and decrease:
        return decrease
    x, l1, support, old, residual, size = state.x, state.l1, state.support, state.scratch[0], state.scratch[1], 0
    for index in range(len(x)):
        if state.hessian[index, index] != 0.0 and (x[index] != 0.0 or not state.stops_at_zero(index)):
            support[size], old[size] = index, x[index]
            residual[size] = -state.gradient[index] - math.copysign(l1[index], x[index])
            size += 1
    if not state.factorize(size):
        return math.nan
    state.descend(support[:size], residual)
    for place in range(size):
        add_scaled(state.gradient, x[support[place]] - old[place], state.hessian[support[place]])
    decrease = 0.0
    for index in range(len(x)):
        decrease += l1[index] * (abs(start[index]) - abs(x[index]))
        decrease -= (x[index] - start[index]) * (start_gradient[index] + state.gradient[index]) / 2
    return decrease


def minimize_quadratic(
    hessian: FloatTable, gradient: Floats, start: Floats, l1: Floats | None, *, damping: float, tol: float
) -> Floats:
    """Return ``x``. `l1` is None for non-negative variables. A variable with a 0 on the diagonal stays at its start.

    The method stops once a round adds less than the fraction `tol` to the decrease.
    """
    size, decrease = len(hessian), 0.0
    require_memory(8 * size**2, f"factoring the Hessian of {size:,} coefficients")
    state = _ActiveSet(
        hessian=hessian,
        l1=np.zeros(size) if l1 is None else l1,
        x=start.copy(),
        gradient=gradient.copy(),
        is_non_negative=l1 is None,
        damping=damping,
        support=np.empty(size, np.int64),
        factor=padded_zeros(size, size),
        scratch=np.empty((3, size)),
    )
    for _ in range(_MAX_ROUNDS):
        checkpoint()
        previous, decrease = decrease, _run_round(state, start, gradient, decrease)
        if math.isnan(decrease):
            raise NotFiniteError
        if decrease <= 0 or decrease - previous <= tol * decrease:
            break
    return state.x
