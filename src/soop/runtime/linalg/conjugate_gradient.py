"""The preconditioned conjugate gradient method (Hestenes and Stiefel, 1952).

It solves ``A @ x = b``, or minimizes ``x @ A @ x / 2 - b @ x``, from products with a positive semidefinite ``A``.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from soop.runtime.arrays import Array

Operator: TypeAlias = Callable[[Array], Array]


def conjugate_gradient(
    multiply: Operator, precondition: Operator, b: Array, min_curvature: float = 0.0
) -> Iterator[tuple[Array, float, float]]:
    """Yield ``x``, the squared norm of its preconditioned residual and the decrease of the quadratic so far.

    The first ``x`` is 0, and later ones overwrite it. The caller decides when to stop, except that the iteration ends
    at a direction along which the preconditioned ``A`` has no more than `min_curvature`.
    """
    x, residual, decrease = np.zeros(b.shape), b.copy(), 0.0
    direction = precondition(residual).copy()
    norm = float(np.vdot(residual, direction))
    while True:
        yield x, norm, decrease
        product = multiply(direction)
        curvature = float(np.vdot(direction, product))
        if not curvature > min_curvature * norm:
            return
        length, previous_norm = norm / curvature, norm
        x += length * direction
        residual -= length * product
        decrease += length * norm / 2
        preconditioned = precondition(residual)
        norm = float(np.vdot(residual, preconditioned))
        direction *= norm / previous_norm
        direction += preconditioned
