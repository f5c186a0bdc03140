"""The queue of pending trials, with speculative execution on spare workers.

The search is sequential: it chooses each trial from the results so far. Spare workers start the trials that it would
choose if the pending ones changed nothing. Under a time limit, a speculative trial is kept even if the search never
asks for it. With a fixed number of trials it is discarded, so the result does not depend on the number of workers.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from soop.auto.features.preprocessors import Preprocessor
from soop.auto.search.candidates import FAILURES, Candidate, CandidateKey
from soop.auto.search.clock import Clock, OutOfTime
from soop.auto.search.executor import Executor
from soop.auto.search.trials import CrossValidator, Trial, TrialPlan

TOO_SLOW = "skipped: too slow for the time limit"

_LOOKAHEAD_PER_WORKER = 3  # a worker that finishes early looks further ahead while the search waits for a slower one


@dataclass(eq=False)
class PendingTrial:
    candidate: Candidate  # as the sampler proposed it; the plan may have raised its learning rate
    plan: TrialPlan
    preprocessor: Preprocessor
    timeout: float  # in seconds
    by_fold: Sequence[Preprocessor] = ()  # if each fold has its own preprocessor
    outcome: Trial | str | None = None  # the finished trial, or the reason why there is none

    def run(self, validator: CrossValidator, clock: Clock) -> Trial | str:
        try:
            work = partial(validator.run, self.plan, self.preprocessor, clock, self.by_fold)
            return clock.with_timeout(self.timeout, work)
        except OutOfTime:
            return TOO_SLOW
        except FAILURES as error:
            return f"failed: {' '.join(str(error).split()) or type(error).__name__}"

    def finish(self, outcome: Trial | str) -> None:
        if isinstance(outcome, Trial):
            # A worker returns copies. Members that share one preprocessor object apply it once and save it once.
            pairs = zip(outcome.members, self.by_fold or [self.preprocessor] * len(outcome.members), strict=True)
            outcome.members = [member._replace(preprocessor=own) for member, own in pairs]
            outcome.preprocessor = self.preprocessor
        self.outcome = outcome


class TrialQueue(dict[CandidateKey, PendingTrial]):
    """The trials that have been started and that the scheduler has not collected yet."""

    def __init__(self, executor: Executor, *, keeps_speculative: bool) -> None:
        self._executor, self._keeps_speculative = executor, keeps_speculative

    def speculate(
        self, awaited: CandidateKey, likely: Iterator[Candidate], plan: Callable[[Candidate], PendingTrial | None]
    ) -> None:
        """Give each spare worker one of the candidates that are `likely` to be asked for next."""
        n_workers, before = self._executor.n_workers(), dict(self)
        if n_workers == 1:
            return
        if not self._keeps_speculative:
            lookahead = _LOOKAHEAD_PER_WORKER * n_workers
            likely, finished = islice(likely, lookahead), [key for key, each in before.items() if each.outcome]
            self.clear()
            self.update({key: before[key] for key in (awaited, *finished[-lookahead:])})
        while len(self._running()) < n_workers and (candidate := next(likely, None)):
            if pending := before.get(candidate.key()) or plan(candidate):
                self[candidate.key()] = pending

    def collect(self, awaited: CandidateKey, overtime: float) -> list[PendingTrial]:
        """Remove and return the finished trials that are kept. If `awaited` still runs, first wait for any worker."""
        if self[awaited].outcome is None:
            outcomes = self._executor.run_until_any({key: self[key].run for key in self._running()}, overtime)
            for key, outcome in (outcomes or {awaited: TOO_SLOW}).items():
                self[key].finish(outcome)
        kept = list(self) if self._keeps_speculative else [awaited]
        return [self.pop(key) for key in kept if self[key].outcome]

    def _running(self) -> list[CandidateKey]:
        return [key for key, pending in self.items() if pending.outcome is None]
