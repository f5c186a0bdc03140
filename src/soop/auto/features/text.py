"""Text models: ridge regression and naive Bayes on TF-IDF n-grams, whose scores are columns for every learner.

A score that was fitted to a row's own target would look far better than it is. So the scores are cross-fitted: the
training rows are cut into parts, and each part is scored by a model of the others. Any other row gets the mean of those
models, which is again one linear model. This is redone inside each fold of the search, so no validation target reaches
a training row's score.

See Wolpert, "Stacked generalization", Neural Networks 5, 1992, and for the pairing of the two models Wang and Manning,
"Baselines and bigrams: simple, good sentiment and topic classification", ACL 2012.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.stats import rankdata

from soop.auto.problem import EncodedRows, Problem
from soop.columns.arrow import whole_array
from soop.columns.encoder import ColumnEncoder
from soop.engine.linear.many_ridges import solve_ridges
from soop.model.ngrams import NgramModel, Vectorizer
from soop.runtime.arrays import Array, Float32Table, Ints
from soop.runtime.parallel.threads import checkpoint, run_tasks, thread_count

_RIDGE_COST, _N_PASSES = 0.7, 3
_SMOOTHING = 0.4  # added to the total of each n-gram in naive Bayes
_MAX_TARGETS = 100  # with more classes, several share a score
_MIN_PARTS, _MAX_PARTS, _MAX_MODELS = 4, 8, 32  # there is a model for each part and class
_MAX_BUCKETS, _MAX_COEFFICIENTS = 200_000, 3_000_000  # for one column of text, which bounds the size of the model
_LONG_CELL, _SHORT_WORD = 200, 8  # bytes


class FoldScores(NamedTuple):
    """The text scores of one fold. They replace these `columns` of the codes."""

    columns: Ints
    training: Float32Table
    validation: Float32Table


def score_names(problem: Problem) -> list[str]:
    """The names of the scores that each column of text gets. They are numbered by the index of the class."""
    if problem.is_exportable:  # With no scores, the encoder reads neither the words nor the parts of a cell.
        return []
    n_targets = min(problem.n_classes, _MAX_TARGETS) if problem.n_classes > 2 else 1
    suffixes = [f" {number}" for number in range(n_targets)] if n_targets > 1 else [""]
    return [f"{model} score{suffix}" for model in ("ridge", "naive Bayes") for suffix in suffixes]


class TextModels:
    """The n-gram vectors of some rows, for each column that the encoder gives scores. There may be no such column.

    `typed` holds the rows' cells, and `rows` their codes and targets.
    """

    def __init__(self, problem: Problem, encoder: ColumnEncoder, typed: pa.Table, rows: EncodedRows) -> None:
        self._problem, self._encoder, self._rows = problem, encoder, rows
        self._names = score_names(problem)
        self._columns = np.flatnonzero(np.array(encoder.roles()) == "score")
        max_buckets = min(_MAX_BUCKETS, _MAX_COEFFICIENTS // max(1, len(self._names)))
        cells = {index: whole_array(typed[index]) for index, each in enumerate(encoder.features_) if each.ngrams}
        self._vectors = {index: Vectorizer.learn(own, _run_length(own), max_buckets) for index, own in cells.items()}

    def fit(self, units: Ints) -> None:
        """Give the encoder models of all the rows, and write cross-fitted scores into the rows' codes."""
        if not self._vectors:
            return
        everything, indices = np.arange(len(units)), list(self._vectors)
        fits = run_tasks(lambda task: self._cross_fit(indices[task], everything, units), len(indices), thread_count())
        self._rows.codes[:, self._columns] = np.hstack([scores for scores, _ in fits])
        models = {
            index: NgramModel(self._vectors[index][0], self._names, coefficients)
            for index, (_, coefficients) in zip(indices, fits, strict=True)
        }
        self._encoder.set_ngram_models(models, self._rows.codes)

    def fold_scores(self, folds: list[tuple[Ints, Ints]], units: Ints) -> list[FoldScores]:
        """Scores for each fold that use only the targets of its training rows. The list is empty without text."""

        def score(fold: int) -> FoldScores:
            training, validation = folds[fold]
            fits = {index: self._cross_fit(index, training, units) for index in self._vectors}
            others = [self._vectors[index][1][validation] @ coefficients for index, (_, coefficients) in fits.items()]
            return FoldScores(self._columns, np.hstack([scores for scores, _ in fits.values()]), np.hstack(others))

        return run_tasks(score, len(folds), thread_count()) if self._vectors else []

    def _cross_fit(self, index: int, rows: Ints, units: Ints) -> tuple[Float32Table, Float32Table]:
        """The scores of `rows`, and the mean coefficients. The rows of a unit are in the same part."""
        vectors, seed = self._vectors[index][1], self._problem.seed
        weights = np.ones(len(rows)) if self._rows.weights is None else self._rows.weights[rows]
        targets, shares = _targets(self._rows.y[rows], self._problem.n_classes)
        distinct_units, unit_of = np.unique(units[rows], return_inverse=True)
        n_parts = min(len(distinct_units), np.clip(_MAX_MODELS // targets.shape[1], _MIN_PARTS, _MAX_PARTS))
        part_of = (np.random.default_rng(seed).permutation(len(distinct_units)) % n_parts)[unit_of]
        parts = [np.flatnonzero(part_of == part) for part in range(n_parts)]
        blocks = [vectors[rows[part]] for part in parts]
        ridge = _ridge(vectors, rows, targets, (part_of[:, None] != np.arange(n_parts)) * weights[:, None], seed)
        bayes = _naive_bayes(blocks, [shares[part] for part in parts], [weights[part] for part in parts])
        coefficients = np.concatenate([ridge, bayes], axis=2)
        scores = np.empty((len(rows), len(self._names)), np.float32)
        for part, block, own in zip(parts, blocks, coefficients, strict=True):
            scores[part] = block @ own
        return scores, coefficients.mean(axis=0)


def _run_length(cells: pa.Array) -> int:
    """The length of the longest character n-grams.

    Long cells of short words get none, since there they would take five times as long and add little. A character of
    several bytes, as in Korean or Chinese, says more than a Latin letter, so shorter runs of those are enough.
    """
    n_bytes, n_characters, n_spaces = (
        pc.mean(sizes).as_py() or 0
        for sizes in (pc.binary_length(cells), pc.utf8_length(cells), pc.count_substring(cells, " "))
    )
    if _LONG_CELL < n_bytes < _SHORT_WORD * n_spaces:
        return 0
    return 3 if n_bytes > 1.5 * n_characters else 4


def _targets(y: Array, n_classes: int) -> tuple[Array, Array]:
    """The targets of ridge regression and those of naive Bayes, which lie from 0 to 1. Each has a column for a class.

    For naive Bayes a number becomes its rank, as if each row belonged partly to the class of high values.
    """
    if n_classes:
        classes = np.arange(min(n_classes, _MAX_TARGETS)) if n_classes > 2 else np.ones(1)
        indicators = (y[:, None] % _MAX_TARGETS == classes).astype(np.float32)
        return indicators, indicators
    clipped = np.clip(y, *np.quantile(y, [0.002, 0.998])) / (np.abs(y).max() or 1.0)
    standardised = (clipped - clipped.mean()) / (clipped.std() or 1.0)
    return standardised[:, None], (rankdata(y)[:, None] - 0.5) / len(y)


def _ridge(vectors: csr_array, rows: Ints, targets: Array, weights: Array, seed: int) -> Array:
    """Coefficients of shape (n_parts, n_buckets, n_targets), given the rows' `weights` in each part's model."""
    n_parts, n_targets = weights.shape[1], targets.shape[1]
    means = weights.T @ targets / np.maximum(weights.sum(axis=0), np.finfo(float).tiny)[:, None]
    centred, costs = np.zeros((2, vectors.shape[0], n_parts, n_targets), np.float32)
    centred[rows], costs[rows] = targets[:, None] - means, _RIDGE_COST * weights[:, :, None]
    shape = vectors.shape[0], n_parts * n_targets
    solution = solve_ridges(vectors, centred.reshape(shape), costs.reshape(shape), _N_PASSES, seed)
    return solution.reshape(-1, n_parts, n_targets).swapaxes(0, 1)


def _naive_bayes(blocks: list[csr_array], shares: list[Array], weights: list[Array]) -> Array:
    """For each part, the log ratio of each n-gram's frequency in a class to that outside it, in the other parts."""
    totals = np.array(
        [
            block.T @ (np.hstack([own, 1 - own]) * weight[:, None]).astype(np.float32)
            for block, own, weight in zip(blocks, shares, weights, strict=True)
        ]
    )
    checkpoint()
    totals = np.maximum(totals.sum(axis=0) - totals, 0)
    inside, outside = np.split(totals, 2, axis=2)
    sizes = inside.sum(axis=1, keepdims=True) + 1, outside.sum(axis=1, keepdims=True) + 1
    # The smoothing is shared out by the size of each side, so that an n-gram that no row holds has a ratio of 1.
    scale = (sizes[0] + sizes[1]) / _SMOOTHING
    return np.log((1 + inside * (scale / sizes[0])) / (1 + outside * (scale / sizes[1])))
