"""From rows and targets to a fitted machine: one regression, or one classifier for each pair of classes."""

from typing import Any, NamedTuple

import numpy as np

from soop.engine.svm.plan import FAILED, INTERCEPT, N_STEPS, SLOPE, Plan, Resources
from soop.engine.svm.schedule import carry_out
from soop.engine.svm.tables import AnyKernel
from soop.model.svm.machine import KernelMachine
from soop.model.svm.placement import make_placement, place
from soop.model.svm.points import Kernel, Points
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import thread_count

NOT_FINITE = (
    "The dual coefficients or intercepts are not finite. The input holds values too large for this kernel: scale it."
)
_LEAST_THREADED_COST = 2e7  # multiply-adds in the whole kernel matrix, counting 50 for the link


class Formulation(NamedTuple):
    C: float = 1.0
    nu: float = 0.0
    epsilon: float = 0.0


class Job(NamedTuple):
    X: Any  # without a kernel, its values or a CalledKernel
    kernel: Kernel | None
    formulation: Formulation
    tolerance: float
    aim: float
    most_steps: int
    shrinking: bool
    cache_bytes: int
    verbose: bool


class Calibration(NamedTuple):
    weights: Floats
    seed: int


class Trained(NamedTuple):
    machine: KernelMachine
    n_steps: Ints
    converged: bool
    sigmoids: FloatTable  # a row of slopes and one of shifts, empty without calibration


def train_regressor(job: Job, targets: Floats, weights: Floats) -> Trained:
    rows = weights.nonzero()[0]
    targets, middle = targets[rows], len(rows) // 2
    offset = np.partition(targets, middle)[middle]  # left in, it would cost the gradient digits
    return _train(job, rows, np.array([0, len(rows)]), offset, weights=weights[rows], targets=targets - offset)


def train_classifier(job: Job, codes: Int32s, weights: Floats, calibration: Calibration | None) -> Trained:
    """Every class from 0 to the highest code has rows, though perhaps none with weight."""
    rows = weights.nonzero()[0]
    rows = rows[codes[rows].argsort(kind="stable")]
    starts = codes[rows].searchsorted(np.arange(codes.max() + 2))
    more = {} if calibration is None else {"calibration_weights": calibration.weights[rows], "seed": calibration.seed}
    return _train(job, rows, starts, 0.0, weights=weights[rows], **more)


def _train(job: Job, rows: Ints, starts: Ints, offset: float, **columns: Any) -> Trained:
    n_classes, is_linear = len(starts) - 1, job.kernel is not None and job.kernel.name == "linear"
    shape, n_pairs = (max(1, n_classes - 1), len(rows)), max(1, n_classes * (n_classes - 1) // 2)
    require_memory(8 * shape[0] * shape[1] + 40 * n_pairs, f"an SVM for each pair of {n_classes:,} classes")
    plan = Plan(
        **job.formulation._asdict(),
        **columns,
        tolerance=job.tolerance,
        aim=job.aim,
        most_steps=job.most_steps,
        rows=rows,
        starts=starts,
        coefficients=np.zeros(shape),
        remainders=np.zeros(shape if is_linear else (0, 0)),
        results=np.zeros((n_pairs, 5)),
    )
    kernel = _kernel_of(job)
    carry_out(plan, kernel, Resources(job.shrinking, job.cache_bytes, _threads_for(job, kernel)), job.verbose)
    results = plan.results.T
    sigmoids = results[SLOPE:].copy() if len(plan.calibration_weights) else np.empty((2, 0))
    return Trained(_machine(job, plan, offset), results[N_STEPS].astype(np.int64), not results[FAILED].any(), sigmoids)


def _threads_for(job: Job, kernel: AnyKernel) -> int:
    is_dense = isinstance(kernel, Points) and not kernel.is_sparse
    if job.X.shape[0] ** 2 * (50 + is_dense * job.X.shape[1]) < _LEAST_THREADED_COST:
        return 1
    return thread_count()


def _kernel_of(job: Job) -> AnyKernel:
    if job.kernel is None:
        return job.X
    points = place(make_placement(job.kernel, job.X), job.X)
    if not points.sizes.max() < 1e150:
        raise ValueError(NOT_FINITE)
    return points


def _machine(job: Job, plan: Plan, offset: float) -> KernelMachine:
    """With two classes the signs flip, so that a positive value means the second class."""
    sign, coefficients = -1.0 if len(plan.starts) == 3 else 1.0, plan.coefficients
    used = np.flatnonzero(coefficients.any(axis=0))
    if len(used) < len(plan.rows):
        coefficients = coefficients.take(used, axis=1)
    coefficients *= sign
    support, ends = plan.rows[used], used.searchsorted(plan.starts).astype(np.int32)
    machine = KernelMachine(
        job.kernel,
        support.astype(np.int32),
        np.empty((0, 0)) if job.kernel is None else job.X[support],
        ends[1:] - ends[:-1],
        coefficients,
        sign * plan.results[:, INTERCEPT] + offset,
        sign * plan.remainders.take(used, axis=1) if plan.has_remainders else None,
    )
    if len(plan.remainders) and job.kernel is not None:  # the linear kernel's solver saw centred rows
        with np.errstate(over="ignore", invalid="ignore"):
            machine.intercepts -= machine.normals @ job.kernel.centre
    if not (np.isfinite(coefficients).all() and np.isfinite(machine.intercepts).all()):
        raise ValueError(NOT_FINITE)
    return machine
