"""One-vs-one training: a dual problem for each pair of classes, and for probabilities one for each of its folds.

`advance` records the solution of the current problem and sets up the next, so its caller has only to solve them. It is
compiled because a fit with hundreds of classes has a great many tiny problems.
"""

import numpy as np

from soop.engine.svm.dual_problem import DualProblem, make_problem
from soop.engine.svm.fit_state import FAILED, INTERCEPT, N_STEPS, PROB_A, PROB_B, FitState
from soop.engine.svm.formulations import formulate
from soop.engine.svm.platt import N_FOLDS, assign_folds, fit_sigmoid, set_held_out_decisions
from soop.model.svm.linear_weights import fused_multiply_add
from soop.model.svm.multiclass import pair_number
from soop.model.svm.tiles import MAX_TILE
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits

ALL_FOLDS = -1
_CERTAIN_SLOPE = -50.0  # It turns a decision value of 1 into a probability of 1.


class PairIterator(Struct):
    """One thread's position among the pairs. A pair's points begin with those of its `first`, positive class."""

    fit: FitState
    problem: DualProblem
    first: int = 0
    second: int = 0
    first_stop: int = 0
    second_start: int = 0
    second_stop: int = 0
    fold: int = ALL_FOLDS  # The fold that is held out.
    has_problem: bool = False
    n_finished: int = 0
    folds: Ints  # Each point's fold. It is empty without probabilities.
    platt_scratch: FloatTable  # (4, n_points)

    def start(self, firsts: range, seconds: range) -> None:
        """Iterate over the pairs between two ranges of classes. If they are the same range, each pair comes once."""
        self.first, self.first_stop = firsts.start, firsts.stop
        self.second_start, self.second_stop = seconds.start, seconds.stop
        self.second, self.n_finished = -1, 0

    @inline
    def position_of(self, point: int) -> int:
        """Return where a point of the pair lies in the arrays of the fit."""
        starts, in_second = self.fit.class_starts, point - self.fit.class_size(self.first)
        return starts[self.first] + point if in_second < 0 else starts[self.second] + in_second

    @inline
    def pair(self) -> int:
        return max(0, pair_number(self.first, self.second, self.fit.n_classes()))


def make_pair_iterator(fit: FitState, n_points: int) -> PairIterator:
    size = n_points if len(fit.platt_weights) else 0
    folds, scratch = np.zeros(size, np.int64), np.empty((4, size))
    return PairIterator(fit=fit, problem=make_problem(n_points), folds=folds, platt_scratch=scratch)


@jit_entry
def next_problem(pairs: PairIterator) -> bool:
    return advance(pairs)


@helper
def advance(pairs: PairIterator) -> bool:
    """Record the current solution and set up the next problem. Returns False when none is left."""
    if pairs.has_problem:
        if pairs.fold == ALL_FOLDS:
            _record_solution(pairs)
        if len(pairs.folds) and _calibrate(pairs):
            pairs.fold += 1
            _set_up_problem(pairs)
            return True
        pairs.n_finished += 1
    pairs.fold, pairs.has_problem = ALL_FOLDS, _next_pair(pairs)
    if pairs.has_problem:
        _set_up_problem(pairs)
    return pairs.has_problem


@inline
def _next_pair(pairs: PairIterator) -> bool:
    fit = pairs.fit
    while pairs.first < pairs.first_stop:
        pairs.second = max(pairs.second + 1, pairs.second_start, pairs.first + (fit.n_classes() > 1))
        if pairs.second >= pairs.second_stop:
            pairs.first, pairs.second = pairs.first + 1, -1
        elif fit.class_size(pairs.first) and fit.class_size(pairs.second):
            return True
        else:  # A class without weight loses to any class that has some.
            fit.results[pairs.pair(), INTERCEPT] = np.sign(fit.class_size(pairs.first) - fit.class_size(pairs.second))
            fit.results[pairs.pair(), PROB_A] = _CERTAIN_SLOPE
            pairs.n_finished += 1
    return False


@helper
def _set_up_problem(pairs: PairIterator) -> None:
    fit, problem, n_positive = pairs.fit, pairs.problem, pairs.fit.class_size(pairs.first)
    problem.n_points = n_points = n_positive + fit.class_size(pairs.second) * (pairs.first != pairs.second)
    problem.n_groups, problem.n_steps, problem.keeps_remainders = 1, 0, False
    for point in range(n_points):
        problem.rows[point] = fit.rows[pairs.position_of(point)]
        for side in range(2):
            problem.C[side, point] = _training_weight(pairs, point)
            problem.alpha[side, point] = problem.remainders[side, point] = 0.0
    for padding in range(n_points, n_points + -n_points % MAX_TILE):
        problem.status[padding] = 0
    formulate(fit, problem, n_positive)


@inline
def _training_weight(pairs: PairIterator, point: int) -> float:
    is_held_out = pairs.fold != ALL_FOLDS and pairs.folds[point] == pairs.fold
    return 0.0 if is_held_out else pairs.fit.weights[pairs.position_of(point)]


@inline
def _divisor(problem: DualProblem) -> float:
    return abs(problem.margin) if problem.margin else 1.0


@helper
def _record_solution(pairs: PairIterator) -> None:
    fit, problem, divisor = pairs.fit, pairs.problem, _divisor(pairs.problem)
    result = fit.results[pairs.pair()]
    result[INTERCEPT], result[N_STEPS] = -problem.rho / divisor, problem.n_steps
    result[FAILED] = not (problem.margin > 0 and problem.violation <= fit.params.tol * problem.margin)
    for point in range(problem.n_points):
        row = max(0, pairs.second - 1) if point < fit.class_size(pairs.first) else pairs.first
        beta, column = problem.alpha[0, point] + problem.alpha[1, point], pairs.position_of(point)
        fit.dual_coef[row, column] = coefficient = beta / divisor
        if problem.keeps_remainders:
            lost = fused_multiply_add(-coefficient, divisor, beta)
            fit.remainders[row, column] = (lost + problem.remainders[0, point] + problem.remainders[1, point]) / divisor
            fit.has_remainders = True


@helper
def _calibrate(pairs: PairIterator) -> bool:
    """Collect the decision values of the current solution. Returns whether another fold is to be fitted.

    If a class has fewer points than there are folds, held-out values are mostly noise, so the full fit's are used.
    """
    fit, problem, scratch, n_points = pairs.fit, pairs.problem, pairs.platt_scratch, pairs.problem.n_points
    weights, outputs, full_outputs, decisions = scratch[0][:n_points], scratch[1], scratch[2], scratch[3]
    n_positive, result = fit.class_size(pairs.first), fit.results[pairs.pair()]
    for point in range(n_points):
        outputs[point] = (problem.gradient[point] + problem.targets[point]) / _divisor(problem)
        weights[point] = _training_weight(pairs, point)
    if pairs.fold == ALL_FOLDS:
        for point in range(n_points):
            decisions[point] = full_outputs[point] = outputs[point] + result[INTERCEPT]
        assign_folds(pairs.folds[:n_points], n_positive, keyed_bits(fit.seed, pairs.pair()))
    else:
        set_held_out_decisions(outputs, full_outputs, weights, decisions)
    if pairs.fold < N_FOLDS - 1 and min(n_positive, n_points - n_positive) >= N_FOLDS:
        return True
    for point in range(n_points):
        weights[point] = fit.platt_weights[pairs.position_of(point)]
    result[PROB_A], result[PROB_B] = fit_sigmoid(decisions, n_positive, weights)
    return False
