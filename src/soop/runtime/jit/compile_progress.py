"""What a user sees while a kernel compiles at its first use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing import current_process
from typing import Any

from soop.runtime.jit.numba_compat import event, package_setting

_ADVICE = "once; `soop warmup` does it ahead"


class _FunctionCounter(event.Listener):
    """Advances the bar for each function that Numba compiles. The count runs on from one kernel to the next."""

    total = 0
    bar: Any = None

    def on_start(self, _: Any) -> None:
        pass

    def on_end(self, _: Any) -> None:
        self.total += 1
        self.bar.update()


_counter = _FunctionCounter()


@contextmanager
def compile_progress(module_name: str) -> Iterator[None]:
    """Show a bar that erases itself on a terminal, one line in all in a pipe or a notebook, and nothing in a worker."""
    if sys.stderr is None or current_process().name != "MainProcess":
        yield
    elif not sys.stderr.isatty():
        _announce()
        yield
    else:
        from tqdm import tqdm

        label = f"soop: compiling {package_setting(module_name, 'KERNEL_FAMILY', 'kernels')} ({_ADVICE})"
        bar = tqdm(desc=label, initial=_counter.total, leave=False, bar_format="{desc}: {n} functions")
        with bar as _counter.bar, event.install_listener("numba:compile", _counter):
            yield


@cache
def _announce() -> None:
    print(f"soop: compiling for this machine ({_ADVICE})", file=sys.stderr)
