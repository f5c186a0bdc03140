"""Loss objects as the `loss` parameter: soop's own, or those of scikit-learn's private module `sklearn._loss`."""

from collections.abc import Callable
from typing import Any

from soop.engine.losses.base import Loss
from soop.engine.losses.classification import Binomial, Exponential, Multinomial
from soop.engine.losses.regression import AbsoluteError, Gamma, Huber, Pinball, Poisson, SquaredError, Tweedie
from soop.estimator.parameters import Rule

# They are recognised by name, so that nothing private is imported.
_SKLEARN_LOSSES: dict[str, Callable[[Any], Loss]] = {
    "HalfSquaredError": lambda _: SquaredError(),
    "AbsoluteError": lambda _: AbsoluteError(),
    "PinballLoss": lambda loss: Pinball(quantile=loss.closs.quantile),
    "HuberLoss": lambda loss: Huber(delta=loss.closs.delta),
    "HalfPoissonLoss": lambda _: Poisson(),
    "HalfGammaLoss": lambda _: Gamma(),
    "HalfTweedieLoss": lambda loss: Tweedie(power=loss.closs.power),
    "HalfBinomialLoss": lambda _: Binomial(),
    "HalfMultinomialLoss": lambda loss: Multinomial(n_classes=loss.n_classes),
    "ExponentialLoss": lambda _: Exponential(),
}


def from_sklearn(loss: Any) -> Any:
    """soop's equivalent of one of scikit-learn's losses. Any other value is returned as it is."""
    kind = type(loss)
    is_known = kind.__module__.startswith("sklearn.") and kind.__name__ in _SKLEARN_LOSSES
    return _SKLEARN_LOSSES[kind.__name__](loss) if is_known else loss


LOSS_OBJECT = Rule(lambda value: isinstance(from_sklearn(value), Loss), "an instance of soop.losses.Loss")
