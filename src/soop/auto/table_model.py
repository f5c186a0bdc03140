"""The model that `soop.train` saves: a fitted search for each target, and how the training table was written."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import is_classifier

from soop.auto.estimators import AutoClassifier, AutoRegressor
from soop.auto.validation.metrics import Decision
from soop.columns.arrow import as_text, plain
from soop.columns.encoder import ColumnEncoder
from soop.columns.formats import Format
from soop.columns.kinds import Column
from soop.columns.spelling import Names, listed
from soop.estimator.base import Estimator
from soop.inspection.shap import ShapValues, shap_values
from soop.runtime.arrays import Array, FloatTable
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_member, require
from soop.tables.cells import Cells
from soop.tables.frames import frame_cells
from soop.tables.options import Options, TableWarning
from soop.tables.reading import naming
from soop.tables.values import Typed, type_cells

_AUTO = (AutoClassifier, AutoRegressor)


class Predictor(NamedTuple):
    """The model of one target. `labels` are its classes as they were typed, or None for regression."""

    target: str
    model: Any
    labels: list[str] | None
    format: Format = Format("number")  # of a numeric target in the training file

    def encoder(self) -> ColumnEncoder | None:
        return self.model.encoder_ if isinstance(self.model, _AUTO) else None

    def columns(self) -> list[Column]:
        """Give the columns that an Auto model reads, and none for any other estimator."""
        encoder = self.encoder()
        return [features.column for features in encoder.features_] if encoder else []

    def scores(self, table: pa.Table, *, warn: bool = True) -> FloatTable:
        """Give one column of numbers, or each class's probability. A model without those gives 1 to its choice."""
        if encoder := self.encoder():
            return self.model.predict_typed(encoder.convert(table, warn=warn))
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

    def has_intervals(self) -> bool:
        return isinstance(self.model, AutoRegressor)

    def intervals(self, table: pa.Table, scores: FloatTable, coverage: float) -> FloatTable:
        """Give the two ends of an interval about each row's score."""
        return self.model._intervals(self.model.encoder_.convert(table, warn=False), scores[:, 0], coverage)

    def decision(self) -> Decision:
        """Give the positive class and the threshold."""
        return self.model.decision_ if isinstance(self.model, _AUTO) else Decision(np.ones(len(self.labels or [None])))

    def values(self, scores: FloatTable) -> Array:
        """Turn scores into numbers, or into members of the model's `classes_`."""
        return scores[:, 0] if self.labels is None else self.model.classes_[self.decision().classes(scores)]

    def predictions(self, scores: FloatTable) -> pa.Array:
        """Turn scores into numbers, or into labels as the training file spelled them."""
        if self.labels is None:
            return pa.array(scores[:, 0])
        return pa.array(self.labels).take(self.decision().classes(scores))


class TableModel(Estimator):
    """The model of a run of `soop train`, as `soop.load("runs/1/model.soop")` gives it.

    Attributes
    ----------
    predictors_ : list of Predictor
        For each target its name, its `AutoClassifier` or `AutoRegressor`, and its labels as typed.
    formats_ : dict
        How each column that is needed was written in training; None where that is not known.
    key_ : str or None
        The column that identifies rows, which is written beside the predictions.
    missing_values_ : list of str
        The cells that `--na` declared to be missing values.
    file_columns_ : list of str
        All columns of the training file, in order.
    options_ : dict
        The options that the run was given, from which `soop.refit` and ``resume`` start.
    leaderboard_ : pandas.DataFrame
        Every trial of every target, best first.
    assessment_ : Assessment
        The holdout score of the first target.
    """

    predictors_: list[Predictor]
    formats_: dict[str, Format | None]
    key_: str | None
    missing_values_: list[str]
    file_columns_: list[str]
    options_: dict[str, Any]

    @classmethod
    def from_predictors(
        cls,
        predictors: list[Predictor],
        formats: dict[str, Format | None],
        key: str | None = None,
        missing_values: Sequence[str] = (),
        file_columns: Sequence[str] = (),
    ) -> Self:
        model = cls()
        model.predictors_, model.formats_, model.key_ = predictors, formats, key
        model.missing_values_, model.file_columns_ = list(missing_values), list(file_columns)
        model.options_ = {}
        return model

    @classmethod
    def wrap(cls, model: Any) -> "TableModel":
        """Wrap any estimator that was fitted to a data frame. Its target is named "prediction"."""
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
            return cls.from_predictors([predictor], dict.fromkeys(model.feature_names_in_))
        formats = {
            column.name: column.format if column.kind in ("number", "date") else None for column in predictor.columns()
        }
        key = next((column.name for column in model.encoder_.columns_ if column.kind == "identifier"), None)
        return cls.from_predictors([predictor], dict(formats), key)

    def _check_loaded(self) -> None:
        require(len(self.predictors_) > 0, "it has no target")
        for predictor in self.predictors_:
            model, labels = predictor.model, predictor.labels
            require(isinstance(model, _AUTO), "a target's model is not an Auto model")
            check_member(model, classifies=labels is not None, n_columns=None)
            require(labels is None or len(labels) == len(model.classes_), "its labels are not those of its model")
            require(all(column.name in self.formats_ for column in predictor.columns()), "a column has no format")

    def with_threshold(self, threshold: float) -> Self:
        """Give a copy in which every target of two classes has this threshold."""
        model = copy(self)
        model.predictors_ = [each._replace(model=copy(each.model)) for each in self.predictors_]
        binary = [each.model for each in model.predictors_ if getattr(each.model, "threshold_", None) is not None]
        if not binary or not isinstance(binary[0], AutoClassifier):
            raise ValueError("--threshold needs a model of two classes, from `soop train` or AutoClassifier")
        for classifier in binary:
            classifier.threshold_ = threshold
        return model

    def reading(self, options: Options) -> Options:
        """Add the cells that meant a missing value in training to the options for a new table."""
        return replace(options, na=[*self.missing_values_, *options.na])

    def read_features(self, cells: Cells, options: Options) -> Typed:
        """Find the needed columns by name and read them as in training. `options` comes from `reading`."""
        names = Names(cells.table.column_names)
        found = {name: names.get(name) for name in self.formats_}
        if missing := [name for name, match in found.items() if match is None]:
            raise ValueError(f"{cells.source} has no column {listed(missing)}, which the model needs")
        needed = replace(cells, table=pa.table({name: cells.table[match] for name, match in found.items()}))
        with naming(cells.source):
            return type_cells(needed, options, {name: each for name, each in self.formats_.items() if each is not None})

    def predict(self, X: Any) -> Any:
        """Predict the target of each row.

        Parameters
        ----------
        X : data frame
            The rows. Columns are matched by name and read as they were in training.

        Returns
        -------
        ndarray of shape (n_samples,) or pandas.DataFrame
            The predictions. With several targets, a data frame has a column for each.
        """
        values = {each.target: each.values(own) for each, own in zip(self.predictors_, self._scores(X), strict=True)}
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index=index) if len(values) > 1 else values.popitem()[1]

    def predict_proba(self, X: Any) -> FloatTable:
        """Predict the probability of each class. The model must have one target, and that must have classes.

        Parameters
        ----------
        X : data frame
            The rows. Columns are matched by name and read as they were in training.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        self._classifier()
        return self._scores(X)[0]

    def _scores(self, X: Any) -> list[FloatTable]:
        """One record takes the encoders' short path, unless the training file had spellings that they do not know."""
        styles = {format.style for format in self.formats_.values() if format}
        if type(X) is dict and not self.missing_values_ and "comma" not in styles:
            codes = [(encoder := each.encoder()) and encoder.record_codes(X) for each in self.predictors_]
            if all(own is not None for own in codes):
                return [each.model.predict_codes(own) for each, own in zip(self.predictors_, codes, strict=True)]
        features = self._frame_features(X)
        return [each.scores(features) for each in self.predictors_]

    def _explain(self, X: Any, background: Any, n_permutations: int | None) -> ShapValues:
        """Do the work of `soop.inspection.shap_values`."""
        if len(self.predictors_) > 1:
            raise ValueError("This model has several targets. Explain one of them, such as predictors_[0].model.")
        X, background = (None if rows is None else self._frame_features(rows).to_pandas() for rows in (X, background))
        return shap_values(self.predictors_[0].model, X, background=background, n_permutations=n_permutations)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatTable:
        """Predict an interval for each row. The model must have one target, and that must be a number.

        Parameters
        ----------
        X : data frame
            The rows. Columns are matched by name and read as they were in training.
        coverage : float, default=0.9
            The share of rows whose interval should hold the true value.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends, as from `AutoRegressor.predict_interval`.
        """
        predictor, *others = self.predictors_
        if others or not predictor.has_intervals():
            raise ValueError("only a model of one numeric target has predict_interval; see soop.predict(interval=...)")
        features = self._frame_features(X)
        return predictor.intervals(features, predictor.scores(features), coverage)

    @property
    def leaderboard_(self) -> pd.DataFrame:
        parts = [each.model.leaderboard_.assign(target=each.target) for each in self.predictors_]
        frame = pd.concat(parts, ignore_index=True)
        return frame[["target", *frame.columns.drop("target")]]

    @property
    def assessment_(self) -> Any:
        return self.predictors_[0].model.assessment_

    def _frame_features(self, X: Any) -> pa.Table:
        typed = self.read_features(frame_cells(X, "X"), self.reading(Options()))
        for note in typed.notes:
            warn_caller(f"X: {note}", TableWarning)
        return typed.table

    @property
    def classes_(self) -> Any:
        return self._classifier().model.classes_

    def _classifier(self) -> Predictor:
        if len(self.predictors_) > 1 or self.predictors_[0].labels is None:
            raise AttributeError(
                "only a model of one target with classes has classes_ and predict_proba; see predictors_"
            )
        return self.predictors_[0]
