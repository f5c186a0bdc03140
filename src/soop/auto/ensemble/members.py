"""A fitted learner with its preprocessor, link and calibration, and the weighted vote of several."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from soop.auto.ensemble.calibration import Calibration
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import EncodedRows, Problem
from soop.model.network import Network
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint
from soop.storage.checks import check_member, lies_within, require
from soop.svm import SVC

BATCH_CELLS = 4_000_000
_TINY = float(np.finfo(float).tiny)
MARGIN_ODDS = 4.0  # an SVM's log odds at its margin, before calibration
MAX_LOG_ODDS = 50


class Link(NamedTuple):
    """The transformation of a regressor's target: the identity, a square root or a logarithm, then standardised.

    Attributes
    ----------
    power : float
        1 for the identity, 0.5 for the square root and 0 for the logarithm.
    shift : float
        Added to the target before the logarithm.
    mean, scale : float
        The mean and the standard deviation of the transformed target.
    lower, upper : float
        Bounds on a prediction before it is squared or exponentiated.
    """

    power: float
    shift: float
    mean: float
    scale: float
    lower: float
    upper: float

    @classmethod
    def of(cls, rows: EncodedRows, power: float, metric: str) -> "Link":
        """Fit a link. The power was chosen on other rows, so these may have negative targets, which count as 0."""
        y = rows.y if power == 1 else np.maximum(rows.y, 0)
        shift = 1.0 if metric == "rmsle" else 0.0 if y.min() > 0 or y.max() <= 0 else y[y > 0].min()
        transformed = cls(power, float(shift), 0.0, 1.0, -np.inf, np.inf).forward(y)
        mean = float(np.average(transformed, weights=rows.weights))
        size = float(np.abs(transformed - mean).max()) or 1.0
        scale = size * float(((transformed - mean) / size).std()) or 1.0
        margin = np.inf if power == 1 else np.ptp(transformed) / 4
        return cls(
            power, float(shift), mean, scale, float(transformed.min() - margin), float(transformed.max() + margin)
        )

    def forward(self, y: Floats) -> Floats:
        """From targets to what the learner is fitted to."""
        if self.power != 1:  # Clip, so that one very low validation target cannot decide when a booster stops.
            y = np.maximum(y, 0)
            y = np.maximum(y**self.power if self.power else np.log(np.maximum(y + self.shift, _TINY)), self.lower)
        return (y - self.mean) / self.scale

    def inverse(self, outputs: FloatTable) -> FloatTable:
        """From the learner's outputs to predictions of the target."""
        transformed = np.clip(outputs * self.scale + self.mean, self.lower, self.upper)
        if self.power == 1:
            return transformed
        return np.maximum(transformed, 0) ** 2 if self.power else np.maximum(np.exp(transformed) - self.shift, 0)


class Route(NamedTuple):
    """The rows that a member predicts, in a model with one blend for known entities or times and one for new ones.

    Attributes
    ----------
    column : int
        The column of the encoder's output that holds the entity or the time.
    last : float
        A row is known if its value in that column is at most this. A missing value or an unseen category is not.
    is_known : bool
        Whether the member predicts the known rows, or else the others.
    """

    column: int
    last: float
    is_known: bool

    def takes(self, codes: FloatTable) -> Bools:
        """Which of the encoded rows take this route."""
        return (codes[:, self.column] <= self.last) == self.is_known


class Member(NamedTuple):
    """One fitted learner in the vote of a searched model.

    Attributes
    ----------
    preprocessor : TreePreprocessor or ScaledPreprocessor
        Turns the encoder's output into the learner's input.
    learner : estimator, BoostedTrees, Network or None
        The fitted model. With None, the member predicts ``prior``.
    prior : ndarray of shape (n_outputs,)
        The frequency of each class, or the best constant prediction of a number.
    classes : ndarray of int
        The indices of the classes in its training rows, which the learner numbers from 0. It is empty for regression.
    n_rows : int
        The number of rows that it learned from.
    link : Link or None
        The transformation of a regressor's target.
    calibration : Calibration
        The correction of its predictions.
    weight : float
        Its share of the vote, among the members with the same route.
    route : Route or None
        The rows that it votes on. None means all.
    """

    preprocessor: Preprocessor
    learner: Any
    prior: Floats
    classes: Ints
    n_rows: int
    link: Link | None = None
    calibration: Calibration = Calibration()
    weight: float = 1.0
    route: Route | None = None

    def predict(self, X: FloatTable) -> FloatTable:
        """The probability of each class, or one column of numbers, for rows that have been preprocessed."""
        if self.learner is None:
            return np.tile(self.prior, (len(X), 1))
        if isinstance(self.learner, BoostedTrees | Network):
            return self.from_scores(self.learner.scores(X))
        if self.link is not None:
            return self.from_scores(self.learner.predict(X)[:, None])
        if isinstance(self.learner, SVC):
            n_classes = len(self.classes)
            step = max(1, BATCH_CELLS // n_classes**2)  # There is a decision for each pair of classes.
            decisions = (self.learner.decision_function(X[start : start + step]) for start in range(0, len(X), step))
            return self.from_probabilities(np.concatenate([_pairwise_coupling(some, n_classes) for some in decisions]))
        return self.from_probabilities(self.learner.predict_proba(X))

    def from_scores(self, scores: FloatTable) -> FloatTable:
        """The same from the raw scores of a booster or a network, or from a regressor's outputs."""
        if self.link is not None:
            return self.calibration.apply(self.link.inverse(scores), self.prior)
        return self.from_probabilities(softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores * [-1, 1]))

    def from_probabilities(self, own: FloatTable) -> FloatTable:
        """Mix in a little of the prior so that no probability is 0, add the classes not seen, and calibrate."""
        floor = self.probability_floor()
        if len(self.classes) < len(floor):
            own = own @ np.eye(len(floor))[self.classes]
        return self.calibration.apply(floor + (1 - floor.sum()) * own, self.prior)

    def probability_floor(self) -> Floats:
        """The probability that each class gets whatever the learner predicts: all of its prior if it was not seen."""
        floor = self.prior.copy()
        floor[self.classes] *= 0.1 / (self.n_rows + 1)
        return floor

    def check(self, n_columns: int, n_outputs: int) -> None:
        """Check a member that was loaded from a file."""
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
        elif isinstance(learner, Network):
            require(learner.is_sound(self.preprocessor.width()), "a member's network is damaged")
            require(len(learner.layers[-1]) == max(1, n_classes), "a member's network is for other classes")
        else:
            methods = ["predict_proba"] * (classifies and not isinstance(learner, SVC))
            check_member(learner, classifies=classifies, n_columns=self.preprocessor.width(), methods=methods)
            require(not classifies or len(learner.classes_) == n_classes, "a member's classes are wrong")


def unfitted_member(problem: Problem, rows: EncodedRows, preprocessor: Preprocessor, power: float = 1.0) -> Member:
    """A member with no learner yet. It is the baseline, which predicts the best constant for the metric."""
    if problem.n_classes:
        return Member(
            preprocessor, None, rows.prior(problem.n_classes), np.flatnonzero(np.bincount(rows.y)), len(rows.y)
        )
    link = Link.of(rows, power, problem.metric)
    if problem.metric == "mae":
        prior = np.quantile(rows.y, [0.5], weights=rows.weights, method="inverted_cdf")
    else:
        prior = link.inverse(np.zeros(1))
    return Member(preprocessor, None, prior, np.empty(0, np.int64), len(rows.y), link)


def learner_targets(member: Member, y: Array) -> Array:
    """The targets as the member's learner takes them. A class that the member has not seen becomes -1."""
    if member.link is not None:
        return member.link.forward(y)
    numbers = np.full(len(member.prior), -1)
    numbers[member.classes] = np.arange(len(member.classes))
    return numbers[y]


def routed(members: list[Member], codes: FloatTable) -> Iterator[tuple[Any, list[Member]]]:
    """For each route that some rows take: an index of those rows, and the members that predict them."""
    for route in dict.fromkeys(member.route for member in members):
        own = [member for member in members if member.route == route]
        if route is None:
            yield slice(None), own
        elif (rows := route.takes(codes)).any():
            yield rows, own


def check_routes(members: list[Member], n_columns: int) -> None:
    """Check that the members of a loaded model predict every row once."""
    routes, first = {member.route for member in members}, members[0].route
    if first is None:
        require(len(routes) == 1, "only some of its members have a route")
    else:
        are_paired = routes == {first, first._replace(is_known=not first.is_known)}
        require(are_paired and 0 <= first.column < n_columns, "its members' routes do not cover the rows")


def vote(members: list[Member], codes: FloatTable) -> FloatTable:
    """For each row, the weighted mean of the predictions of the members on its route."""
    out = np.empty((len(codes), len(members[0].prior)))
    for rows, own in routed(members, codes):
        out[rows] = _weighted_mean(own, codes[rows])
    return out


def _weighted_mean(members: list[Member], codes: FloatTable) -> FloatTable:
    out, total = np.zeros((len(codes), len(members[0].prior))), sum(member.weight for member in members)
    step = max(1000, BATCH_CELLS // max(member.preprocessor.width() + len(member.classes) for member in members))
    for start in range(0, len(codes), step):
        matrices: dict[int, FloatTable] = {}
        for member in members:
            checkpoint()
            if id(member.preprocessor) not in matrices:
                matrices[id(member.preprocessor)] = member.preprocessor.apply(codes[start : start + step])
            out[start : start + step] += member.weight / total * member.predict(matrices[id(member.preprocessor)])
    return out


def _pairwise_coupling(decisions: Array, n_classes: int) -> FloatTable:
    """Probabilities from an SVM's one-vs-one decisions, which saves the five fits of Platt scaling."""
    if n_classes == 2:
        return expit(MARGIN_ODDS * decisions[:, None] * [-1, 1])
    odds, against = (
        np.exp(np.clip(MARGIN_ODDS * decisions.T, -MAX_LOG_ODDS, MAX_LOG_ODDS)),
        np.ones((n_classes, len(decisions))),
    )
    for own, first, second in zip(odds, *np.triu_indices(n_classes, 1), strict=True):
        against[first] += 1 / own
        against[second] += own
    return (1 / against / (1 / against).sum(axis=0)).T
