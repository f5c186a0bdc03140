"""The decorators that turn Python functions into machine code.

Compiled code releases the GIL and never allocates: NumPy makes every array beforehand. That spares
all reference counting, and keeps memory use visible in Python.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from soop.runtime.jit.cache import KernelCache
from soop.runtime.jit.compiler import HelperCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "fastmath": False,
}
# All of fast math that leaves NaN and infinity intact.
_REASSOCIATION = {"reassoc", "contract", "nsz", "arcp"}


@overload
def jit_entry(function: Function, /) -> Function: ...
@overload
def jit_entry(*, reassociate: bool) -> Callable[[Function], Function]: ...
def jit_entry(function: Any = None, /, *, reassociate: bool = False) -> Any:
    """Compile a function that Python calls, and cache it on disk.

    `reassociate` lets LLVM reorder float arithmetic, which a plain summing loop needs to vectorise.
    """
    if function is None:
        return partial(jit_entry, reassociate=reassociate)
    if function.__closure__:
        raise TypeError(f"kernel {function.__qualname__} is a closure, whose values the cache cannot see")
    options = {"nogil": True, "forceinline": False, "fastmath": reassociate and _REASSOCIATION}
    dispatcher = CPUDispatcher(function, targetoptions=_OPTIONS | options, pipeline_class=KernelCompiler)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def helper(function: Function) -> Function:
    """Compile a function that kernels call. Called from Python, it runs as Python."""
    return _Helper(function, is_inlined=False)


def inline(function: Function) -> Function:
    """A `helper` that is always inlined: for small bodies, and for any that takes or returns a vector."""
    return _Helper(function, is_inlined=True)


class _Helper(CPUDispatcher):
    def __init__(self, function: Any, *, is_inlined: bool) -> None:
        options = {"no_cpython_wrapper": True, "forceinline": is_inlined}
        super().__init__(function, targetoptions=_OPTIONS | options, pipeline_class=HelperCompiler)

    def add_overload(self, compiled: Any) -> None:
        # Callers look a function up by its entry point. A helper has no machine code, so any token serves.
        compiled = self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=object())
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Numba would compile a copy for each constant that a caller passes.
        plain = {name: types.unliteral(value) for name, value in keywords.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), plain)


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )
