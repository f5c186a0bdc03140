"""Early stopping for the histogram booster: a score after each round, and the rule that ends the fit."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn  # Its metrics load on first use, which saves a new process 0.4 s.
from sklearn.base import is_classifier

from soop.engine.boosting.hist.booster import HistBooster
from soop.engine.boosting.sampling import TRAINING, VALIDATION, Purpose, draw_sample, seed_for
from soop.runtime.arrays import Array, Floats, FloatTable

_NAMES = {TRAINING: "training", VALIDATION: "validation"}
_SCORED_TRAINING_ROWS = 10_000
_SMALL_LOSS = 1e-3  # A loss that starts lower shrinks `tol` in proportion, so that a tiny target is still learned.


class EarlyStopping:
    """Higher scores are better. Each list starts with the baseline's score."""

    def __init__(self, estimator: Any, booster: HistBooster, *, validates: bool) -> None:
        continues = estimator._continues()
        self.training: list[float] = estimator.train_score_.tolist() if continues else []
        self.validation: list[float] = estimator.validation_score_.tolist() if continues else []
        self._lists = {TRAINING: self.training} | ({VALIDATION: self.validation} if validates else {})
        self._watched = self.validation if validates else self.training
        self._patience, self._tolerance = estimator.n_iter_no_change, estimator.tol
        self.prints = estimator.verbose > 1 and booster.objective.comm.is_local
        self._by_loss = estimator.scoring == "loss"
        self._score: Callable[[int], float] = (
            (lambda role: -booster.objective.mean_loss(role)) if self._by_loss else _RoundScorer(estimator, booster)
        )

    def begin(self) -> None:
        if not self._watched:
            self._record()
        if self._by_loss and 0 < -self._watched[0] < _SMALL_LOSS:
            self._tolerance *= -self._watched[0] / _SMALL_LOSS

    def should_stop(self, round_number: int) -> bool:
        self._record()
        if self.prints:
            shown = (f"{_NAMES[role]} score {scores[-1]:.5f}" for role, scores in self._lists.items())
            print(f"round {round_number + 1}", *shown, sep=", ", flush=True)
        if len(self._watched) <= self._patience:
            return False
        reference, *recent = self._watched[-self._patience - 1 :]
        return not any(score > reference + self._tolerance for score in recent)

    def _record(self) -> None:
        for role, scores in self._lists.items():
            scores.append(self._score(role))


class _RoundScorer:
    """Calls a scikit-learn scorer on a shallow copy of the unfinished estimator.

    On a cluster, every worker gathers the targets and the running scores of all the rows that are scored.
    """

    def __init__(self, estimator: Any, booster: HistBooster) -> None:
        self._objective, comm = booster.objective, booster.objective.comm
        self._scorer, self._model = sklearn.metrics.check_scoring(estimator, estimator.scoring), _PartialModel(booster)
        self._estimator = copy.copy(estimator)
        vars(self._estimator).update(_model=self._model, _schema=None, _plain_row_shape=None)
        vars(self._estimator).pop("feature_names_in_", None)
        targets, weights, roles = self._objective.samples
        numbers = comm.row_numbers(len(roles))
        sample = draw_sample(comm, roles, _SCORED_TRAINING_ROWS, seed_for(estimator._seed, Purpose.SCORING))
        if is_classifier(estimator):  # Some scorers need every class.
            training = np.flatnonzero(roles == TRAINING)
            firsts = training[np.unique(targets[training], return_index=True)[1]]
            classes, places = comm.allgather(np.array([targets[firsts], numbers[firsts]], np.int64))
            order = np.argsort(places)
            lowest = places[order][np.unique(classes[order], return_index=True)[1]]
            sample = np.union1d(sample, firsts[np.isin(numbers[firsts], lowest)])
        self._sets = {}
        for role, rows in ((TRAINING, sample), (VALIDATION, np.flatnonzero(roles == VALIDATION))):
            order = np.argsort(comm.allgather(numbers[rows]))
            y = comm.allgather(targets[rows])[order]
            y = estimator.classes_[y.astype(np.intp)] if is_classifier(estimator) else y
            more = {} if weights is None else {"sample_weight": comm.allgather(weights[rows])[order]}
            if callable(estimator.scoring):
                X = comm.allgather(booster.dataset.take(rows).T).T[order]
            else:  # A named scorer only hands the rows to the model, so they need not be copied or sent.
                X = np.zeros((len(y), estimator.n_features_in_))
            self._sets[role] = rows, order, X, y, more

    def __call__(self, role: int) -> float:
        (rows, order, self._model.X, y, more), comm = self._sets[role], self._objective.comm
        self._model.running_scores = comm.allgather(self._objective.scores[:, rows])[:, order].T
        score = self._scorer(self._estimator, self._model.X, y, **more)
        # Workers must stop together even if a scorer's results vary.
        return comm.allreduce(np.array([score], np.float64), lambda first, _: first).item()


class _PartialModel:
    """The model so far. For the rows being scored it answers from the booster's running scores."""

    X: Array
    running_scores: FloatTable

    def __init__(self, booster: HistBooster) -> None:
        self._booster = booster

    def scores(self, X: Array, start: None) -> FloatTable:
        return self.running_scores.copy(order="K") if X is self.X else self._booster.model().scores(X)

    def row_scores(self, row: Array) -> Floats:
        return self.scores(row, None)[0]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._booster.model(), name)
