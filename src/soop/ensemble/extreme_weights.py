"""How much less often ensembles draw rows of extreme weight. `extreme_weight_factors` gives the rule."""

import numpy as np

from soop.engine.cart.bootstrap import extreme_weight_factors
from soop.runtime.arrays import Floats


def discounts(weights: Floats) -> Floats:
    """The factors for members that take sample weights, which make up for the draws that a row loses."""
    return extreme_weight_factors(weights)


def discounts_for_copies(weights: Floats) -> Floats:
    """The factors for members that get copies of the drawn rows and no weights.

    Nothing makes up for the lost draws here. So the factors apply only if the extreme rows are too few to learn from:
    at most the square root of all rows. With half of the draws, each still has far more copies than any other row.
    """
    factors = extreme_weight_factors(weights)
    are_few = np.count_nonzero(factors > 1) ** 2 <= np.count_nonzero(weights)
    return factors if are_few else np.ones(len(weights))
