"""Deals a plan's pairs of classes out to threads, and each problem to the solver that suits it."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, pairwise, product
from typing import NamedTuple

from soop.engine.svm.block import LARGEST_BLOCK
from soop.engine.svm.course import Course, make_course, next_problem
from soop.engine.svm.piecewise import CalledKernel, PiecewiseSolver
from soop.engine.svm.plan import N_STEPS, Plan, Resources
from soop.engine.svm.small import Band, Shelf, SmallSolver
from soop.engine.svm.solver import Solver
from soop.engine.svm.tables import AnyKernel, tabulator
from soop.model.svm.points import LINEAR, Points, mean_width
from soop.runtime.parallel.threads import checkpoint, run_tasks
from soop.runtime.progress import progress_bar

Report = Callable[[int], None]

_BAND_ROWS = 256
_WIDE_FROM = 100  # columns; then most rows become support vectors, and a whole table wastes little
_LARGEST_SIDE_BY_SIDE = 8000  # points; a larger pair has all threads and the whole cache to itself
_CACHE_SHARES = 8


class _Task(NamedTuple):
    first: Band
    second: Band
    n_variables: int  # of its largest pair


def carry_out(plan: Plan, kernel: AnyKernel, resources: Resources, verbose: bool) -> None:
    """Fill in the plan's results."""
    total, unit = (None, " steps") if len(plan.results) == 1 else (len(plan.results), " pairs")
    with progress_bar("SVM", total, unit, shown=verbose) as advance:
        reports = (advance, _ignore) if total is None else (_ignore, advance)
        schedule = _Schedule(plan, kernel, resources, *reports)
        if schedule.n_workers == 1:
            schedule.work(0)
        else:
            run_tasks(schedule.work, schedule.n_workers, resources.n_threads)


class _Schedule:
    """Tasks run side by side. Their share of the cache shapes the sums, so it ignores the number of threads."""

    def __init__(
        self, plan: Plan, kernel: AnyKernel, resources: Resources, report_steps: Report, report_pairs: Report
    ) -> None:
        self._plan, self._kernel, self._report_steps, self._report_pairs = plan, kernel, report_steps, report_pairs
        budget = resources.cache_bytes
        self._largest_small = min(_largest_small(kernel), math.isqrt(budget // 8))
        tasks = list(_tasks(plan.starts.tolist(), self._largest_small))
        small = [task for task in tasks if task.n_variables <= self._largest_small]
        self._waiting, self._n_points = iter(tasks), min(len(plan.rows), max(task.n_variables for task in tasks))
        self._n_small_variables = max((task.n_variables for task in small), default=0)
        self._widest_band = max((band.stop - band.start for task in small for band in task[:2]), default=0)
        self._shelf: Shelf | None = {} if 8 * len(plan.rows) * self._widest_band <= budget else None
        self.n_workers, self._resources = 1, resources
        if len(tasks) > 1 and self._n_points <= _LARGEST_SIDE_BY_SIDE and not isinstance(kernel, CalledKernel):
            share = min(budget // min(len(tasks), _CACHE_SHARES), 16 * self._n_points**2)
            self.n_workers = min(resources.n_threads, len(tasks), budget // max(1, share) or 1)
            self._resources = Resources(resources.shrinking, share, resources.n_threads // self.n_workers)

    def work(self, worker: int) -> None:
        course, small, general = make_course(self._plan, self._n_points), None, None
        for task in self._waiting:
            course.assign(task.first.classes, task.second.classes)
            if task.n_variables <= self._largest_small:
                small = small or self._small_solver(course)
                small.turn_to(task.first, task.second)
            while next_problem(course):
                checkpoint()
                if not (small and task.n_variables <= self._largest_small and small.solve()):
                    general = general or self._general_solver()
                    general.solve(self._plan, course.problem)
            self._report_pairs(course.n_finished)
        if general is None:  # which reports its steps as it goes
            self._report_steps(int(self._plan.results[0, N_STEPS]))

    def _small_solver(self, course: Course) -> SmallSolver:
        tabulate = tabulator(self._kernel, self._widest_band, self._resources.n_threads)
        return SmallSolver(self._kernel, tabulate, course, self._n_small_variables, self._shelf)

    def _general_solver(self) -> Solver | PiecewiseSolver:
        if isinstance(self._kernel, CalledKernel):
            return PiecewiseSolver(self._kernel, self._resources, self._report_steps)
        return Solver(self._kernel, self._n_points, self._resources, self._report_steps)


def _ignore(count: int) -> None:
    pass


def _largest_small(kernel: AnyKernel) -> int:
    """The most variables for which a whole table is quicker than the general solver."""
    is_wide = isinstance(kernel, Points) and kernel.link != LINEAR and mean_width(kernel) >= _WIDE_FROM
    return LARGEST_BLOCK if is_wide else LARGEST_BLOCK // 2


def _tasks(starts: list[int], largest_small: int) -> Iterator[_Task]:
    """A task for each pair of bands, or for each of their pairs of classes if some are not small."""
    sizes = [stop - start for start, stop in pairwise(starts)]

    def band(first: int, stop: int) -> Band:
        return Band(range(first, stop), starts[first], starts[stop])

    if len(sizes) == 1:
        yield _Task(band(0, 1), band(0, 1), 2 * sizes[0])
        return
    firsts = [0]
    for label in range(1, len(sizes)):
        if starts[label + 1] - starts[firsts[-1]] > min(_BAND_ROWS, largest_small):
            firsts.append(label)
    bands = [band(first, stop) for first, stop in zip(firsts, [*firsts[1:], len(sizes)], strict=True)]
    largest = {each: sorted(sizes[each.classes.start : each.classes.stop])[-2:] for each in bands}
    for first, second in combinations_with_replacement(bands, 2):
        if first == second:
            if len(first.classes) > 1:
                yield _Task(first, first, sum(largest[first]))
        elif (n_variables := largest[first][-1] + largest[second][-1]) <= largest_small:
            yield _Task(first, second, n_variables)
        else:
            for one, other in product(first.classes, second.classes):
                yield _Task(band(one, one + 1), band(other, other + 1), sizes[one] + sizes[other])
