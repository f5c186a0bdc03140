"""Peak memory of a fit, in a new process for each contender. Linux only."""

import ctypes
import gc
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.data import Tables
from benchmarks.measure import contenders, warm


def peak_memory(suite: str, workload: str, contender: str, tables: Tables) -> float:
    """Bytes that fitting adds, at its peak, to a process that already holds the data."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_fit, suite, workload, contender, tables).result()


def _fit(suite: str, name: str, contender: str, tables: Tables) -> float:
    workload = next(w for w in import_module(f"benchmarks.suites.{suite}").workloads(tables) if w.name == name)
    data, factory = workload.data(), contenders(workload, with_peers=True)[contender]
    warm(factory, data)
    gc.collect()
    return added_memory(lambda: factory().fit(data.X, data.y))


def added_memory(call: Callable[[], Any]) -> float:
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak that making the data reached
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before


def _status(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
