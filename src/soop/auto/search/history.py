"""What a fitted model remembers of its search, so that it can continue it or fit its result to new rows.

It keeps the settings and scores of the trials, and not their models. So a warm start runs the best trials again before
it tries new ones, and a refit runs only those of the blend.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import BASELINE, BOOSTER, LEARNERS
from soop.auto.search.trials import LeaderboardRow, Trial
from soop.storage.checks import require

_LEARNERS = {learner.name: learner for learner in (BASELINE, *LEARNERS)}
_UNLEARNED_INPUTS = ("codes", "one-hot", "scaled", "normalised")  # the others are chosen with the first booster's help


class TrialRecord(NamedTuple):
    row: LeaderboardRow  # with the trial's weight in the blend
    settings: dict[str, Any]
    loss: float

    def candidate(self) -> Candidate:
        learner = _LEARNERS[self.row.learner]
        return Candidate(learner, learner.start | self.settings)

    def as_trial(self) -> Trial:
        """A trial that has only its row in the leaderboard."""
        return Trial(self.candidate(), self.row._replace(model=self.row.learner, weight=0.0), self.loss)

    def _check_loaded(self) -> None:
        require(self.row.learner in _LEARNERS, "a trial's learner is unknown")


class History(NamedTuple):
    """The finished trials of one study, in order, starting with the baseline."""

    scope: str  # tells the studies of one fit apart
    checksum: int  # of the problem and its rows
    trials: list[TrialRecord]

    @classmethod
    def of(cls, scope: str, checksum: int, trials: list[Trial], blend: dict[Trial, float]) -> "History":
        records = [
            TrialRecord(each.row._replace(weight=blend.get(each, 0.0)), each.candidate.settings, float(each.loss))
            for each in trials
            if each.n_rows or math.isfinite(each.loss)
        ]
        return cls(scope, checksum, records)

    def _check_loaded(self) -> None:
        require(any(each.row.weight > 0 for each in self.trials), "its search has no result")


class Start(NamedTuple):
    """The earlier search that a study starts from."""

    history: History
    is_refit: bool
    is_same_problem: bool  # if not, the earlier scores say nothing, and trials that lost may be tried again

    def families(self) -> list[str]:
        return [each.row.family for each in self.history.trials if each.row.weight]

    def steps(self, families: Sequence[str]) -> Iterator[tuple[TrialRecord, bool]]:
        """Each trial that carries over, in order, and whether it runs again."""
        records = [each for each in self.history.trials[1:] if self.is_refit or each.row.family in families]
        again = [each for each in records if each.row.weight]
        if not self.is_refit:
            again += sorted(records, key=lambda each: each.loss)[:1]
        if not self.is_refit or any(each.settings["input"] not in _UNLEARNED_INPUTS for each in again):
            boosters = [each for each in records if each.row.learner == BOOSTER.name]
            again += [each for each in boosters if each.settings["input"] == "codes"][:1]
        for record in records:
            runs_again = any(record is each for each in again)
            if runs_again or (self.is_same_problem and not self.is_refit):
                yield record, runs_again


def find_start(histories: Sequence[History], scope: str, checksum: int, *, is_refit: bool) -> Start | None:
    """The history of the same study, or else of the headline's, which is the first."""
    if not histories:
        return None
    history = next((each for each in histories if each.scope == scope), histories[0])
    return Start(history, is_refit, history.checksum == checksum)
