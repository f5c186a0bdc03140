"""Times every case, and lists the ratios from the worst up."""

import argparse
import os
import re
import statistics
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks import report
from benchmarks.corners.cases import Case, cases

Clock = Callable[[], float]

_SHORTEST_TIMING = 0.01  # seconds; a quicker call is repeated
_LONG = 0.15  # seconds; a slower call runs once, or if it is the peer's, once more on every core
_MOST_PREDICTED = 200_000
_WORST_SHOWN = 10


class Result(NamedTuple):
    ratio: float
    case: Case
    operation: str
    ours: float
    theirs: float
    scores: str

    def row(self) -> str:
        times = (report.amount("fit", seconds) for seconds in (self.ours, self.theirs))
        return report.row(str(self.case), self.operation, *times, f"{self.ratio:.2f}x", self.scores)


def _time(call: Callable[[], Any], clock: Clock) -> float:
    n_calls, start = 0, clock()
    while (elapsed := clock() - start) < _SHORTEST_TIMING:
        call()
        n_calls += 1
    return elapsed / n_calls


def _race(calls: list[Callable[[], Any]], clock: Clock) -> list[float]:
    """The first call is soop's. If it is long it is repeated only where the race is close, or it was compiling."""
    seconds = [[_time(call, clock)] for call in calls]
    for _ in range(2):
        for call, times in zip(calls, seconds, strict=True):
            if times[0] < _LONG or (call is calls[0] and times[0] > 0.5 * seconds[1][0]):
                times.append(_time(call, clock))
    return [statistics.median(times) for times in seconds]


def run(case: Case, clock: Clock, *, one_thread: bool) -> list[Result]:
    X, y, weights = case.table()
    keywords = {} if weights is None else {"sample_weight": weights}
    models = [case.model("soop"), case.model("sklearn")]
    ours, theirs = _race([partial(model.fit, X, y, **keywords) for model in models], clock)
    if theirs > _LONG and not one_thread and repr(threaded := case.model("sklearn", n_jobs=-1)) != repr(models[1]):
        theirs = min(theirs, _time(partial(threaded.fit, X, y, **keywords), clock))
        models.append(threaded)
    rows = X[:_MOST_PREDICTED]
    scores = ", ".join(f"{model.score(X[:2000], y[:2000]):.3f}" for model in models[:2] if hasattr(model, "score"))
    results = [Result(theirs / ours, case, "fit", ours, theirs, scores)]
    for operation, asked in (("predict", rows), ("one row", X[:1])):
        ours, *others = _race([partial(model.predict, asked) for model in models], clock)
        results.append(Result(min(others) / ours, case, operation, ours, min(others), scores))
    return results


def summary(results: list[Result], n_shown: int) -> str:
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        ratios[result.case.kind][result.operation].append(result.ratio)
    n_slower = sum(result.ratio < 1 for result in results)
    lines = [f"soop is the slower in {n_slower} of {len(results):,} timings. Each cell is the mean and the lowest.", ""]
    lines += report.heading("Input", "Estimators", "Fit", "Predict", "One row")
    for kind, by_operation in ratios.items():
        cells = (f"{statistics.geometric_mean(each):.1f}x, {min(each):.1f}x" for each in by_operation.values())
        lines.append(report.row(kind, str(len(by_operation["fit"])), *cells))
    lines += ["", *report.heading("Lowest ratios", "Call", "soop", "scikit-learn", "Ratio", "Training scores")]
    lines += [result.row() for result in sorted(results, key=lambda result: result.ratio)[:n_shown]]
    return "\n".join([*lines, ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corners", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="only cases that match, such as '^SVC.*150 rows'")
    parser.add_argument("--one-thread", action="store_true", help="one thread each, timed by its use of the processor")
    parser.add_argument("--show", type=int, default=_WORST_SHOWN, metavar="N", help="how many of the lowest to list")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/performance.md")
    options = parser.parse_args()
    if options.write and (options.only or options.one_thread):
        parser.error("--write needs a whole run on every core")
    warnings.simplefilter("ignore")
    if options.one_thread:
        os.environ["SOOP_NUM_THREADS"] = "1"
        threadpool_limits(1)
    clock, results = time.process_time if options.one_thread else time.perf_counter, []
    for case in cases():
        if re.search(options.only, str(case)):
            results += run(case, clock, one_thread=options.one_thread)
            print(case, *(f"{result.ratio:.2f}x" for result in results[-3:]), results[-1].scores, file=sys.stderr)
    print(text := summary(results, options.show))
    if options.write:
        report.write("corners", text)


if __name__ == "__main__":
    main()
