"""What a search shows as it runs: one line that is rewritten on a terminal, and plain lines anywhere else."""

import shutil
import sys

from soop.auto.search.clock import Clock
from soop.auto.search.scheduler import Search
from soop.auto.validation.metrics import METRICS

_QUIET_SECONDS = 1.0  # between plain lines


class SearchProgress:
    def __init__(self, clock: Clock, *, shown: bool) -> None:
        self._clock, self._shown = clock, shown
        self._is_live = shown and sys.stdout.isatty()
        self._best, self._shown_at, self._width = "", -_QUIET_SECONDS, 0

    def say(self, line: str) -> None:
        self.clear()
        if self._shown:
            print(line, flush=True)

    def update(self, search: Search) -> None:
        metric, row = search.validator.problem.metric, search.row
        best = f"best so far {METRICS[metric].title} {row.scores[metric]:.5g} ({row.model})"
        if self._is_live or (best != self._best and self._clock.elapsed() >= self._shown_at + _QUIET_SECONDS):
            self._best, self._shown_at = best, self._clock.elapsed()
            self.status(f"trial {search.n_completed()}: {best}")

    def status(self, text: str) -> None:
        limit = f" of {self._clock.limit:.3g}" if self._clock.is_binding else ""
        line = f"  {self._clock.elapsed():5.1f}{limit} s  {text}"
        if self._is_live:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line.ljust(self._width)}", end="", flush=True)
            self._width = len(line)
        else:
            self.say(line)

    def clear(self) -> None:
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", flush=True)
            self._width = 0
