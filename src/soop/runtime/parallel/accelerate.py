"""The threading of Apple's Accelerate: the BLAS of NumPy and SciPy on macOS, which threadpoolctl cannot limit.

Each thread has a setting of its own, so a thread that works for another must copy it. The setting exists from macOS 15
on. Anywhere else these functions change nothing.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_PATH = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
SINGLE_THREADED = 1  # BLAS_THREADING_SINGLE_THREADED in vecLib's thread_api.h


@cache
def _library() -> Any:
    library = ctypes.CDLL(_PATH) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


@contextmanager
def accelerate_threading(setting: int) -> Iterator[None]:
    """Change the calling thread's setting within the block."""
    if (library := _library()) is None:
        yield
        return
    before = library.BLASGetThreading()
    try:
        library.BLASSetThreading(setting)
        yield
    finally:
        library.BLASSetThreading(before)


def with_callers_threading(work: Callable[[], None]) -> Callable[[], None]:
    """Return a function that runs `work`, on whichever thread, with the setting that this thread has now."""
    library = _library()
    return work if library is None else accelerate_threading(library.BLASGetThreading())(work)
