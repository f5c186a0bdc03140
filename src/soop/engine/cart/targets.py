"""What trees are to learn: the targets, and the criterion that scores them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from soop.engine.cart.criteria import Criterion, Logarithms, Squares
from soop.engine.cart.medians import LINK, Medians
from soop.model.trees.statistics import MERGE_ENTROPY, MERGE_VARIANCE, STORED, Impurity
from soop.runtime.arrays import FloatTable, Int32Table, Ints
from soop.runtime.memory import require_memory

LARGEST_TARGET = 1e150  # its square must be a float
_FEW_CLASSES = 3  # per output
_NO_TABLE = np.empty((0, 0), np.int32)


class TreeTargets(NamedTuple):
    criterion: str
    members: Ints  # every row, with its class in the high half if classes are the target, in ascending order
    values: FloatTable  # otherwise, a row for each output
    n_classes: int
    impurity: Impurity
    labels: Int32Table = _NO_TABLE  # for several outputs with many classes, which are numbered through all of them
    target_ranks: Int32Table = _NO_TABLE  # for absolute error

    @property
    def n_outputs(self) -> int:
        """More than 1 exactly if there are several."""
        return max(1, len(self.values), len(self.labels))

    @property
    def width(self) -> int:
        """Of a leaf. One number serves two classes."""
        return len(self.values) or (1 if self.n_classes == 2 else self.n_classes)

    def new_criterion(self) -> Criterion:
        """Each thread needs its own."""
        shared: dict[str, Any] = {"targets": self.values, "impurity_scale": self.impurity.scale}
        if self.criterion in ("gini", "squared_error"):
            return Squares(**shared)
        if self.criterion != "absolute_error":
            return Logarithms(**shared, needs_positive_sums=self.criterion == "poisson")
        n_outputs, n_rows = self.values.shape
        return Medians(
            **shared,
            target_ranks=self.target_ranks,
            links=np.empty((n_outputs, n_rows + 2), LINK),
            link_of=np.empty((n_outputs, n_rows), np.int32),
            costs=np.empty(n_rows),
            medians=np.empty((2, n_rows)),
        )

    @staticmethod
    def from_labels(labels: Int32Table, n_classes: Sequence[int], criterion: str) -> "TreeTargets":
        return classification(labels, n_classes, criterion)

    @staticmethod
    def from_values(values: FloatTable, criterion: str = "squared_error") -> "TreeTargets":
        return regression(values, criterion)


def classification(labels: Int32Table, n_classes: Sequence[int], criterion: str) -> TreeTargets:
    """`labels` has a row of class numbers for each output. Outputs with few classes become a target for each class."""
    scale = 1 / len(labels) / (1 if criterion == "gini" else math.log(2))
    impurity = Impurity(MERGE_VARIANCE if criterion == "gini" else MERGE_ENTROPY, scale, list(n_classes) == [2])
    n_rows = labels.shape[1]
    if len(labels) == 1 or sum(n_classes) > _FEW_CLASSES * len(labels):
        members = np.sort(labels[0].astype(np.int64) << 32 | np.arange(n_rows))
        task = TreeTargets(criterion, members, np.empty((0, 0)), int(sum(n_classes)), impurity)
        if len(labels) == 1:
            return task
        firsts = np.cumsum([0, *n_classes[:-1]], dtype=np.int32)
        return task._replace(labels=np.ascontiguousarray(labels + firsts[:, None], np.int32))
    require_memory(8 * n_rows * sum(n_classes), f"a target of {len(labels):,} outputs")
    indicators = [row == np.arange(count)[:, None] for row, count in zip(labels, n_classes, strict=True)]
    return TreeTargets(criterion, np.arange(n_rows), np.concatenate(indicators, dtype=np.float64), 0, impurity)


def regression(targets: FloatTable, criterion: str = "squared_error") -> TreeTargets:
    """`targets` has a row for each output."""
    if max(targets.max(), -targets.min()) > LARGEST_TARGET:
        raise ValueError(f"Input y contains a value beyond ±{LARGEST_TARGET:g}, too large to square.")
    merging = {"squared_error": MERGE_VARIANCE, "poisson": MERGE_ENTROPY, "absolute_error": STORED}[criterion]
    rows = np.arange(targets.shape[1])
    task = TreeTargets(
        criterion, rows, np.ascontiguousarray(targets, np.float64), 0, Impurity(merging, 1 / len(targets))
    )
    if criterion != "absolute_error":
        return task
    ranks = np.empty(targets.shape, np.int32)
    for own_ranks, output in zip(ranks, targets, strict=True):
        own_ranks[output.argsort()] = rows
    return task._replace(target_ranks=ranks)
