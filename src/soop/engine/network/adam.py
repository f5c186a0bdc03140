"""AdamW, with an exponential moving average of the weights, which predicts better than the weights themselves.

See Loshchilov and Hutter, "Decoupled weight decay regularization", ICLR 2019.
"""

import numpy as np

from soop.model.network import LANES
from soop.runtime.arrays import Array, Float32Table, aligned
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.simd import load, multiply_add, square_root, store

BETA_1, BETA_2 = 0.9, 0.95
_TINY = 1e-12  # added to each derivative, so that the moments of an unused weight never become denormal or 0
_EPSILON = 1e-8


class Parameter:
    """An array of weights with its gradient and its average. `step` changes the weights in place."""

    def __init__(self, initial: Array, rate: float, decay: float) -> None:
        self._rate, self._decay = rate, decay
        self._state = aligned((5, -(-initial.size // LANES) * LANES), np.float32, np.zeros)
        self.values, self.gradient, self.average = (
            row[: initial.size].reshape(initial.shape) for row in self._state[:3]
        )
        self.values[:] = self.average[:] = initial

    def step(self, number: int, schedule: float, averaging: float) -> None:
        """Take step `number`, counted from 1, at `schedule` times the rate. The average moves by `averaging`."""
        unbiased = (1 - BETA_2**number) ** 0.5 / (1 - BETA_1**number)
        _step(self._state, schedule * self._rate * unbiased, 1 - schedule * self._decay, averaging)


@jit_entry
def _step(state: Float32Table, rate: float, shrinkage: float, averaging: float) -> None:
    values, gradients, averages, means, squares = state[0], state[1], state[2], state[3], state[4]
    for start in range(0, len(values), LANES):
        gradient = load(gradients, start, LANES) + _TINY
        mean = multiply_add(load(means, start, LANES), BETA_1, gradient * (1 - BETA_1))
        square = multiply_add(load(squares, start, LANES), BETA_2, gradient * gradient * (1 - BETA_2))
        value = load(values, start, LANES) * shrinkage - mean * rate / (square_root(square) + _EPSILON)
        average = load(averages, start, LANES)
        store(means, start, mean)
        store(squares, start, square)
        store(values, start, value)
        store(averages, start, multiply_add(value - average, averaging, average))
