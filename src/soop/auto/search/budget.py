"""The cost model of the search: what a trial may spend, and how much time the refit needs.

Work is counted in cells, which are rows times columns. A learner's cost for each cell starts as the guess in the
portfolio and is replaced by the measurement from its latest trial.
"""

import math

from soop.auto.ensemble.cost import prediction_cost
from soop.auto.ensemble.selection import Blend
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Fold
from soop.auto.search.candidates import Candidate
from soop.auto.search.clock import Clock
from soop.auto.search.portfolio import BOOSTER, NETWORK, Learner
from soop.auto.search.trials import Trial, TrialPlan
from soop.auto.validation.splits import Split

# These are the shares of the time limit for one trial.
_UNPROVEN_SHARE, _PROMISING_SHARE, _BOOSTER_SHARE = 0.02, 0.08, 0.15
_SPARE_FOLD_SHARE = 0.03  # a booster's trial may take this much on more folds than it needs
# Past each of these shares, the search ends unless that many times the refit's seconds are left. The refit spends them
# on lower learning rates.
_REFIT_RESERVES = ((0.33, 2.0), (0.7, 5.0), (0.85, math.inf))

# A booster's slowdown in the refit divides its learning rate and multiplies its rounds.
DEFAULT_SLOWDOWN = 2.0

_CELLS_PER_SECOND = 1_000_000  # on a larger table for each second of the limit, a booster stops far too early
_MIN_TRIAL_ROWS = 500
_REFERENCE_ROWS = 10_000  # the number of rows at which `Learner.cost` holds
_ROW_OVERHEAD = 10  # a row costs this many cells beside its columns
_NETWORK_ROW_OVERHEAD = 200  # its hidden layers cost as much as this many columns
_NETWORK_SHARE = 0.15
_MAX_CELLS = 100_000_000  # in the matrix that one learner is given
_REQUIRED_ROUNDS = 10  # the booster of a required trial runs at least these, however late it is
_MAX_BOOSTER_SHORTFALL = 30  # a booster that needs this many times its seconds would stop after a round or two


def affordable_rows(limit: float, cells_per_row: float) -> float:
    """The largest number of rows that is worth learning from in `limit` seconds."""
    return max(limit, 1) * _CELLS_PER_SECOND / cells_per_row


def affordable_folds(limit: float, split: Split, shape: tuple[int, ...], n_classes: int, n_threads: int) -> int:
    """The number of folds. A few on which a booster converges tell more than many on which it is cut short.

    With time for plenty of trials, it is more than the split needs, which makes the choice of the blend less noisy.
    """
    seconds = _guessed_cost(BOOSTER, n_classes, n_threads) * shape[0] * (shape[1] + _ROW_OVERHEAD) / 1e6
    n_folds = min(split.n_needed_folds, len(split.folds))
    spare = [n for n in (2, 4, 6) if n_folds < n <= len(split.folds) and n * seconds <= _SPARE_FOLD_SHARE * limit]
    if spare and math.isfinite(limit):
        return max(spare)
    affordable = (n for n in (n_folds, 4) if n <= n_folds and n * seconds <= 2 * _BOOSTER_SHARE * limit)
    return next(affordable, min(n_folds, 2))


def _guessed_cost(learner: Learner, n_classes: int, n_threads: int) -> float:
    grows_with_classes = n_classes > 2 and learner.family in ("boosting", "linear")
    return learner.cost * (n_classes / 2 if grows_with_classes else 1) / math.sqrt(n_threads)


def affordable_members(limit: float) -> int:
    """The most members in a blend. Each must be refitted, and each slows prediction."""
    return 6 if limit < 3 else 8 if limit < 15 else 10


def refit_rounds(trial: Trial, n_rows: float) -> float:
    """The rounds for a refit on `n_rows` rows. With more rows, a booster overfits later."""
    if trial.candidate.learner is NETWORK:  # Its rounds are shares of a schedule that grows with the rows.
        return trial.n_rounds
    return trial.n_rounds * 1.1 * (n_rows / trial.n_rows) ** 0.3


def refit_rows(trial: Trial, n_rows: int) -> int:
    """The rows for a refit. A learner that was tried on a sample gets up to four times that sample."""
    return int(min(n_rows, trial.candidate.learner.max_rows, 4 * trial.n_rows if trial.is_sampled else math.inf))


def assign_to_workers(blend: Blend, n_workers: int) -> list[list[Trial]]:
    """The trials that each worker refits, in order of falling weight."""
    return [list(blend)[first::n_workers] for first in range(min(n_workers, len(blend)))]


class Budget:
    def __init__(self, clock: Clock, folds: list[Fold], n_all_rows: int, n_threads: int, *, has_booster: bool) -> None:
        self.clock, self._n_all_rows, self._has_booster = clock, n_all_rows, has_booster
        self._n_folds, self._n_rows = len(folds), max(len(fold.training.y) for fold in folds)
        self._n_classes, self._n_threads = folds[0].problem.n_classes, n_threads
        self._costs: dict[str, float] = {}  # seconds for a million cells, by the learner's name

    def is_spent(self, blend: Blend, n_workers: int) -> bool:
        """Whether the search should stop and leave the remaining time to the refit."""
        share = self.clock.elapsed() / self.clock.limit
        needed = max(sum(map(self.refit_seconds, trials)) for trials in assign_to_workers(blend, n_workers))
        left = self.clock.left() / max(needed, 1e-9)
        return any(share > start and left < reserve for start, reserve in _REFIT_RESERVES)

    def plan(
        self, candidate: Candidate, preprocessor: Preprocessor, *, is_promising: bool, is_required: bool
    ) -> TrialPlan | None:
        """Size a trial to its share of the time. None means that it is too slow, which a required trial never is."""
        learner, limit, width = candidate.learner, self.clock.limit, preprocessor.width()
        max_rows = min(learner.max_rows, max(_REFERENCE_ROWS, _MAX_CELLS / width))
        if not self.clock.has_limit:
            return TrialPlan(candidate, max_rows)
        if learner is NETWORK:
            return self._plan_network(candidate, width, max_rows, is_required=is_required)
        share = _BOOSTER_SHARE if learner is BOOSTER else _PROMISING_SHARE if is_promising else _UNPROVEN_SHARE
        seconds = min(limit * (share if self._has_booster else 2 * share), self.clock.left() / 3)
        n_rows = self._n_rows
        if learner is BOOSTER:
            # A higher learning rate needs fewer rounds.
            while self._seconds(candidate, width, n_rows) > 1.5 * seconds and candidate.settings["rate"] < 0.2:
                candidate = candidate.changed(rate=2 * candidate.settings["rate"])
            # Only a very wide table meets this bound, since a long one has been sampled already.
            max_rows = min(max_rows, max(_MIN_TRIAL_ROWS, 1.5 * affordable_rows(limit, width)))
            plan = TrialPlan(candidate, max_rows, seconds, _REQUIRED_ROUNDS if is_required else 1)
            is_affordable = self._seconds(candidate, width, min(n_rows, max_rows)) <= _MAX_BOOSTER_SHORTFALL * seconds
        else:
            min_rows = max(_MIN_TRIAL_ROWS, 2 * self._n_classes)
            while n_rows > max_rows or (n_rows > min_rows and self._seconds(candidate, width, n_rows) > seconds):
                n_rows //= 2
            plan = TrialPlan(candidate, n_rows, seconds)
            is_affordable = self._seconds(candidate, width, n_rows) <= 2 * seconds
        return plan if is_affordable or is_required else None

    def _plan_network(
        self, candidate: Candidate, width: int, max_rows: float, *, is_required: bool
    ) -> TrialPlan | None:
        """A network that is too slow gets fewer steps, since fewer rows would save little."""
        seconds = min(self.clock.limit * _NETWORK_SHARE * (1 if self._has_booster else 2), self.clock.left() / 3)
        for length in [each for each in NETWORK.space["length"][::-1] if each <= candidate.settings["length"]]:
            plan = TrialPlan(candidate.changed(length=length), max_rows, 1.5 * seconds)
            if self._seconds(plan.candidate, width, min(self._n_rows, max_rows)) <= seconds:
                return plan
        return plan if is_required else None

    def record(self, trial: Trial) -> None:
        """Update the learner's cost from a finished trial."""
        work = self._work(trial.candidate, trial.members[0].preprocessor.width(), trial.n_rows)
        self._costs[trial.candidate.learner.name] = trial.row.seconds * (1.5 if trial.is_cut_short else 1) / work

    def prediction_cost(self, trial: Trial, slowdown: float = DEFAULT_SLOWDOWN) -> float:
        """What the trial will cost to predict with, after a refit with that slowdown if it is a booster."""
        n_rows, member = refit_rows(trial, self._n_all_rows), trial.members[0]
        growth = n_rows / trial.n_rows
        if trial.candidate.learner is BOOSTER and member.learner is not None:
            growth = slowdown * refit_rounds(trial, n_rows) / member.learner.n_rounds
        return prediction_cost(member, growth)

    def refit_seconds(self, trial: Trial) -> float:
        n_rows = refit_rows(trial, self._n_all_rows)
        seconds = trial.row.seconds / self._n_folds * (n_rows / trial.n_rows) ** trial.candidate.learner.cost_exponent
        return seconds * refit_rounds(trial, n_rows) / trial.n_rounds_run if trial.n_rounds_run else seconds

    def _seconds(self, candidate: Candidate, width: int, n_rows: float) -> float:
        learner = candidate.learner
        cost = self._costs.get(learner.name, _guessed_cost(learner, self._n_classes, self._n_threads))
        return cost * self._work(candidate, width, n_rows)

    def _work(self, candidate: Candidate, width: int, n_rows: float) -> float:
        """The work of all folds together, in millions of cells."""
        effective_rows = _REFERENCE_ROWS * (n_rows / _REFERENCE_ROWS) ** candidate.learner.cost_exponent
        if candidate.learner is NETWORK:
            size = candidate.settings["width"] / NETWORK.start["width"]
            cells = candidate.settings["length"] * size * (width + size * _NETWORK_ROW_OVERHEAD)
            return self._n_folds * cells * effective_rows / 1e6
        work = self._n_folds * (width + _ROW_OVERHEAD) * effective_rows / 1e6
        return work * 0.1 / candidate.settings["rate"] if candidate.learner is BOOSTER else work
