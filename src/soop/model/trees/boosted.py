"""A boosted model: rounds of trees, one for each output, whose leaves add up to a score."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import count
from typing import Any, cast

import numpy as np

from soop.model.trees.binned_predictor import BinnedPredictor, make_binned_predictor
from soop.model.trees.linear import LinearLeaves, add_linear_predictions
from soop.model.trees.predict import add_predictions, find_leaves
from soop.model.trees.quickscorer import leaf_masks, row_scorers
from soop.model.trees.statistics import FittedTrees
from soop.model.trees.target_encoding import TargetEncoding
from soop.model.trees.trees import NODES
from soop.model.trees.zero_paths import ZeroPaths, zero_paths
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

# Deriving a quicker form of the trees costs as much as this many rows, or calls with one row.
_ROWS_WORTH_DERIVING, _CALLS_WORTH_DERIVING = 1000, 100
_ROWS_WORTH_CODING = 32
_SPARSE_SHARE = 0.03  # of entries, below which most rows follow the paths of zeros
_STAGED_LEAVES = 2**21
_DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """The leaves' values include the learning rate. The trees see the columns that `statistics` adds."""

    fitted: FittedTrees
    baseline: Floats  # by output
    linear: LinearLeaves | None = None
    target_encoding: TargetEncoding | None = None
    _score_row = _add_row = cast(Any, None)  # derived once single rows have been asked for often enough

    def __reduce__(self) -> tuple[Any, ...]:
        return BoostedTrees, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_rounds(self) -> int:
        return self.fitted.trees.n_trees // len(self.baseline)

    @cached_property
    def _shallow(self) -> BinnedPredictor | None:
        return make_binned_predictor(self.fitted.trees)

    def _zero_paths(self, n_features: int) -> ZeroPaths:
        if "_paths" not in vars(self):
            vars(self)["_paths"] = zero_paths(self.fitted.trees, n_features)
        return vars(self)["_paths"]

    @cached_property
    def _row_calls(self) -> Iterator[int]:
        return count()

    def row_scores(self, row: Array) -> Floats:
        """The scores of a dense matrix of one row."""
        if self._add_row is None:
            if next(self._row_calls) == _CALLS_WORTH_DERIVING:
                self._derive_row_scorers()
            return self.scores(row)[0]
        scores = self.baseline.copy()
        self._add_row(row if row.dtype is _DOUBLE else row.astype(_DOUBLE), scores)
        return scores

    def row_score(self, row: Array) -> float:
        """The same for a model of one output, without the cost of an array."""
        if self._score_row is None:
            return self.row_scores(row).item()
        return self._score_row(row if row.dtype is _DOUBLE else row.astype(_DOUBLE))

    def _derive_row_scorers(self) -> None:
        is_plain = self.linear is None and self.target_encoding is None
        if is_plain and self._shallow is not None and (masks := leaf_masks(self._shallow, self.baseline)):
            vars(self)["_score_row"], vars(self)["_add_row"] = row_scorers(masks)

    def sources(self, n_features: int) -> Ints:
        """For each column that the trees see, the table's column from which it stems."""
        return np.r_[np.arange(n_features), self.target_encoding.sources if self.target_encoding else []].astype(
            np.int64
        )

    def extended(self, X: Any) -> Any:
        return X if self.target_encoding is None else self.target_encoding.extend(X)

    def baselines(self, n_rows: int) -> FloatTable:
        scores = np.empty((n_rows, len(self.baseline)))
        scores[:] = self.baseline
        return scores

    def _is_worth_coding(self, n_rows: int) -> bool:
        """Small batches count together towards the cost of deriving the shallow trees."""
        if n_rows < _ROWS_WORTH_CODING:
            return False
        n_asked = vars(self)["_n_rows_asked"] = vars(self).get("_n_rows_asked", 0) + n_rows
        return n_asked >= _ROWS_WORTH_DERIVING

    def add_to(self, scores: FloatTable, extended: Any) -> FloatTable:
        """Add the trees' predictions to `scores[row, output]`."""
        if self.linear is not None:
            add_linear_predictions(self.fitted.trees, self.linear, extended, scores)
        elif isinstance(extended, np.ndarray) and self._is_worth_coding(len(scores)) and self._shallow is not None:
            self._shallow.add_predictions(extended, scores)
        elif len(scores) >= _ROWS_WORTH_CODING and _is_very_sparse(extended) and not self.fitted.trees.has_categories:
            self._zero_paths(extended.shape[1]).add_predictions(extended, scores)
        else:
            add_predictions(self.fitted.trees, extended, scores)
        return scores

    def scores(self, X: Any, start: FloatTable | None = None) -> FloatTable:
        """`start` replaces the baseline, and is overwritten."""
        return self.add_to(self.baselines(X.shape[0]) if start is None else start, self.extended(X))

    def staged_scores(self, X: Any, start: FloatTable | None = None) -> Iterator[FloatTable]:
        """The scores after each round. Rows go through many rounds at once, so that they are read less often."""
        scores, X = self.baselines(X.shape[0]) if start is None else start, self.extended(X)
        all_trees, n_outputs = self.fitted.trees, len(self.baseline)
        n_at_once = n_outputs * (max(1, _STAGED_LEAVES // scores.size) if self.linear is None else 1)
        for first in range(0, all_trees.n_trees, n_at_once):
            stop = min(all_trees.n_trees, first + n_at_once)
            trees = all_trees.select(first, stop)
            if self.linear is not None:
                add_linear_predictions(trees, self.linear.select(*all_trees.starts[[first, stop], NODES]), X, scores)
                yield scores.copy()
                continue
            leaves, values = find_leaves(trees, X), trees.nodes["value"].copy()
            leaves += trees.starts[:-1, NODES, None].astype(np.int32)
            for of_round in leaves.reshape(-1, n_outputs, len(scores)):
                scores += values.take(of_round).T
                yield scores.copy()

    def check(self, n_features: int) -> None:
        """Raise `ValueError` unless the model is safe to predict with. For arrays that came from a file."""
        sources, tables = self.target_encoding or (np.empty(0), ())
        sizes = {(source, len(table)) for source, table in zip(sources.tolist(), tables, strict=True)}
        if len(sizes) != len(dict(sizes)) or not all(0 <= source < n_features and size for source, size in sizes):
            raise ValueError("the trees are damaged: the statistics of their categories are out of range")
        trees, n_outputs = self.fitted.trees, len(self.baseline)
        self.fitted.check(n_features + len(sources), n_outputs)
        if (trees.width, self.baseline.ndim, self.baseline.dtype) != (1, 1, _DOUBLE) or trees.n_trees % n_outputs:
            raise ValueError("the trees are damaged: they do not make whole rounds")
        if self.linear is not None:
            self.linear.check(len(trees.nodes), n_features)


def _is_very_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and X.nnz < _SPARSE_SHARE * X.shape[0] * X.shape[1]
