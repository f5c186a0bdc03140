"""Least squares with an elastic-net penalty, by a working-set method. For each output it minimizes::

    sum(weights * (y - X @ coef - intercept)**2) / 2 + l1 * sum(abs(coef)) + l2 * sum(coef**2) / 2

An iteration takes the columns in use and the worst violators of the KKT conditions, and solves the problem on those:
exactly, by `active_set` on their Gram matrix, or roughly, by coordinate descent where that is cheaper. The
*correlations* are ``A.T @ residuals``, with ``A`` as in `least_squares`. See Friedman, Hastie and Tibshirani (2010),
Regularization paths for generalized linear models via coordinate descent, and for working sets and the duality gap
Massias, Gramfort and Salmon (2018), Celer: a fast solver for the lasso with dual extrapolation.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soop.engine.linear.active_set import minimize_quadratic, soft_threshold
from soop.engine.linear.design import Design
from soop.engine.linear.hessian import MAX_FULL_PARAMETERS
from soop.engine.linear.least_squares import LeastSquares
from soop.engine.linear.solve import Solution
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.parallel.threads import checkpoint

_CHEAP_GRAM = 12  # passes; working sets seldom need fewer
_MIN_NEW_COLUMNS = 100
_MIN_SWEEPS, _MAX_SWEEPS = 30, 200  # what coordinate descent is expected to need at least, and may take in an iteration
_INNER_TOL = 0.03  # relative to the largest step at the start of the iteration
_ITERATION_COST = 1e5  # nanoseconds
_WORK_PER_CALL = 2**25  # entries
_ROUNDING = 1e-15
_CONSTANT_SPREAD = 1e-12  # relative to its mean; the rounding of that mean leaves so much of a constant column


class ElasticNetParams(Struct):
    l1: float
    l2: float
    is_non_negative: bool
    tol: float
    max_iter: int


class _Optimality(NamedTuple):
    """Steps and coefficients are multiplied by the lengths of their columns, which puts them in the target's units."""

    gap: float
    largest_step: float
    step_unit: float  # the largest coefficient, or the root of twice the objective if that is smaller


@jit_entry
def _measure(
    params: ElasticNetParams, coef: Floats, correlations: Floats, norms: Floats, squares: float, steps: Floats
) -> tuple[float, float, float]:
    """Return the fields of `_Optimality`, and write the step that each coefficient would take alone.

    `squares` is the weighted sum of squared residuals. Of the two dual points, the residuals themselves are feasible
    only with an L2 penalty, and the scaled residuals only with an L1 penalty.
    """
    l1, l2 = params.l1, params.l2
    l1_term = product = highest = excess_squares = step_squares = largest_step = largest_coef = coef_squares = 0.0
    for column in range(len(coef)):
        value, correlation, length = coef[column], correlations[column], math.sqrt(norms[column] + l2)
        steps[column] = 0.0
        if norms[column] > 0.0:
            slope = correlation - l2 * value
            pull = slope if params.is_non_negative else abs(slope)
            steps[column] = step = (abs(slope - math.copysign(l1, value)) if value else max(pull - l1, 0.0)) / length
            excess = max((correlation if params.is_non_negative else abs(correlation)) - l1, 0.0)
            l1_term, product, highest = l1_term + l1 * abs(value), product + value * slope, max(highest, pull)
            excess_squares, step_squares = excess_squares + excess * excess, step_squares + step * step
            largest_step, largest_coef = max(largest_step, step), max(largest_coef, abs(value) * length)
            coef_squares += l2 * value * value
    scale = l1 / highest if highest > l1 else 1.0
    gap = (1.0 - scale) ** 2 * (squares + coef_squares) / 2 + l1_term - scale * product
    if l2:
        gap = min(gap, l1_term - product - coef_squares / 2 + excess_squares / l2 / 2)
    elif not l1:  # Without a penalty no dual point is at hand, so this is only an estimate.
        gap = step_squares / 2
    return max(gap, 0.0), largest_step, min(largest_coef, math.sqrt(squares + coef_squares + 2 * l1_term))


class _Columns(Struct):
    """Column ``j`` of ``A`` is ``lines[j] - means[j] * roots``, so that a sparse matrix stays sparse."""

    lines: Compressed
    means: Floats
    roots: Floats  # of the weights
    total_weight: float
    norms: Floats  # squared


@jit_entry
def _find_norms(columns: _Columns) -> None:
    for line in range(len(columns.means)):
        values, mean, squares, stored_weight = columns.lines.data_of(line), columns.means[line], 0.0, 0.0
        for entry in range(len(values)):
            root = columns.roots[columns.lines.position(line, entry)]
            squares, stored_weight = squares + (values[entry] - mean * root) ** 2, stored_weight + root * root
        if len(values) < len(columns.roots):
            squares += mean * mean * max(columns.total_weight - stored_weight, 0.0)
        columns.norms[line] = squares


@jit_entry
def _sweep(
    params: ElasticNetParams, columns: _Columns, order: Ints, coef: Floats, residuals: Floats, tol: float, limit: int
) -> tuple[int, bool]:
    """Run coordinate descent for a bounded time. Return the number of sweeps, and whether all steps were below `tol`.

    ``coef[i]`` belongs to the line ``order[i]``. `residuals` are multiplied by the roots of the weights.
    """
    values, shift, work, n_sweeps, largest = span(residuals), 0.0, 0, 0, math.inf
    while largest > tol * tol and n_sweeps < limit and work < _WORK_PER_CALL:
        n_sweeps, largest = n_sweeps + 1, 0.0
        for place in range(len(order)):
            line, old = order[place], coef[place]
            correlation = columns.lines.dot(line, values) + shift * columns.total_weight * columns.means[line]
            curvature = columns.norms[line] + params.l2
            new = soft_threshold(old, params.l2 * old - correlation, curvature, params.l1)
            coef[place] = new = max(new, 0.0) if params.is_non_negative else new
            if new != old:
                columns.lines.add_to(line, old - new, values)
                shift += (new - old) * columns.means[line]
                largest = max(largest, (new - old) ** 2 * curvature)
            work += len(columns.lines.data_of(line)) + 10
    for row in range(len(values)):
        values[row] += shift * columns.roots[row]
    return n_sweeps, largest <= tol * tol


def _columns_of(problem: LeastSquares) -> _Columns:
    design, matrix = problem.design, problem.design.matrix
    if isinstance(matrix, SparseMatrix):
        csc, means = matrix.as_scipy.tocsc(), problem.means
        counts = np.diff(csc.indptr)
        if (is_full := counts == design.n_rows).any():  # Only these can have an offset, which would cost digits.
            csc.data -= (means * is_full).repeat(counts)
            means = means * ~is_full
        if design.is_weighted:
            csc.data *= problem.roots[csc.indices]
        lines = Compressed.from_scipy(csc)
    else:
        lines, means = Compressed.from_dense(np.ascontiguousarray(problem.dense().T)), np.zeros(design.n_columns)
    total, norms = float(design.weights.sum()), np.empty(design.n_columns)
    columns = _Columns(lines=lines, means=means, roots=problem.roots, total_weight=total, norms=norms)
    _find_norms(columns)
    norms[norms <= total * (_CONSTANT_SPREAD * problem.means) ** 2] = 0.0
    return columns


class ElasticNetSolver:
    """Solves the outputs of one problem, which share its Gram matrix or its copy by columns.

    `gram` is ``A.T @ A`` if that is known. With `random`, each working set is visited in a random order.
    """

    def __init__(
        self,
        problem: LeastSquares,
        params: ElasticNetParams,
        random: np.random.Generator | None,
        gram: FloatTable | None = None,
    ) -> None:
        self._problem, self._params, self._random, self._gram = problem, params, random, gram
        self._design = design = problem.design
        if gram is None and design.hessian_cost(1, design.n_rows) <= _CHEAP_GRAM:
            self._gram = problem.column_gram()
        elif gram is None:
            problem.find_means()
        self._descent_cost = 0.0  # spent on the current output

    @cached_property
    def _sparse_columns(self) -> _Columns:
        return _columns_of(self._problem)

    @cached_property
    def _norms(self) -> Floats:
        """The squared length of each column of ``A``, or an estimate. It is 0 only for a column of no use."""
        if self._gram is not None:
            return np.maximum(self._gram.diagonal(), 0.0)
        if self._design.is_sparse:
            return self._sparse_columns.norms
        means, variances = self._design.moments
        return self._design.weights.sum() * (variances if self._problem.has_intercept else variances + means**2)

    @cached_property
    def _target_correlations(self) -> FloatTable:
        return np.ascontiguousarray(self._problem.correlate(self._problem.targets))

    def solve(self, output: int, start: Floats) -> tuple[Solution, float]:
        """Return the solution, whose parameters are the coefficients alone, and its duality gap."""
        params, weights, target = self._params, self._design.weights, self._problem.targets[output]
        coef = np.where(self._norms > 0, np.maximum(start, 0.0) if params.is_non_negative else start, 0.0)
        total = float((target * weights if self._design.is_weighted else target) @ target)
        if not math.isfinite(total + self._target_correlations[output].sum() + self._norms.sum()):
            raise NotFiniteError
        residuals = target - self._problem.predict(coef[None])[0] if self._gram is None and coef.any() else target
        steps, n_iterations, is_stalled, self._descent_cost = np.empty(len(coef)), 0, False, 0.0
        while True:
            correlations, squares = self._target_correlations[output], total
            if self._gram is not None and coef.any():
                correlations = correlations - self._gram @ coef
                squares = max(total - float(coef @ (correlations + self._target_correlations[output])), 0.0)
            elif coef.any():
                correlations = self._problem.correlate(residuals[None])[0]
                squares = float((residuals * weights) @ residuals)
            state = _Optimality(*_measure(params, coef, correlations, self._norms, squares, steps))
            is_near = state.gap <= params.tol * total and state.largest_step <= params.tol * state.step_unit
            is_converged = is_near or is_stalled or state.largest_step <= _ROUNDING * math.sqrt(total)
            if is_converged or n_iterations == params.max_iter:
                return Solution(coef[None], n_iterations, is_converged), state.gap
            columns, n_iterations = self._working_set(coef, steps), n_iterations + 1
            before = coef[columns]
            if self._prefers_descent(columns):
                coef[columns], residuals = self._descend(columns, before, residuals, _INNER_TOL * state.largest_step)
            else:
                coef[columns], residuals = self._solve_on_gram(columns, before, correlations[columns], target)
                # If the worst violators were solved for and that gained nothing, rounding errors are all that is left.
                after = coef[columns]
                gain = (after - before) @ (correlations[columns] - params.l2 * before)
                is_stalled = gain - params.l1 * (abs(after) - abs(before)).sum() <= _ROUNDING**1.5 * total

    def _working_set(self, coef: Floats, steps: Floats) -> Ints:
        if len(coef) <= 2 * _MIN_NEW_COLUMNS and self._gram is not None:
            columns = np.arange(len(coef))
        else:
            used, new = np.flatnonzero(coef), np.flatnonzero((steps > 0) & (coef == 0))
            n_new = max(len(used), _MIN_NEW_COLUMNS * (10 if self._design.is_sparse else 1))
            if len(new) > n_new:
                new = new[np.argpartition(-steps[new], n_new)[:n_new]]
            columns = np.sort(np.concatenate([used, new]))
        return columns if self._random is None else self._random.permutation(columns)

    def _sweep_cost(self, columns: Ints) -> float:
        """Estimate it in nanoseconds."""
        if not self._design.is_sparse:
            return len(columns) * (10 + 0.3 * self._design.n_rows)
        indptr = self._sparse_columns.lines.indptr
        return 20 * len(columns) + 2 * float((indptr[columns + 1] - indptr[columns]).sum())

    def _prefers_descent(self, columns: Ints) -> bool:
        """Coordinate descent is slow on correlated columns, so it may spend only what the exact solution would cost."""
        if self._gram is not None:
            return False
        size, n_rows = len(columns), self._design.n_rows
        gram_cost = size**2 * (20 + 0.03 * size) + (1e6 if self._design.is_sparse else 0.01 * n_rows * size**2)
        return size > MAX_FULL_PARAMETERS or self._descent_cost + _MIN_SWEEPS * self._sweep_cost(columns) < gram_cost

    def _part(self, columns: Ints, target: Floats) -> LeastSquares:
        design = Design(
            self._design.matrix.with_columns(columns), self._design.weights if self._design.is_weighted else None
        )
        return LeastSquares(design, target[None], has_intercept=self._problem.has_intercept)

    def _descend(self, columns: Ints, start: Floats, residuals: Floats, tol: float) -> tuple[Floats, Floats]:
        """Return the working set's coefficients and the residuals, after some sweeps of coordinate descent."""
        if self._design.is_sparse:
            lines, order = self._sparse_columns, columns
        else:
            lines, order = _columns_of(self._part(columns, residuals)), np.arange(len(columns))
        coef, scaled, n_sweeps, is_done = start.copy(), residuals * lines.roots, 0, False
        while not is_done and n_sweeps < _MAX_SWEEPS:
            checkpoint()
            count, is_done = _sweep(self._params, lines, order, coef, scaled, tol, _MAX_SWEEPS - n_sweeps)
            n_sweeps += count
        self._descent_cost += _ITERATION_COST + n_sweeps * self._sweep_cost(columns)
        return coef, np.divide(scaled, lines.roots, out=scaled, where=lines.roots > 0)

    def _solve_on_gram(
        self, columns: Ints, start: Floats, correlations: Floats, target: Floats
    ) -> tuple[Floats, Floats]:
        """Return the working set's best coefficients, and the residuals unless the whole Gram matrix replaces them."""
        params, part = self._params, None
        if self._gram is None and 2 * len(columns) > self._design.n_columns:
            self._gram = self._problem.column_gram()
        if self._gram is None:
            part = self._part(columns, target)
            hessian = part.column_gram()
        else:
            hessian = self._gram.take(columns, axis=0).take(columns, axis=1)
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        diagonal[:] = np.where(diagonal > 0, diagonal + params.l2, 0.0)
        gradient = params.l2 * start - correlations + params.l1 * params.is_non_negative
        l1 = None if params.is_non_negative else np.full(len(start), params.l1)
        coef = minimize_quadratic(hessian, gradient, start, l1, damping=1e-14, tol=1e-12)
        return coef, target if part is None else target - part.predict(coef[None])[0]
