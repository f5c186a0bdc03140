"""Bootstrap sampling of rows, uniform or weighted.

Draw i of a tree depends only on the tree's seed and on i, so a sample can be drawn again and is never stored.
Weighted rows are drawn in constant time by the alias method (Walker, "An efficient method for generating discrete
random variables with general distributions", 1977).
"""

import numpy as np

from soop.runtime.arrays import Floats, Int32s, IntTable
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits, keyed_uniform

# The keys that derive further seeds from a tree's or a node's seed. Its own draws use positive keys.
DRAWS_KEY, SHUFFLE_KEY, LEFT_KEY, RIGHT_KEY = range(-5, -1)

_EXTREME_RATIO = 1000  # a weight over this many times the median is extreme
_MAX_EXTREME_ODDS = 9  # extreme rows may take nine draws for each draw of another row


class Bootstrap(Struct):
    """A weighted draw picks a cell of the alias table at random, and then the cell's own row or its alias."""

    n_rows: int
    n_draws: int  # 0 means no sampling
    rows: Int32s  # (n_cells,): the rows with a positive weight; empty for uniform draws
    aliases: Int32s  # (n_cells,)
    probabilities: Floats  # (n_cells,): of taking the cell's own row
    draw_weights: Floats  # (n_rows,): what one draw of the row weighs; empty if that is always 1

    @inline
    def draw(self, seed: int, index: int) -> int:
        position = keyed_uniform(keyed_bits(seed, DRAWS_KEY), index)
        if not len(self.rows):
            return int(position * self.n_rows)
        position *= len(self.rows)
        cell = int(position)
        return choose(position - cell < self.probabilities[cell], self.rows[cell], self.aliases[cell])

    def drawn_rows(self, seed: int) -> Int32s:
        """The sample of the tree with that seed, with repeats."""
        rows = np.empty(self.n_draws, np.int32)
        _draw_all(self, seed, rows)
        return rows

    def counts(self, seed: int) -> Floats:
        """Each row's weight in the tree with that seed."""
        counts = np.bincount(self.drawn_rows(seed), minlength=self.n_rows).astype(np.float64)
        return counts * self.draw_weights if len(self.draw_weights) else counts


class Subsamples(Struct):
    """The drawn rows of each regression tree. Starting a tree from them takes no pass over all rows."""

    rows: IntTable  # (n_trees, n_draws): ascending, with repeats


def max_draws(n_rows: int) -> int:
    """The most weighted draws that are made.

    `max_samples` can be a fraction of the total weight, which has no bound. More draws than this would cost time and
    memory only to bring the counts still closer to the weights.
    """
    return max(100_000, 16 * n_rows)


def new_bootstrap(n_rows: int, n_draws: int, weights: Floats | None = None) -> Bootstrap:
    """Rows are drawn in proportion to `weights`. Beyond `max_draws`, fewer draws are made and each weighs more."""
    rows, probabilities, draw_weights = np.empty(0, np.int32), np.empty(0), np.empty(0)
    if weights is not None:
        rows, factors = np.flatnonzero(weights).astype(np.int32), extreme_weight_factors(weights)
        odds = (weights / factors)[rows]
        probabilities = odds / odds.sum() * len(rows)
        if n_draws > max_draws(n_rows):
            factors, n_draws = factors * (n_draws / max_draws(n_rows)), max_draws(n_rows)
        if factors.max() > 1:
            draw_weights = factors
    bootstrap = Bootstrap(
        n_rows=n_rows,
        n_draws=n_draws,
        rows=rows,
        aliases=rows.copy(),
        probabilities=probabilities,
        draw_weights=draw_weights,
    )
    if weights is not None:
        _fill_aliases(bootstrap, np.flatnonzero(probabilities < 1), np.flatnonzero(probabilities >= 1))
    return bootstrap


def extreme_weight_factors(weights: Floats) -> Floats:
    """For each row, how many times less often it is drawn than its weight says. Each draw weighs that much more.

    A few rows of extreme weight would take every draw, and no tree would see the others. They get half of the draws
    instead. The factor is 1 for all other rows.
    """
    positive = weights[weights > 0]
    if positive.max() / _EXTREME_RATIO > positive.min():
        is_extreme = weights / _EXTREME_RATIO > np.median(positive)
        odds = weights[is_extreme].sum() / weights[~is_extreme].sum()
        if odds > _MAX_EXTREME_ODDS:
            return np.where(is_extreme, min(odds, 1e250), 1.0)
    return np.ones(len(weights))


@jit_entry
def _fill_aliases(bootstrap: Bootstrap, underfull: Int32s, overfull: Int32s) -> None:
    """Fill each underfull cell from an overfull one, which may become underfull and be filled from the next."""
    probabilities, donor = bootstrap.probabilities, 0
    for index in range(len(underfull)):
        cell = underfull[index]
        while donor < len(overfull) and probabilities[cell] < 1:
            bootstrap.aliases[cell] = bootstrap.rows[overfull[donor]]
            probabilities[overfull[donor]] -= 1 - probabilities[cell]
            cell = overfull[donor]
            donor += probabilities[cell] < 1


@jit_entry
def _draw_all(bootstrap: Bootstrap, seed: int, rows: Int32s) -> None:
    for index in range(len(rows)):
        rows[index] = bootstrap.draw(seed, index)
