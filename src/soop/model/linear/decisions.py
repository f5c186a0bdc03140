"""From a table of scores, one line per class, to classes and probabilities."""

import numpy as np

from soop.model.linear.products import LANES, load_doubles
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.elementary import exp, log
from soop.runtime.kernel import kernel
from soop.runtime.masked import store_until
from soop.runtime.span import span
from soop.runtime.vector import maximum, splat, where


@kernel
def _find_best(scores: FloatTable, best: Ints) -> None:
    lines = span(scores)
    for first in range(0, len(best), LANES):
        highest, labels = load_doubles(lines[0], first), splat(np.int64(0), LANES)
        for label in range(1, len(lines)):
            values = load_doubles(lines[label], first)
            labels = where(values > highest, label, labels)
            highest = maximum(values, highest)
        store_until(best, first, len(best), labels)


@kernel
def _normalize(scores: FloatTable, as_logarithms: bool, results: FloatTable) -> None:
    lines, rows = span(scores), span(results)
    for first in range(0, len(rows), LANES):
        highest, total = splat(-np.inf, LANES), splat(0.0, LANES)
        for label in range(len(lines)):
            highest = maximum(load_doubles(lines[label], first), highest)
        for label in range(len(lines)):
            total += exp(load_doubles(lines[label], first) - highest)
        log_total = log(total)
        for label in range(len(lines)):
            values = load_doubles(lines[label], first) - highest
            values = values - log_total if as_logarithms else exp(values) / total
            for lane in range(min(LANES, len(rows) - first)):
                rows[first + lane, label] = values[lane]


def best_classes(scores: FloatTable) -> Ints:
    """The first highest line of each row."""
    best = np.empty(scores.shape[1], np.int64)
    _find_best(scores, best)
    return best


def probabilities(scores: FloatTable, *, as_logarithms: bool) -> FloatTable:
    """The softmax, with a row per row."""
    results = np.empty(scores.shape[::-1])
    _normalize(scores, as_logarithms, results)
    return results
