"""Limits BLAS to one thread. Its own threads would make sums depend on their number, and compete with soop's."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's copy of BLAS, so that it is found too)
from threadpoolctl import ThreadpoolController

from soop.runtime.parallel.accelerate import SINGLE_THREADED, accelerate_threading


class _Limit:
    """The setting is process-wide, so the first caller sets it and the last one to leave restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_holders = 0
        self.counts_before: list[int] = []

    def reset(self) -> None:
        self.lock, self.n_holders = threading.Lock(), 0


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # threadpoolctl 3.8 heeds only the first thread to set OpenBLAS until that lets go, and another may have to restore.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _limit.lock:
        if not _limit.n_holders:
            _limit.counts_before = [library.num_threads for library in _libraries()]
            for library in _libraries():
                _set_threads(library, 1)
        _limit.n_holders += 1
    try:
        with accelerate_threading(SINGLE_THREADED):
            yield
    finally:
        with _limit.lock:
            _limit.n_holders -= 1
            if not _limit.n_holders:
                for library, count in zip(_libraries(), _limit.counts_before, strict=True):
                    _set_threads(library, count)
