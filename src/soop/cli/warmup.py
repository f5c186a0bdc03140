"""`soop warmup`. Numba compiles under one lock per process, so the steps are spread over processes."""

import gc
import os
import pkgutil
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import soop
from soop.runtime.parallel.threads import thread_count
from soop.runtime.progress import progress_bar

_MAX_PROCESSES = 8  # each holds Numba and LLVM in memory


def warmup() -> None:
    start = time.perf_counter()
    modules = warmup_modules()
    with ProcessPoolExecutor(min(thread_count(), _MAX_PROCESSES), get_context("spawn"), _start_worker) as pool:
        counts = list(pool.map(_count_steps, modules))
        # Steps of one package share kernels, so those that run side by side should be of different packages.
        steps = [(index, module) for module, count in zip(modules, counts, strict=True) for index in range(count)]
        try:
            with progress_bar("Compiling", len(steps), "step", shown=sys.stderr.isatty()) as advance:
                for finished in as_completed([pool.submit(_run_step, step) for step in sorted(steps)]):
                    finished.result()
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    print(f"Every learner is compiled for this machine ({time.perf_counter() - start:.0f} s).")


def warmup_modules() -> list[str]:
    """Find the modules without importing their packages, which only the worker processes need."""
    packages = [found.name for found in pkgutil.iter_modules(soop.__path__) if found.ispkg and found.name != "cli"]
    return [f"soop.{name}.warmup" for name in packages if Path(soop.__path__[0], name, "warmup.py").exists()]


def _start_worker() -> None:
    gc.disable()  # Most of what the compiler allocates stays alive, and visiting it takes a fifteenth of the time.
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))


def _count_steps(module: str) -> int:
    return len(import_module(module).STEPS)


def _run_step(step: tuple[int, str]) -> None:
    index, module = step
    import_module(module).STEPS[index]()
