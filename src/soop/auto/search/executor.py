"""Where trials and refits run. `soop.distributed` subclasses `Executor` to run them on a Dask cluster."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from soop.auto.search.clock import Clock
from soop.runtime.parallel.threads import thread_count

Key = TypeVar("Key", bound=Hashable)
# A function of the shared data and the search's clock. Both the function and its result must be picklable.
Work: TypeAlias = Callable[[Any, Clock], Any]


class Executor:
    """Runs one task at a time in this process, which counts as a single worker."""

    def n_workers(self) -> int:
        """The number of tasks that can run at once."""
        return 1

    def n_threads(self) -> int:
        """The number of threads that one worker has."""
        return thread_count()

    @contextmanager
    def sharing(self, shared: Any, clock: Clock, n_tasks: int | None) -> Iterator[None]:
        """Give the workers the data for up to `n_tasks` tasks. Tasks that still run on exit are cancelled."""
        self._arguments = shared, clock
        try:
            yield
        finally:
            del self._arguments

    def run_until_any(self, wanted: Mapping[Key, Work], overtime: float) -> dict[Key, Any]:
        """Run the `wanted` tasks in order, cancel any others, and return the results of the first ones to finish.

        The result is empty only if the clock has gone `overtime` seconds past its limit.
        """
        key, work = next(iter(wanted.items()))
        return {key: work(*self._arguments)}
