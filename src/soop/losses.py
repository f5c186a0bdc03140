"""Losses for the boosters' ``loss`` parameter, and all that is needed to write one.

A loss's ``terms`` method is compiled, and works on short vectors of rows. Vectors have the arithmetic operators,
the comparisons and ``abs``. The functions here supply the rest, and can be called only in compiled code.
"""

from soop.engine.losses.base import Loss
from soop.engine.losses.regression import AbsoluteError, Gamma, Huber, Pinball, Poisson, SquaredError, Tweedie
from soop.runtime import simd
from soop.runtime.jit.decorators import inline
from soop.runtime.simd import Vector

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


@inline
def exp(x: Vector) -> Vector:
    """Compute the exponential function of each element.

    Parameters
    ----------
    x : vector
        The exponents.

    Returns
    -------
    vector
        The powers of e.

    Examples
    --------
    >>> from soop.losses import Loss, exp, inline
    >>> class Linex(Loss):
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = scores - targets
    ...         return exp(errors) - errors - 1.0, exp(errors) - 1.0, exp(errors)
    """
    return simd.exp(x)


@inline
def log(x: Vector) -> Vector:
    """Compute the natural logarithm of each element.

    Parameters
    ----------
    x : vector
        Positive, finite values.

    Returns
    -------
    vector
        Their logarithms.

    Examples
    --------
    >>> from soop.losses import Loss, inline, log
    >>> class Fair(Loss):
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = scores - targets
    ...         size = 1.0 + abs(errors)
    ...         return size - 1.0 - log(size), errors / size, 1.0 / (size * size)
    """
    return simd.log(x)


@inline
def square_root(x: Vector) -> Vector:
    """Compute the square root of each element.

    Parameters
    ----------
    x : vector
        Values of 0 or more.

    Returns
    -------
    vector
        Their square roots.

    Examples
    --------
    >>> from soop.losses import Loss, inline, square_root
    >>> class PseudoHuber(Loss):
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = scores - targets
    ...         root = square_root(1.0 + errors * errors)
    ...         return root - 1.0, errors / root, 1.0 / (root * root * root)
    """
    return simd.square_root(x)


@inline
def minimum(a: Vector, b: Vector) -> Vector:
    """Take the smaller of each pair of elements.

    Parameters
    ----------
    a, b : vector or float
        The values to compare. At least one must be a vector.

    Returns
    -------
    vector
        The smaller values, or ``b`` where either is NaN.

    Examples
    --------
    >>> from soop.losses import Loss, inline, minimum
    >>> class CappedTargets(Loss):
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = scores - minimum(targets, 100.0)
    ...         return 0.5 * errors * errors, errors, 0.0 * errors + 1.0
    """
    return simd.minimum(a, b)


@inline
def maximum(a: Vector, b: Vector) -> Vector:
    """Take the larger of each pair of elements.

    Parameters
    ----------
    a, b : vector or float
        The values to compare. At least one must be a vector.

    Returns
    -------
    vector
        The larger values, or ``b`` where either is NaN.

    Examples
    --------
    >>> from soop.losses import Loss, inline, maximum
    >>> class FlooredTargets(Loss):
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = scores - maximum(targets, 0.0)
    ...         return 0.5 * errors * errors, errors, 0.0 * errors + 1.0
    """
    return simd.maximum(a, b)


@inline
def where(condition: Vector, a: Vector, b: Vector) -> Vector:
    """Choose each element from one of two alternatives, in place of an ``if``.

    Parameters
    ----------
    condition : vector of bool
        The result of a comparison.
    a, b : vector or float
        The alternatives. Both are always computed.

    Returns
    -------
    vector
        ``a`` where the condition holds, and ``b`` elsewhere.

    Examples
    --------
    >>> from soop.losses import Loss, inline, where
    >>> class Expectile(Loss):
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = scores - targets
    ...         costs = where(errors < 0.0, 4.0, 1.0)
    ...         return 0.5 * costs * errors * errors, costs * errors, costs
    """
    return simd.where(condition, a, b)
