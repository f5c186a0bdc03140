"""Where the search's trials and last fits run: here, or on the workers of a cluster."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from soop.auto.search.clock import Clock
from soop.runtime.parallel.threads import thread_count

Key = TypeVar("Key", bound=Hashable)
Work: TypeAlias = Callable[[Any, Clock], Any]  # of the shared and the search's clock; it and its result can be pickled


class Executor:
    """A worker does one piece of work at a time, with all its threads. This process is a executor of one worker."""

    def n_workers(self) -> int:
        return 1

    def n_threads(self) -> int:
        """Of one worker."""
        return thread_count()

    @contextmanager
    def sharing(self, shared: Any, clock: Clock, n_tasks: int | None) -> Iterator[None]:
        """Give the workers a `shared` for up to so many pieces of work. What still runs at the end is stopped."""
        self._at_hand = shared, clock
        try:
            yield
        finally:
            del self._at_hand

    def run_until_any(self, wanted: Mapping[Key, Work], overtime: float) -> dict[Key, Any]:
        """Work on the first of `wanted`, and on nothing else, until some are done. Returns their results.

        There are none only if the clock is `overtime` seconds past its limit.
        """
        key, work = next(iter(wanted.items()))
        return {key: work(*self._at_hand)}
