"""The weighted sum of a loss over the rows, plus `l2/2 · ‖w‖² + l1 · ‖w‖₁`."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from soop.engine.linear.any_loss import AnyLoss
from soop.engine.linear.crammer_singer import CrammerSinger
from soop.engine.linear.design import Design
from soop.engine.linear.fused import measure_dense
from soop.engine.linear.gram import gram
from soop.engine.losses.base import Loss, LossBatch, evaluate
from soop.engine.losses.classification import Multinomial
from soop.engine.losses.margin import Hinge
from soop.model.linear.matrix import Matrix, NotFiniteError, for_kernel
from soop.runtime.arrays import Floats, FloatTable


class Penalty(NamedTuple):
    """With `intercept_scaling`, the intercept is penalised as the weight of a column of that constant value."""

    l2: float
    l1: float = 0.0
    has_intercept: bool = True
    intercept_scaling: float = math.inf


class Point(NamedTuple):
    """`value` and `gradient` leave out the L1 term."""

    parameters: FloatTable
    value: float
    gradient: FloatTable


class Step(NamedTuple):
    """What a solver yields after each iteration, or after several if nobody is watching."""

    parameters: FloatTable
    is_converged: bool
    n_iterations: int = 1


def centred_gradient(gradient: FloatTable, centre: Floats) -> FloatTable:
    """The gradient for a model on the columns less `centre`."""
    gradient = gradient.copy()
    gradient[:, :-1] -= gradient[:, -1:] * centre
    return gradient


class Objective:
    def __init__(
        self, design: Design, loss: Loss, targets: Floats, penalty: Penalty, weights: Floats | None = None
    ) -> None:
        """`weights` replace those of the design, which then serve only to scale the columns."""
        self.design, self.loss, self.penalty = design, loss, penalty
        self.n_outputs = getattr(loss, "n_classes", 1)
        self.weights = design.weights if weights is None else weights
        scores, gradients, curvatures = np.empty((3, self.n_outputs, design.n_rows))
        self.rows = LossBatch(targets=targets, scores=scores, gradients=gradients, hessians=curvatures)
        if design.is_weighted or weights is not None:
            self.rows.weights = self.weights
        self.l2, self.l1 = np.empty((2, design.n_columns + 1))
        self.l2[:-1], self.l2[-1] = penalty.l2, penalty.l2 / penalty.intercept_scaling**2
        self.l1[:-1], self.l1[-1] = penalty.l1, penalty.l1 / penalty.intercept_scaling
        self.shifts: FloatTable = np.empty((0, 0))  # added to the scores, unless empty
        self.n_passes = 0
        self.is_piecewise = isinstance(loss, Hinge | CrammerSinger)  # quadratic: the losses of SVMs
        self.has_corner = self.is_piecewise and getattr(loss, "steepest", 1.0) == 1

    @property
    def has_free_intercept(self) -> bool:
        return self.penalty.has_intercept and self.penalty.intercept_scaling == math.inf

    def negligible_value(self, precision: float) -> float:
        """A log loss can fall for ever, on separable classes or a single one. At this value it counts as fitted."""
        if self.is_piecewise:
            return 0.0
        return self.weights.sum() * max(1e-14, 0.0 if self.penalty.l2 or self.penalty.l1 else precision)

    def zeros(self) -> FloatTable:
        return np.zeros((self.n_outputs, self.design.n_columns + 1))

    @cached_property
    def any_loss(self) -> AnyLoss:
        return AnyLoss.holding(self.loss)

    def _measurer(self, parameters: FloatTable) -> Callable[[int, int], Floats]:
        """For a block of rows: the flat gradient of their loss, and then its value."""
        matrix, rows, shifts = self.design.matrix, self.rows, self.shifts
        if self.n_outputs == 1 and not self.design.is_sparse:
            inputs = self.any_loss, rows, matrix.values, for_kernel(parameters[0]), shifts.ravel()

            def measure_at_once(start: int, stop: int) -> Floats:
                measure_dense(*inputs, start, stop, sums := np.zeros(parameters.size + 1))
                return sums

            return measure_at_once
        weights, intercepts = matrix.arranged(parameters[:, :-1]), for_kernel(parameters[:, -1])

        def measure(start: int, stop: int) -> Floats:
            matrix.multiply(weights, intercepts, rows.scores, start, stop)
            if shifts.size:
                rows.scores[:, start:stop] += shifts[:, start:stop]
            sums = np.empty(parameters.size + 1)
            sums[-1] = evaluate(self.loss, rows, start, stop, True)
            gradient = sums[:-1].reshape(parameters.shape)
            gradient[:, :-1] = matrix.accumulate(rows.gradients, start, stop)
            gradient[:, -1] = rows.gradients[:, start:stop].sum(axis=1)
            return sums

        return measure

    def at(self, parameters: FloatTable) -> Point:
        """One pass over the matrix, which leaves `rows` at these parameters."""
        matrix, rows = self.design.matrix, self.rows
        sums = matrix.sum_blocks(self._measurer(parameters), matrix.block_rows(self.n_outputs), parameters.size)
        if not self.n_passes and not (np.isfinite(sums).all() and np.isfinite(rows.scores[0]).all()):
            raise NotFiniteError
        self.n_passes += 1
        pulls = self.l2 * parameters
        value = float(sums[-1] + np.vdot(pulls, parameters) / 2)
        gradient = sums[:-1].reshape(parameters.shape)
        if not self.penalty.has_intercept:
            gradient[:, -1] = 0.0
        if self.n_outputs > 1 and not self.penalty.l2:
            # The sum over classes is only rounding error, but no curvature would resist a step along it.
            gradient -= gradient.sum(axis=0) * (abs(gradient) / np.maximum(abs(gradient).sum(axis=0), 1e-300))
        pulls += gradient
        return Point(parameters, value, pulls)

    def is_level(self, point: Point, precision: float) -> bool:
        """Whether no column's slope is more than a small share of the rows' slopes. `rows` must be at `point`.

        An outlier or a strong common factor inflates a model's curvature, so its gains alone cannot be trusted.
        """
        parameters, slopes = point.parameters, point.gradient
        if self.penalty.l1:
            slopes = np.where(
                parameters, slopes + self.l1 * np.sign(parameters), slopes - slopes.clip(-self.l1, self.l1)
            )
        if self.penalty.has_intercept and not self.design.is_sparse:
            slopes = centred_gradient(slopes, self.design.centre)
        return abs(slopes).max() <= math.sqrt(precision) / 3 * abs(self.rows.gradients).sum()

    def masses(self) -> FloatTable:
        """With one output, each row's curvature. With more, the `m` of its Hessian `diag(m) - m mᵀ / sum(m)`."""
        if type(self.loss) is not Multinomial:
            return self.rows.hessians
        masses = self.rows.gradients.copy()
        masses[self.rows.targets.astype(np.intp), np.arange(self.design.n_rows)] += self.weights
        return masses

    def passes_per_hessian(self) -> float:
        curvatures = self.rows.hessians
        n_curved = np.count_nonzero(curvatures[0] > 0 if self.n_outputs == 1 else curvatures.any(axis=0))
        return self.design.passes_per_gram(self.n_outputs, int(n_curved))

    def loss_hessian(self, matrix: Matrix, centre: Floats) -> FloatTable:
        """For the flattened parameters of a model on some or all of the columns, less `centre`."""
        masses, width = self.masses(), matrix.n_columns + 1
        if self.n_outputs == 1:
            return gram(matrix, np.sqrt(masses), centre)
        hessian = gram(matrix, masses / np.sqrt(np.maximum(masses.sum(axis=0), 1e-300)), centre)
        hessian *= -1
        # Moving all scores together changes nothing, so each block row sums to 0. That gives the diagonal blocks.
        blocks = hessian.reshape(self.n_outputs, width, self.n_outputs, width)
        outputs = np.arange(self.n_outputs)
        blocks[outputs, :, outputs, :] = 0.0
        blocks[outputs, :, outputs, :] = -blocks.sum(axis=2)
        return hessian
