"""How many rows a member draws, and the score of the rows that it left out."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from soop.estimator.warning import warn_caller
from soop.runtime.arrays import Array, Floats, FloatTable


def count_draws(max_samples: Any, n_rows: int, weights: Floats | None) -> int:
    """A float is a share of the total weight."""
    if max_samples is None or isinstance(max_samples, Integral):
        return int(max_samples or n_rows)
    total = n_rows if weights is None else weights.sum()
    n_draws = max(1, int(max_samples * total))
    if n_draws < max(10, n_rows ** (1 / 3)):
        warn_caller(
            f"max_samples={max_samples} of a total weight of {total:g} results in a low number ({n_draws}) "
            "of bootstrap samples. Pass an integer to set their number."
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
            f"Some inputs do not have OOB scores: every member drew {np.count_nonzero(~is_scored)} of the rows. "
            "They are NaN and left out of oob_score_. A larger n_estimators would cover them."
        )
    outputs = 0 if y.shape[1] == 1 else slice(None)
    return metric(y[is_scored, outputs], predicted[is_scored, outputs]) if is_scored.any() else np.nan
