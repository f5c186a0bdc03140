"""Everything that the report shows, as plain data. A part that is None was not made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soop.auto.validation.assessment import Assessment
from soop.auto.validation.metrics import Weights
from soop.columns.kinds import Column
from soop.inspection import DepthCurve
from soop.inspection.reasons import Reason
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

_RARE_SHARE = 0.4  # of the mean class's rows; of two classes, that is a fifth of all


class TrialFacts(NamedTuple):
    """A row of the leaderboard."""

    model: str
    learner: str
    weight: float  # in the final ensemble
    training: float
    validation: float
    spread: float
    seconds: float
    note: str = ""


class HoldoutPredictions(NamedTuple):
    """The holdout rows. `actual` and `predicted` are numbers or class codes."""

    actual: Array
    predicted: Array
    weights: Weights = None
    probabilities: FloatTable | None = None
    positive: int | None = None  # of two classes
    threshold: float | None = None
    chosen_metric: str | None = None  # None if the user left it to the default

    def leads_with_metric(self) -> bool:
        """Whether the page speaks in the model's metric, and not in accuracy or R²."""
        return self.chosen_metric not in (None, "accuracy") or self.rare_class() is not None

    def featured_class(self) -> int | None:
        """The class that gets a precision-recall curve and a table of thresholds, and whose share the rules show."""
        rare = self.rare_class()
        if self.positive is None or self.chosen_metric in (None, "log_loss") or self.positive not in self.actual:
            return rare
        is_about_positive = self.chosen_metric in ("precision", "recall", "f1", "average_precision")
        return self.positive if is_about_positive or rare is None else rare

    def rare_class(self) -> int | None:
        """The rarest class of these rows, if it is so rare that accuracy says little about it."""
        if self.probabilities is None:
            return None
        totals = np.bincount(self.actual, self.weights)
        rarest = int(np.where(totals > 0, totals, np.inf).argmin())
        return rarest if totals[rarest] < _RARE_SHARE * totals.sum() / np.count_nonzero(totals) else None


class Importances(NamedTuple):
    names: list[str]  # the most important first
    means: Floats  # how much worse the score gets
    spreads: Floats
    n_columns: int  # including those that were not shuffled


class PartialDependence(NamedTuple):
    """The mean prediction when every row is given one value in a column."""

    column: str
    values: Array  # numbers, dates or the names of categories
    means: FloatTable  # [value, class], or [value, 1]


class Branch(NamedTuple):
    """The rows for which `subject condition` holds, among those of the branch above."""

    subject: str
    condition: str
    share: float  # of all rows
    value: Floats  # the share of each class, or the mean
    branches: Sequence["Branch"] = ()
    code: int = 0  # the class that the model's threshold gives to those shares


class SmallTree(NamedTuple):
    root: Branch
    score: float  # on the holdout rows, in the chapter's metric


class DepthFacts(NamedTuple):
    curve: DepthCurve
    n_rows: int


class ExplainedRow(NamedTuple):
    """A holdout row. For a classifier `actual` and `predicted` are class codes. The effects are on `score`."""

    number: int  # in the training table, from 1
    actual: float
    predicted: float
    score: float  # the prediction, or the probability of the predicted class
    base: float
    reasons: list[Reason]


class TargetFacts(NamedTuple):
    """The facts of one target, which make one chapter of the report."""

    target: str
    labels: list[str] | None
    model: str
    assessment: Assessment
    split: str
    n_rows: int
    n_trials: int
    entries: list[TrialFacts]
    suspects: Sequence[str] = ()
    notes: Sequence[str] = ()
    holdout: HoldoutPredictions | None = None
    is_drawn: bool = True
    importances: Importances | None = None
    effects: Sequence[PartialDependence] | None = None
    tree: SmallTree | None = None
    depths: DepthFacts | None = None
    explained: Sequence[ExplainedRow] | None = None


class RunFacts(NamedTuple):
    source: str
    command: str
    seconds: float
    columns: list[Column]
    repeats_exactly: bool = False
    notes: Sequence[str] = ()  # from reading the table
    is_sampled: bool = False  # whether the table was too large to read whole, so that the free memory had a say


def most_common_classes(holdout: HoldoutPredictions, limit: int) -> Ints:
    """Give their codes in order. Classes that are predicted but never occur count as the rarest."""
    counts = np.bincount(np.r_[holdout.actual, holdout.actual, np.unique(holdout.predicted)])
    return np.sort(np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))])
