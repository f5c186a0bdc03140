"""Losses for the boosters' ``loss`` parameter, and all that is needed to write one.

A loss's ``terms`` method is compiled, and works on short vectors of rows. Vectors have the arithmetic operators other
than ``**``, the comparisons and ``abs``. The functions here supply the rest.
"""

from soop.engine.losses.base import Loss
from soop.engine.losses.regression import AbsoluteError, Gamma, Huber, Pinball, Poisson, SquaredError, Tweedie
from soop.runtime.elementary import exp, log
from soop.runtime.jit.decorators import inline
from soop.runtime.simd import maximum, minimum, square_root, where

__all__ = [
    "AbsoluteError",
    "Gamma",
    "Huber",
    "Loss",
    "Pinball",
    "Poisson",
    "SquaredError",
    "Tweedie",
    "exp",
    "inline",
    "log",
    "maximum",
    "minimum",
    "square_root",
    "where",
]
