"""The objective of a linear model, with its gradient and Hessian::

sum_i weights[i] * loss(targets[i], coef @ X[i] + intercept)  +  l2 / 2 * sum(coef**2)  +  l1 * sum(abs(coef))
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from soop.engine.linear.design import Design
from soop.engine.linear.gram import gram
from soop.engine.losses.base import Loss, LossBatch, evaluate
from soop.engine.losses.classification import Multinomial
from soop.engine.losses.margin import CrammerSinger, Hinge
from soop.model.linear.dense_products import accumulate_rows, multiply_rows
from soop.model.linear.matrix import MAX_KERNEL_OUTPUTS, Matrix, NotFiniteError, for_kernel
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES, add_scaled

_MIN_UPDATED_WORK = 2 * 10**6  # multiplications; a smaller Hessian is quicker to form anew than to update
_CACHED_VALUES = 4096  # this much of X stays in the first-level cache between the two products


class Penalty(NamedTuple):
    """With a finite `intercept_scaling`, the intercept is penalized like the coefficient of a column of that value."""

    l2: float
    l1: float = 0.0
    has_intercept: bool = True
    intercept_scaling: float = math.inf


class Point(NamedTuple):
    """The objective at `parameters`, without its L1 term."""

    parameters: FloatTable
    value: float
    gradient: FloatTable
    suboptimality: float  # a bound on the distance to the minimum value, from the strong convexity of the L2 penalty


class Step(NamedTuple):
    """What a solver yields after each iteration."""

    parameters: FloatTable
    is_converged: bool


def centered_gradient(gradient: FloatTable, center: Floats) -> FloatTable:
    """Return the gradient of the same model as a function of its parameters for ``X - center``."""
    gradient = gradient.copy()
    gradient[:, :-1] -= gradient[:, -1:] * center
    return gradient


@jit_entry(reassociate=True)
def _dense_loss(
    loss: Loss,
    batch: LossBatch,
    X: Array,
    start: int,
    stop: int,
    coef: FloatTable,
    intercepts: Floats,
    shifts: FloatTable,
    gradient: FloatTable,
) -> float:
    """Return the loss of ``X[start:stop]`` and add its gradient to `gradient`, reading those rows once.

    If `coef` is empty, `batch` already holds the scores.
    """
    n_columns, value = X.shape[1], 0.0
    # Each step also reads and writes all of `gradient`, so several outputs need a few more rows to repay that.
    step = LANES * (min(len(gradient), 4) + _CACHED_VALUES // LANES // n_columns)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        multiply_rows(span(X), first, last, span(coef), span(intercepts), batch.scores)
        for output in range(min(len(coef), len(shifts))):
            add_scaled(batch.scores[output][first:last], 1.0, span(shifts)[output][first:])
        value += loss.evaluate(batch, first, last, True)
        accumulate_rows(span(X), first, last, batch.gradients, span(gradient))
        for output in range(len(gradient)):
            slopes, total = batch.gradients[output][first:last], 0.0
            for row in range(len(slopes)):
                total += slopes[row]
            gradient[output, n_columns] += total
    return value


@jit_entry(reassociate=True)
def _add_l2_penalty(parameters: FloatTable, l2: Floats, gradient: FloatTable) -> tuple[float, float]:
    """Add the penalty's gradient to `gradient`. Return the penalty and `Point.suboptimality`."""
    penalty, squares, last = 0.0, 0.0, len(l2) - 1
    for output in range(len(parameters)):
        values, slopes = span(parameters)[output], span(gradient)[output]
        for column in range(len(values)):
            slopes[column] += span(l2)[column] * values[column]
            penalty += span(l2)[column] * values[column] * values[column]
        for column in range(last):
            squares += slopes[column] * slopes[column]
        # An intercept without a penalty is treated like a coefficient, so the bound is then only an estimate.
        squares += slopes[last] * slopes[last] * (l2[0] / l2[last] if l2[last] else 1.0)
    return penalty / 2, squares / l2[0] / 2 if l2[0] else math.inf


class Objective:
    """A loss and a penalty on a design matrix. `weights`, if given, replace the design's in the loss."""

    def __init__(
        self, design: Design, loss: Loss, targets: Floats, penalty: Penalty, weights: Floats | None = None
    ) -> None:
        self.design, self.loss, self.penalty = design, loss, penalty
        self.n_outputs = getattr(loss, "n_classes", 1)
        self.n_parameters = self.n_outputs * (design.n_columns + 1)
        self.weights = design.weights if weights is None else weights
        self.previous_scores, scores, gradients, hessians = np.empty((4, self.n_outputs, design.n_rows))
        self.batch = LossBatch(targets=targets, scores=scores, gradients=gradients, hessians=hessians)
        if design.is_weighted or weights is not None:
            self.batch.weights = self.weights
        self.l2, self.l1 = np.empty((2, design.n_columns + 1))
        self.l2[:-1], self.l2[-1] = penalty.l2, penalty.l2 / penalty.intercept_scaling**2
        self.l1[:-1], self.l1[-1] = penalty.l1, penalty.l1 / penalty.intercept_scaling
        self.shifts: FloatTable = np.empty((0, 0))  # the augmented Lagrangian method adds these to the scores
        self.n_passes, self._block_rows = 0, design.matrix.block_rows(self.n_outputs)
        self._last_hessian: tuple[FloatTable, FloatTable, Floats] | None = None
        self.is_svm = isinstance(loss, Hinge | CrammerSinger)  # these losses are piecewise quadratic
        self.is_nonsmooth = self.is_svm and getattr(loss, "max_slope", 1.0) == 1
        self.has_free_intercept = penalty.has_intercept and penalty.intercept_scaling == math.inf

    def zeros(self) -> FloatTable:
        return np.zeros((self.n_outputs, self.design.n_columns + 1))

    def negligible_value(self, rtol: float) -> float:
        """Return the value at which to stop, since the log loss of separable classes has no minimum."""
        if self.is_svm:
            return 0.0
        return self.weights.sum() * max(1e-14, 0.0 if self.penalty.l2 or self.penalty.l1 else rtol)

    def _fused_sums(self, coef: FloatTable, intercepts: Floats, start: int, stop: int) -> Floats:
        """Do what `_block_sums` does in one kernel, for a dense matrix and a few outputs."""
        X, sums = self.design.matrix.values, np.zeros(self.n_parameters + 1)
        gradient = sums[:-1].reshape(self.n_outputs, -1)
        sums[-1] = _dense_loss(self.loss, self.batch, X, start, stop, coef, intercepts, self.shifts, gradient)
        return sums

    def _block_sums(self, coef: FloatTable, intercepts: Floats, start: int, stop: int) -> Floats:
        """Return the flattened gradient of the loss of these rows, followed by its value."""
        matrix, batch, sums = self.design.matrix, self.batch, np.empty(self.n_parameters + 1)
        if len(coef):
            matrix.multiply(coef, intercepts, batch.scores, start, stop)
            if len(self.shifts):
                batch.scores[:, start:stop] += self.shifts[:, start:stop]
        sums[-1] = evaluate(self.loss, batch, start, stop, True)
        gradient = sums[:-1].reshape(self.n_outputs, -1)
        gradient[:, :-1] = matrix.accumulate(batch.gradients, start, stop)
        gradient[:, -1] = batch.gradients[:, start:stop].sum(axis=1)
        return sums

    def at(self, parameters: FloatTable, *, has_scores: bool = False) -> Point:
        """Make one pass, which moves `batch` to these parameters. `has_scores` says that its scores are there already.

        Otherwise its last scores are kept as `previous_scores`.
        """
        matrix, batch, unscored = self.design.matrix, self.batch, parameters[:0] if has_scores else parameters
        if not has_scores:
            batch.scores, self.previous_scores = self.previous_scores, batch.scores
        # The fused kernel is the quicker even for short rows, since their scores stay in the cache for the loss.
        is_fused = self.n_outputs <= MAX_KERNEL_OUTPUTS and not self.design.is_sparse
        coef, intercepts = matrix.arranged(unscored[:, :-1]), for_kernel(unscored[:, -1])
        task = partial(self._fused_sums if is_fused else self._block_sums, coef, intercepts)
        sums = matrix.sum_blocks(task, self._block_rows, self.n_parameters)
        if not self.n_passes and not (np.isfinite(sums).all() and np.isfinite(batch.scores[0]).all()):
            raise NotFiniteError
        self.n_passes += 1
        gradient = sums[:-1].reshape(parameters.shape)
        if not self.penalty.has_intercept:
            gradient[:, -1] = 0.0
        if self.n_outputs > 1 and not self.penalty.l2:
            # The sum over classes is only rounding error, but no curvature would limit a step along it.
            gradient -= gradient.sum(axis=0) * (abs(gradient) / np.maximum(abs(gradient).sum(axis=0), 1e-300))
        penalty, suboptimality = _add_l2_penalty(parameters, self.l2, gradient)
        return Point(parameters, sums.item(-1) + penalty, gradient, suboptimality)

    def value(self, parameters: FloatTable) -> float:
        """Return the whole objective, without its gradient. This overwrites `batch`."""
        self.batch.scores[:] = self.design.matrix.scores(parameters[:, :-1], parameters[:, -1])
        loss = evaluate(self.loss, self.batch, 0, self.design.n_rows, True)
        return loss + float(np.vdot(self.l2 * parameters, parameters)) / 2 + self.l1_term(parameters)

    def l1_term(self, parameters: FloatTable) -> float:
        return float((abs(parameters) @ self.l1).sum())

    def is_stationary(self, point: Point, rtol: float) -> bool:
        """Return whether the subgradient is small beside the rows' gradients. `batch` must be at `point`.

        An outlier or a strong common factor inflates the Hessian, so a small predicted decrease proves too little.
        """
        gradient = point.gradient
        if self.penalty.l1:
            at_zero = gradient - gradient.clip(-self.l1, self.l1)
            gradient = np.where(point.parameters, gradient + self.l1 * np.sign(point.parameters), at_zero)
        if self.penalty.has_intercept and not self.design.is_sparse:
            gradient = centered_gradient(gradient, self.design.center)
        return abs(gradient).max() <= math.sqrt(rtol) / 3 * abs(self.batch.gradients).sum()

    def hessian_weights(self) -> FloatTable:
        """Return ``m`` such that a row's Hessian is ``m`` for one output, or ``diag(m) - outer(m, m) / sum(m)``."""
        if type(self.loss) is not Multinomial:
            return self.batch.hessians
        probabilities = self.batch.gradients.copy()
        probabilities[self.batch.targets.astype(np.intp), np.arange(self.design.n_rows)] += self.weights
        return probabilities

    def hessian_cost(self) -> float:
        """Estimate the cost of the Hessian at `batch`, in passes."""
        hessians = self.batch.hessians
        n_active_rows = np.count_nonzero(hessians[0] > 0 if self.n_outputs == 1 else hessians.any(axis=0))
        return self.design.hessian_cost(self.n_outputs, int(n_active_rows))

    def updated_loss_hessian(self, center: Floats) -> FloatTable:
        """Return `loss_hessian` of all columns. For a hinge, only the rows that have crossed a kink are added anew.

        `center` must be the same in every call.
        """
        matrix, weights = self.design.matrix, self.batch.hessians
        min_rows = _MIN_UPDATED_WORK / matrix.n_columns**2
        if matrix.n_rows < min_rows or not isinstance(self.loss, Hinge) or np.count_nonzero(weights > 0) < min_rows:
            return self.loss_hessian(matrix, center)
        hessian = None
        if self._last_hessian:
            last_weights, last_hessian, peak = self._last_hessian
            if 2 * np.count_nonzero(weights != last_weights) < np.count_nonzero(weights > 0):
                entering, leaving = np.maximum(weights - last_weights, 0.0), np.maximum(last_weights - weights, 0.0)
                hessian = last_hessian + gram(matrix, entering, center) - gram(matrix, leaving, center)
                peak = np.maximum(peak, hessian.diagonal())
        elif np.array_equal(weights[0], self.design.weights * (1 / self.loss.smoothing)):
            # At the start every row is inside the margin, so all one-vs-rest problems have the same Hessian.
            hessian = self.design.shared_gram(center) / self.loss.smoothing
            peak = hessian.diagonal()
        # If a column has lost nearly all of its sum, the rounding errors of the subtraction may outweigh the penalty.
        if hessian is None or (hessian.diagonal() + self.penalty.l2 < 1e-4 * peak).any():
            hessian = self.loss_hessian(matrix, center)
            peak = hessian.diagonal()
        self._last_hessian = weights.copy(), hessian, peak
        return hessian.copy()

    def loss_hessian(self, matrix: Matrix, center: Floats) -> FloatTable:
        """Return the Hessian of the loss for ``matrix - center``, where `matrix` has some or all of the columns."""
        weights, width = self.hessian_weights(), matrix.n_columns + 1
        if self.n_outputs == 1:
            return gram(matrix, weights, center)
        hessian = gram(matrix, weights, center)
        hessian *= -1
        # Moving all scores together changes nothing, so each row of blocks sums to 0. That gives the diagonal blocks.
        blocks = hessian.reshape(self.n_outputs, width, self.n_outputs, width)
        outputs = np.arange(self.n_outputs)
        blocks[outputs, :, outputs, :] = 0.0
        blocks[outputs, :, outputs, :] = -blocks.sum(axis=2)
        return hessian
