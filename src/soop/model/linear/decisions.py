"""From a table of scores, one line per class, to classes and probabilities."""

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.elementary import exp, log
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.masked import load_until, store_until
from soop.runtime.simd import load, maximum, splat, store, where

_TILE_ROWS = 1024  # long enough runs along each line for the processor to fetch ahead


@jit_entry
def _find_best(scores: FloatTable, highest: Floats, best: Ints) -> None:
    """`highest` is room for one tile."""
    lines = span(scores)
    for start in range(0, len(best), _TILE_ROWS):
        labels = span(best)[start : min(start + _TILE_ROWS, len(best))]
        line = lines[0][start:]
        for row in range(len(labels)):
            highest[row], labels[row] = line[row], 0
        for label in range(1, len(lines)):
            line = lines[label][start : start + len(labels)]
            for first in range(0, len(labels), LANES):
                values, so_far = load_doubles(line, first), load(highest, first, LANES)
                earlier = load_until(labels, first, len(labels), LANES)
                store_until(labels, first, len(labels), where(values > so_far, label, earlier))
                store(highest, first, maximum(values, so_far))


@jit_entry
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
    _find_best(scores, np.zeros(_TILE_ROWS), best)
    return best


def probabilities(scores: FloatTable, *, as_logarithms: bool) -> FloatTable:
    """The softmax, with a row per row."""
    results = np.empty(scores.shape[::-1])
    _normalize(scores, as_logarithms, results)
    return results
