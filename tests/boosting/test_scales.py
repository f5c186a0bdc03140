"""The powers of two that scale gradients to integers."""

import math

from soop.engine.boosting.gradients import _binary_exponent
from soop.runtime.jit.decorators import jit_entry


def test_the_exponent_is_that_of_frexp():
    exponent = jit_entry(lambda value: _binary_exponent(value))
    values = [0.0, -0.0, -3.0, math.inf, math.nan, *(m * 2.0**e for e in range(-1074, 1024) for m in (1.0, 1.75))]
    assert list(map(exponent, values)) == [math.frexp(value)[1] for value in values]
