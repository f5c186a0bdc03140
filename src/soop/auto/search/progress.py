"""The output of `verbose=1`: a tqdm bar on a terminal, and an occasional plain line in a log or a notebook."""

import sys

from tqdm import tqdm

from soop.auto.search.scheduler import Scheduler
from soop.auto.validation.metrics import METRICS

_SECONDS_BETWEEN_LINES = 1.0


class SearchProgress:
    """The bar counts trials if their number is fixed, and otherwise seconds."""

    def __init__(self, n_trials: int | None, time_limit: float, *, shown: bool) -> None:
        self._shown, self._next_line_at = shown, 0.0
        self.bar = tqdm(
            total=n_trials or time_limit,
            bar_format="{percentage:3.0f}%|{bar:20}| {elapsed} {desc}",
            file=sys.stdout,
            leave=False,
            disable=None if shown else True,  # None disables it unless the output is a terminal
        )

    def say(self, line: str) -> None:
        if self._shown:
            tqdm.write(line)
            sys.stdout.flush()

    def restart(self, line: str) -> None:
        """Begin another search."""
        self.say(line)
        self._next_line_at = 0.0

    def update(self, search: Scheduler) -> None:
        metric, row, clock = search.problem.metric, search.row, search.budget.clock
        text = f"trial {search.n_completed()}: best so far {METRICS[metric].title} {row.scores[metric]:.5g}"
        self.bar.n = min(
            clock.elapsed() / clock.limit * self.bar.total
            if clock.has_limit
            else search.n_completed() - search.n_inherited,
            self.bar.total,
        )
        self.bar.set_description_str(f"{text} ({row.model})")
        if self.bar.disable and search.n_without_gain == 0 and clock.elapsed() >= self._next_line_at:
            self._next_line_at = clock.elapsed() + _SECONDS_BETWEEN_LINES
            self.say(f"  {clock.elapsed():5.1f} s  {self.bar.desc}")
