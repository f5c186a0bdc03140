"""Iterative solvers for the problem of `least_squares`, which need only products with ``X``.

They are conjugate gradients on the normal equations or on their dual, and L-BFGS-B for non-negative coefficients.
"""

import math
from functools import partial

import numpy as np
from scipy.optimize import Bounds, minimize

from soop.engine.linear.least_squares import LeastSquares, LeastSquaresFit
from soop.engine.linear.solve import Solution
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.linalg.conjugate_gradient import Operator, conjugate_gradient

_SIMILAR_ENTRIES = 100  # a ratio


def solve_iteratively(
    problem: LeastSquares, alphas: Floats, tol: float, max_iter: int | None, *, positive: bool
) -> tuple[LeastSquaresFit, list[Solution]]:
    """Return the fit, and how each output's solver ended."""
    design = problem.design
    if problem.has_intercept:
        problem.means = design.matrix.weighted_sums((design.weights / design.weights.sum())[None])[0]
    max_iter = max_iter or 1000 + 10 * min(design.n_rows, design.n_columns)
    method, diagonal = _solve_by_lbfgsb if positive else _solve_by_cg, _preconditioner(problem)

    def multiply(alpha: float, coef: FloatTable) -> FloatTable:
        product = problem.correlate(problem.predict(coef))
        return np.add(product, alpha * coef, out=product) if alpha else product

    solutions = []
    for targets, alpha in zip(problem.targets, alphas, strict=True):
        if problem.is_wide and alpha and not positive and (dual := _solve_dual(problem, targets, alpha, tol, max_iter)):
            solutions.append(dual)
            continue
        scales, output_tol = None, tol
        if diagonal is not None:
            # A preconditioner leads into the null space of a wide X, where only the penalty makes an error show in the
            # residual. That calls for a smaller tolerance, or for no preconditioner if rounding errors would hide it.
            visibility = min(1.0, alpha / (np.median(diagonal) + 1e-300)) if problem.is_wide else 1.0
            if visibility > 1e-8:
                scales, output_tol = 1 / np.where(diagonal + alpha > 0, diagonal + alpha, np.inf), tol * visibility
            elif diagonal.any():  # The largest columns would otherwise meet the tolerance by themselves.
                output_tol = tol * math.sqrt(np.median(diagonal[diagonal > 0]) / diagonal.max())
        b = problem.correlate(targets[None])
        solutions.append(method(partial(multiply, alpha), b, scales, output_tol, max_iter))
    return problem.result(np.concatenate([solution.parameters for solution in solutions])), solutions


def _solve_dual(problem: LeastSquares, targets: Floats, alpha: float, tol: float, max_iter: int) -> Solution | None:
    """Solve ``(A @ A.T + alpha * I) @ dual = targets``, or return None if that is too ill-conditioned.

    The coefficients ``A.T @ dual`` stay out of the null space of a wide ``X``, whatever the units of its columns.
    """
    roots = problem.roots

    def multiply(dual: FloatTable) -> FloatTable:
        return problem.predict(problem.combine_rows(dual * roots)) * roots + alpha * dual

    b = (targets * roots)[None]
    dual, n_iterations, is_converged = _solve_by_cg(multiply, b, None, tol, max_iter)
    # The residual that the iteration updates can drift from the true one.
    if not is_converged or np.linalg.norm(multiply(dual) - b) > 10 * max(tol, 1e-12) * np.linalg.norm(b):
        return None
    return Solution(problem.combine_rows(dual * roots), n_iterations, True)


def _preconditioner(problem: LeastSquares) -> Floats | None:
    """Return the diagonal of the normal equations, or None for sparse columns in similar units, which it would slow."""
    matrix = problem.design.matrix
    if isinstance(matrix, SparseMatrix):
        entries = abs(matrix.values)
        if entries.max(initial=0) <= _SIMILAR_ENTRIES * entries.min(initial=np.inf, where=entries > 0) < 1e150:
            return None
    means, variances = problem.design.moments
    return problem.design.weights.sum() * (variances if problem.has_intercept else variances + means**2)


def _solve_by_cg(multiply: Operator, b: FloatTable, scales: Floats | None, tol: float, max_iter: int) -> Solution:
    """Iterate until the residual has shrunk by the factor `tol`."""
    iterates = conjugate_gradient(multiply, np.asarray if scales is None else partial(np.multiply, scales), b)
    for count, (coef, norm, _) in enumerate(iterates):
        if not math.isfinite(norm):
            raise NotFiniteError
        if count == 0:
            goal = max(tol, 1e-14) ** 2 * norm
        if norm <= goal or count == max_iter:
            return Solution(coef, count, norm <= goal)
    return Solution(coef, count, True)  # What is left of the residual is rounding error in the null space.


def _solve_by_lbfgsb(multiply: Operator, b: FloatTable, scales: Floats | None, tol: float, max_iter: int) -> Solution:
    units = np.ones(b.size) if scales is None else np.sqrt(scales)
    size = abs(b * units).max() or 1.0  # The variables are scaled so that the first gradient has a maximum of 1.
    if not np.isfinite(size):
        raise NotFiniteError

    def value_and_gradient(scaled: Floats) -> tuple[float, Floats]:
        coef = scaled * units * size
        product = multiply(coef[None])[0]
        return coef @ (product / 2 - b[0]) / size**2, (product - b[0]) * units / size

    options = {"maxiter": max_iter, "maxfun": 20 * max_iter, "gtol": tol / 100, "ftol": 0}
    result = minimize(value_and_gradient, 0 * units, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options)
    coef = (result.x * units * size)[None]
    if result.nit < max_iter and abs(result.jac[result.x > 0]).max(initial=0) > tol / 100:
        # L-BFGS-B compares values, which stalls it at eight digits. By then it has found the positive coefficients.
        is_free = coef > 0
        step = _solve_by_cg(lambda x: is_free * multiply(x), is_free * (b - multiply(coef)), scales, 1e-6, max_iter)
        if (coef + step.parameters).min() >= 0:
            coef += step.parameters
    return Solution(coef, result.nit, result.nit < max_iter)
