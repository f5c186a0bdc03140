"""The dual problem that every formulation reduces to, and its optimality (KKT) conditions.

Each point has two *variables*: ``alpha[0]`` on its positive *side* and ``alpha[1]`` on its negative side. They carry
the sign that LIBSVM keeps in y. With ``beta = alpha[0] + alpha[1]``, the problem is::

    minimise    beta' K beta / 2 - targets' beta + epsilon * sum(|alpha|)
    subject to  0 <= alpha[0] <= C[0],   -C[1] <= alpha[1] <= 0,
                the sum of each group of variables stays as it starts.

Either all variables form one *group*, or each side is a group. A variable's derivative is::

    G = (K beta - targets) + epsilon   on the positive side,   and   ... - epsilon   on the negative side.

Let I_up be the variables of a group that can increase, and I_low those that can decrease. The KKT conditions hold when
the *violation* ``max(G[I_low]) - min(G[I_up])`` is at most 0 in every group, and the solver stops once it is within
`tol`. The free variables then share one derivative, `rho`, and the decision function is ``K beta - rho``.

See Chang and Lin, "LIBSVM: a library for support vector machines", 2011, sections 2 and 4.1.
"""

import math

import numpy as np

from soop.model.svm.tiles import padded
from soop.runtime.arrays import Floats, FloatTable, Int8s, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct

UP, LOW = 0, 1
HUGE = 1e300  # Stands in for infinity. Unlike infinity, it stays a number when its low bits are overwritten.
_MIN_MARGIN = 1e-4


class DualProblem(Struct):
    """The problem over the first `n_points` points. The arrays are padded to whole tiles."""

    n_points: int = 0
    rows: Ints  # Each point's row of the kernel matrix.
    targets: Floats
    C: FloatTable  # (2, n_points)
    alpha: FloatTable  # (2, n_points)
    remainders: FloatTable  # What float64 rounds off `alpha`, if `keeps_remainders`.
    keeps_remainders: bool = False
    epsilon: float = 0.0
    n_groups: int = 1
    gradient: Floats  # K beta - targets
    status: Int8s  # Bit `2 * side + UP` is set if that variable is in I_up, and likewise for LOW.
    n_steps: int = 0
    violation: float = HUGE
    rho: float = 0.0  # Averaged over the groups.
    divides_by_margin: bool = False  # As nu-SVC does with its solution. `tol` must then hold after the division.
    margin: float = 1.0  # LIBSVM's r.

    @inline
    def derivative(self, side: int, point: int) -> float:
        return self.gradient[point] + (1 - 2 * side) * self.epsilon

    @inline
    def bounds(self, side: int, point: int) -> tuple[float, float]:
        return (-self.C[1, point], 0.0) if side else (0.0, self.C[0, point])

    @inline
    def sides_of(self, group: int) -> range:
        return range(group, group + 3 - self.n_groups)

    @inline
    def is_in(self, index_set: int, side: int, point: int) -> bool:
        return (self.status[point] >> (2 * side + index_set)) & 1 == 1

    @inline
    def is_free(self, side: int, point: int) -> bool:
        return (self.status[point] >> (2 * side)) & 3 == 3

    @inline
    def update_status(self, point: int) -> None:
        positive, negative = self.alpha[0, point], self.alpha[1, point]
        positive_bits = (positive < self.C[0, point]) + 2 * (positive > 0)
        self.status[point] = positive_bits + 4 * (negative < 0) + 8 * (negative > -self.C[1, point])

    @inline
    def tol_scale(self) -> float:
        """Return the factor on `tol` that a narrow margin calls for."""
        return min(max(self.margin, _MIN_MARGIN), 1.0)

    def beta(self) -> Floats:
        return self.alpha[0, : self.n_points] + self.alpha[1, : self.n_points]

    def subproblem(self, points: Ints) -> "DualProblem":
        """Return the problem over some of the points, with the variables of the others held fixed."""
        part, size = make_problem(len(points)), len(points)
        part.n_points, part.epsilon, part.n_groups = size, self.epsilon, self.n_groups
        part.rows[:size], part.gradient[:size] = self.rows[points], self.gradient[points]
        part.C[:, :size], part.alpha[:, :size] = self.C.take(points, axis=1), self.alpha.take(points, axis=1)
        return part

    def kkt_slack(self) -> Floats:
        """Call `check_kkt`, and return how far each point's gradient may move before it can be in a violating pair."""
        slack = np.full(self.n_points, HUGE)
        _find_slack(self, slack)
        return slack


def make_problem(capacity: int) -> DualProblem:
    size = padded(capacity)
    reals = np.zeros((8, size))
    return DualProblem(
        rows=np.zeros(size, np.int64),
        targets=reals[0],
        gradient=reals[1],
        C=reals[2:4],
        alpha=reals[4:6],
        remainders=reals[6:],
        status=np.zeros(size, np.int8),
    )


@jit_entry
def free_norm(problem: DualProblem, magnitudes: Floats) -> float:
    """Return the Euclidean norm of ``alpha * magnitude**2`` over the free variables."""
    total = 0.0
    for side in range(2):
        for point in range(problem.n_points):
            term = problem.alpha[side, point] * span(magnitudes)[problem.rows[point]] ** 2
            total += choose(problem.is_free(side, point), term * term, 0.0)
    return math.sqrt(total)


@jit_entry
def _find_slack(problem: DualProblem, slack: Floats) -> None:
    check_kkt(problem, span(slack))


@helper
def check_kkt(problem: DualProblem, slack: Floats) -> None:
    """Update `status`, `violation`, `rho` and `margin`. Also lower `slack`, unless it is empty."""
    for point in range(problem.n_points):
        problem.update_status(point)
    problem.violation, problem.rho, margin = -HUGE, 0.0, 0.0
    for group in range(problem.n_groups):
        min_up, max_low, free_total, n_free = HUGE, -HUGE, 0.0, 0
        for side in problem.sides_of(group):
            for point in range(problem.n_points):
                derivative = problem.derivative(side, point)
                min_up = min(min_up, choose(problem.is_in(UP, side, point), derivative, HUGE))
                max_low = max(max_low, choose(problem.is_in(LOW, side, point), derivative, -HUGE))
                free_total += choose(problem.is_free(side, point), derivative, 0.0)
                n_free += problem.is_free(side, point)
        problem.violation = max(problem.violation, max_low - min_up)
        # rho lies between the two extremes. If I_up or I_low is empty, the other one's extreme serves for both.
        min_up, max_low = max_low if min_up == HUGE else min_up, min_up if max_low == -HUGE else max_low
        lowest, highest = min(min_up, max_low), max(min_up, max_low)
        rho = free_total / n_free if n_free else (lowest + highest) / 2
        problem.rho += rho / problem.n_groups
        margin += (0.5 - group) * rho
        for side in problem.sides_of(group):
            for point in range(len(slack)):
                derivative = problem.derivative(side, point)
                above = choose(problem.is_in(UP, side, point), derivative - highest, HUGE)
                below = choose(problem.is_in(LOW, side, point), lowest - derivative, HUGE)
                slack[point] = min(slack[point], above, below)
    problem.margin = margin if problem.divides_by_margin else 1.0
