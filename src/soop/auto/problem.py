"""What is to be learned, and the rows of each fold with all that trials on them share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from soop.auto.features.preprocessors import Preprocessor
from soop.auto.validation.metrics import Decision, Weights
from soop.auto.validation.splits import sample_rows
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

Shared = TypeVar("Shared")

_MOST_SHARED_CELLS = 20_000_000  # beyond these, a fold forgets what it has used least recently


class Problem(NamedTuple):
    n_classes: int  # 0 for regression
    metric: str
    positive: int
    seed: int

    def plain_decision(self) -> Decision:
        return Decision(np.ones(self.n_classes or 1), self.positive)

    def strata(self, y: Array) -> Ints:
        return y if self.n_classes else np.zeros(len(y), np.int64)


class EncodedRows(NamedTuple):
    """`y` has class codes or numbers."""

    codes: FloatTable
    y: Array
    weights: Weights

    def take(self, rows: Array) -> "EncodedRows":
        codes = self.codes.T.take(rows, axis=1).T  # column by column, as they are stored
        return EncodedRows(codes, self.y[rows], None if self.weights is None else self.weights[rows])

    def prior(self, n_classes: int) -> Floats:
        """Half a row more for each class: none is ever impossible, or one surprise would decide the log loss."""
        counts = np.bincount(self.y, self.weights, n_classes) + 0.5
        return counts / counts.sum()


@dataclass(eq=False)
class Fold:
    """The last fit, to all rows, has nothing to validate on."""

    problem: Problem
    training: EncodedRows
    validation: EncodedRows | None
    _shared: dict[Hashable, tuple[Any, Preprocessor | None]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what is shared, which is found by the identity of preprocessors."""
        return Fold, (self.problem, self.training, self.validation)

    def cached(self, preprocessor: Preprocessor | None, step: Hashable, make: Callable[[], Shared]) -> Shared:
        """The result of a step that many trials need, such as binning or ranking, which is made only once."""
        key = id(preprocessor), step
        found = self._shared.pop(key, None) or (make(), preprocessor)  # holding the preprocessor keeps its id its own
        self._shared[key] = found
        kept = list(self._shared.items())
        n_cells = len(self.training.y) * np.cumsum([own.width() if own else 0 for _, (_, own) in kept[::-1]])[::-1]
        for (old, _), n_from_here in zip(kept[:-4], n_cells, strict=False):
            if n_from_here > 2 * _MOST_SHARED_CELLS:
                self._shared.pop(old, None)
        return found[0]

    def matrices(self, preprocessor: Preprocessor) -> list[FloatTable]:
        """Of the training rows, and then of any for validation."""
        parts = [self.training, self.validation] if self.validation else [self.training]
        return self.cached(preprocessor, "matrices", lambda: [preprocessor.apply(part.codes) for part in parts])

    def at_most(self, n_rows: float) -> "Fold":
        """Trials get half of the training rows, a quarter and so on, so that they can share the sample too."""
        n_kept = len(self.training.y)
        if n_kept <= n_rows:
            return self
        n_kept = (
            int(n_rows) if self.validation is None else max(2, n_kept >> int(np.ceil(np.log2(n_kept / max(1, n_rows)))))
        )

        def sampled() -> "Fold":
            rows = sample_rows(self.problem.strata(self.training.y), n_kept, self.problem.seed)
            return Fold(self.problem, self.training.take(rows), self.validation)

        return self.cached(None, n_kept, sampled)
