"""Bootstrap draws. Draw i of a tree depends only on the tree's seed and on i."""

import numpy as np

from soop.runtime.arrays import Floats, Int32s
from soop.runtime.intrinsics import choose
from soop.runtime.kernel import inline, kernel
from soop.runtime.random import keyed_bits, keyed_uniform
from soop.runtime.struct import Struct

_DRAWS_KEY = -2  # sets a tree's draws apart from the seeds of its nodes


class Bootstrap(Struct):
    """Weighted rows are drawn by Walker's alias method: a cell at random, then its own row or its alias."""

    n_rows: int
    n_draws: int
    rows: Int32s  # these three are by cell, one for each row with a positive weight; empty if all rows are alike
    aliases: Int32s
    shares: Floats

    @inline
    def draw(self, seed: int, index: int) -> int:
        position = keyed_uniform(keyed_bits(seed, _DRAWS_KEY), index)
        if not len(self.rows):
            return int(position * self.n_rows)
        position *= len(self.rows)
        cell = int(position)
        return choose(position - cell < self.shares[cell], self.rows[cell], self.aliases[cell])

    def drawn_rows(self, seed: int) -> Int32s:
        rows = np.empty(self.n_draws, np.int32)
        _draw_all(self, seed, rows)
        return rows

    def counts(self, seed: int) -> Floats:
        return np.bincount(self.drawn_rows(seed), minlength=self.n_rows).astype(np.float64)


def new_bootstrap(n_rows: int, n_draws: int, weights: Floats | None = None) -> Bootstrap:
    """No draws stands for no sampling."""
    rows = np.empty(0, np.int32) if weights is None else np.flatnonzero(weights).astype(np.int32)
    shares = np.empty(0) if weights is None else weights[rows] / weights.sum() * len(rows)
    bootstrap = Bootstrap(n_rows=n_rows, n_draws=n_draws, rows=rows, aliases=rows.copy(), shares=shares)
    if weights is not None:
        _pair_cells(bootstrap, np.flatnonzero(shares < 1), np.flatnonzero(shares >= 1))
    return bootstrap


@kernel
def _pair_cells(bootstrap: Bootstrap, light: Int32s, heavy: Int32s) -> None:
    """Top up each light cell from a heavy one, which may turn light and be topped up by the next."""
    shares, donor = bootstrap.shares, 0
    for index in range(len(light)):
        cell = light[index]
        while donor < len(heavy) and shares[cell] < 1:
            bootstrap.aliases[cell] = bootstrap.rows[heavy[donor]]
            shares[heavy[donor]] -= 1 - shares[cell]
            cell = heavy[donor]
            donor += shares[cell] < 1


@kernel
def _draw_all(bootstrap: Bootstrap, seed: int, rows: Int32s) -> None:
    for index in range(len(rows)):
        rows[index] = bootstrap.draw(seed, index)
