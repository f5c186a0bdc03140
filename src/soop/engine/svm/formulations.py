"""Each of LIBSVM's formulations as an instance of the problem in `dual_problem`.

============  =======  ===============  ======================================================
Formulation   targets  Sides            Groups
============  =======  ===============  ======================================================
C-SVC         +1, -1   its class's      one, which sums to 0
nu-SVC        0        its class's      each side, whose sizes sum to ``nu * sum(weights) / 2``
epsilon-SVR   y        both             one, which sums to 0
nu-SVR        y        both             each side, whose sizes sum to ``nu * sum(C) / 2``
one-class     0        positive         one, which sums to ``nu * sum(weights)``
============  =======  ===============  ======================================================

A side is switched off by a `C` of 0. Another formulation needs only a branch in `formulate`, which may start from any
feasible `alpha`. See Schölkopf, Smola, Williamson and Bartlett, "New support vector algorithms", 2000.
"""

import math

from soop.engine.svm.dual_problem import DualProblem
from soop.engine.svm.fit_state import C_SVC, EPSILON_SVR, NU_SVC, ONE_CLASS, FitState
from soop.runtime.jit.decorators import helper, inline


@helper
def formulate(fit: FitState, problem: DualProblem, n_positive: int) -> None:
    """Complete a problem whose `alpha` is zero, and whose `C` holds the points' weights on both sides.

    A point of weight zero takes no part, but its gradient is kept up to date, which gives its decision value.
    """
    params = fit.params
    if params.svm_type == C_SVC:
        _assign_sides(problem, n_positive, 1.0)
        _scale_C(problem, params.C, 1.0)
    elif params.svm_type == NU_SVC:
        _assign_sides(problem, n_positive, 0.0)
        largest = 0.0
        for point in range(problem.n_points):
            largest = max(largest, problem.C[0, point], problem.C[1, point])
        _scale_C(problem, 1.0, largest)  # Only the ratios of the weights matter, and `tol` assumes bounds near 1.
        positive, negative = _total_C(problem, 0), _total_C(problem, 1)
        _fill_sides(problem, min(params.nu * (positive + negative) / 2, positive, negative))
        problem.divides_by_margin = True
    elif params.svm_type == ONE_CLASS:
        _assign_sides(problem, problem.n_points, 0.0)
        _fill_sides(problem, params.nu * _total_C(problem, 0))
        problem.n_groups = 1
    else:
        for point in range(problem.n_points):
            problem.targets[point] = fit.targets[point]
        _scale_C(problem, params.C, 1.0)
        if params.svm_type == EPSILON_SVR:
            problem.epsilon = params.epsilon
        else:
            _fill_sides(problem, params.nu * _total_C(problem, 0) / 2)


@helper
def _assign_sides(problem: DualProblem, n_positive: int, target: float) -> None:
    for point in range(problem.n_points):
        is_positive = point < n_positive
        problem.C[int(is_positive), point] = 0.0
        problem.targets[point] = target if is_positive else -target


@helper
def _scale_C(problem: DualProblem, factor: float, divisor: float) -> None:
    for side in range(2):
        C = problem.C[side]
        for point in range(problem.n_points):
            C[point] = C[point] * factor / divisor if C[point] > 0 else 0.0  # The factor may be infinite.


@inline
def _total_C(problem: DualProblem, side: int) -> float:
    total = 0.0
    for point in range(problem.n_points):
        total += problem.C[side, point]
    return total


@helper
def _fill_sides(problem: DualProblem, total: float) -> None:
    """Make each side a group whose sizes add up to `total`, by setting its first variables to their bounds."""
    problem.n_groups, negligible = 2, 1e-13 * total
    for side in range(2):
        filled = 0.0
        for point in range(problem.n_points):
            C, remaining = problem.C[side, point], total - filled
            size = 0.0 if remaining < negligible else C if remaining > C - negligible else remaining
            problem.alpha[side, point] = math.copysign(size, 0.5 - side)
            filled += C
