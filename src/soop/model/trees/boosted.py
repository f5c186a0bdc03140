"""A fitted gradient boosting model: rounds of trees, one tree for each output, whose leaves add up to a raw score."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, cast

import numpy as np

from soop.model.trees.binned_predictor import BinnedPredictor, make_binned_predictor
from soop.model.trees.linear import LinearLeaves, add_linear_predictions
from soop.model.trees.predict import add_predictions, find_leaves
from soop.model.trees.quickscorer import leaf_masks, row_scorers
from soop.model.trees.statistics import FittedTrees
from soop.model.trees.target_encoding import TargetEncoding
from soop.model.trees.trees import NODES
from soop.model.trees.zero_paths import zero_paths
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

# A faster predictor is built once the general one has spent about as long as building takes. Both are counted in rows.
_COST_OF_BUILDING, _COST_OF_A_CALL = 1000, 10
_MIN_BATCH_ROWS = 32  # for the binned predictor and the zero paths
_MAX_DENSITY = 0.03  # for the zero paths
_STAGED_LEAVES = 2**21
_DOUBLE = np.dtype(np.float64)


@dataclass(eq=False)
class BoostedTrees:
    """The trees of a booster, whose leaf values include the learning rate.

    The trees see the input columns followed by those that `target_encoding` adds. The fields must not be changed, since
    faster predictors are derived from them.
    """

    fitted: FittedTrees
    baseline: Floats  # (n_outputs,)
    linear: LinearLeaves | None = None
    target_encoding: TargetEncoding | None = None
    # These are not fields, so they are neither pickled nor saved.
    _cost_so_far = 0
    _score_row = _add_row = _zero_paths = cast(Any, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return BoostedTrees, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def n_rounds(self) -> int:
        return self.fitted.trees.n_trees // len(self.baseline)

    @cached_property
    def _binned(self) -> BinnedPredictor | None:
        return make_binned_predictor(self.fitted.trees)

    @cached_property
    def _row_scorers(self) -> tuple[Any, Any]:
        is_plain = self.linear is None and self.target_encoding is None
        masks = leaf_masks(self._binned, self.baseline) if is_plain and self._binned is not None else None
        return (None, None) if masks is None else row_scorers(masks)

    def row_scores(self, row: Array) -> Floats:
        """Return the scores of a dense matrix of one row."""
        if self._add_row is None:
            if self._cost_so_far >= _COST_OF_BUILDING:
                self._score_row, self._add_row = self._row_scorers
            return self.scores(row)[0]
        scores = self.baseline.copy()
        self._add_row(row if row.dtype is _DOUBLE else row.astype(_DOUBLE), scores)
        return scores

    def row_score(self, row: Array) -> float:
        """Like `row_scores` for a model with one output, without the cost of allocating an array."""
        if self._score_row is None:
            return self.row_scores(row).item()
        return self._score_row(row if row.dtype is _DOUBLE else row.astype(_DOUBLE))

    def sources(self, n_features: int) -> Ints:
        """Return, for each column that the trees see, the input column that it comes from."""
        encoded: Any = self.target_encoding.sources if self.target_encoding else []
        return np.r_[np.arange(n_features), encoded].astype(np.int64)

    def extended(self, X: Any) -> Any:
        """Return `X` followed by its target-encoded columns."""
        return X if self.target_encoding is None else self.target_encoding.extend(X)

    def baselines(self, n_rows: int) -> FloatTable:
        scores = np.empty((n_rows, len(self.baseline)))
        scores[:] = self.baseline
        return scores

    def add_to(self, scores: FloatTable, extended: Any, n_jobs: int | None = None) -> FloatTable:
        """Add the trees' predictions to ``scores[row, output]``, by the fastest predictor that applies."""
        self._cost_so_far += max(len(scores), _COST_OF_A_CALL)
        is_dense, is_batch = isinstance(extended, np.ndarray), len(scores) >= _MIN_BATCH_ROWS
        if self.linear is not None:
            add_linear_predictions(self.fitted.trees, self.linear, extended, scores)
        elif is_batch and is_dense and self._cost_so_far >= _COST_OF_BUILDING and self._binned is not None:
            self._binned.add_predictions(extended, scores, n_jobs)
        elif is_batch and not is_dense and _is_very_sparse(extended) and not self.fitted.trees.has_categories:
            self._zero_paths = self._zero_paths or zero_paths(self.fitted.trees, extended.shape[1])
            self._zero_paths.add_predictions(extended, scores, n_jobs)
        else:
            add_predictions(self.fitted.trees, extended, scores, n_jobs)
        return scores

    def scores(self, X: Any, start: FloatTable | None = None) -> FloatTable:
        """Return the raw scores, with shape (n_rows, n_outputs). `start` replaces the baseline, and is overwritten."""
        return self.add_to(self.baselines(X.shape[0]) if start is None else start, self.extended(X))

    def staged_scores(self, X: Any, start: FloatTable | None = None) -> Iterator[FloatTable]:
        """Yield the scores after each round. The leaves of many rounds are found in one pass over the rows."""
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
        """Raise `ValueError` unless a loaded model is safe to predict with."""
        sources, tables = self.target_encoding or (np.empty(0), ())
        sizes = {(source, len(table)) for source, table in zip(sources.tolist(), tables, strict=True)}
        if len(sizes) != len(dict(sizes)) or not all(0 <= source < n_features and size for source, size in sizes):
            raise ValueError("the trees are damaged: their target encoding is out of range")
        trees, n_outputs = self.fitted.trees, len(self.baseline)
        self.fitted.check(n_features + len(sources), n_outputs)
        if (trees.width, self.baseline.ndim, self.baseline.dtype) != (1, 1, _DOUBLE) or trees.n_trees % n_outputs:
            raise ValueError("the trees are damaged: they do not make whole rounds")
        if self.linear is not None:
            self.linear.check(len(trees.nodes), n_features)


def _is_very_sparse(X: Any) -> bool:
    return X.nnz < _MAX_DENSITY * X.shape[0] * X.shape[1]
