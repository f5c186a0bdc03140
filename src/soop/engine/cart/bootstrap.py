"""Bootstrap draws. Draw i of a tree depends only on the tree's seed and on i."""

import numpy as np

from soop.runtime.arrays import Floats, Int32s
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits, keyed_uniform

# What a tree's or a node's seed is keyed by to give other seeds. Its own draws have positive keys.
DRAWS_KEY, SHUFFLE_KEY, LEFT_KEY, RIGHT_KEY = range(-5, -1)

_GIANT = 1000  # times the median weight
_CROWDING_OUT = 9  # times the weight of all other rows


class Bootstrap(Struct):
    """Weighted rows are drawn by Walker's alias method: a cell at random, then its own row or its alias."""

    n_rows: int
    n_draws: int
    rows: Int32s  # these three are by cell, one for each row with a positive weight; empty if all rows are alike
    aliases: Int32s
    shares: Floats
    draw_weights: Floats  # by row, what each draw of it weighs; empty if always 1

    @inline
    def draw(self, seed: int, index: int) -> int:
        position = keyed_uniform(keyed_bits(seed, DRAWS_KEY), index)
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
        """The rows' weights in the tree with that seed."""
        counts = np.bincount(self.drawn_rows(seed), minlength=self.n_rows).astype(np.float64)
        return counts * self.draw_weights if len(self.draw_weights) else counts


def new_bootstrap(n_rows: int, n_draws: int, weights: Floats | None = None) -> Bootstrap:
    """Weights are the odds of being drawn. No draws stands for no sampling."""
    if weights is None:
        rows, shares, draw_weights = np.empty(0, np.int32), np.empty(0), np.empty(0)
    else:
        rows, draw_weights = np.flatnonzero(weights).astype(np.int32), _tame_giants(weights)
        odds = (weights / draw_weights if len(draw_weights) else weights)[rows]
        shares = odds / odds.sum() * len(rows)
    bootstrap = Bootstrap(
        n_rows=n_rows, n_draws=n_draws, rows=rows, aliases=rows.copy(), shares=shares, draw_weights=draw_weights
    )
    if weights is not None:
        _pair_cells(bootstrap, np.flatnonzero(shares < 1), np.flatnonzero(shares >= 1))
    return bootstrap


def _tame_giants(weights: Floats) -> Floats:
    """A few huge rows would take every draw. They get half of the draws instead, and weigh that much more."""
    positive = weights[weights > 0]
    if positive.max() / _GIANT > positive.min():
        is_giant = weights / _GIANT > np.median(positive)
        excess = weights[is_giant].sum() / weights[~is_giant].sum()
        if excess > _CROWDING_OUT:
            return np.where(is_giant, min(excess, 1e250), 1.0)
    return np.empty(0)


@jit_entry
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


@jit_entry
def _draw_all(bootstrap: Bootstrap, seed: int, rows: Int32s) -> None:
    for index in range(len(rows)):
        rows[index] = bootstrap.draw(seed, index)
