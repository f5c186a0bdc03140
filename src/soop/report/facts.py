"""Everything that the page says, as plain data. A part that is None was not made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soop.auto.validation.assessment import Assessment
from soop.auto.validation.metrics import Weights
from soop.columns.kinds import Column
from soop.inspection import DepthCurve
from soop.runtime.arrays import Array, Floats, FloatTable, Ints


class Entry(NamedTuple):
    """A line of the leaderboard."""

    model: str
    learner: str
    weight: float  # its share of the delivered vote
    training: float
    validation: float
    spread: float
    seconds: float
    note: str = ""


class Outcomes(NamedTuple):
    """The untouched rows. `actual` and `predicted` are numbers, or places among the labels."""

    actual: Array
    predicted: Array
    weights: Weights = None
    probabilities: FloatTable | None = None
    positive: int | None = None  # of two classes
    threshold: float | None = None


class Importances(NamedTuple):
    names: list[str]  # the most important first
    means: Floats  # how much worse the score gets
    spreads: Floats
    n_columns: int  # those that were not tried included


class Effect(NamedTuple):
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


class SmallTree(NamedTuple):
    root: Branch
    score: float  # on the untouched rows, in the chapter's metric


class Depths(NamedTuple):
    curve: DepthCurve
    n_rows: int


class Chapter(NamedTuple):
    """One target."""

    target: str
    labels: list[str] | None
    model: str
    assessment: Assessment
    split: str
    n_rows: int
    n_trials: int
    entries: list[Entry]
    suspects: Sequence[str] = ()
    notes: Sequence[str] = ()
    outcomes: Outcomes | None = None
    is_drawn: bool = True
    importances: Importances | None = None
    effects: Sequence[Effect] | None = None
    tree: SmallTree | None = None
    depths: Depths | None = None


class Run(NamedTuple):
    source: str
    command: str
    seconds: float
    columns: list[Column]
    repeats_exactly: bool = False
    notes: Sequence[str] = ()  # from reading the table


def commonest_classes(outcomes: Outcomes, most: int) -> Ints:
    """In the order of the labels. Those that are only ever predicted count as the rarest."""
    counts = np.bincount(np.r_[outcomes.actual, outcomes.actual, np.unique(outcomes.predicted)])
    return np.sort(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))])
