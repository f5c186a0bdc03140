"""`predict_quantiles` for the forest regressors (Meinshausen, "Quantile regression forests", 2006).

A row's quantiles are those of the training targets, weighted by how often they share a leaf with it. The requested
levels are first recalibrated by what smaller forests achieved on held-out rows.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.base import clone

from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_fitted
from soop.model.explain.quantiles import Neighbours, find_neighbours, neighbour_quantiles
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.storage.checks import check_compressed, require
from soop.tree.builder import TrainingSet

_GRID = np.linspace(0, 1, 201)
_FOLDS, _CALIBRATION_TREES = 5, 40
_MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS = 50, 2000
_PRIOR_ROWS = 30  # the calibration is shrunk as if this many more rows had shown the raw quantiles to be right


class TrainingRows(NamedTuple):
    """The training rows that have a positive weight."""

    parts: list[Array]  # a dense matrix, or the values, columns and row starts of a CSR matrix
    targets: FloatTable  # [output, row]
    weights: Floats
    reached: FloatTable  # [output, level in _GRID]: the fraction of held-out targets below the raw quantile

    def matrix(self, n_features: int) -> Any:
        shape = (len(self.weights), n_features)
        return self.parts[0] if len(self.parts) == 1 else csr_matrix(tuple(self.parts), shape=shape)

    def check(self, n_features: int, n_outputs: int) -> None:
        n_rows, message = len(self.weights), "the training rows do not match the forest"
        require(len(self.parts) in (1, 3) and self.parts[0].dtype in (np.float32, np.float64) and n_rows, message)
        if len(self.parts) == 3:
            check_compressed(*self.parts)
        X = self.matrix(n_features)
        shapes = [X.shape, self.targets.shape, self.reached.shape]
        require(shapes == [(n_rows, n_features), (n_outputs, n_rows), (n_outputs, len(_GRID))], message)
        require(self.weights.min() > 0 and self.weights.max() < np.inf, message)
        if issparse(X):
            X.check_format()


class QuantilePrediction:
    """For a forest regressor with a `keep_rows` parameter."""

    _training_rows: TrainingRows | None

    def _finish_fit(self: Any, pending: Any, grown: Any) -> Any:
        super()._finish_fit(pending, grown)  # type: ignore[misc]
        self._training_rows = _training_rows(self, pending.builder.data) if self.keep_rows else None
        return self

    @shared_docs()
    def predict_quantiles(self: Any, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Array:
        """Predict quantiles of the target. The forest must have been fitted with ``keep_rows=True``.

        Parameters
        ----------
        $X
        quantiles : float or array-like, default=(0.05, 0.5, 0.95)
            The levels, each from 0 to 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
            The last axis is dropped if `quantiles` is one number.
        """
        check_fitted(self)
        if self._training_rows is None:
            raise ValueError("predict_quantiles needs the training rows: fit the forest with keep_rows=True.")
        levels = np.asarray(quantiles, np.float64)
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be a number from 0 to 1, or a list of such numbers. Got {quantiles!r}.")
        X, (ascending, places) = self._matrix(X), np.unique(levels, return_inverse=True)
        by_output = [
            neighbour_quantiles(neighbours, X, np.interp(ascending, reached, _GRID), self.n_jobs)[:, places]
            for neighbours, reached in zip(self._find_neighbours(), self._training_rows.reached, strict=True)
        ]
        return by_output[0] if self.n_outputs_ == 1 else np.stack(by_output, axis=1)

    def _find_neighbours(self: Any) -> list[Neighbours]:
        """They are made on first use, since they are larger than the rows and must follow edits of `estimators_`."""
        trees, rows, found = self._fitted_trees().trees, self._training_rows, vars(self).get("_neighbours")
        if found is None or found[0].trees is not trees:
            X = rows.matrix(self.n_features_in_)
            found = self._neighbours = [find_neighbours(trees, X, y, rows.weights, self.n_jobs) for y in rows.targets]
        return found

    def _check_loaded(self: Any) -> None:
        super()._check_loaded()  # type: ignore[misc]
        if self._training_rows is not None:
            self._training_rows.check(self.n_features_in_, self.n_outputs_)


def _training_rows(forest: Any, data: TrainingSet) -> TrainingRows:
    weights = np.ones(data.X.shape[0]) if data.weights is None else data.weights
    rows = np.flatnonzero(weights / weights.max())
    X, targets = (data.X.tocsr() if issparse(data.X) else data.X)[rows], data.y.take(rows, axis=1)
    reached = _calibrate(forest, X, targets, weights[rows])
    return TrainingRows([X.data, X.indices, X.indptr] if issparse(X) else [X], targets, weights[rows], reached)


def _calibrate(forest: Any, X: Any, targets: FloatTable, weights: Floats) -> FloatTable:
    """Estimate `TrainingRows.reached` by cross-validation. Raw intervals can be too wide or too narrow."""
    generator, n_rows = np.random.default_rng(forest._seeds[0]), len(weights)
    small = clone(forest).set_params(
        n_estimators=min(forest.n_estimators, _CALIBRATION_TREES),
        categorical_features=forest.is_categorical_,
        random_state=int(forest._seeds[0]),
        **dict.fromkeys(("keep_rows", "oob_score", "warm_start", "verbose"), False),
    )
    n_held_out, relative_weights = (
        min(n_rows, _MAX_HELD_OUT_ROWS),
        np.minimum(weights / np.median(weights), _PRIOR_ROWS),
    )
    folds = np.array_split(generator.permutation(n_rows)[:n_held_out], -(-_FOLDS * n_held_out // n_rows))
    counts = np.zeros((len(targets), len(_GRID) + 1))
    for held_out in folds:
        rest = np.delete(np.arange(n_rows), held_out)
        if n_rows < _MIN_HELD_OUT_ROWS or not targets[:, rest].any():  # a Poisson fit would refuse all zeros
            continue
        # Categories get new codes in the small forest, so its own matrices are used.
        small.fit(X[rest], targets[:, rest].T.squeeze(), None if (weights == 1).all() else weights[rest])
        known, unknown = small._matrix(X[rest]), small._matrix(X[held_out])
        for y, histogram in zip(targets, counts, strict=True):
            neighbours = find_neighbours(small._trees.trees, known, y[rest], weights[rest], forest.n_jobs)
            found, actual = neighbour_quantiles(neighbours, unknown, _GRID, forest.n_jobs), y[held_out, None]
            places = generator.integers((found < actual).sum(axis=1), (found <= actual).sum(axis=1), endpoint=True)
            histogram += np.bincount(places, relative_weights[held_out], len(histogram))
    return (counts.cumsum(axis=1)[:, :-1] + _PRIOR_ROWS * _GRID) / (counts.sum(axis=1, keepdims=True) + _PRIOR_ROWS)
