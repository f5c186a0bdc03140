"""Catches the warnings of a task on a worker, so that the client can raise them again for the user."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

from soop.runtime.warning import warn_caller

CaughtWarnings: TypeAlias = list[tuple[str, type[Warning]]]

_lock = threading.Lock()
_caught_by_thread: dict[int, CaughtWarnings] = {}
_catching = ExitStack()


@contextmanager
def catching_warnings() -> Iterator[CaughtWarnings]:
    """Collect this thread's warnings. Filters are process-wide, so the first thread to catch sets them for all."""
    caught: CaughtWarnings = []
    with _lock:
        if not _caught_by_thread:
            _start_catching()
        _caught_by_thread[threading.get_ident()] = caught
    try:
        yield caught
    finally:
        with _lock:
            del _caught_by_thread[threading.get_ident()]
            if not _caught_by_thread:
                _catching.close()


def _start_catching() -> None:
    _catching.enter_context(warnings.catch_warnings(action="always"))
    show = warnings.showwarning

    def keep(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if (caught := _caught_by_thread.get(threading.get_ident())) is None:
            show(message, category, *place)
        else:
            caught.append((str(message), category))

    warnings.showwarning = keep  # type: ignore[assignment]


def repeat(caught: CaughtWarnings) -> None:
    for message, category in dict.fromkeys(caught):
        warn_caller(message, category)
