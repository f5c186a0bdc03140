"""The rows' running scores, with the loss and its derivatives at those scores."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from soop.engine.boosting.communicator import Communicator, global_count, global_group_sums, global_sum, power_of_two
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.boosting.sampling import ABSENT, OUT_OF_BAG, TRAINING, VALIDATION
from soop.engine.losses.base import LANES, Loss, LossBatch
from soop.runtime.arrays import Array, Bytes, Float32Table, Floats, FloatTable, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.indirect import call_at, kernel_address, struct_address
from soop.runtime.jit.struct import Struct
from soop.runtime.masked import load_until, store_until
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.simd import (
    Vector,
    convert,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    shuffle,
    splat,
    where,
)

# Added to a float below 2**51, this leaves the nearest integer in the low bits. Most processors have no
# vector instruction that converts between float64 and int64.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
UNIT_BITS = 51

_GRADIENT, _CURVATURE, _LOSS = range(3)
_N_LOSSES = 3  # sums start with the loss of each role, followed by two for each output
_CHUNK_VALUES = 512
_SEAT_PADDING = 16  # words, which keep seats off each other's cache lines
_FEWEST_TASK_VALUES, _MOST_TASK_VALUES = 20_000, 2**21


@inline
def to_units(values: Vector, scale: Vector) -> Vector:
    return reinterpret(multiply_add(values, scale, _ROUNDER), np.int64) - _ROUNDER_BITS


@inline
def from_units(units: Vector) -> Vector:
    return reinterpret(units + _ROUNDER_BITS, np.float64) - _ROUNDER


class Samples(NamedTuple):
    """What a booster knows of its rows, apart from their columns."""

    targets: Array  # float64 or, to save memory on class numbers, uint8
    weights: Floats | None
    roles: Bytes

    def unequal_weights(self, comm: Communicator) -> Floats | None:
        """None if all the rows that are trained on weigh the same."""
        if self.weights is None:
            return None
        own = self.weights[self.roles <= OUT_OF_BAG]
        highest, lowest = comm.allreduce(np.array([own.max(initial=0), -own.min(initial=np.inf)]), np.maximum)
        return None if highest == -lowest else self.weights

    def concatenate(self, other: "Samples") -> "Samples":
        weights = None
        if self.weights is not None or other.weights is not None:
            parts = [np.ones(len(part.roles)) if part.weights is None else part.weights for part in (self, other)]
            weights = np.concatenate(parts)
        return Samples(np.r_[self.targets, other.targets], weights, np.r_[self.roles, other.roles])


class Scores(Struct):
    """Tables have a line per output. A booster leaves empty the form of the derivatives that it does not use."""

    targets: Floats
    labels: Bytes  # the targets instead, if they came as bytes
    weights: Floats
    roles: Bytes
    scores: FloatTable
    pairs: Float32Table  # each row's weighted gradient and curvature in turn, times their `scales`
    gradients: FloatTable  # these two are neither weighted nor scaled
    curvatures: FloatTable
    scales: Floats  # powers of two that bring every weighted gradient, curvature and loss below 1
    resolution: float  # units per 1 in the sums of those
    with_losses: bool
    # By thread_id, for the rows that it has differentiated since the last refresh:
    peaks: FloatTable
    sums: IntTable
    # For `differentiate`:
    chunk_addresses: Ints
    loss_address: int
    kernel_address: int = 0

    @inline
    def differentiate(self, thread_id: int, start: int, stop: int) -> None:
        """For a kernel that has just moved these rows' scores, and need not be compiled for each loss."""
        call_at(self.kernel_address, (self.loss_address, self, self.chunk_addresses[thread_id], thread_id, start, stop))


class Objective:
    """After `refresh`, the derivatives are in `state`, and `masses[output]` bounds the sums of its two pairs' sizes."""

    def __init__(
        self,
        loss: Loss,
        samples: Samples,
        scores: FloatTable,
        comm: Communicator,
        *,
        in_pairs: bool,
        with_losses: bool,
        n_seats: int = 1,
    ) -> None:
        self.loss, self.samples, self.scores, self.comm = loss, samples, scores, comm
        # Not a cached_property, whose lock in Python 3.11 would keep two blocks of one process from merging.
        self.unequal_weights = cache(partial(samples.unequal_weights, comm))
        n_outputs, n_rows = scores.shape
        self._n_all_rows = global_count(comm, n_rows)
        self._chunks = [_new_chunk(n_outputs) for _ in range(n_seats)]
        has_labels = samples.targets.dtype == np.uint8
        self.state = Scores(
            targets=np.empty(0) if has_labels else samples.targets,
            labels=samples.targets if has_labels else np.empty(0, np.uint8),
            weights=np.empty(0) if samples.weights is None else samples.weights,
            roles=samples.roles,
            scores=scores,
            pairs=np.empty((n_outputs * in_pairs, 2 * n_rows), np.float32),
            gradients=np.empty((n_outputs * (not in_pairs), n_rows)),
            curvatures=np.empty((n_outputs * (not in_pairs), n_rows)),
            scales=np.full(3, 0.5),
            resolution=2.0 ** min(UNIT_BITS - 1, 62 - self._n_all_rows.bit_length()),
            with_losses=with_losses,
            peaks=np.zeros((n_seats, _SEAT_PADDING)),
            sums=np.zeros((n_seats, _N_LOSSES + 2 * n_outputs + _SEAT_PADDING), np.int64),
            chunk_addresses=np.array([struct_address(chunk) for chunk in self._chunks]),
            loss_address=struct_address(loss),
        )
        self.state.kernel_address = kernel_address(_differentiate, loss, self.state, self._chunks[0], 0, 0, 0)
        self.is_differentiated = False  # set by a booster whose kernel has called `state.differentiate` on every row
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
        return self._losses[role] / weight if weight else math.nan

    def refresh(self, pool: SpinPool) -> None:
        """The scales of the last round are tried first. Either way, those used depend on today's peaks alone."""
        state = self.state
        while True:
            peaks, sums = self._differentiate(pool)
            if not max(peaks[_GRADIENT], peaks[_CURVATURE]) < math.inf:
                raise ValueError("Boosting has overflowed: lower learning_rate, or rescale y or sample_weight.")
            scales = [power_of_two(-((math.frexp(peak)[1] + 2) // 4 * 4 + 1)) for peak in peaks]
            if scales == state.scales.tolist():
                break
            state.scales[:] = scales
        resolution, is_finite = state.resolution, peaks[_LOSS] < math.inf
        self._losses = [total / resolution / scales[_LOSS] if is_finite else math.inf for total in sums[:_N_LOSSES]]
        masses = [(total + self._n_all_rows) / resolution for total in sums[_N_LOSSES:]]
        self.masses = list(zip(masses[::2], masses[1::2], strict=True))

    def _differentiate(self, pool: SpinPool) -> tuple[list[float], list[int]]:
        state, n_rows = self.state, self.scores.shape[1]

        def differentiate(task: int, thread_id: int) -> None:
            start, stop = task * n_rows // n_tasks, (task + 1) * n_rows // n_tasks
            _differentiate(self.loss, state, self._chunks[thread_id], thread_id, start, stop)

        if not self.is_differentiated:
            n_tasks = n_gradient_tasks(self.scores.size, pool.n_threads)
            pool.map(differentiate, n_tasks)
        self.is_differentiated = False
        peaks, sums = np.zeros(3), np.zeros(_N_LOSSES + 2 * len(self.scores), np.int64)
        _gather_seats(state, peaks, sums)
        return self.comm.allreduce(peaks, np.maximum).tolist(), self.comm.allreduce(sums, np.add).tolist()


def n_gradient_tasks(n_values: int, n_seats: int) -> int:
    if n_values < _FEWEST_TASK_VALUES * n_seats:
        return max(1, n_values // _FEWEST_TASK_VALUES)
    return n_seats * -(-n_values // (_MOST_TASK_VALUES * n_seats))


def best_constant(loss: Loss, samples: Samples, n_outputs: int, comm: Communicator) -> Floats:
    """The score that boosting starts from."""
    targets, weights, roles = samples
    is_training = roles == TRAINING
    if loss.leaf_quantile is not None:
        groups, weights = is_training.astype(np.int32) - 1, samples.unequal_weights(comm)
        return group_quantiles(comm, targets, weights, groups, 1, loss.leaf_quantile, smooth=True)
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
    scores, gradients, curvatures = np.zeros((3, n_outputs, size))
    return LossBatch(
        targets=np.zeros(size), scores=scores, gradients=gradients, hessians=curvatures, values=np.zeros(size)
    )


@jit_entry
def _gather_seats(state: Scores, peaks: Floats, sums: Ints) -> None:
    for thread_id in range(len(state.peaks)):
        for place in range(len(peaks)):
            peaks[place], state.peaks[thread_id, place] = max(peaks[place], state.peaks[thread_id, place]), 0.0
        for place in range(len(sums)):
            sums[place], state.sums[thread_id, place] = sums[place] + state.sums[thread_id, place], 0


@jit_entry
def _differentiate(loss: Loss, state: Scores, chunk: LossBatch, thread_id: int, start: int, stop: int) -> None:
    """The loss works on a copy of a few rows, so that its float64 results never leave the cache."""
    for first in range(start, stop, len(chunk.targets)):
        last = min(stop, first + len(chunk.targets))
        if len(state.labels):
            _copy(state.labels[first:last], chunk.targets)
        else:
            _copy(state.targets[first:last], chunk.targets)
        for output in range(len(state.scores)):
            _copy(state.scores[output][first:last], chunk.scores[output])
        loss.evaluate(chunk, 0, last - first, state.with_losses)
        _collect(state, chunk, first, last, state.peaks[thread_id], state.sums[thread_id])


@helper
def _copy(source: Array, target: Floats) -> None:
    for place in range(0, len(source), LANES):
        store_until(target, place, len(source), convert(load_until(source, place, len(source), LANES), np.float64))


@inline
def _roles_and_weights(state: Scores, row: int, stop: int) -> tuple[Vector, Vector]:
    roles = convert(load_until(state.roles, row, stop, LANES), np.int64)
    weights = load_until(state.weights, row, stop, LANES) if len(state.weights) else splat(1.0, LANES)
    return where(lane_numbers(LANES) < stop - row, roles, ABSENT), weights


@helper
def _collect(state: Scores, chunk: LossBatch, first: int, stop: int, peaks: Floats, sums: Ints) -> None:
    in_turn = (lane_numbers(16) >> 1) + (lane_numbers(16) & 1) * LANES
    gradient_scale, curvature_scale, resolution = state.scales[_GRADIENT], state.scales[_CURVATURE], state.resolution
    gradient_peaks = curvature_peaks = splat(0.0, LANES)
    for output in range(len(state.scores)):
        gradient_sums = curvature_sums = splat(0, LANES)
        for row in range(first, stop, LANES):
            roles, weights = _roles_and_weights(state, row, stop)
            gradients = where(roles < VALIDATION, weights * load(chunk.gradients[output], row - first, LANES), 0.0)
            curvatures = where(roles < VALIDATION, weights * load(chunk.hessians[output], row - first, LANES), 0.0)
            gradient_peaks = maximum(gradient_peaks, minimum(abs(gradients), np.inf))  # NaN counts as infinite
            curvature_peaks = maximum(curvature_peaks, curvatures)
            gradients, curvatures = gradients * gradient_scale, curvatures * curvature_scale
            gradient_sums += to_units(abs(gradients), resolution)
            curvature_sums += to_units(curvatures, resolution)
            if len(state.pairs):
                pairs = shuffle(convert(gradients, np.float32), convert(curvatures, np.float32), in_turn)
                store_until(state.pairs[output], 2 * row, 2 * stop, pairs)
        sums[_N_LOSSES + 2 * output] += lane_sum(gradient_sums)
        sums[_N_LOSSES + 2 * output + 1] += lane_sum(curvature_sums)
        if len(state.gradients):
            _copy(chunk.gradients[output][: stop - first], state.gradients[output][first:])
            _copy(chunk.hessians[output][: stop - first], state.curvatures[output][first:])
    peaks[_GRADIENT] = max(peaks[_GRADIENT], lane_max(gradient_peaks))
    peaks[_CURVATURE] = max(peaks[_CURVATURE], lane_max(curvature_peaks))
    if state.with_losses:
        _collect_losses(state, chunk, first, stop, peaks, sums)


@inline
def _collect_losses(state: Scores, chunk: LossBatch, first: int, stop: int, peaks: Floats, sums: Ints) -> None:
    loss_peaks, scale, resolution = splat(0.0, LANES), state.scales[_LOSS], state.resolution
    training = out_of_bag = validation = splat(0, LANES)
    for row in range(first, stop, LANES):
        roles, weights = _roles_and_weights(state, row, stop)
        losses = where(roles < ABSENT, weights * load(chunk.values, row - first, LANES), 0.0)
        loss_peaks = maximum(loss_peaks, minimum(abs(losses), np.inf))
        units = to_units(losses * scale, resolution)
        training += where(roles == TRAINING, units, 0)
        out_of_bag += where(roles == OUT_OF_BAG, units, 0)
        validation += where(roles == VALIDATION, units, 0)
    peaks[_LOSS] = max(peaks[_LOSS], lane_max(loss_peaks))
    sums[TRAINING] += lane_sum(training)
    sums[OUT_OF_BAG] += lane_sum(out_of_bag)
    sums[VALIDATION] += lane_sum(validation)
