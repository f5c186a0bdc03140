"""Warnings that arise in a task, given again where the user sees them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

from soop.estimator.warning import warn_caller

Heard: TypeAlias = list[tuple[str, type[Warning]]]

_lock = threading.Lock()
_listeners: dict[int, Heard] = {}  # by thread
_catching = ExitStack()


@contextmanager
def listening() -> Iterator[Heard]:
    """Collect this thread's warnings. Filters are process-wide, so the first to listen sets them for all."""
    heard: Heard = []
    with _lock:
        if not _listeners:
            _start_catching()
        _listeners[threading.get_ident()] = heard
    try:
        yield heard
    finally:
        with _lock:
            del _listeners[threading.get_ident()]
            if not _listeners:
                _catching.close()


def _start_catching() -> None:
    _catching.enter_context(warnings.catch_warnings(action="always"))
    show = warnings.showwarning

    def keep(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if (heard := _listeners.get(threading.get_ident())) is None:
            show(message, category, *place)
        else:
            heard.append((str(message), category))

    warnings.showwarning = keep  # type: ignore[assignment]


def repeat(heard: Heard) -> None:
    for message, category in dict.fromkeys(heard):
        warn_caller(message, category)
