"""What is to be fitted, and where the results go. All threads of a fit share one plan."""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct

INTERCEPT, N_STEPS, FAILED, SLOPE, SHIFT = range(5)


class Plan(Struct):
    """A regression counts as one class, paired with itself."""

    C: float
    nu: float  # unless it is 0, `epsilon` is found rather than given, and so is a classifier's `C`
    epsilon: float
    tolerance: float
    aim: float  # the gap to try for, at most `tolerance`
    most_steps: int  # or -1
    rows: Ints  # those that have weight, sorted by class; the arrays below follow this order
    starts: Ints  # where each class begins, and where the last ends
    weights: Floats
    targets: Floats = np.empty(0)  # of a regression
    calibration_weights: Floats = np.empty(0)  # without class weights, which would skew the probabilities
    seed: int = 0
    coefficients: FloatTable  # as in a `KernelMachine`
    remainders: FloatTable
    has_remainders: bool = False
    results: FloatTable  # for each pair, its INTERCEPT, N_STEPS and so on

    @inline
    def n_classes(self) -> int:
        return len(self.starts) - 1

    @inline
    def step_limit(self, n_points: int) -> int:
        """By default far more than any problem needs that can be solved at all."""
        return 10**7 + 1000 * n_points if self.most_steps < 0 else self.most_steps


class Resources(NamedTuple):
    """How a solver may go about it. None of these changes the optimum."""

    shrinking: bool
    cache_bytes: int
    n_threads: int
