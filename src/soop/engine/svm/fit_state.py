"""The parameters of a fit, and the arrays that all its threads share."""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct

C_SVC, NU_SVC, EPSILON_SVR, NU_SVR, ONE_CLASS = range(5)
INTERCEPT, N_STEPS, FAILED, PROB_A, PROB_B = range(5)  # The columns of `FitState.results`.


class SvmParams(Struct):
    svm_type: int
    C: float = 1.0
    nu: float = 0.0
    epsilon: float = 0.0
    tol: float  # A fit with a larger KKT violation has failed.
    target_tol: float  # The violation that the solver aims for. It is at most `tol`.
    max_iter: int

    @inline
    def step_limit(self, n_points: int) -> int:
        """The default is far more than any problem needs that can be solved at all."""
        return 10**7 + 1000 * n_points if self.max_iter < 0 else self.max_iter


class SolverOptions(NamedTuple):
    """The settings that change the time and memory of a fit, but not its optimum."""

    shrinking: bool
    cache_bytes: int
    verbose: bool
    n_threads: int = 1


class FitState(Struct):
    """A regression or a one-class SVM counts as one class that is paired with itself."""

    params: SvmParams
    rows: Ints  # The rows that have weight, sorted by class. The arrays below follow this order.
    class_starts: Ints  # (n_classes + 1,)
    weights: Floats
    targets: Floats = np.empty(0)  # Of a regression.
    platt_weights: Floats = np.empty(0)  # They leave out the class weights, which would skew the probabilities.
    seed: int = 0
    dual_coef: FloatTable  # As in `KernelMachine`.
    remainders: FloatTable
    has_remainders: bool = False
    results: FloatTable  # (n_pairs, 5)

    @inline
    def n_classes(self) -> int:
        return len(self.class_starts) - 1

    @inline
    def class_size(self, label: int) -> int:
        return self.class_starts[label + 1] - self.class_starts[label]
