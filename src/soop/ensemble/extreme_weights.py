"""Rows of huge weight, for members that get copies of the drawn rows and no weights."""

import numpy as np

from soop.engine.cart.bootstrap import new_bootstrap
from soop.runtime.arrays import Floats


def discounts(weights: Floats) -> Floats:
    """By row, how many times less often than its weight says a forest draws it, and how much a draw then weighs."""
    factors = new_bootstrap(len(weights), 0, weights).draw_weights
    return factors if len(factors) else np.ones(len(weights))


def discounts_for_copies(weights: Floats) -> Floats:
    """Nothing makes up for these, so they apply only to giants too few to learn from: the root of the rows at most.

    With half of the draws, each of those still has many times the copies of any other row.
    """
    factors = discounts(weights)
    are_few = np.count_nonzero(factors > 1) ** 2 <= np.count_nonzero(weights)
    return factors if are_few else np.ones(len(weights))
