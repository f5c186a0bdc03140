"""The tables that workloads run on: public ones from a folder, and generated ones."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

_IDENTIFIERS = ["ID", "unique_id"]


class Data(NamedTuple):
    X: Any
    X_test: Any
    y: Any
    y_test: Any


def split(X: Any, y: Any, rows: int | None = None) -> Data:
    """Shuffle, hold out a fifth, and keep at most `rows` for training."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    return Data(X[:rows], X_test, y[:rows], y_test)


class Tables:
    """A folder of Parquet files, with a `datasets.json` that gives each one's name, file, task and target."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def catalog(self) -> dict[str, dict[str, Any]]:
        if self._folder is None:
            raise FileNotFoundError("no --tables folder was given")
        entries = json.loads((self._folder / "datasets.json").read_text("utf-8"))
        return {entry["name"]: entry | {"file": self._folder / entry["file"]} for entry in entries}

    def frame(self, name: str) -> tuple[pd.DataFrame, Any]:
        if (entry := self.catalog().get(name)) is None:
            raise FileNotFoundError(f"{name} is not in datasets.json")
        frame = pd.read_parquet(entry["file"]).drop(columns=_IDENTIFIERS, errors="ignore")
        y = frame.pop(entry["target"])
        return frame, y.to_numpy(float) if entry["task"] == "regression" else pd.factorize(y, sort=True)[0]

    def coded(self, name: str, rows: int | None = None) -> Data:
        """Text as ordinal codes and missing values as medians, which every peer takes."""
        frame, y = self.frame(name)
        codes = {column: pd.factorize(frame[column], sort=True)[0] for column in frame.select_dtypes(exclude="number")}
        return split(_filled(frame.assign(**codes)), y, rows)

    def scaled(self, name: str, rows: int | None = None) -> Data:
        """One-hot and standardised, for SVMs and linear models."""
        frame, y = self.frame(name)
        X = _filled(pd.get_dummies(frame))
        return split((X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1), y, rows)

    def word_counts(self, name: str) -> Data:
        frame, y = self.frame(name)
        return split(CountVectorizer(dtype=np.float64).fit_transform(frame.iloc[:, 0]), y)


def _filled(frame: pd.DataFrame) -> Any:
    frame = frame.astype(float)
    return np.ascontiguousarray(frame.fillna(frame.median()).to_numpy())


def classes(rows: int, columns: int, n_classes: int = 2) -> Data:
    """Continuous columns, with overlapping clusters and 5% wrong labels."""
    X, y = make_classification(
        rows * 5 // 4,
        columns,
        n_informative=min(20, columns - 2),
        n_classes=n_classes,
        n_clusters_per_class=max(1, min(16, 2 ** (columns - 2)) // n_classes),
        flip_y=0.05,
        random_state=0,
    )
    return split(X, y)


def curve(rows: int, columns: int) -> Data:
    """Friedman's first regression problem, with noise."""
    return split(*make_friedman1(rows * 5 // 4, columns, noise=1.0, random_state=0))
