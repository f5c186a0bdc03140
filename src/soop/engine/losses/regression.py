"""Losses for a numeric target. Terms that do not depend on the score are left out."""

import numpy as np

from soop.engine.losses.base import Loss
from soop.runtime.arrays import Array, Floats
from soop.runtime.jit.decorators import inline
from soop.runtime.simd import Vector, exp, maximum, minimum, where


@inline
def _ones_like(values: Vector) -> Vector:
    return where(values == values, 1.0, values)


class SquaredError(Loss):
    """Half the squared error, which makes a model predict the mean.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import SquaredError
    >>> model = HistGradientBoostingRegressor(loss=SquaredError(), min_samples_leaf=3)
    >>> model.fit([[0]] * 3 + [[1]] * 3, [1, 2, 6, 10, 20, 60]).predict([[0], [1]]).round(1)
    array([ 3., 30.])
    """

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        errors = scores - targets
        return 0.5 * errors * errors, errors, _ones_like(errors)


class Pinball(Loss):
    """The pinball loss, which makes a model predict a quantile. It reports a Hessian of 1 in place of 0.

    Parameters
    ----------
    quantile : float
        The quantile, above 0 and below 1.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import Pinball
    >>> model = HistGradientBoostingRegressor(loss=Pinball(quantile=0.5), min_samples_leaf=3)
    >>> model.fit([[0]] * 3 + [[1]] * 3, [1, 2, 6, 10, 20, 60]).predict([[0], [1]]).round(1)
    array([ 2., 20.])
    """

    quantile: float

    @property
    def leaf_quantile(self) -> float:
        return self.quantile

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ones = _ones_like(scores)
        gradients = where(scores > targets, ones, 0.0) - self.quantile
        return gradients * (scores - targets), gradients, ones


class AbsoluteError(Loss):
    """The absolute error, which makes a model predict the median. It reports a Hessian of 1 in place of 0.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import AbsoluteError
    >>> model = HistGradientBoostingRegressor(loss=AbsoluteError(), min_samples_leaf=3)
    >>> model.fit([[0]] * 3 + [[1]] * 3, [1, 2, 6, 10, 20, 60]).predict([[0], [1]]).round(1)
    array([ 2., 20.])
    """

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ones = _ones_like(scores)
        return abs(scores - targets), where(scores > targets, ones, -1.0), ones


class Huber(Loss):
    """The Huber loss, which is quadratic for small errors and linear for large ones. It reports a Hessian of 1.

    Parameters
    ----------
    delta : float
        The positive size of error at which the loss becomes linear. In the histogram booster it shapes the splits,
        and each leaf takes the median of its residuals.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import Huber
    >>> model = HistGradientBoostingRegressor(loss=Huber(delta=1.0), min_samples_leaf=3)
    >>> model.fit([[0]] * 3 + [[1]] * 3, [1, 2, 6, 10, 20, 60]).predict([[0], [1]]).round(1)
    array([ 2., 20.])
    """

    delta: float

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        errors = scores - targets
        gradients = minimum(maximum(errors, -self.delta), self.delta)
        return gradients * (errors - 0.5 * gradients), gradients, _ones_like(errors)


class _LogLinked(Loss):
    has_exponential_tails = True

    def link(self, means: Array) -> Array:
        return np.log(np.maximum(means, np.finfo(np.float64).tiny))

    def inverse_link(self, scores: Array) -> Array:
        return np.exp(scores)


class Poisson(_LogLinked):
    """Half the Poisson deviance with a log link, for counts and other targets of 0 or more.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import Poisson
    >>> model = HistGradientBoostingRegressor(loss=Poisson(), min_samples_leaf=3)
    >>> model.fit([[0]] * 3 + [[1]] * 3, [1, 2, 6, 10, 20, 60]).predict([[0], [1]]).round(1)
    array([ 3., 30.])
    """

    def check_targets(self, targets: Floats) -> None:
        if targets.min() < 0 or not targets.any():
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        means = exp(scores)
        return means - targets * scores, means - targets, means


class Gamma(_LogLinked):
    """Half the gamma deviance with a log link, for positive targets whose spread grows with their size.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import Gamma
    >>> model = HistGradientBoostingRegressor(loss=Gamma(), min_samples_leaf=3)
    >>> model.fit([[0]] * 3 + [[1]] * 3, [1, 2, 6, 10, 20, 60]).predict([[0], [1]]).round(1)
    array([ 3., 30.])
    """

    def check_targets(self, targets: Floats) -> None:
        if targets.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ratios = targets * exp(-scores)
        return scores + ratios, 1.0 - ratios, ratios


class Tweedie(_LogLinked):
    """Half the Tweedie deviance with a log link, for targets whose variance grows as ``mean ** power``.

    With ``mu = exp(score)`` and ``p = power``, the loss is::

        mu ** (2 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p)

    Parameters
    ----------
    power : float, default=1.5
        A power between 1 and 2 suits targets that are often exactly 0 and otherwise positive, such as insurance claims.
        A power of 1 gives the Poisson loss and 2 the gamma loss. Targets must be 0 or more for a power above 0, and
        positive from 2 on.

    Notes
    -----
    It has the gradient and the Hessian of scikit-learn's private ``HalfTweedieLoss``, which the boosters also accept.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import Tweedie
    >>> model = HistGradientBoostingRegressor(loss=Tweedie(power=1.3), min_samples_leaf=1)
    >>> model.fit([[0], [0], [1], [1]], [0, 2, 0, 10]).predict([[0], [1]]).round(1)
    array([1., 5.])
    """

    power: float = 1.5

    def check_targets(self, targets: Floats) -> None:
        if self.power >= 2 and targets.min() <= 0:
            raise ValueError(f"The Tweedie loss with power={self.power} requires strictly positive y.")
        if (self.power > 0 and targets.min() < 0) or targets.max() <= 0:
            raise ValueError(f"The Tweedie loss with power={self.power} requires non-negative y and sum(y) > 0.")

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        upper, lower = 2.0 - self.power, 1.0 - self.power
        first, second = exp(upper * scores), targets * exp(lower * scores)
        # Where an exponent is 0, the limit of its term is linear in the score.
        values = (first / upper if upper else scores) - (second / lower if lower else targets * scores)
        return values, first - second, upper * first - lower * second
