"""Keeps compiled code from outside soop, such as a custom loss, up to date.

Numba freezes the value of a global or a closure variable when it compiles. A user who changes such a constant in a
notebook and fits again expects the new value, so we record what each of their functions reads, and compile all of
them afresh after any change. Their code is never cached on disk, since we cannot know every file that it depends on.
"""

import dis
from collections.abc import Iterator
from functools import lru_cache
from numbers import Number
from types import CodeType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from soop.runtime.jit.numba_compat import Helper

_constants_seen: WeakKeyDictionary[Helper, list[Any] | None] = WeakKeyDictionary()
_generation = 0


def is_user_code(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] != "soop"


def watched(helper: Helper) -> Any:
    if is_user_code(helper.py_func):
        _constants_seen[helper] = None
    return helper


def current_generation() -> int:
    """Return a number that grows whenever a constant that a user's function reads has changed."""
    global _generation
    constants = {helper: list(_constants_of(helper.py_func)) for helper in list(_constants_seen)}
    if any(_constants_seen[helper] not in (None, values) for helper, values in constants.items()):
        _generation += 1
        for helper in constants:
            helper.forget_compilations()
    _constants_seen.update(constants)
    return _generation


@lru_cache
def _global_names(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]


def _constants_of(function: Any) -> Iterator[Any]:
    values = [function.__globals__.get(name) for name in _global_names(function.__code__)]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [value for value in values if isinstance(value, ModuleType)]
    values += [vars(module).get(name) for module in modules for name in function.__code__.co_names]
    for value in values:
        if isinstance(value, np.ndarray):
            yield value.shape, value.tobytes()
        else:
            yield repr(value) if isinstance(value, Number | np.generic | tuple | str) else id(value)
