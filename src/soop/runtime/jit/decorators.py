"""The decorators that turn Python functions into machine code.

Compiled code releases the GIL and never allocates: NumPy makes every array beforehand. That avoids all reference
counting, and keeps memory use visible in Python.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, overload

from soop.runtime.jit.kernel import Kernel
from soop.runtime.jit.numba_compat import Helper
from soop.runtime.jit.user_code import watched

Function = TypeVar("Function", bound=Callable[..., Any])

# These are all the fast-math flags that leave NaN and infinity intact.
_REASSOCIATION = {"reassoc", "contract", "nsz", "arcp"}


@overload
def jit_entry(function: Function, /) -> Function: ...
@overload
def jit_entry(*, reassociate: bool) -> Callable[[Function], Function]: ...
def jit_entry(function: Any = None, /, *, reassociate: bool = False) -> Any:
    """Compile a function that Python calls, and cache it on disk.

    `reassociate` lets LLVM reorder float arithmetic, without which a plain summing loop does not vectorise.
    """
    if function is None:
        return partial(jit_entry, reassociate=reassociate)
    if function.__closure__:
        raise TypeError(f"{function.__qualname__} is a closure, whose values the cache cannot see")
    return Kernel(function, fastmath=reassociate and _REASSOCIATION)


def helper(function: Function) -> Function:
    """Compile a function that compiled code calls. When Python calls it, it runs as Python."""
    return watched(Helper(function, is_inlined=False))


def inline(function: Function) -> Function:
    """Compile a function into every compiled function that calls it.

    Use it for small bodies, and for any function that takes or returns a SIMD vector.

    Parameters
    ----------
    function : callable
        A function or a method, written in the subset of Python that Numba compiles. It must not allocate arrays.

    Returns
    -------
    callable
        The same function. When Python calls it, it runs as Python.

    Examples
    --------
    >>> from soop.losses import inline
    >>> @inline
    ... def square(x):
    ...     return x * x
    >>> square(3.0)
    9.0
    """
    return watched(Helper(function, is_inlined=True))
