"""What trees are to learn: the targets in the layout that their criterion reads."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from soop.engine.cart.criteria import CRITERIA
from soop.model.trees.statistics import Impurity
from soop.runtime.arrays import FloatTable, Int32Table, Ints
from soop.runtime.memory import require_memory

_MAX_TARGET = 1e150  # its square must be a finite float
_MAX_INDICATOR_CLASSES = 3  # per output, on average


class TreeTargets(NamedTuple):
    """`statistics` describes the three layouts. They use `samples` alone, `values`, or `labels`."""

    criterion: str  # a key of CRITERIA
    samples: Ints  # (n_rows,): class << 32 | row, ascending; the class is 0 if there are `values`
    values: FloatTable  # (n_outputs, n_rows), or empty
    n_classes: int  # of all outputs together; 0 if there are `values`
    impurity: Impurity
    labels: Int32Table = np.empty((0, 0), np.int32)  # (n_outputs, n_rows), numbered on through all outputs

    @classmethod
    def from_labels(cls, labels: Int32Table, n_classes: Sequence[int], criterion: str) -> Self:
        """For classification. `labels` has a row of class indices for each output."""
        kind, (n_outputs, n_rows), total = CRITERIA[criterion], labels.shape, int(sum(n_classes))
        impurity = Impurity(kind.merging, 1 / n_outputs / kind.impurity_unit, list(n_classes) == [2])
        if n_outputs > 1 and kind.accepts_indicators and total <= _MAX_INDICATOR_CLASSES * n_outputs:
            require_memory(8 * n_rows * total, f"a target of {n_outputs:,} outputs")
            indicators = [row == np.arange(count)[:, None] for row, count in zip(labels, n_classes, strict=True)]
            return cls(criterion, np.arange(n_rows), np.concatenate(indicators, dtype=np.float64), 0, impurity)
        samples = np.sort(labels[0].astype(np.int64) << 32 | np.arange(n_rows))
        targets = cls(criterion, samples, np.empty((0, 0)), total, impurity)
        if n_outputs == 1:
            return targets
        offsets = np.cumsum([0, *n_classes[:-1]], dtype=np.int32)
        return targets._replace(labels=np.ascontiguousarray(labels + offsets[:, None], np.int32))

    @classmethod
    def from_values(cls, values: FloatTable, criterion: str = "squared_error") -> Self:
        """For regression. `values` has a row for each output."""
        if max(values.max(), -values.min()) > _MAX_TARGET:
            raise ValueError(f"Input y contains a value beyond ±{_MAX_TARGET:g}, too large to square.")
        impurity = Impurity(CRITERIA[criterion].merging, 1 / len(values) / CRITERIA[criterion].impurity_unit)
        return cls(criterion, np.arange(values.shape[1]), np.ascontiguousarray(values, np.float64), 0, impurity)

    @classmethod
    def from_noise(cls, n_rows: int, seed: int) -> Self:
        """For trees that learn nothing. Uniform noise leaves no node pure until it has one row."""
        return cls.from_values(np.random.default_rng([seed, n_rows]).random((1, n_rows)))

    @property
    def n_outputs(self) -> int:
        """The outputs that the engine sees, among which each indicator counts as one."""
        return max(1, len(self.values), len(self.labels))

    @property
    def width(self) -> int:
        """How many numbers a leaf holds. One serves two classes."""
        return len(self.values) or (1 if self.n_classes == 2 and not len(self.labels) else self.n_classes)
