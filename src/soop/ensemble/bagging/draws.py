"""The rows and columns that each member gets. They follow from its seed, so the rows are not stored."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from soop.engine.exact.sampling import Bootstrap, new_bootstrap
from soop.runtime.arrays import Array, Floats, Ints

_ROWS_KEY, _COLUMNS_KEY = 1, 2


class Draws(NamedTuple):
    """How the members of one call of `fit` draw their rows."""

    seeds: Ints
    n_rows: int
    n_draws: int
    weights: Floats | None
    with_replacement: bool

    def bootstrap(self) -> Bootstrap:
        return new_bootstrap(self.n_rows, self.n_draws, self.weights)

    def sampler(self) -> Callable[[int], Array]:
        """From a member's seed to its rows, with repeats."""
        if self.with_replacement:
            return self.bootstrap().drawn_rows
        chances = None if self.weights is None else self.weights / self.weights.sum()
        return partial(_distinct_rows, self.n_rows, self.n_draws, chances)

    def check(self) -> None:
        n_rows = self.n_rows if self.weights is None else np.count_nonzero(self.weights)
        if not self.with_replacement and self.n_draws > n_rows:
            raise ValueError(
                f"max_samples={self.n_draws} must be <= n_samples={n_rows} to be able to sample without replacement. "
                "Rows of weight 0 do not count."
            )


def _distinct_rows(n_rows: int, n_draws: int, chances: Floats | None, seed: int) -> Array:
    if n_draws == n_rows:
        return np.arange(n_rows)
    return np.random.default_rng([seed, _ROWS_KEY]).choice(n_rows, n_draws, replace=False, p=chances, shuffle=False)


def draw_columns(seeds: Ints, n_columns: int, n_draws: int, *, with_replacement: bool) -> list[Ints]:
    """Sorted, for each seed."""
    if n_draws == n_columns and not with_replacement:
        return [np.arange(n_columns)] * len(seeds)
    generators = (np.random.default_rng([seed, _COLUMNS_KEY]) for seed in seeds.tolist())
    return [np.sort(generator.choice(n_columns, n_draws, replace=with_replacement)) for generator in generators]
