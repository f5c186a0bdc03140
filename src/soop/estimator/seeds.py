"""From `random_state` to the seeds of `soop.runtime.random`."""

from numbers import Integral
from typing import Any

from sklearn.utils import check_random_state


def seed_from(random_state: Any) -> int:
    """An int stands for itself. A generator, or None for NumPy's global one, is advanced by one draw."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
