"""Carries the acceleration to joblib's worker processes.

Workers are reused, so they may predate `install` or outlive `uninstall`. Each batch of tasks therefore takes the
current setting with it, and unpickling applies that before it imports the modules that the tasks need.
"""

from functools import cache
from typing import Any

from joblib.parallel import BatchedCalls

from soop.accel.modules import accelerated_packages, set_accelerated


class _Call:
    """Is pickled as a function call, which runs when it is unpickled."""

    def __init__(self, *reduced: Any) -> None:
        self._reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


@cache
def keep_workers_in_step() -> None:
    reduce_batch = BatchedCalls.__reduce__

    def reduce_with_setting(batch: BatchedCalls) -> tuple[Any, ...]:
        return _second, (_Call(_apply, (accelerated_packages(),)), _Call(*reduce_batch(batch)))

    BatchedCalls.__reduce__ = reduce_with_setting


def _apply(packages: frozenset[str] | None) -> None:
    set_accelerated(packages)
    keep_workers_in_step()


def _second(_: None, batch: BatchedCalls) -> BatchedCalls:
    return batch
