"""The learning problem, and a cross-validation fold with the cache that its trials share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from soop.auto.features.preprocessors import Preprocessor
from soop.auto.validation.metrics import Decision, Weights
from soop.auto.validation.scorers import Scorer
from soop.auto.validation.splits import sample_rows
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

Cached = TypeVar("Cached")

_MAX_CACHED_CELLS = 40_000_000  # beyond these, a fold evicts the entries that it has used least recently
_MIN_CACHED_ENTRIES = 4


class Problem(NamedTuple):
    n_classes: int  # 0 for regression
    metric: str
    positive: int  # the index of the positive class, if there are two
    seed: int
    threshold: float | None = None  # for the positive class, if the user has chosen it
    scorer: Scorer | None = None  # if the metric was given as an object
    is_exportable: bool = False  # whether the model may use only what an ONNX graph can hold

    def default_decision(self) -> Decision:
        """The rule that predicts the most probable class, unless the user has chosen a threshold."""
        decision = Decision(np.ones(self.n_classes or 1), self.positive, scorer=self.scorer)
        return decision if self.threshold is None else decision.with_threshold(self.threshold)

    def has_own_loss(self) -> bool:
        """Whether this is a regression with a metric that no learner minimises."""
        return not self.n_classes and self.metric not in ("rmse", "r2", "mae", "rmsle")

    def strata(self, y: Array) -> Ints:
        return y if self.n_classes else np.zeros(len(y), np.int64)


class EncodedRows(NamedTuple):
    codes: FloatTable  # (n_rows, n_columns) in Fortran order, from `ColumnEncoder`
    y: Array  # class indices or numbers
    weights: Weights

    def targets(self, n_outputs: int) -> Array:
        """`y` in the shape of the predictions: one column of numbers, or an indicator for each class."""
        return self.y[:, None] if n_outputs == 1 else self.y[:, None] == np.arange(n_outputs)

    def take(self, rows: Array) -> "EncodedRows":
        codes = self.codes.T.take(rows, axis=1).T  # Transposing keeps the result in Fortran order.
        return EncodedRows(codes, self.y[rows], None if self.weights is None else self.weights[rows])

    def prior(self, n_classes: int) -> Floats:
        """The class frequencies, smoothed by half a row so that no class has an infinite log loss."""
        counts = np.bincount(self.y, self.weights, n_classes) + 0.5
        return counts / counts.sum()


def reweighted(weights: Weights, factors: Weights) -> Weights:
    return factors if weights is None else weights if factors is None else weights * factors


@dataclass(eq=False)
class Fold:
    problem: Problem
    training: EncodedRows
    validation: EncodedRows | None  # None in the refit
    _cache: dict[Hashable, tuple[Any, Preprocessor | None]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cache, whose keys are the identities of objects in this process."""
        return Fold, (self.problem, self.training, self.validation)

    def cached(self, preprocessor: Preprocessor | None, step: Hashable, make: Callable[[], Cached]) -> Cached:
        """Call `make` once for a step that many trials need, such as binning or ranking the preprocessed rows."""
        key = id(preprocessor), step
        # The entry holds the preprocessor, so that its id cannot be reused. Popping moves it to the end.
        self._cache[key] = entry = self._cache.pop(key, None) or (make(), preprocessor)
        n_cells = 0
        for age, (other_key, (_, owner)) in enumerate(reversed(list(self._cache.items()))):
            n_cells += len(self.training.y) * owner.width() if owner else 0
            if age >= _MIN_CACHED_ENTRIES and n_cells > _MAX_CACHED_CELLS:
                self._cache.pop(other_key, None)
        return entry[0]

    def matrices(self, preprocessor: Preprocessor) -> list[FloatTable]:
        """The preprocessed training rows, followed by the validation rows if there are any."""
        parts = [self.training, self.validation] if self.validation else [self.training]
        return self.cached(preprocessor, "matrices", lambda: [preprocessor.apply(part.codes) for part in parts])

    def subsample(self, max_rows: float) -> "Fold":
        """This fold with a random sample of its training rows, which keeps a rare class's rows and reweights."""
        n_rows = len(self.training.y)
        if n_rows <= max_rows:
            return self
        # Trials get a half of the rows, a quarter and so on, so that they can share the sample and its cache.
        n_halvings = int(np.ceil(np.log2(n_rows / max(1, max_rows))))
        n_rows = max(2, n_rows >> n_halvings) if self.validation else int(max_rows)

        def sample() -> "Fold":
            rows, factors = sample_rows(self.problem.strata(self.training.y), n_rows, self.problem.seed)
            part = self.training.take(rows)
            return Fold(self.problem, part._replace(weights=reweighted(part.weights, factors)), self.validation)

        return self.cached(None, n_rows, sample)
