"""The argmax, the softmax and the check of scores of shape ``(n_classes, n_rows)``."""

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import exp, lane_sum, load, load_until, log, maximum, splat, store, store_until, where

_TILE_ROWS = 1024  # runs of this length let the processor prefetch each class's scores


@jit_entry
def _argmax(scores: FloatTable, highest: Floats, best: Ints) -> None:
    """`highest` is scratch space for one tile."""
    by_class = span(scores)
    for start in range(0, len(best), _TILE_ROWS):
        labels = span(best)[start : min(start + _TILE_ROWS, len(best))]
        class_scores = by_class[0][start:]
        for row in range(len(labels)):
            highest[row], labels[row] = class_scores[row], 0
        for label in range(1, len(by_class)):
            class_scores = by_class[label][start : start + len(labels)]
            for first in range(0, len(labels), LANES):
                values, so_far = load_doubles(class_scores, first), load(highest, first, LANES)
                earlier = load_until(labels, first, len(labels), LANES)
                store_until(labels, first, len(labels), where(values > so_far, label, earlier))
                store(highest, first, maximum(values, so_far))


@jit_entry
def _softmax(scores: FloatTable, as_logarithms: bool, results: FloatTable) -> None:
    by_class, rows = span(scores), span(results)
    for first in range(0, len(rows), LANES):
        highest, total = splat(-np.inf, LANES), splat(0.0, LANES)
        for label in range(len(by_class)):
            highest = maximum(load_doubles(by_class[label], first), highest)
        for label in range(len(by_class)):
            total += exp(load_doubles(by_class[label], first) - highest)
        log_total = log(total)
        for label in range(len(by_class)):
            values = load_doubles(by_class[label], first) - highest
            values = values - log_total if as_logarithms else exp(values) / total
            for lane in range(min(LANES, len(rows) - first)):
                rows[first + lane, label] = values[lane]


@jit_entry
def _is_finite(values: Floats) -> bool:
    zeros = splat(0.0, LANES)
    for first in range(0, len(values), LANES):
        zeros += 0.0 * load_doubles(span(values), first)  # Infinity and NaN give NaN.
    return lane_sum(zeros) == 0.0


def is_finite(scores: FloatTable) -> bool:
    """Return ``np.isfinite(scores).all()`` for a writeable float64 array, in a fraction of the time if it is small."""
    return _is_finite(scores.ravel("K"))


def best_classes(scores: FloatTable) -> Ints:
    """Return ``scores.argmax(axis=0)``."""
    best = np.empty(scores.shape[1], np.int64)
    _argmax(scores, np.empty(_TILE_ROWS), best)
    return best


def probabilities(scores: FloatTable, *, as_logarithms: bool) -> FloatTable:
    """Return the softmax or its logarithm, of shape ``(n_rows, n_classes)``."""
    results = np.empty(scores.shape[::-1])
    _softmax(scores, as_logarithms, results)
    return results
