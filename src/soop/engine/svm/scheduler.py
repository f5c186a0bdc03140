"""Shares the pairs of classes among threads, and gives each problem to the solver that suits it."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, pairwise, product
from typing import NamedTuple

from soop.engine.svm.callable_solver import CallableKernel, CallableSolver
from soop.engine.svm.dense_solver import ClassBlock, GramCache, make_dense_solver, solve_dense
from soop.engine.svm.fit_state import N_STEPS, FitState, SolverOptions
from soop.engine.svm.gram import AnyKernel, gram_function
from soop.engine.svm.one_vs_one import make_pair_iterator, next_problem
from soop.engine.svm.solver import Solver
from soop.engine.svm.working_set import MAX_WORKING_SET
from soop.model.svm.kernels import LinearKernel
from soop.model.svm.points import Points
from soop.runtime.parallel.threads import checkpoint, run_tasks
from soop.runtime.progress import progress_bar

Report = Callable[[int], None]

_CLASS_BLOCK_ROWS = 256
_MANY_COLUMNS = 100  # With so many, most rows become support vectors, so a whole Gram matrix wastes little.
_MAX_CONCURRENT_POINTS = 8000  # A larger pair has all threads and the whole cache to itself.
_CACHE_PARTS = 8


class _Task(NamedTuple):
    """The pairs between two class blocks."""

    first: ClassBlock
    second: ClassBlock
    n_variables: int  # Of its largest pair.


def solve_all_pairs(fit: FitState, kernel: AnyKernel, options: SolverOptions) -> None:
    """Fill in the results of the fit."""
    total, unit = (None, " steps") if len(fit.results) == 1 else (len(fit.results), " pairs")
    with progress_bar("SVM", total, unit, shown=options.verbose) as advance:
        reports = (advance, _ignore) if total is None else (_ignore, advance)
        scheduler = _PairScheduler(fit, kernel, options, *reports)
        if scheduler.n_workers == 1:
            scheduler.work(0)
        else:
            run_tasks(scheduler.work, scheduler.n_workers, options.n_threads)


class _PairScheduler:
    """A task's part of the kernel cache affects the order of its sums, so it must not depend on the thread count."""

    def __init__(
        self, fit: FitState, kernel: AnyKernel, options: SolverOptions, report_steps: Report, report_pairs: Report
    ) -> None:
        self._fit, self._kernel, self._report_steps, self._report_pairs = fit, kernel, report_steps, report_pairs
        budget = options.cache_bytes
        self._dense_limit = min(_dense_limit(kernel), math.isqrt(budget // 8))
        tasks = list(_tasks(fit.class_starts.tolist(), self._dense_limit))
        dense = [task for task in tasks if task.n_variables <= self._dense_limit]
        self._waiting, self._n_points = iter(tasks), min(len(fit.rows), max(task.n_variables for task in tasks))
        self._n_dense_variables = max((task.n_variables for task in dense), default=0)
        self._largest_block = max((block.stop - block.start for task in dense for block in task[:2]), default=0)
        self._gram_cache: GramCache | None = {} if 8 * len(fit.rows) * self._largest_block <= budget else None
        self.n_workers, self._options = 1, options
        if len(tasks) > 1 and self._n_points <= _MAX_CONCURRENT_POINTS and not isinstance(kernel, CallableKernel):
            part = min(budget // min(len(tasks), _CACHE_PARTS), 16 * self._n_points**2)
            self.n_workers = min(options.n_threads, len(tasks), budget // max(1, part) or 1)
            self._options = options._replace(cache_bytes=part, n_threads=options.n_threads // self.n_workers)

    def work(self, worker: int) -> None:
        pairs, dense, general = make_pair_iterator(self._fit, self._n_points), None, None
        for task in self._waiting:
            pairs.start(task.first.classes, task.second.classes)
            if is_dense := task.n_variables <= self._dense_limit:
                if dense is None:
                    dense = make_dense_solver(self._kernel, pairs, self._n_dense_variables)
                    gram = gram_function(self._kernel, self._largest_block, self._options.n_threads)
                dense.load(task.first, task.second, gram, {} if self._gram_cache is None else self._gram_cache)
            while next_problem(pairs):
                checkpoint()
                if not (dense and is_dense and solve_dense(dense)):
                    general = general or self._general_solver()
                    general.solve(self._fit.params, pairs.problem)
            self._report_pairs(pairs.n_finished)
        if general is None:  # The general solver reports its steps as it goes.
            self._report_steps(int(self._fit.results[0, N_STEPS]))

    def _general_solver(self) -> Solver | CallableSolver:
        if isinstance(self._kernel, CallableKernel):
            return CallableSolver(self._kernel, self._options, self._report_steps)
        return Solver(self._kernel, self._n_points, self._options, self._report_steps)


def _ignore(count: int) -> None:
    pass


def _dense_limit(kernel: AnyKernel) -> int:
    """Return the most variables for which the dense solver is faster than the general one."""
    if isinstance(kernel, Points) and not isinstance(kernel.kernel, LinearKernel):
        return MAX_WORKING_SET if kernel.mean_width() >= _MANY_COLUMNS else MAX_WORKING_SET // 2
    return MAX_WORKING_SET // 2


def _tasks(starts: list[int], dense_limit: int) -> Iterator[_Task]:
    """Yield a task for each pair of blocks, or for each of their pairs of classes if some exceed `dense_limit`."""
    sizes = [stop - start for start, stop in pairwise(starts)]

    def block(first: int, stop: int) -> ClassBlock:
        return ClassBlock(range(first, stop), starts[first], starts[stop])

    if len(sizes) == 1:
        yield _Task(block(0, 1), block(0, 1), 2 * sizes[0])
        return
    firsts = [0]
    for label in range(1, len(sizes)):
        if starts[label + 1] - starts[firsts[-1]] > min(_CLASS_BLOCK_ROWS, dense_limit):
            firsts.append(label)
    blocks = [block(first, stop) for first, stop in pairwise([*firsts, len(sizes)])]
    two_largest = {each: sorted(sizes[each.classes.start : each.classes.stop])[-2:] for each in blocks}
    for first, second in combinations_with_replacement(blocks, 2):
        if first == second:
            if len(first.classes) > 1:
                yield _Task(first, first, sum(two_largest[first]))
        elif (n_variables := two_largest[first][-1] + two_largest[second][-1]) <= dense_limit:
            yield _Task(first, second, n_variables)
        else:
            for one, other in product(first.classes, second.classes):
                yield _Task(block(one, one + 1), block(other, other + 1), sizes[one] + sizes[other])
