"""Trials under way. A executor of several workers starts some before the search has asked for them.

The search asks for one trial after another, each chosen by the results so far. The spare workers guess at the next
ones, as if those under way will change nothing. Against the clock, a wrong guess is still a trial, and counts.
Otherwise only what the search asks for counts, so the result is the same with any number of workers.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from soop.auto.features.preprocessors import Preprocessor
from soop.auto.search.budget import Plan
from soop.auto.search.candidates import FAILURES, Candidate
from soop.auto.search.clock import Clock, OutOfTime
from soop.auto.search.executor import Executor
from soop.auto.search.trials import CrossValidator, Trial

TOO_SLOW = "skipped: too slow for the time limit"

_GUESSES_PER_BENCH = 3  # a worker that is done early guesses further, while the search waits for a slower one

Key: TypeAlias = tuple[str, str]


@dataclass(eq=False)
class Attempt:
    candidate: Candidate  # as it was proposed; the plan's may learn faster
    plan: Plan
    preprocessor: Preprocessor
    most_seconds: float
    outcome: Trial | str | None = None  # the trial, or why there is none

    def run(self, validator: CrossValidator, clock: Clock) -> Trial | str:
        candidate, most_rows, seconds = self.plan
        try:
            with suppress(OutOfTime):
                return clock.within(
                    self.most_seconds, lambda: validator.run(candidate, self.preprocessor, most_rows, seconds, clock)
                )
        except FAILURES as error:
            return f"failed: {' '.join(str(error).split()) or type(error).__name__}"
        return TOO_SLOW

    def settle(self, outcome: Trial | str) -> None:
        if isinstance(outcome, Trial):  # members that share a preprocessor apply it once, and it is saved once
            outcome.members = [member._replace(preprocessor=self.preprocessor) for member in outcome.members]
        self.outcome = outcome


class Attempts(dict[Key, Attempt]):
    """By the key of the candidate, those that the search has yet to take in."""

    def __init__(self, executor: Executor, *, guesses_count: bool) -> None:
        self._executor, self._guesses_count = executor, guesses_count

    def guess(self, asked: Key, likely: Iterator[Candidate], planned: Callable[[Candidate], Attempt | None]) -> None:
        """Fill the spare workers from what is `likely` to be asked for next."""
        n_workers, before = self._executor.n_workers(), dict(self)
        if n_workers == 1:
            return
        if not self._guesses_count:
            n_guesses = _GUESSES_PER_BENCH * n_workers
            likely, done = islice(likely, n_guesses), [key for key, each in before.items() if each.outcome]
            self.clear()
            self.update({key: before[key] for key in (asked, *done[-n_guesses:])})
        while len(self._under_way()) < n_workers and (candidate := next(likely, None)):
            if attempt := before.get(candidate.key()) or planned(candidate):
                self[candidate.key()] = attempt

    def take_finished(self, asked: Key, overtime: float) -> list[Attempt]:
        """Those that count, after waiting for a worker to finish if the one `asked` for has not."""
        if self[asked].outcome is None:
            outcomes = self._executor.run_until_any({key: self[key].run for key in self._under_way()}, overtime)
            for key, outcome in (outcomes or {asked: TOO_SLOW}).items():
                self[key].settle(outcome)
        counting = list(self) if self._guesses_count else [asked]
        return [self.pop(key) for key in counting if self[key].outcome]

    def _under_way(self) -> list[Key]:
        return [key for key, attempt in self.items() if attempt.outcome is None]
