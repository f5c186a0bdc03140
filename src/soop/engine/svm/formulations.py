"""The four formulations, each as a reduction to the one dual in `problem`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soop.engine.svm.problem import Dual
from soop.engine.svm.stopping import Solution
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints

Solve = Callable[[Dual], Solution]

_SIDES = np.array([[True], [False]])


class Formulation(NamedTuple):
    """With `nu`, `epsilon` is found rather than given, and so is a classifier's `C`."""

    C: float = 1.0
    nu: float | None = None
    epsilon: float = 0.0


def classify(solve: Solve, form: Formulation, rows: Ints, is_positive: Bools, weights: Floats) -> Solution:
    """Each point has one variable, on the side of its class. A point of weight zero only receives an output."""
    caps = np.where(is_positive == _SIDES, _caps(form, weights), 0.0)
    if form.nu is None:
        return solve(Dual(rows, np.where(is_positive, 1.0, -1.0), caps, np.zeros(caps.shape)))
    caps /= caps.max()  # only their ratios matter, and the tolerance assumes caps near 1
    start = _filled(caps, min(form.nu * caps.sum() / 2, *caps.sum(axis=1)))
    return solve(Dual(rows, np.zeros(len(rows)), caps, start, n_groups=2, per_margin=True))


def regress(solve: Solve, form: Formulation, rows: Ints, targets: Floats, weights: Floats) -> Solution:
    """Each point has both variables: for lying above the tube, and below."""
    caps = np.tile(_caps(form, weights), (2, 1))
    offset = np.partition(targets, len(targets) // 2)[len(targets) // 2]  # left in, it would cost the gradient digits
    if form.nu is None:
        dual = Dual(rows, targets - offset, caps, np.zeros(caps.shape), form.epsilon)
    else:
        dual = Dual(rows, targets - offset, caps, _filled(caps, form.nu * caps[0].sum() / 2), n_groups=2)
    solution = solve(dual)
    return solution._replace(intercept=solution.intercept + offset)


def _caps(form: Formulation, weights: Floats) -> Floats:
    return weights * form.C if np.inf > form.C else np.where(weights > 0, np.inf, 0.0)


def _filled(caps: FloatTable, total: float) -> FloatTable:
    """Values whose sizes add up to `total` on each side: the first ones at their caps."""
    remaining = total - (np.cumsum(caps, axis=1) - caps)
    sizes = np.where(remaining < 1e-13 * total, 0.0, np.where(remaining > caps - 1e-13 * total, caps, remaining))
    return sizes * [[1.0], [-1.0]]
