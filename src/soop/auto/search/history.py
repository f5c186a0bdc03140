"""What a fitted model remembers of its search, so that it can continue it or fit its result to new rows.

It keeps the settings and scores of the trials, and not their models. So a warm start runs the best trials again before
it tries new ones, and a refit runs only those of the blend.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import BASELINE, BOOSTER, FAMILIES, LEARNERS
from soop.auto.search.trials import LeaderboardRow, Trial, TrialPlan
from soop.storage.checks import require

_LEARNERS = {learner.name: learner for learner in (BASELINE, *LEARNERS)}
_UNLEARNED_INPUTS = ("codes", "one-hot", "scaled", "normalised")  # the others are chosen with the first booster's help
_MIN_ROUNDS, _BOOSTER_SHARE = 10, 0.15  # a booster that runs again gets at least these, and this share of the limit
_MAX_GROWTH = 4  # under a time limit, any other learner gets up to this many times its earlier rows
_TIME_FOR_REPEATS = 2.0  # in multiples of the trials that run again, which leaves time to fit them to all rows


class TrialRecord(NamedTuple):
    row: LeaderboardRow  # with the trial's weight in the blend
    settings: dict[str, Any]
    loss: float
    n_rows: float  # these three are as in `Trial`
    is_sampled: bool
    is_cut_short: bool

    def candidate(self) -> Candidate:
        learner = _LEARNERS[self.row.learner]
        return Candidate(learner, learner.start | self.settings)

    def plan(self, candidate: Candidate, limit: float) -> TrialPlan:
        """The rows and the time for running it again. It gets what it had before, even under a shorter limit."""
        max_rows = candidate.learner.max_rows
        if self.is_sampled:
            max_rows = 1.1 * self.n_rows  # The folds differ a little in size.
        elif candidate.learner is not BOOSTER and math.isfinite(limit):
            max_rows = min(max_rows, _MAX_GROWTH * self.n_rows)
        seconds = max(self.row.seconds * (1 if self.is_cut_short else 3), _BOOSTER_SHARE * limit)
        return TrialPlan(candidate, max_rows, seconds, _MIN_ROUNDS)

    def as_trial(self) -> Trial:
        """A trial that has only its row in the leaderboard."""
        row = self.row._replace(model=self.row.learner, weight=0.0)
        return Trial(
            self.candidate(),
            row,
            self.loss,
            n_rows=self.n_rows,
            is_sampled=self.is_sampled,
            is_cut_short=self.is_cut_short,
        )

    def _check_loaded(self) -> None:
        require(self.row.learner in _LEARNERS and self.n_rows > 0, "a trial is damaged")


class History(NamedTuple):
    """The finished trials of one study, in order, starting with the baseline."""

    scope: str  # tells the studies of one fit apart
    checksum: int  # of the problem and its rows
    limit: float  # in seconds; infinite for a number of trials
    trials: list[TrialRecord]

    @classmethod
    def of(cls, scope: str, checksum: int, limit: float, trials: list[Trial], blend: dict[Trial, float]) -> "History":
        records = [
            TrialRecord(
                each.row._replace(weight=blend.get(each, 0.0)),
                each.candidate.settings,
                float(each.loss),
                each.n_rows,
                each.is_sampled,
                each.is_cut_short,
            )
            for each in trials
            if each.n_rows
        ]
        return cls(scope, checksum, float(limit), records)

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
        if not self.is_refit or any(each.settings.get("input") not in _UNLEARNED_INPUTS for each in again):
            boosters = [each for each in records if each.row.learner == BOOSTER.name]
            again += [each for each in boosters if each.settings.get("input") == "codes"][:1]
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


def least_time_limit(histories: Sequence[History]) -> float:
    """The time in which a warm start gets back to the earlier result. With less, it would return a worse model."""
    steps = (step for each in histories for step in Start(each, False, True).steps(FAMILIES))
    return _TIME_FOR_REPEATS * sum(record.row.seconds for record, runs_again in steps if runs_again)
