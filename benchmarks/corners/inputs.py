"""The kinds of input, each generated for a classifier or a regressor."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.suites.linear import documents


class Shape(NamedTuple):
    rows: int = 4000
    columns: int = 20
    classes: int = 3
    n_members: int | None = 10  # of an ensemble; None leaves its default
    kernel_rows: int = 2000  # at most, for a kernel SVM
    max_depth: int | None = None  # for trees that would otherwise grow in full


INPUTS = {
    "150 rows": Shape(150, 4, n_members=None),
    "float64": Shape(),
    "float32": Shape(),
    "1M rows": Shape(1_000_000, 4, 2, n_members=2, kernel_rows=8000, max_depth=5),
    "2,000 columns": Shape(500, 2000, 2, n_members=4),
    "100 classes": Shape(3000, 16, 100, n_members=2, kernel_rows=3000),
    "sparse text": Shape(3000, 8000, 4, n_members=4),
    "text frame": Shape(20_000, 12, n_members=4),
    "polars": Shape(),
    "weights": Shape(),
    "gaps": Shape(),
    "GridSearchCV": Shape(300, 10, 2),
}


class Table(NamedTuple):
    X: Any
    y: Any
    weights: Any = None


@lru_cache(maxsize=4)
def table(kind: str, rows: int, task: str) -> Table:
    """`task` is "classes", "counts" (classes from small whole numbers) or "numbers" (positive targets)."""
    shape, random = INPUTS[kind], np.random.default_rng(7)
    if kind == "sparse text":
        X, _, y, _ = documents(rows, shape.columns, shape.classes)
        return Table(X, y if task != "numbers" else y + random.uniform(1, 2, rows))
    X, y = numbers(rows, shape.columns, shape.classes, task, random)
    weights = random.exponential(size=rows) if kind == "weights" else None
    return Table(_FORMS.get(kind, lambda X, _: X)(X, random), y, weights)


def numbers(rows: int, columns: int, n_classes: int, task: str, random: np.random.Generator) -> tuple[Any, Any]:
    X = random.normal(size=(rows, columns))
    lead = X[:, :12]
    if task == "numbers":
        signal = lead @ random.normal(size=lead.shape[1]) + lead[:, 0] * lead[:, 1] + random.normal(size=rows)
        return X, signal - signal.min() + 1
    y = random.permutation(rows) % n_classes
    lead += random.normal(scale=0.7, size=(n_classes, lead.shape[1]))[y]
    return np.clip(2 * X + 2, 0, 7).round() if task == "counts" else X, y


def _with_text(X: Any, _: np.random.Generator) -> pd.DataFrame:
    frame = pd.DataFrame(X).add_prefix("x")
    for column, n_levels in zip(frame.columns, (2, 5, 12, 40, 200), strict=False):
        frame[column] = "level " + (frame[column].rank(pct=True) * n_levels * 0.999).astype(int).astype(str)
    return frame


def _as_polars(X: Any, _: np.random.Generator) -> Any:
    import polars

    return polars.DataFrame(X, orient="row")


_FORMS: dict[str, Callable[[Any, np.random.Generator], Any]] = {
    "float32": lambda X, _: X.astype(np.float32),
    "gaps": lambda X, random: np.where(random.random(X.shape) < 0.15, np.nan, X),
    "polars": _as_polars,
    "text frame": _with_text,
}
