"""What `soop train` saves: a model for each target, and how the training file was written."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, is_classifier

from soop.auto.estimators import AutoClassifier, AutoRegressor
from soop.auto.validation.metrics import Decision
from soop.columns.arrow import arrow_table, as_text, plain
from soop.columns.encoder import typed_table
from soop.columns.formats import Format
from soop.columns.kinds import USED_KINDS, Column
from soop.columns.spelling import Names, listed
from soop.runtime.arrays import FloatTable
from soop.storage.checks import check_member, require

_AUTO = (AutoClassifier, AutoRegressor)


class Predictor(NamedTuple):
    """The model of one target. `labels` are its classes as they were typed, or None for regression."""

    target: str
    model: Any
    labels: list[str] | None
    format: Format = Format("number")  # of a numeric target in the training file

    def columns(self) -> list[Column]:
        """Those that an Auto model reads."""
        columns = self.model.encoder_.columns_ if isinstance(self.model, _AUTO) else []
        return [column for column in columns if column.kind in USED_KINDS]

    def scores(self, table: pa.Table) -> FloatTable:
        """A column of numbers, or of probabilities for each label. A model with none gives 1 to its choice."""
        if columns := self.columns():
            return self.model.predict_typed(typed_table(table.select([column.name for column in columns]), columns))
        if not len(table):
            return np.empty((0, len(self.labels or [None])))
        frame = table.to_pandas()
        if self.labels is None:
            return self.model.predict(frame).reshape(len(table), 1)
        if self.has_probabilities():
            return self.model.predict_proba(frame)
        return (self.model.predict(frame)[:, None] == self.model.classes_).astype(np.float64)

    def has_probabilities(self) -> bool:
        return self.labels is not None and hasattr(self.model, "predict_proba")

    def decision(self) -> Decision:
        """Which class is positive, and where its threshold lies."""
        return self.model.decision_ if isinstance(self.model, _AUTO) else Decision(np.ones(len(self.labels or [None])))

    def answers(self, scores: FloatTable) -> pa.Array:
        return (
            pa.array(scores[:, 0])
            if self.labels is None
            else pa.array(self.labels).take(self.decision().classes(scores))
        )


class TableModel(BaseEstimator):
    """The model of a run of `soop train`, as `soop.load("runs/1/model.soop")` gives it.

    Attributes
    ----------
    predictors_ : list of Predictor
        For each target its name, its `AutoClassifier` or `AutoRegressor`, and its labels as typed.
    formats_ : dict
        How each column that is needed was written in training; None where that is not known.
    key_ : str or None
        The column that identifies rows, which is written beside the predictions.
    gaps_ : list of str
        The cells that `--na` named.
    file_columns_ : list of str
        All columns of the training file, in order.
    """

    predictors_: list[Predictor]
    formats_: dict[str, Format | None]
    key_: str | None
    gaps_: list[str]
    file_columns_: list[str]

    @classmethod
    def of(
        cls,
        predictors: list[Predictor],
        formats: dict[str, Format | None],
        key: str | None = None,
        gaps: Sequence[str] = (),
        file_columns: Sequence[str] = (),
    ) -> Self:
        model = cls()
        model.predictors_, model.formats_, model.key_ = predictors, formats, key
        model.gaps_, model.file_columns_ = list(gaps), list(file_columns)
        return model

    @classmethod
    def around(cls, model: Any) -> "TableModel":
        """Any saved model that was fitted to a frame, with "prediction" for the name of its target."""
        if isinstance(model, TableModel):
            return model
        if not hasattr(model, "feature_names_in_") or not hasattr(model, "predict"):
            raise ValueError(
                "this model was not fitted to a frame with named columns, so no table can be matched to it"
            )
        if getattr(model, "n_outputs_", 1) > 1:
            raise ValueError("this model has several outputs; call its predict method from Python")
        labels = as_text(plain(pa.array(model.classes_))).to_pylist() if is_classifier(model) else None
        predictor = Predictor("prediction", model, labels)
        if not isinstance(model, _AUTO):
            return cls.of([predictor], dict.fromkeys(model.feature_names_in_))
        formats = {
            column.name: column.format if column.kind in ("number", "date") else None for column in predictor.columns()
        }
        key = next((column.name for column in model.encoder_.columns_ if column.kind == "identifier"), None)
        return cls.of([predictor], dict(formats), key)

    def _check_loaded(self) -> None:
        require(len(self.predictors_) > 0, "it has no target")
        for predictor in self.predictors_:
            model, labels = predictor.model, predictor.labels
            require(isinstance(model, _AUTO), "a target's model is not an Auto model")
            check_member(model, classifies=labels is not None, n_columns=None)
            require(labels is None or len(labels) == len(model.classes_), "its labels are not those of its model")
            require(all(column.name in self.formats_ for column in predictor.columns()), "a column has no format")

    def features(self, table: pa.Table, owner: str) -> pa.Table:
        """The columns that are needed, found by name, under their names in training."""
        names = Names(table.column_names)
        found = {name: names.get(name) for name in self.formats_}
        if missing := [name for name, match in found.items() if match is None]:
            raise ValueError(f"{owner} has no column {listed(missing)}, which the model needs")
        return pa.table({name: table[match] for name, match in found.items()})

    def predict(self, X: Any) -> Any:
        """For a frame whose columns are matched by name: an array, or with several targets a frame of them."""
        table = self.features(arrow_table(X), "X")
        answers = {}
        for predictor in self.predictors_:
            scores = predictor.scores(table)
            answers[predictor.target] = (
                scores[:, 0]
                if predictor.labels is None
                else predictor.model.classes_[predictor.decision().classes(scores)]
            )
        return pd.DataFrame(answers, index=getattr(X, "index", None)) if len(answers) > 1 else answers.popitem()[1]

    def predict_proba(self, X: Any) -> FloatTable:
        """A column for each of `classes_`, where there is one target and it has classes."""
        return self._classifier().scores(self.features(arrow_table(X), "X"))

    @property
    def classes_(self) -> Any:
        return self._classifier().model.classes_

    def _classifier(self) -> Predictor:
        if len(self.predictors_) > 1 or self.predictors_[0].labels is None:
            raise AttributeError("only a model of one target with classes has these; see predictors_")
        return self.predictors_[0]
