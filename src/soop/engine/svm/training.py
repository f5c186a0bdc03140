"""The engine's entry points: from rows and targets to a fitted `KernelMachine`."""

from typing import Any, NamedTuple

import numpy as np

from soop.engine.svm.fit_state import FAILED, INTERCEPT, N_STEPS, PROB_A, FitState, SolverOptions, SvmParams
from soop.engine.svm.gram import AnyKernel
from soop.engine.svm.scheduler import solve_all_pairs
from soop.model.svm.centring import make_centring
from soop.model.svm.kernels import KernelParams
from soop.model.svm.machine import KernelMachine
from soop.model.svm.points import Points
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import thread_count

NOT_FINITE = (
    "The dual coefficients or intercepts are not finite. The input holds values too large for this kernel: scale it."
)
_MAX_BOUNDARY_SHIFT = 0.01  # Relative to the intercept.
_MIN_THREADED_COST = 2e7  # Multiply-adds in the whole kernel matrix, where a link counts as 50.


class SvmJob(NamedTuple):
    X: Any  # If `kernel` is None, this is the kernel matrix or a `CallableKernel`.
    kernel: KernelParams | None
    params: SvmParams
    options: SolverOptions


class SvmResult(NamedTuple):
    machine: KernelMachine
    n_steps: Ints
    converged: bool
    sigmoids: FloatTable  # Platt's A and B, of shape (2, n_pairs), or (2, 0) without probabilities.


def train_regressor(job: SvmJob, targets: Floats, weights: Floats) -> SvmResult:
    rows = weights.nonzero()[0]
    targets, middle = targets[rows], len(rows) // 2
    median = np.partition(targets, middle)[middle]  # Left in the targets, it would cost the gradient digits.
    return _train(job, rows, np.array([0, len(rows)]), median, weights=weights[rows], targets=targets - median)


def train_one_class(job: SvmJob, weights: Floats) -> SvmResult:
    rows = weights.nonzero()[0]
    if job.kernel is not None and job.kernel.name == "linear":
        # Centring changes this kernel by terms that cancel only if the coefficients add up to 0.
        job = job._replace(kernel=job.kernel._replace(centre=np.zeros(job.X.shape[1])))
    result = _train(job, rows, np.array([0, len(rows)]), 0.0, weights=weights[rows])
    # The free support vectors lie on the boundary, give or take the tolerance, so about half would be outliers.
    intercept = result.machine.intercept
    intercept += np.minimum(job.params.target_tol, _MAX_BOUNDARY_SHIFT * abs(intercept))
    return result


def train_classifier(
    job: SvmJob, labels: Int32s, weights: Floats, platt_weights: Floats | None = None, seed: int = 0
) -> SvmResult:
    """Train each pair of classes, and calibrate it if `platt_weights` are given.

    Every class from 0 to the highest label must have rows, though they need not have weight.
    """
    rows = weights.nonzero()[0]
    rows = rows[labels[rows].argsort(kind="stable")]
    class_starts = labels[rows].searchsorted(np.arange(labels.max() + 2))
    platt_weights = np.empty(0) if platt_weights is None else platt_weights[rows]
    return _train(job, rows, class_starts, 0.0, weights=weights[rows], platt_weights=platt_weights, seed=seed)


def _train(job: SvmJob, rows: Ints, class_starts: Ints, offset: float, **fields: Any) -> SvmResult:
    n_classes, is_linear = len(class_starts) - 1, job.kernel is not None and job.kernel.name == "linear"
    shape, n_pairs = (max(1, n_classes - 1), len(rows)), max(1, n_classes * (n_classes - 1) // 2)
    require_memory(8 * shape[0] * shape[1] + 40 * n_pairs, f"an SVM for each pair of {n_classes:,} classes")
    fit = FitState(
        **fields,
        params=job.params,
        rows=rows,
        class_starts=class_starts,
        dual_coef=np.zeros(shape),
        remainders=np.zeros(shape if is_linear else (0, 0)),
        results=np.zeros((n_pairs, 5)),
    )
    kernel = _kernel_of(job)
    n_dense_columns = job.X.shape[1] if isinstance(kernel, Points) and not kernel.is_sparse else 0
    is_small = job.X.shape[0] ** 2 * (50 + n_dense_columns) < _MIN_THREADED_COST
    solve_all_pairs(fit, kernel, job.options if is_small else job.options._replace(n_threads=thread_count()))
    results = fit.results.T
    sigmoids = results[PROB_A:].copy() if len(fit.platt_weights) else np.empty((2, 0))
    return SvmResult(_machine(job, fit, offset), results[N_STEPS].astype(np.int64), not results[FAILED].any(), sigmoids)


def _kernel_of(job: SvmJob) -> AnyKernel:
    if job.kernel is None:
        return job.X
    points = make_centring(job.kernel, job.X).transform(job.X)
    if not points.magnitudes.max() < 1e150:
        raise ValueError(NOT_FINITE)
    return points


def _machine(job: SvmJob, fit: FitState, offset: float) -> KernelMachine:
    """Keep the support vectors. With two classes the signs flip, so that a positive value means the second class."""
    sign, dual_coef = -1.0 if fit.n_classes() == 2 else 1.0, fit.dual_coef
    used = np.flatnonzero(dual_coef.any(axis=0))
    if len(used) < len(fit.rows):
        dual_coef = dual_coef.take(used, axis=1)
    dual_coef *= sign
    support, starts = fit.rows[used], used.searchsorted(fit.class_starts).astype(np.int32)
    machine = KernelMachine(
        job.kernel,
        support.astype(np.int32),
        np.empty((0, 0)) if job.kernel is None else job.X[support],
        starts[1:] - starts[:-1],
        dual_coef,
        sign * fit.results[:, INTERCEPT] + offset,
        sign * fit.remainders.take(used, axis=1) if fit.has_remainders else None,
    )
    if job.kernel is not None and job.kernel.name == "linear":  # The solver saw centred rows.
        with np.errstate(over="ignore", invalid="ignore"):
            machine.intercept -= machine.coef @ job.kernel.centre
    if not (np.isfinite(dual_coef).all() and np.isfinite(machine.intercept).all()):
        raise ValueError(NOT_FINITE)
    return machine
