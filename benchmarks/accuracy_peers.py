"""One peer of the accuracy benchmark, on one split. It does not import soop, so any environment can run it.

    python benchmarks/accuracy_peers.py PEER FOLDER

`FOLDER` has `train.parquet`, `test.parquet` and `task.json`. The predictions go to `predictions.npy`: a column for each
class, or one of numbers. The boosters have their defaults. FLAML and AutoGluon get the task's seconds.
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TARGET, IS_VALIDATION = "(target)", "(is validation)"


class Task(NamedTuple):
    X: Any
    y: Any
    X_test: Any
    is_validation: Any  # the latest rows or some whole groups, or None if the rows are independent
    folder: Path
    classifies: bool
    text: list[str]
    seconds: float

    def strings(self) -> list[str]:
        return list(self.X.select_dtypes(exclude=["number", "bool", "datetime"]))

    def frames(self, *, as_categories: bool) -> list[Any]:
        """The training and the test rows, with dates as numbers, and strings as categories or without nulls."""
        both = pd.concat([self.X, self.X_test], ignore_index=True)
        both = both.astype(dict.fromkeys(both.select_dtypes(["datetime", "bool"]), "int64"))
        for name in self.strings():
            cells = both[name].astype(object)
            known = cells[: len(self.X)].dropna().unique()
            both[name] = pd.Categorical(cells.where(cells.isin(known))) if as_categories else cells.fillna("").map(str)
        return [both[: len(self.X)], both[len(self.X) :]]

    def predictions(self, model: Any, X: Any) -> Any:
        return model.predict_proba(X) if self.classifies else model.predict(X)


def lightgbm(task: Task) -> Any:
    library = import_module("lightgbm")
    X, X_test = (frame.set_axis(range(frame.shape[1]), axis=1) for frame in task.frames(as_categories=True))
    model = (library.LGBMClassifier if task.classifies else library.LGBMRegressor)(verbose=-1)
    return task.predictions(model.fit(X, task.y), X_test)


def catboost(task: Task) -> Any:
    """To classify text it gets 150 rounds at a rate of 0.2, since its default thousand would take too long."""
    library, (X, X_test) = import_module("catboost"), task.frames(as_categories=False)
    text = task.text if task.classifies else []
    model = (library.CatBoostClassifier if task.classifies else library.CatBoostRegressor)(
        cat_features=[name for name in task.strings() if name not in text],
        verbose=False,
        allow_writing_files=False,
        **({"text_features": text, "iterations": 150, "learning_rate": 0.2} if text else {}),
    )
    return task.predictions(model.fit(X, task.y), X_test)


def flaml(task: Task) -> Any:
    model, (X, X_test), held = import_module("flaml").AutoML(), task.frames(as_categories=True), task.is_validation
    rows = {"X_train": X, "y_train": task.y}
    if held is not None:
        rows = {"X_train": X[~held], "y_train": task.y[~held], "X_val": X[held], "y_val": task.y[held]}
    kind, metric = ("classification", "log_loss") if task.classifies else ("regression", "rmse")
    model.fit(**rows, task=kind, metric=metric, time_budget=task.seconds, seed=0, verbose=0)
    return task.predictions(model, X_test)


def autogluon(task: Task, presets: str = "medium_quality") -> Any:
    kind = "regression" if not task.classifies else "binary" if task.y.max() == 1 else "multiclass"
    model = import_module("autogluon.tabular").TabularPredictor(
        TARGET, kind, "log_loss" if task.classifies else "rmse", path=str(task.folder / "models"), verbosity=0
    )
    table, held = task.X.assign(**{TARGET: task.y}), task.is_validation
    rows: dict[str, Any] = {"train_data": table}
    if held is not None:
        rows = {"train_data": table[~held], "tuning_data": table[held], "use_bag_holdout": presets == "best_quality"}
    model.fit(**rows, presets=presets, time_limit=task.seconds, num_cpus=joblib.cpu_count())
    return task.predictions(model, task.X_test)


def tfidf(task: Task) -> Any:
    """Word 1- and 2-grams, character 1- to 4-grams and the other columns, under an untuned linear model."""
    X, X_test = task.frames(as_categories=False)
    ngrams: list[dict[str, Any]] = [{"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (1, 4)}]
    columns = make_column_transformer(
        *((TfidfVectorizer(min_df=2, sublinear_tf=True, **kind), name) for name in task.text for kind in ngrams),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in task.strings() if name not in task.text]),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1000) if task.classifies else Ridge())
    return task.predictions(model.fit(X, task.y), X_test)


PEERS: dict[str, Any] = {
    "lightgbm": lightgbm,
    "catboost": catboost,
    "flaml": flaml,
    "autogluon": autogluon,
    "autogluon_best": lambda task: autogluon(task, "best_quality"),
    "tfidf": tfidf,
}


def main(peer: str, folder: Path) -> None:
    X, X_test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    y, held = X.pop(TARGET).to_numpy(), X.pop(IS_VALIDATION).to_numpy()
    task = Task(X, y, X_test, held if held.any() else None, folder, **json.loads((folder / "task.json").read_text()))
    np.save(folder / "predictions.npy", np.asarray(PEERS[peer](task), float).reshape(len(X_test), -1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
