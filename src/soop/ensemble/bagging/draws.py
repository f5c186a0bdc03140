"""The rows and columns that each bagged member gets. Both follow from its seed, so the rows need not be stored."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from soop.engine.cart.bootstrap import Bootstrap, new_bootstrap
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Floats, Ints, read_only
from soop.runtime.warning import warn_caller

_ROWS_KEY, _COLUMNS_KEY = 1, 2


class RowDraws(NamedTuple):
    """How the members of one call of `fit` draw their rows."""

    seeds: Ints
    n_rows: int
    n_draws: int
    weights: Floats | None
    with_replacement: bool
    as_weights: bool  # members get every row, weighted by its draws, rather than copies of the drawn rows

    def bootstrap(self) -> Bootstrap:
        return new_bootstrap(self.n_rows, self.n_draws, self.weights)

    def _uses_bootstrap(self) -> bool:
        """A `Bootstrap` draws extreme weights less often and weighs those draws more, which copies cannot express."""
        return self.with_replacement and (self.as_weights or self.weights is None)

    def sampler(self) -> Callable[[int], Array]:
        """Return a function from a member's seed to its rows, with repeats."""
        if self._uses_bootstrap():
            return self.bootstrap().drawn_rows
        return partial(self._choose, None if self.weights is None else self.weights / self.weights.sum())

    def weight_sampler(self) -> Callable[[int], Floats]:
        """Return a function from a member's seed to its weight for every row."""
        if self._uses_bootstrap():
            return self.bootstrap().counts
        rows_of = self.sampler()
        return lambda seed: np.bincount(rows_of(seed), minlength=self.n_rows).astype(np.float64)

    def _choose(self, probabilities: Floats | None, seed: int) -> Array:
        if self.n_draws == self.n_rows and not self.with_replacement:
            return np.arange(self.n_rows)
        generator = np.random.default_rng([seed, _ROWS_KEY])
        return generator.choice(self.n_rows, self.n_draws, replace=self.with_replacement, p=probabilities)

    def check(self) -> None:
        n_rows = self.n_rows if self.weights is None else np.count_nonzero(self.weights)
        if not self.with_replacement and self.n_draws > n_rows:
            raise ValueError(
                f"max_samples={self.n_draws} must be <= n_samples={n_rows} to be able to sample without replacement. "
                "Rows of weight 0 do not count."
            )


class ColumnDraws(NamedTuple):
    n_columns: int
    n_draws: int
    with_replacement: bool

    def takes_all(self) -> bool:
        return self.n_draws == self.n_columns and not self.with_replacement

    def of(self, seeds: Ints) -> list[Ints]:
        """Return the sorted columns for each seed."""
        if self.takes_all():
            return [read_only(np.arange(self.n_columns))] * len(seeds)
        generators = (np.random.default_rng([seed, _COLUMNS_KEY]) for seed in seeds.tolist())
        return [np.sort(each.choice(self.n_columns, self.n_draws, self.with_replacement)) for each in generators]


def column_draws(max_features: float, n_columns: int, with_replacement: bool) -> ColumnDraws:
    n_draws = int(max_features) if isinstance(max_features, Integral) else max(1, int(max_features * n_columns))
    if n_draws > n_columns:
        raise ValueError(f"max_features must be <= n_features, but {n_draws} > {n_columns}.")
    return ColumnDraws(n_columns, n_draws, with_replacement)


def draw_weights(ensemble: Any, sample_weight: Any, n_rows: int) -> Floats | None:
    """Return a checked copy of the weights by which the ensemble's members draw their rows."""
    weights = row_weights(sample_weight, n_rows)
    if weights is not None and not ensemble.bootstrap:
        warn_caller(
            f"When fitting {type(ensemble).__name__} with sample_weight it is recommended to use bootstrap=True: "
            "without replacement, no row counts more than once whatever its weight."
        )
    return None if weights is None else weights.copy()
