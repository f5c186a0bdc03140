"""From rows and targets to a fitted machine: one regression, or one classifier for each pair of classes."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from soop.engine.svm.calibration import fit_sigmoid, held_out_decisions
from soop.engine.svm.formulations import Formulation, Solve, classify, regress
from soop.engine.svm.piecewise import CalledKernel, PiecewiseSolver
from soop.engine.svm.solver import Solver
from soop.engine.svm.stopping import Settings
from soop.model.kernels.machine import KernelMachine
from soop.model.kernels.points import Kernel, Points, place, used_columns
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.progress import progress_bar
from soop.runtime.threads import checkpoint, run_tasks, thread_count

NOT_FINITE = (
    "The dual coefficients or intercepts are not finite. The input holds values too large for this kernel: scale it."
)
_LARGEST_SIDE_BY_SIDE = 8000  # points; a larger pair has all threads and the whole cache to itself
_CACHE_SHARES = 8
_FEWEST_THREADED_ROWS = 600
_MOST_SPREAD_COLUMNS = 2**20  # each thread needs up to a kilobyte for each column of a sparse matrix
_CERTAIN = 50.0  # a slope that turns a decision value of 1 into certainty

_Kernel = Points | FloatTable | CalledKernel


class Job(NamedTuple):
    X: Any  # without a kernel, its values or a CalledKernel
    kernel: Kernel | None
    formulation: Formulation
    settings: Settings
    verbose: bool


class Calibration(NamedTuple):
    weights: Floats  # without class weights, which would skew the probabilities
    seed: int


class Trained(NamedTuple):
    machine: KernelMachine
    n_steps: Ints
    converged: bool
    sigmoids: FloatTable  # a row of slopes and one of shifts, empty without calibration


class _Output(NamedTuple):
    rows: Ints
    coefficients: Floats
    intercept: float
    n_steps: int = 0
    converged: bool = True
    sigmoid: tuple[float, float] = (-_CERTAIN, 0.0)


def train_regressor(job: Job, targets: Floats, weights: Floats) -> Trained:
    rows = np.flatnonzero(weights)
    with progress_bar("SVM", None, " steps", shown=job.verbose) as report:
        kernel = _kernel_of(job)
        solve = _solve_with(kernel, len(rows), job.settings, _threads_for(job, kernel), report)
        solution = regress(solve, job.formulation, rows, targets[rows], weights[rows])
    used = np.flatnonzero(solution.beta)
    machine = _machine(job, rows[used], np.array([len(used)]), solution.beta[None, used], [solution.intercept])
    return Trained(machine, np.array([solution.n_steps]), solution.converged, np.empty((2, 0)))


def train_classifier(job: Job, codes: Int32s, weights: Floats, calibration: Calibration | None) -> Trained:
    """Every class from 0 to the highest code has rows, though perhaps none with weight."""
    n_classes = int(codes.max()) + 1
    by_class = np.flatnonzero(weights)
    by_class = by_class[np.argsort(codes[by_class], kind="stable")]
    members = np.split(by_class, np.searchsorted(codes[by_class], np.arange(1, n_classes)))
    pairs = list(combinations(range(n_classes), 2))

    def train_pair(solve: Solve, pair: int) -> _Output:
        first, second = (members[label] for label in pairs[pair])
        if not (len(first) and len(second)):
            return _Output(first[:0], np.empty(0), float(np.sign(len(first) - len(second))))
        rows = np.concatenate([first, second])
        is_first = np.arange(len(rows)) < len(first)
        solve_with = partial(classify, solve, job.formulation, rows, is_first)
        solution = solve_with(weights[rows])
        used = solution.beta != 0
        output = _Output(rows[used], solution.beta[used], solution.intercept, solution.n_steps, solution.converged)
        if calibration is None:
            return output
        decisions = held_out_decisions(solve_with, solution, is_first, weights[rows], [calibration.seed, pair])
        return output._replace(sigmoid=fit_sigmoid(decisions, is_first, calibration.weights[rows]))

    outputs = _run_pairs(job, train_pair, len(pairs), sum(sorted(map(len, members))[-2:]))
    return Trained(
        _join_pairs(job, outputs, np.array(pairs), by_class, codes),
        np.array([output.n_steps for output in outputs]),
        all(output.converged for output in outputs),
        np.array([output.sigmoid for output in outputs]).T.copy() if calibration else np.empty((2, 0)),
    )


def _run_pairs(job: Job, train_pair: Callable[[Solve, int], _Output], n_pairs: int, n_points: int) -> list[_Output]:
    """Small pairs run side by side. Their share of the cache shapes the sums, so it ignores the number of threads."""
    kernel, settings, n_workers = _kernel_of(job), job.settings, 1
    n_threads = _threads_for(job, kernel)
    if n_pairs > 1 and n_points <= _LARGEST_SIDE_BY_SIDE and not isinstance(kernel, CalledKernel):
        share = min(settings.cache_bytes // min(n_pairs, _CACHE_SHARES), 16 * n_points**2)
        n_workers = min(n_threads, n_pairs, settings.cache_bytes // max(1, share) or 1)
        settings = settings._replace(cache_bytes=share)
    waiting = iter(range(n_pairs))
    outputs: dict[int, _Output] = {}
    total, unit = (None, " steps") if n_pairs == 1 else (n_pairs, " pairs")
    with progress_bar("SVM", total, unit, shown=job.verbose) as advance:

        def work(worker: int) -> None:
            report = advance if total is None else lambda steps: None
            solve = _solve_with(kernel, n_points, settings, n_threads // n_workers, report)
            for pair in waiting:
                checkpoint()
                outputs[pair] = train_pair(solve, pair)
                advance(total is not None)

        run_tasks(work, n_workers, n_threads)
    return [outputs[pair] for pair in range(n_pairs)]


def _join_pairs(job: Job, outputs: list[_Output], pairs: Ints, by_class: Ints, codes: Int32s) -> KernelMachine:
    """With two classes the signs flip, so that a positive value means the second class."""
    n_classes = pairs[-1, 1] + 1
    sign = -1.0 if n_classes == 2 else 1.0
    rows = np.concatenate([output.rows for output in outputs])
    rivals = np.repeat(pairs.sum(axis=1), [len(output.rows) for output in outputs]) - codes[rows]
    places = np.zeros(len(codes), np.int64)
    places[rows] = 1
    support = by_class[places[by_class] > 0]
    places[support] = np.arange(len(support))
    coefficients = np.zeros((n_classes - 1, len(support)))
    values = sign * np.concatenate([output.coefficients for output in outputs])
    coefficients[rivals - (rivals > codes[rows]), places[rows]] = values
    counts = np.bincount(codes[support], minlength=n_classes)
    return _machine(job, support, counts, coefficients, [sign * output.intercept for output in outputs])


def _solve_with(
    kernel: _Kernel, n_points: int, settings: Settings, n_threads: int, report: Callable[[int], None]
) -> Solve:
    if isinstance(kernel, CalledKernel):
        return PiecewiseSolver(kernel, settings, n_threads, report).solve
    return Solver(kernel, n_points, settings, n_threads, report).solve


def _threads_for(job: Job, kernel: _Kernel) -> int:
    if job.X.shape[0] < _FEWEST_THREADED_ROWS:
        return 1
    if isinstance(kernel, Points) and kernel.is_sparse:
        return min(thread_count(), 1 + _MOST_SPREAD_COLUMNS // (1 + kernel.n_columns))
    return thread_count()


def _kernel_of(job: Job) -> _Kernel:
    if job.kernel is None:
        return job.X
    points = place(job.kernel, job.X, used_columns(job.kernel, job.X))
    if not points.sizes.max() < 1e150:
        raise ValueError(NOT_FINITE)
    return points


def _machine(job: Job, support: Ints, counts: Ints, coefficients: FloatTable, intercepts: list[float]) -> KernelMachine:
    vectors = np.empty((0, 0)) if job.kernel is None else job.X[support].astype(np.float64, copy=False)
    machine = KernelMachine(
        job.kernel, support.astype(np.int32), vectors, counts.astype(np.int32), coefficients, np.array(intercepts)
    )
    if job.kernel is not None and job.kernel.name == "linear":  # the solver saw centred rows
        with np.errstate(over="ignore", invalid="ignore"):
            machine.intercepts -= machine.normals @ job.kernel.centre
    if not (np.isfinite(coefficients).all() and np.isfinite(machine.intercepts).all()):
        raise ValueError(NOT_FINITE)
    return machine
