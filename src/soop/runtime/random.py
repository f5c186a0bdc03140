"""Random numbers for kernels: SplitMix64, whose n-th number is a pure function of the seed and n.

A draw keyed by a row's or a tree's number is therefore the same on any thread and in any order.
"""

import numpy as np

from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)


@inline
def keyed_bits(seed: int, key: int) -> int:
    """63 random bits that depend on `seed` and `key` alone. They serve as a seed in turn."""
    bits = np.uint64(seed) * _FIRST_FACTOR + (np.uint64(key) + np.uint64(1)) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_FACTOR
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_FACTOR
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline
def keyed_uniform(seed: int, key: int) -> float:
    """A float in [0, 1)."""
    return (keyed_bits(seed, key) >> 10) * 2.0**-53


@inline
def keyed_below(seed: int, key: int, limit: int) -> int:
    """An integer in [0, limit), for a limit below 2**53."""
    return int(keyed_uniform(seed, key) * limit)


class Stream(Struct):
    """Draws in sequence."""

    seed: int
    n_drawn: int = 0

    @inline
    def uniform(self) -> float:
        self.n_drawn += 1
        return keyed_uniform(self.seed, self.n_drawn)

    @inline
    def below(self, limit: int) -> int:
        self.n_drawn += 1
        return keyed_below(self.seed, self.n_drawn, limit)
