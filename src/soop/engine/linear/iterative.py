"""Least squares from products with the matrix alone, for more columns than a direct solver can afford."""

import numpy as np
from scipy.optimize import Bounds, minimize

from soop.engine.linear.least_squares import LeastSquares, Line
from soop.engine.linear.solve import Solution
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable

_SIMILAR_SCALES = 1e4  # a ratio of variances


def solve_iteratively(
    problem: LeastSquares, ridges: Floats, tol: float, max_iter: int | None, *, positive: bool
) -> tuple[Line, list[Solution]]:
    design = problem.design
    if problem.has_intercept:
        problem.means = design.matrix.weighted_sums((design.weights / design.weights.sum())[None])[0]
    limit = max_iter or 1000 + 10 * min(design.n_rows, design.n_columns)
    method, sizes = _bounded_descent if positive else _conjugate_gradients, _column_sizes(problem)
    solutions = []
    for targets, ridge in zip(problem.targets, ridges, strict=True):
        # Scaling would change which solution is the shortest, and that matters if there are many.
        is_unique = ridge > 0 or not problem.is_wide
        scales = 1 / np.where(sizes + ridge > 0, sizes + ridge, np.inf) if sizes is not None and is_unique else None
        solutions.append(method(problem, targets[None], ridge, scales, tol, limit))
    return problem.line(np.concatenate([solution.parameters for solution in solutions])), solutions


def _column_sizes(problem: LeastSquares) -> Floats | None:
    """The diagonal of the normal equations, or None for columns in similar units, where scaling slows the solver."""
    matrix = problem.design.matrix
    if isinstance(matrix, SparseMatrix):
        entries = abs(matrix.values)
        if entries.max(initial=0) ** 2 <= _SIMILAR_SCALES * entries.min(initial=np.inf, where=entries > 0) ** 2:
            return None
    means, variances = problem.design.moments
    return problem.design.weights.sum() * (variances if problem.has_intercept else variances + means**2)


def _conjugate_gradients(
    problem: LeastSquares, targets: FloatTable, ridge: float, scales: Floats | None, tol: float, limit: int
) -> Solution:
    """On the normal equations, until their residual has shrunk by the factor `tol`."""
    descent = problem.descent(targets)
    coefficients, direction = np.zeros_like(descent), np.zeros_like(descent)
    first = before = 0.0
    for count in range(limit + 1):
        scaled = descent if scales is None else descent * scales
        size = float(np.vdot(descent, scaled))
        if not np.isfinite(size):
            raise NotFiniteError
        first = first or size
        if size <= max(tol, 1e-14) ** 2 * first or count == limit:
            break
        direction *= size / before if count else 0.0
        direction += scaled
        response = problem.descent(problem.fitted(direction))
        response += ridge * direction
        length, before = size / np.vdot(direction, response), size
        coefficients += length * direction
        descent -= length * response
    return Solution(coefficients, count, size <= max(tol, 1e-14) ** 2 * first)


def _bounded_descent(
    problem: LeastSquares, targets: FloatTable, ridge: float, scales: Floats | None, tol: float, limit: int
) -> Solution:
    units = np.ones(problem.design.n_columns) if scales is None else np.sqrt(scales)
    descent = problem.descent(targets)[0]
    size = abs(descent * units).max() or 1.0
    if not np.isfinite(size):
        raise NotFiniteError

    def value_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scaled * units * size
        response = problem.descent(problem.fitted(coefficients[None]))[0] + ridge * coefficients
        return coefficients @ (response / 2 - descent) / size**2, (response - descent) * units / size

    options = {"maxiter": limit, "maxfun": 20 * limit, "gtol": tol / 100, "ftol": 0}
    result = minimize(value_and_gradient, 0 * units, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options)
    return Solution((result.x * units * size)[None], result.nit, result.nit < limit)
