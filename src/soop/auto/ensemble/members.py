"""A fitted learner together with what adapts it to the table, and the weighted vote of several."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from soop.auto.ensemble.calibration import Calibration
from soop.auto.features.preprocessors import Preprocessor, TreePreprocessor
from soop.auto.problem import EncodedRows, Problem
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint
from soop.storage.checks import check_member, lies_within, require
from soop.svm import SVC

_BATCH_CELLS = 4_000_000
_TINY = float(np.finfo(float).tiny)
_MARGIN_ODDS = 4.0  # an SVM's log odds at its margin, before calibration


class Link(NamedTuple):
    """A regressor learns the target, its root or its logarithm, standardised."""

    power: float  # 1, 0.5, or 0 for the logarithm
    shift: float  # added before the logarithm
    centre: float
    spread: float
    lowest: float  # these bound what the learner predicts, before it is squared or exponentiated
    highest: float

    @classmethod
    def of(cls, rows: EncodedRows, power: float, metric: str) -> "Link":
        """The power was chosen on other rows, so here a root or logarithm may meet its first negative target."""
        y = rows.y if power == 1 else np.maximum(rows.y, 0)
        shift = 1.0 if metric == "rmsle" else 0.0 if y.min() > 0 or y.max() <= 0 else y[y > 0].min()
        bent = cls(power, float(shift), 0.0, 1.0, -np.inf, np.inf).forward(y)
        centre = float(np.average(bent, weights=rows.weights))
        size = float(np.abs(bent - centre).max()) or 1.0
        spread = size * float(((bent - centre) / size).std()) or 1.0
        room = np.inf if power == 1 else np.ptp(bent) / 4
        return cls(power, float(shift), centre, spread, float(bent.min() - room), float(bent.max() + room))

    def forward(self, y: Floats) -> Floats:
        if self.power != 1:  # one target far below those learned from must not decide when a booster stops
            y = np.maximum(y, 0)
            y = np.maximum(y**self.power if self.power else np.log(np.maximum(y + self.shift, _TINY)), self.lowest)
        return (y - self.centre) / self.spread

    def backward(self, outputs: FloatTable) -> FloatTable:
        bent = np.clip(outputs * self.spread + self.centre, self.lowest, self.highest)
        if self.power == 1:
            return bent
        return np.maximum(bent, 0) ** 2 if self.power else np.maximum(np.exp(bent) - self.shift, 0)


class Member(NamedTuple):
    """With no learner it predicts `prior`: the shares of the classes, or one number."""

    preprocessor: Preprocessor
    learner: Any  # an estimator, the trees of a histogram booster, or None
    prior: Floats
    classes: Ints  # those among its training rows, which the learner numbers from 0; empty for regression
    n_rows: int  # that it learned from
    link: Link | None = None
    calibration: Calibration = Calibration()
    weight: float = 1.0

    def predict(self, X: FloatTable) -> FloatTable:
        """A column of numbers, or of probabilities for each class, for rows in the form of the preprocessor."""
        if self.learner is None:
            return np.tile(self.prior, (len(X), 1))
        if isinstance(self.learner, BoostedTrees):
            return self.from_scores(self.learner.scores(X))
        if self.link is not None:
            return self.from_scores(self.learner.predict(X)[:, None])
        if isinstance(self.learner, SVC):
            n_classes = len(self.classes)
            step = max(1, _BATCH_CELLS // n_classes**2)  # there is a decision for each pair of classes
            decisions = (self.learner.decision_function(X[start : start + step]) for start in range(0, len(X), step))
            return self._finished(np.concatenate([_coupled(some, n_classes) for some in decisions]))
        return self._finished(self.learner.predict_proba(X))

    def from_scores(self, scores: FloatTable) -> FloatTable:
        if self.link is not None:
            return self.calibration.apply(self.link.backward(scores), self.prior)
        return self._finished(softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores * [-1, 1]))

    def _finished(self, shares: FloatTable) -> FloatTable:
        doubt = 0.1 / (self.n_rows + 1)
        probabilities = np.tile(doubt * self.prior, (len(shares), 1))
        unseen = np.setdiff1d(np.arange(len(self.prior)), self.classes, assume_unique=True)
        probabilities[:, unseen] = self.prior[unseen]
        probabilities[:, self.classes] += (1 - probabilities[:1].sum()) * shares
        return self.calibration.apply(probabilities, self.prior)

    def check(self, n_columns: int, n_outputs: int) -> None:
        classifies, learner = n_outputs > 1, self.learner
        require(self.prior.shape == (n_outputs,) and self.n_rows > 0, "a member predicts other classes than its owner")
        self.preprocessor.check(n_columns)
        if learner is None:
            return
        n_classes = len(self.classes)
        are_classes = lies_within(self.classes, n_outputs) and (np.diff(self.classes) > 0).all()
        require(are_classes and (self.link is None) == classifies == (n_classes > 1), "a member's classes are wrong")
        if isinstance(learner, BoostedTrees):
            learner.check(self.preprocessor.width())
            require(len(learner.baseline) == (n_classes if n_classes > 2 else 1), "a member's trees are for others")
        else:
            methods = ["predict_proba"] * (classifies and not isinstance(learner, SVC))
            check_member(learner, classifies=classifies, n_columns=self.preprocessor.width(), methods=methods)
            require(not classifies or len(learner.classes_) == n_classes, "a member's classes are wrong")


def unfitted_member(problem: Problem, rows: EncodedRows, preprocessor: Preprocessor, power: float = 1.0) -> Member:
    """As it stands it is the baseline: the best constant for the metric."""
    if problem.n_classes:
        return Member(
            preprocessor, None, rows.prior(problem.n_classes), np.flatnonzero(np.bincount(rows.y)), len(rows.y)
        )
    link = Link.of(rows, power, problem.metric)
    if problem.metric == "mae":
        prior = np.quantile(rows.y, [0.5], weights=rows.weights, method="inverted_cdf")
    else:
        prior = link.backward(np.zeros(1))
    return Member(preprocessor, None, prior, np.empty(0, np.int64), len(rows.y), link)


def learner_targets(member: Member, y: Array) -> Array:
    """A class that the member has not seen is -1."""
    if member.link is not None:
        return member.link.forward(y)
    numbers = np.full(len(member.prior), -1)
    numbers[member.classes] = np.arange(len(member.classes))
    return numbers[y]


def vote(members: list[Member], codes: FloatTable) -> FloatTable:
    """The weighted mean of the members' predictions."""
    out, total = np.zeros((len(codes), len(members[0].prior))), sum(member.weight for member in members)
    widths = [
        member.preprocessor.width() + len(member.classes) ** 2 * (not isinstance(member.preprocessor, TreePreprocessor))
        for member in members
    ]
    step = max(1000, _BATCH_CELLS // max(widths))
    for start in range(0, len(codes), step):
        matrices: dict[int, FloatTable] = {}
        for member in members:
            checkpoint()
            if id(member.preprocessor) not in matrices:
                matrices[id(member.preprocessor)] = member.preprocessor.apply(codes[start : start + step])
            out[start : start + step] += member.weight / total * member.predict(matrices[id(member.preprocessor)])
    return out


def _coupled(decisions: Array, n_classes: int) -> FloatTable:
    """Probabilities from an SVM's decision for each pair of classes, which spares it five fits to calibrate."""
    if n_classes == 2:
        return expit(_MARGIN_ODDS * decisions[:, None] * [-1, 1])
    odds, against = np.exp(np.clip(_MARGIN_ODDS * decisions.T, -50, 50)), np.ones((n_classes, len(decisions)))
    for own, first, second in zip(odds, *np.triu_indices(n_classes, 1), strict=True):
        against[first] += 1 / own
        against[second] += own
    return (1 / against / (1 / against).sum(axis=0)).T
