"""The rows' running scores, with the loss, the gradients and the Hessians at those scores.

Tables here have the shape [n_outputs, n_rows]. Everything that is summed is first scaled below 1 by a power of two and
rounded to an integer, so that no sum depends on the number of threads or workers.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import Communicator, global_count, global_group_sums, global_sum
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.boosting.sampling import ABSENT, OUT_OF_BAG, TRAINING, VALIDATION
from soop.engine.losses.base import LANES, Loss, LossBatch
from soop.runtime import simd
from soop.runtime.arrays import Array, Bytes, Float32Table, Floats, FloatTable, Ints, IntTable
from soop.runtime.fixed_point import to_fixed
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.indirect import call_at, kernel_address, struct_address
from soop.runtime.jit.intrinsics import bit_length
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.simd import (
    Vector,
    convert,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    load_until,
    maximum,
    minimum,
    reinterpret,
    splat,
    store_until,
    where,
)

FIXED_BITS = 51  # `to_fixed` and `to_float` are exact below 2**51.

_GRADIENT, _HESSIAN, _LOSS = range(3)
_N_LOSSES = 3  # The sums start with the loss of each role. Two for each output follow: of |gradient| and of Hessian.
_CHUNK_VALUES = 512
_PADDING = 16  # It keeps different threads' rows of a table on different cache lines.
_MIN_TASK_VALUES, _MAX_TASK_VALUES = 20_000, 2**21


class Samples(NamedTuple):
    """What a booster knows of its rows, apart from their columns."""

    targets: Array  # float64, or uint8 to save memory on class numbers
    weights: Floats | None
    roles: Bytes

    def unequal_weights(self, comm: Communicator) -> Floats | None:
        """The weights, or None if all the training rows weigh the same."""
        if self.weights is None:
            return None
        weights = self.weights[self.roles <= OUT_OF_BAG]
        highest, lowest = comm.allreduce(np.array([weights.max(initial=0), -weights.min(initial=np.inf)]), np.maximum)
        return None if highest == -lowest else self.weights

    def concatenate(self, other: "Samples") -> "Samples":
        weights = None
        if self.weights is not None or other.weights is not None:
            parts = [np.ones(len(part.roles)) if part.weights is None else part.weights for part in (self, other)]
            weights = np.concatenate(parts)
        return Samples(np.r_[self.targets, other.targets], weights, np.r_[self.roles, other.roles])


class GradientState(Struct):
    """A booster uses either `pairs` or `gradients` and `hessians`, and leaves the other empty."""

    targets: Floats
    labels: Bytes  # the targets instead, if they came as bytes
    weights: Floats
    roles: Bytes
    scores: FloatTable
    pairs: Float32Table  # each row's weighted gradient and Hessian side by side, times their `scales`
    gradients: FloatTable  # These two are neither weighted nor scaled.
    hessians: FloatTable
    scales: Floats  # powers of two that bring every weighted gradient, Hessian and loss below 1
    resolution: float  # the integer that stands for 1 in `sums`
    with_losses: bool
    n_global_rows: int
    totals: Ints  # the `sums` of all threads and workers at the last update
    # By thread, over the rows that it has computed since the last update:
    maxima: FloatTable
    sums: IntTable
    # For `compute`:
    chunk_addresses: Ints
    loss_address: int
    kernel_address: int = 0

    @inline
    def compute(self, thread_id: int, start: int, stop: int) -> None:
        """Compute some rows' gradients. The call is indirect, so the caller is not compiled again for each loss."""
        call_at(self.kernel_address, (self.loss_address, self, self.chunk_addresses[thread_id], thread_id, start, stop))

    @inline
    def sum_bounds(self, output: int) -> tuple[float, float]:
        """No sum of an output's gradients in `pairs`, or of its Hessians, is larger, even after rounding."""
        totals, n_rows = self.totals[_N_LOSSES + 2 * output :], self.n_global_rows
        return (totals[0] + n_rows) / self.resolution, (totals[1] + n_rows) / self.resolution


class BoostingObjective:
    """After `update`, `state` has the derivatives and `mean_loss` the losses."""

    def __init__(
        self,
        loss: Loss,
        samples: Samples,
        scores: FloatTable,
        comm: Communicator,
        *,
        in_pairs: bool,
        with_losses: bool,
        n_threads: int = 1,
    ) -> None:
        self.loss, self.samples, self.scores, self.comm = loss, samples, scores, comm
        # Not a cached_property, whose lock in Python 3.11 would deadlock two workers in one process.
        self.unequal_weights = cache(partial(samples.unequal_weights, comm))
        n_outputs, n_rows = scores.shape
        self.n_global_rows = global_count(comm, n_rows)
        self._chunks = [_new_chunk(n_outputs) for _ in range(n_threads)]
        has_labels = samples.targets.dtype == np.uint8
        gradients, hessians = np.empty((2, 0 if in_pairs else n_outputs, n_rows))
        self.state = GradientState(
            targets=np.empty(0) if has_labels else samples.targets,
            labels=samples.targets if has_labels else np.empty(0, np.uint8),
            weights=np.empty(0) if samples.weights is None else samples.weights,
            roles=samples.roles,
            scores=scores,
            pairs=np.empty((n_outputs if in_pairs else 0, 2 * n_rows), np.float32),
            gradients=gradients,
            hessians=hessians,
            scales=np.full(3, 0.5),
            resolution=2.0 ** min(FIXED_BITS - 1, 62 - self.n_global_rows.bit_length()),
            with_losses=with_losses,
            n_global_rows=self.n_global_rows,
            totals=np.zeros(_N_LOSSES + 2 * n_outputs, np.int64),
            maxima=np.zeros((n_threads, _PADDING)),
            sums=np.zeros((n_threads, _N_LOSSES + 2 * n_outputs + _PADDING), np.int64),
            chunk_addresses=np.array([struct_address(chunk) for chunk in self._chunks]),
            loss_address=struct_address(loss),
        )
        self.state.kernel_address = kernel_address(_compute_gradients, loss, self.state, self._chunks[0], 0, 0, 0)
        self._maxima, self._losses = np.zeros(3), np.zeros(_N_LOSSES)
        self.has_fresh_gradients = False  # A booster sets this if it has called `state.compute` on every row.
        self.weigh_roles()

    def weigh_roles(self) -> None:
        """Call this after changing the roles."""
        _, weights, roles = self.samples
        if weights is None:
            counts = np.array([np.count_nonzero(roles == role) for role in range(ABSENT)])
            self._role_weights = self.comm.allreduce(counts, np.add).tolist()
        else:
            self._role_weights = global_group_sums(self.comm, weights, roles, ABSENT + 1).tolist()

    def mean_loss(self, role: int) -> float:
        weight = self._role_weights[role]
        return self._losses.item(role) / weight if weight else math.nan

    def update(self, pool: SpinPool) -> None:
        """Bring the derivatives and the losses up to date with the scores.

        The scales depend only on the current maxima. The last round's are tried first, and usually still fit.
        """
        state = self.state
        while True:
            if not self.has_fresh_gradients:
                self._compute(pool)
            self.has_fresh_gradients = False
            _gather_threads(state, self._maxima)
            if not self.comm.is_local:
                self._maxima[:] = self.comm.allreduce(self._maxima.copy(), np.maximum)
                state.totals[:] = self.comm.allreduce(state.totals.copy(), np.add)
            if not max(self._maxima.item(_GRADIENT), self._maxima.item(_HESSIAN)) < math.inf:
                raise ValueError("Boosting has overflowed: lower learning_rate, or rescale y or sample_weight.")
            if _fit_scales(state, self._maxima, self._losses):
                return

    def _compute(self, pool: SpinPool) -> None:
        n_rows, n_tasks = self.scores.shape[1], count_gradient_tasks(self.scores.size, pool.n_threads)

        def compute_rows(task: int, thread_id: int) -> None:
            start, stop = task * n_rows // n_tasks, (task + 1) * n_rows // n_tasks
            _compute_gradients(self.loss, self.state, self._chunks[thread_id], thread_id, start, stop)

        pool.map(compute_rows, n_tasks)


def count_gradient_tasks(n_values: int, n_threads: int) -> int:
    if n_values < _MIN_TASK_VALUES * n_threads:
        return max(1, n_values // _MIN_TASK_VALUES)
    return n_threads * -(-n_values // (_MAX_TASK_VALUES * n_threads))


def baseline_scores(loss: Loss, samples: Samples, n_outputs: int, comm: Communicator) -> Floats:
    """The constant score of each output from which boosting starts."""
    targets, weights, roles = samples
    is_training = roles == TRAINING
    if loss.leaf_quantile is not None:
        groups, weights = is_training.astype(np.int32) - 1, samples.unequal_weights(comm)
        return group_quantiles(comm, targets, weights, groups, 1, loss.leaf_quantile, interpolate=True)
    targets, weights = targets[is_training], None if weights is None else weights[is_training]
    if n_outputs > 1:
        totals = global_group_sums(comm, weights, targets.astype(np.intp), n_outputs)
        return loss.best_constant(np.arange(n_outputs, dtype=np.float64), totals)
    if weights is None:
        mean = global_sum(comm, targets) / global_count(comm, len(targets))
    else:
        mean = global_sum(comm, targets * weights) / global_sum(comm, weights)
    return loss.best_constant(np.array([mean]), None)


def _new_chunk(n_outputs: int) -> LossBatch:
    size = LANES * max(4, _CHUNK_VALUES // (LANES * n_outputs))
    (scores, gradients, hessians), (targets, values) = np.zeros((3, n_outputs, size)), np.zeros((2, size))
    return LossBatch(targets=targets, scores=scores, gradients=gradients, hessians=hessians, values=values)


@jit_entry
def _gather_threads(state: GradientState, maxima: Floats) -> None:
    """Move the threads' maxima into `maxima`, and their sums into `state.totals`."""
    for index in range(len(maxima)):
        maxima[index] = 0.0
        for thread_id in range(len(state.maxima)):
            maxima[index], state.maxima[thread_id, index] = max(maxima[index], state.maxima[thread_id, index]), 0.0
    for index in range(len(state.totals)):
        state.totals[index] = 0
        for thread_id in range(len(state.sums)):
            state.totals[index], state.sums[thread_id, index] = state.totals[index] + state.sums[thread_id, index], 0


@inline
def _binary_exponent(value: float) -> int:
    """``math.frexp(value)[1]``, for which Numba calls a C function that would tie the code to Numba's version."""
    if not 0 < abs(value) < math.inf:
        return 0
    bits = reinterpret(abs(value), np.int64)
    return (bits >> 52) - 1022 if bits >> 52 else bit_length(bits) - 1074


@jit_entry
def _fit_scales(state: GradientState, maxima: Floats, losses: Floats) -> bool:
    """Set the scales that suit `maxima`. If they were in use already, return True, with each role's total loss."""
    are_same = True
    for index in range(len(maxima)):
        exponent = (_binary_exponent(maxima[index]) + 2) // 4 * 4 + 1  # Steps of 16 make changes rare.
        scale = reinterpret(max(1, min(1023 - exponent, 2046)) << 52, np.float64)  # 2**-exponent, kept normal
        are_same, state.scales[index] = are_same and scale == state.scales[index], scale
    for role in range(len(losses)):
        total = state.totals[role] / state.resolution / state.scales[_LOSS]
        losses[role] = total if maxima[_LOSS] < math.inf else math.inf
    return are_same


@jit_entry
def _compute_gradients(
    loss: Loss, state: GradientState, chunk: LossBatch, thread_id: int, start: int, stop: int
) -> None:
    """The loss works on a copy of a few rows at a time, so that its float64 results never leave the cache."""
    for first in range(start, stop, len(chunk.targets)):
        last = min(stop, first + len(chunk.targets))
        if len(state.labels):
            _copy(state.labels[first:last], chunk.targets)
        else:
            _copy(state.targets[first:last], chunk.targets)
        for output in range(len(state.scores)):
            _copy(state.scores[output][first:last], chunk.scores[output])
        loss.evaluate(chunk, 0, last - first, state.with_losses)
        _store_derivatives(state, chunk, first, last, state.maxima[thread_id], state.sums[thread_id])
        if state.with_losses:
            _add_losses(state, chunk, first, last, state.maxima[thread_id], state.sums[thread_id])


@helper
def _copy(source: Array, target: Floats) -> None:
    for index in range(0, len(source), LANES):
        store_until(target, index, len(source), convert(load_until(source, index, len(source), LANES), np.float64))


@inline
def _roles_and_weights(state: GradientState, row: int, stop: int) -> tuple[Vector, Vector]:
    roles = convert(load_until(state.roles, row, stop, LANES), np.int64)
    weights = load_until(state.weights, row, stop, LANES) if len(state.weights) else splat(1.0, LANES)
    return where(lane_numbers(LANES) < stop - row, roles, ABSENT), weights


@inline
def _magnitudes(values: Vector) -> Vector:
    return minimum(abs(values), np.inf)  # NaN becomes infinity.


@helper
def _store_derivatives(
    state: GradientState, chunk: LossBatch, first: int, stop: int, maxima: Floats, sums: Ints
) -> None:
    interleaved = (lane_numbers(16) >> 1) + (lane_numbers(16) & 1) * LANES
    gradient_scale, hessian_scale, resolution = state.scales[_GRADIENT], state.scales[_HESSIAN], state.resolution
    max_gradients = max_hessians = splat(0.0, LANES)
    for output in range(len(state.scores)):
        gradient_sums = hessian_sums = splat(0, LANES)
        for row in range(first, stop, LANES):
            roles, weights = _roles_and_weights(state, row, stop)
            gradients = load(chunk.gradients[output], row - first, LANES)
            # A loss that is not convex has negative Hessians. They would turn a Newton step uphill, and zeros in their
            # place would make it unbounded. Their absolute values keep it downhill and of the right size.
            hessians = abs(load(chunk.hessians[output], row - first, LANES))
            if len(state.gradients):
                store_until(state.gradients[output], row, stop, gradients)
                store_until(state.hessians[output], row, stop, hessians)
            gradients = where(roles < VALIDATION, weights * gradients, 0.0)
            hessians = where(roles < VALIDATION, weights * hessians, 0.0)
            max_gradients = maximum(max_gradients, _magnitudes(gradients))
            max_hessians = maximum(max_hessians, _magnitudes(hessians))
            gradients, hessians = gradients * gradient_scale, hessians * hessian_scale
            gradient_sums += to_fixed(abs(gradients), resolution)
            hessian_sums += to_fixed(hessians, resolution)
            if len(state.pairs):
                pairs = simd.shuffle(convert(gradients, np.float32), convert(hessians, np.float32), interleaved)
                store_until(state.pairs[output], 2 * row, 2 * stop, pairs)
        sums[_N_LOSSES + 2 * output] += lane_sum(gradient_sums)
        sums[_N_LOSSES + 2 * output + 1] += lane_sum(hessian_sums)
    maxima[_GRADIENT] = max(maxima[_GRADIENT], lane_max(max_gradients))
    maxima[_HESSIAN] = max(maxima[_HESSIAN], lane_max(max_hessians))


@helper
def _add_losses(state: GradientState, chunk: LossBatch, first: int, stop: int, maxima: Floats, sums: Ints) -> None:
    max_losses, scale, resolution = splat(0.0, LANES), state.scales[_LOSS], state.resolution
    training = out_of_bag = validation = splat(0, LANES)
    for row in range(first, stop, LANES):
        roles, weights = _roles_and_weights(state, row, stop)
        losses = where(roles < ABSENT, weights * load(chunk.values, row - first, LANES), 0.0)
        max_losses = maximum(max_losses, _magnitudes(losses))
        integers = to_fixed(losses * scale, resolution)
        training += where(roles == TRAINING, integers, 0)
        out_of_bag += where(roles == OUT_OF_BAG, integers, 0)
        validation += where(roles == VALIDATION, integers, 0)
    maxima[_LOSS] = max(maxima[_LOSS], lane_max(max_losses))
    sums[TRAINING] += lane_sum(training)
    sums[OUT_OF_BAG] += lane_sum(out_of_bag)
    sums[VALIDATION] += lane_sum(validation)
