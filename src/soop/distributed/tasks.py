"""The worker's side of a job."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from distributed import get_worker

from soop.runtime.parallel.threads import run_tasks

Result = TypeVar("Result")

_POLL_SECONDS = 0.1


def on_worker(n_threads: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Run ``function(*arguments)`` as the body of a Dask task, in which `n_jobs=None` means `n_threads`.

    Dask lets a cancelled task run to its end. This one stops at its next checkpoint.
    """
    worker, is_done = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def work_or_watch(index: int) -> Any:
        if index == 0:
            try:
                return function(*arguments)
            finally:
                is_done.set()
        while not is_done.wait(_POLL_SECONDS):
            if task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                raise CancelledError
        return None

    return run_tasks(work_or_watch, 2, 2 * n_threads)[0]
