"""What is to be learned, and the folds on which every candidate is tried."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from soop.columns.encoder import ColumnEncoder
from soop.columns.kinds import Column
from soop.runtime.arrays import Array, FloatTable, Ints

_MANY_ROWS = 20_000  # above this, three folds tell models apart as well as five


class Task(NamedTuple):
    n_classes: int  # 0 for regression
    seed: int


class Training(NamedTuple):
    """Rows to fit to, with the encoder that was learned from them alone. `y` has class codes or numbers."""

    task: Task
    encoder: ColumnEncoder
    codes: FloatTable
    y: Array

    def at_most(self, n_rows: int | None) -> "Training":
        if n_rows is None or len(self.y) <= n_rows:
            return self
        rows = np.sort(_by_target(self.y, self.task.seed)[np.linspace(0, len(self.y) - 1, n_rows).astype(np.int64)])
        return self._replace(codes=self.codes[rows], y=self.y[rows])


class Fold(NamedTuple):
    training: Training
    rows: Ints  # held out
    codes: FloatTable  # of those rows


@dataclass(frozen=True)
class Problem:
    """`table` is a `typed_table` of `columns`."""

    task: Task
    table: pa.Table
    columns: list[Column]
    y: Array

    def training(self, encoder: ColumnEncoder, rows: Ints | None = None) -> Training:
        table, y = (self.table, self.y) if rows is None else (self.table.take(rows), self.y[rows])
        return Training(self.task, encoder, encoder.learn(table, self.columns), y)

    def folds(self) -> list[Fold]:
        """Shuffled rows are dealt out class by class, which works even if a class has one row."""
        n_rows = len(self.y)
        n_folds = min(n_rows, 3 if n_rows > _MANY_ROWS else 5)
        fold_of = np.empty(n_rows, np.int64)
        fold_of[_by_target(self.y if self.task.n_classes else np.zeros(n_rows), self.task.seed)] = (
            np.arange(n_rows) % n_folds
        )
        folds = []
        for index in range(n_folds):
            training = self.training(ColumnEncoder(), np.flatnonzero(fold_of != index))
            rows = np.flatnonzero(fold_of == index)
            folds.append(Fold(training, rows, training.encoder.codes(self.table.take(rows))))
        return folds


def _by_target(y: Array, seed: int) -> Ints:
    """Row numbers by rising target, shuffled where it ties."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    return shuffled[np.argsort(y[shuffled], kind="stable")]
