"""What trees are to learn: the targets, and the criterion that scores them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from soop.engine.exact.criteria import Criterion, Logarithms, Squares
from soop.engine.exact.medians import LINK, Medians
from soop.model.trees.statistics import LOGARITHMS, SQUARES, STORED, Impurity
from soop.runtime.arrays import FloatTable, Int32Table, Ints

LARGEST_TARGET = 1e150  # its square must be a float


class Task(NamedTuple):
    criterion: str
    members: Ints  # every row, with its class in the high half if classes are the target, in ascending order
    targets: FloatTable  # otherwise, a row for each output
    n_classes: int
    impurity: Impurity

    @property
    def width(self) -> int:
        """Of a leaf. One number serves two classes."""
        return len(self.targets) or (1 if self.n_classes == 2 else self.n_classes)

    def new_criterion(self) -> Criterion:
        """Each thread needs its own."""
        shared: dict[str, Any] = {"targets": self.targets, "impurity_scale": self.impurity.scale}
        if self.criterion in ("gini", "squared_error"):
            return Squares(**shared)
        if self.criterion != "absolute_error":
            return Logarithms(**shared, needs_positive_sums=self.criterion == "poisson")
        n_outputs, n_rows = self.targets.shape
        return Medians(
            **shared,
            target_ranks=self.targets.argsort(axis=1).argsort(axis=1).astype(np.int32),
            links=np.empty((n_outputs, n_rows + 2), LINK),
            link_of=np.empty((n_outputs, n_rows), np.int32),
            costs=np.empty(n_rows),
            medians=np.empty((2, n_rows)),
        )


def classification(labels: Int32Table, n_classes: Sequence[int], criterion: str) -> Task:
    """`labels` has a row of class numbers for each output. Several outputs become one column per class."""
    scale = 1 / len(labels) / (1 if criterion == "gini" else math.log(2))
    impurity = Impurity(SQUARES if criterion == "gini" else LOGARITHMS, scale, list(n_classes) == [2])
    n_rows = labels.shape[1]
    if len(labels) == 1:
        members = np.sort(labels[0].astype(np.int64) << 32 | np.arange(n_rows))
        return Task(criterion, members, np.empty((0, 0)), int(n_classes[0]), impurity)
    indicators = [row == np.arange(count)[:, None] for row, count in zip(labels, n_classes, strict=True)]
    return Task(criterion, np.arange(n_rows), np.concatenate(indicators, dtype=np.float64), 0, impurity)


def regression(targets: FloatTable, criterion: str = "squared_error") -> Task:
    """`targets` has a row for each output."""
    if max(targets.max(), -targets.min()) > LARGEST_TARGET:
        raise ValueError(f"Input y contains a value beyond ±{LARGEST_TARGET:g}, too large to square.")
    merging = {"squared_error": SQUARES, "poisson": LOGARITHMS, "absolute_error": STORED}[criterion]
    rows = np.arange(targets.shape[1])
    return Task(criterion, rows, np.ascontiguousarray(targets, np.float64), 0, Impurity(merging, 1 / len(targets)))
