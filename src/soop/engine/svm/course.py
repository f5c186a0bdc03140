"""One thread's way through a plan: pair after pair of classes, and for probabilities each pair's folds.

`advance` takes in the solution of one problem and poses the next, so whoever calls it only has to solve.
"""

import numpy as np

from soop.engine.svm.calibration import N_FOLDS, deal_folds, fit_sigmoid, hold_out
from soop.engine.svm.formulations import classify, regress
from soop.engine.svm.plan import FAILED, INTERCEPT, N_STEPS, SHIFT, SLOPE, Plan
from soop.engine.svm.problem import Problem, make_problem
from soop.model.svm.normals import fused_multiply_add
from soop.model.svm.pairs import pair_number
from soop.model.svm.tiles import WIDEST_TILE
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits

WHOLE = -1  # in place of a fold
_WEIGHTS, _OUTPUTS, _WHOLE_OUTPUTS, _DECISIONS = range(4)
_CERTAIN = 50.0  # a slope that turns a decision value of 1 into certainty


class Course(Struct):
    """The points of a pair are the rows of its `first` class, which is the positive one, and then of its `second`."""

    plan: Plan
    problem: Problem
    first: int = 0
    second: int = 0
    first_stop: int = 0
    second_start: int = 0
    second_stop: int = 0
    fold: int = WHOLE
    is_posed: bool = False
    n_finished: int = 0
    folds: Ints
    notes: FloatTable  # for calibration: each point's _WEIGHTS, _OUTPUTS and so on

    def assign(self, firsts: range, seconds: range) -> None:
        """Turn to the pairs between two runs of classes. If they are the same run, each pair comes once."""
        self.first, self.first_stop = firsts.start, firsts.stop
        self.second_start, self.second_stop = seconds.start, seconds.stop
        self.second, self.n_finished = -1, 0

    @inline
    def size_of(self, label: int) -> int:
        return self.plan.starts[label + 1] - self.plan.starts[label]

    @inline
    def place_of(self, point: int) -> int:
        """In the plan's arrays."""
        beyond = point - self.size_of(self.first)
        return self.plan.starts[self.first] + point if beyond < 0 else self.plan.starts[self.second] + beyond

    @inline
    def pair(self) -> int:
        return max(0, pair_number(self.first, self.second, self.plan.n_classes()))


def make_course(plan: Plan, n_points: int) -> Course:
    room = n_points if len(plan.calibration_weights) else 0
    return Course(plan=plan, problem=make_problem(n_points), folds=np.zeros(room, np.int64), notes=np.empty((4, room)))


@jit_entry
def next_problem(course: Course) -> bool:
    return advance(course)


@helper
def advance(course: Course) -> bool:
    """False when no problem is left."""
    if course.is_posed:
        if course.fold == WHOLE:
            _record(course)
        if len(course.folds) and _calibrate(course):
            course.fold += 1
            _pose(course)
            return True
        course.n_finished += 1
    course.fold, course.is_posed = WHOLE, _next_pair(course)
    if course.is_posed:
        _pose(course)
    return course.is_posed


@inline
def _next_pair(course: Course) -> bool:
    while course.first < course.first_stop:
        course.second = max(course.second + 1, course.second_start, course.first + (course.plan.n_classes() > 1))
        if course.second >= course.second_stop:
            course.first, course.second = course.first + 1, -1
        elif course.size_of(course.first) and course.size_of(course.second):
            return True
        else:  # a class without weight loses to any that has some
            result = course.plan.results[course.pair()]
            result[INTERCEPT], result[SLOPE] = (
                np.sign(course.size_of(course.first) - course.size_of(course.second)),
                -_CERTAIN,
            )
            course.n_finished += 1
    return False


@helper
def _pose(course: Course) -> None:
    plan, problem, n_positive = course.plan, course.problem, course.size_of(course.first)
    problem.count = count = n_positive + course.size_of(course.second) * (course.first != course.second)
    problem.n_groups, problem.n_steps, problem.keeps_remainders = 1, 0, False
    for point in range(count):
        place = course.place_of(point)
        weight = plan.weights[place]
        if course.fold != WHOLE:
            course.notes[_WEIGHTS, point] = weight = 0.0 if course.folds[point] == course.fold else weight
        problem.rows[point] = plan.rows[place]
        for side in range(2):
            problem.caps[side, point] = weight
            problem.values[side, point] = problem.remainders[side, point] = 0.0
    for point in range(count, count + -count % WIDEST_TILE):
        problem.moves[point] = 0
    if plan.n_classes() == 1:
        regress(plan, problem)
    else:
        classify(plan, problem, n_positive)


@inline
def _divisor(problem: Problem) -> float:
    return abs(problem.margin) if problem.margin else 1.0


@helper
def _record(course: Course) -> None:
    plan, problem, divisor = course.plan, course.problem, _divisor(course.problem)
    result = plan.results[course.pair()]
    result[INTERCEPT], result[N_STEPS] = -problem.level / divisor, problem.n_steps
    result[FAILED] = not (problem.margin > 0 and problem.gap <= plan.tolerance * problem.margin)
    for point in range(problem.count):
        row = max(0, course.second - 1) if point < course.size_of(course.first) else course.first
        beta, place = problem.values[0, point] + problem.values[1, point], course.place_of(point)
        plan.coefficients[row, place] = coefficient = beta / divisor
        if problem.keeps_remainders:
            lost = fused_multiply_add(-coefficient, divisor, beta)
            plan.remainders[row, place] = (lost + problem.remainders[0, point] + problem.remainders[1, point]) / divisor
            plan.has_remainders = True


@helper
def _calibrate(course: Course) -> bool:
    """Take in one fit of a pair. Returns whether another fold is to be fitted.

    With fewer points of a class than folds, held-out values are mostly noise, and the whole fit's serve instead.
    """
    plan, problem, notes, count = course.plan, course.problem, course.notes, course.problem.count
    n_positive, result = course.size_of(course.first), plan.results[course.pair()]
    for point in range(count):
        notes[_OUTPUTS, point] = (problem.gradient[point] + problem.targets[point]) / _divisor(problem)
    if course.fold == WHOLE:
        for point in range(count):
            notes[_DECISIONS, point] = notes[_WHOLE_OUTPUTS, point] = notes[_OUTPUTS, point] + result[INTERCEPT]
        deal_folds(course.folds[:count], n_positive, keyed_bits(plan.seed, course.pair()))
    else:
        hold_out(notes[_OUTPUTS], notes[_WHOLE_OUTPUTS], notes[_WEIGHTS][:count], notes[_DECISIONS])
    if course.fold < N_FOLDS - 1 and min(n_positive, count - n_positive) >= N_FOLDS:
        return True
    for point in range(count):
        notes[_WEIGHTS, point] = plan.calibration_weights[course.place_of(point)]
    result[SLOPE], result[SHIFT] = fit_sigmoid(notes[_DECISIONS], n_positive, notes[_WEIGHTS][:count])
    return False
