"""The size and the weights of a member's bootstrap sample, and the out-of-bag score."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from soop.engine.cart.bootstrap import extreme_weight_factors
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.warning import warn_caller


def count_draws(max_samples: Any, n_rows: int, weights: Floats | None) -> int:
    """The size of each member's sample. A float `max_samples` is a fraction of the total weight."""
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    total = n_rows if weights is None else weights.sum()
    n_draws = max(1, int(min(max_samples * total, 2**53)))
    if n_draws < max(10, n_rows ** (1 / 3)):
        measure = "the number of samples" if weights is None else "the total sum of sample weights"
        warn_caller(
            f"Using the fractional value max_samples={max_samples} when {measure} is {total} results in a low number "
            f"({n_draws}) of bootstrap samples. We recommend passing `max_samples` as an integer instead."
        )
    return n_draws


def forget_out_of_bag(ensemble: Any) -> None:
    for name in ("oob_score_", "oob_decision_function_", "oob_prediction_"):
        vars(ensemble).pop(name, None)


def out_of_bag_score(metric: Callable[[Array, Array], float], y: Array, predicted: Array, means: FloatTable) -> float:
    """`y` and `predicted` have a column per output. `means` is NaN for the rows that every member drew."""
    is_scored = ~np.isnan(means[:, 0])
    if not is_scored.all():
        warn_caller(
            "Some inputs do not have OOB scores. This probably means too few estimators were used to compute any "
            f"reliable oob estimates. Every member drew {np.count_nonzero(~is_scored)} of the rows, which are NaN "
            "and left out of oob_score_."
        )
    outputs = 0 if y.shape[1] == 1 else slice(None)
    return metric(y[is_scored, outputs], predicted[is_scored, outputs]) if is_scored.any() else np.nan


def factors_for_copies(weights: Floats) -> Floats:
    """`extreme_weight_factors` for members that get copies of the drawn rows and no weights.

    Nothing makes up for the lost draws here. So the factors apply only if the extreme rows are too few to learn from:
    at most the square root of all rows. With half of the draws, each still has far more copies than any other row.
    """
    factors = extreme_weight_factors(weights)
    are_few = np.count_nonzero(factors > 1) ** 2 <= np.count_nonzero(weights)
    return factors if are_few else np.ones(len(weights))
