"""Cross-validates the candidates and ranks them. Each trial keeps its out-of-fold predictions, to be combined."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from soop.auto.candidates import CANDIDATES, VOTING, Candidate
from soop.auto.metrics import METRICS
from soop.auto.problem import Fold, Problem
from soop.runtime.arrays import Array, FloatTable
from soop.runtime.progress import progress_bar

_N_VOTERS = 3


class Trial(NamedTuple):
    name: str
    family: str
    candidates: list[Candidate]  # whose predictions are averaged
    predictions: FloatTable | None  # None if it was skipped or failed
    seconds: float = 0.0
    note: str = ""


class Standing(NamedTuple):
    """A line of the leaderboard. `spread` is the standard deviation of the first of `scores` between folds."""

    model: str
    family: str
    scores: dict[str, float]
    spread: float
    seconds: float
    note: str


class Search:
    def __init__(self, problem: Problem, metrics: Sequence[str]) -> None:
        """The first of `metrics` decides."""
        self.problem, self.metrics = problem, metrics
        self.folds = problem.folds()

    def run(self, families: Sequence[str], *, verbose: bool) -> list[Trial]:
        """Every trial, best first. The baseline is always among them."""
        candidates = [candidate for candidate in CANDIDATES if candidate.family in (*families, "baseline")]
        trials = []
        with progress_bar("cross-validating", len(candidates), "model", shown=verbose) as advance:
            for candidate in candidates:
                trials.append(self._try(candidate))
                advance(1)
        trials.sort(key=self._loss)
        voters = [trial for trial in trials if trial.predictions is not None and trial.family != "baseline"]
        if VOTING in families and len(voters) > 1:
            trials.append(_vote(voters[:_N_VOTERS]))
        return sorted(trials, key=self._loss)

    def standing(self, trial: Trial) -> Standing:
        scores, spread = dict.fromkeys(self.metrics, np.nan), np.nan
        if trial.predictions is not None:
            scores = {name: self._score(name, trial.predictions) for name in self.metrics}
            spread = float(np.std([self._score(self.metrics[0], trial.predictions, fold.rows) for fold in self.folds]))
        return Standing(trial.name, trial.family, scores, spread, trial.seconds, trial.note)

    def _try(self, candidate: Candidate) -> Trial:
        training = self.folds[0].training
        trial = Trial(candidate.name, candidate.family, [candidate], None)
        if objection := candidate.objection(training):
            return trial._replace(note=f"skipped: {objection}")
        start = time.perf_counter()
        try:
            predictions = _out_of_fold(candidate, self.folds)
        except (ValueError, ArithmeticError, MemoryError) as error:  # the others may still learn this table
            return trial._replace(note=f"failed: {' '.join(str(error).split()) or type(error).__name__}")
        most_rows = candidate.most_rows(training) or len(self.problem.y)
        note = f"learns from a sample of {most_rows:,} rows" if most_rows < len(self.problem.y) else ""
        return trial._replace(predictions=predictions, seconds=time.perf_counter() - start, note=note)

    def _score(self, metric: str, predictions: FloatTable, rows: Array | slice = slice(None)) -> float:
        predictions = predictions if self.problem.task.n_classes else predictions[:, 0]
        return float(METRICS[metric].score(self.problem.y[rows], predictions[rows]))

    def _loss(self, trial: Trial) -> tuple[bool, float]:
        if trial.predictions is None:
            return True, np.inf
        return False, METRICS[self.metrics[0]].loss(self._score(self.metrics[0], trial.predictions))


@contextmanager
def judged_by_score() -> Iterator[None]:
    """A solver that stops early shows in its score, and its settings are not the user's to change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _out_of_fold(candidate: Candidate, folds: list[Fold]) -> FloatTable:
    with judged_by_score():
        parts = [candidate.fit(fold.training).predict(fold.training.encoder, fold.codes) for fold in folds]
    predictions = np.concatenate(parts)[np.argsort(np.concatenate([fold.rows for fold in folds]))]
    if not np.isfinite(predictions).all():
        raise ArithmeticError("its predictions are not finite")
    return predictions


def _vote(voters: list[Trial]) -> Trial:
    return Trial(
        VOTING,
        VOTING,
        [candidate for trial in voters for candidate in trial.candidates],
        np.mean(np.array([trial.predictions for trial in voters]), axis=0),
        sum(trial.seconds for trial in voters),
        f"mean of {', '.join(trial.name for trial in voters)}",
    )
