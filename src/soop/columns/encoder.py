"""The column encoder."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from soop.columns.arrow import arrow_table
from soop.columns.features import Features, learn_features
from soop.columns.frames import as_known_frame, is_frame
from soop.columns.kinds import USED_KINDS, Column, convert_column, infer_columns
from soop.columns.scaling import Scaling, learn_scaling
from soop.columns.spelling import listed
from soop.columns.typed_table import TypedTable
from soop.runtime.arrays import Array, Bools, FloatTable, Ints

_TOKEN_CELLS = 20_000_000  # fewer tokens are kept as the rows grow
_FEWEST_TOKENS, _MOST_TOKENS = 32, 600


def checked_input(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A frame or an array, whose columns are recorded on the estimator or compared with its record."""
    if isinstance(X, TypedTable):
        estimator.n_features_in_ = len(X.columns)
        estimator.feature_names_in_ = np.array(X.table.column_names, object)
        return X
    X = as_known_frame(X, getattr(estimator, "feature_names_in_", None))
    if not is_frame(X):
        least = 2 if reset else 1
        X = check_array(
            X, dtype=None, ensure_all_finite=False, ensure_min_samples=least, estimator=estimator, input_name="X"
        )
    elif reset and (X.shape[0] < 2 or not X.shape[1]):
        raise ValueError(f"X has shape {X.shape}, while {type(estimator).__name__} needs two rows and a column.")
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def checked_table(estimator: Any, X: Any, *, reset: bool) -> pa.Table:
    return arrow_table(checked_input(estimator, X, reset=reset))


def typed_table(table: pa.Table, columns: list[Column]) -> pa.Table:
    """The columns that are used, each as its kind needs it. `columns` describes all of the table's, in order."""
    pairs = zip(table.columns, columns, strict=True)
    return pa.table(
        {column.name: convert_column(values, column) for values, column in pairs if column.kind in USED_KINDS}
    )


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Turn a frame of numbers, categories, dates and free text into a float matrix.

    Identifiers and constants are left out, a date gives a time line and calendar parts, and text gives
    its length and a column for each common token. Infinities and unseen levels count as gaps.

    Parameters
    ----------
    kinds : dict or None
        Overrides by column name: "number", "category", "date", "text", "identifier" or "dropped".
    output : "codes" or "scaled"
        "codes" suits trees: gaps are NaN, and a category is one column of level codes. "scaled" suits SVMs
        and linear models: gaps are filled and marked, numbers standardised and categories one-hot.

    Attributes
    ----------
    columns_ : list of Column
        Each column's name, kind and the reason for it.
    categorical_ : array of bool
        Which columns of the codes are level codes, as `categorical_features` takes it.
    """

    columns_: list[Column]
    features_: list[Features]
    categorical_: Bools
    scaling_: Scaling

    def __init__(self, kinds: Mapping[str, str] | None = None, *, output: str = "codes") -> None:
        self.kinds = kinds
        self.output = output

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.output not in ("codes", "scaled"):
            raise ValueError(
                f"The 'output' parameter of ColumnEncoder must be 'codes' or 'scaled', not {self.output!r}."
            )
        table = checked_table(self, X, reset=True)
        columns = infer_columns(table, self.kinds, named=is_frame(X))
        self.learn(typed_table(table, columns), columns)
        return self

    def transform(self, X: Any) -> FloatTable:
        check_is_fitted(self)
        codes = self.codes(typed_table(checked_table(self, X, reset=False), self.columns_))
        return codes if self.output == "codes" else self.scaling_.apply(codes)

    def learn(self, typed: pa.Table, columns: list[Column]) -> FloatTable:
        """Fit to training rows of a `typed_table` whose columns were judged before the split. Gives their codes."""
        used = [column for column in columns if column.kind in USED_KINDS]
        if not used:
            left_out = listed([column.name for column in columns])
            raise ValueError(f"no column is left to learn from: {left_out} are identifiers, constant or dropped")
        n_texts = max(1, sum(column.kind == "text" for column in used))
        most_tokens = max(_FEWEST_TOKENS, min(_TOKEN_CELLS // len(typed), _MOST_TOKENS) // n_texts)
        self.columns_, self.n_features_in_ = columns, len(columns)
        self.features_ = [learn_features(column, typed[column.name], most_tokens) for column in used]
        self.categorical_ = np.array(self.roles()) == "level"
        codes = self.codes(typed)
        self.scaling_ = learn_scaling(codes, self.roles())
        return codes

    def convert(self, table: pa.Table) -> pa.Table:
        """The used columns of new rows, taken by name and read as in training."""
        return TypedTable.of(table, [features.column for features in self.features_]).table

    def widened(self, typed: pa.Table) -> Self:
        """A copy that also knows the levels of these rows. They come last, so every earlier code keeps its meaning."""
        wider = copy(self)
        wider.features_ = [features.widened(typed[features.column.name]) for features in self.features_]
        return wider

    def n_categories(self) -> Ints:
        """For each column of the codes; -1 for numbers."""
        return np.array(
            [len(each.terms) if role == "level" else -1 for each in self.features_ for role in each.roles()]
        )

    def codes(self, typed: pa.Table) -> FloatTable:
        out = np.zeros((len(typed), len(self.categorical_)), order="F")
        start = 0
        for features in self.features_:
            stop = start + len(features.roles())
            features.write(typed[features.column.name], out[:, start:stop])
            start = stop
        return out

    def roles(self) -> list[str]:
        return [role for features in self.features_ for role in features.roles()]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        if input_features is not None and len(input_features) != len(self.columns_):
            raise ValueError(f"input_features should have length equal to the {len(self.columns_)} columns seen in fit")
        features = self.features_
        if input_features is not None:
            given = {column.name: str(name) for column, name in zip(self.columns_, input_features, strict=True)}
            features = [each._replace(column=each.column._replace(name=given[each.column.name])) for each in features]
        names = [name for each in features for name in each.names()]
        if self.output == "scaled":
            levels = [each.terms if role == "level" else None for each in features for role in each.roles()]
            names = [names[scaled.source] for scaled in self.scaling_.scaled] + [
                _mark_name(names[source], value, levels[source])
                for source, marked in self.scaling_.marks
                for value in marked
            ]
        return np.array(names, dtype=object)

    def _check_loaded(self) -> None:
        used = [column for column in self.columns_ if column.kind in USED_KINDS]
        if not (
            len(self.columns_) == self.n_features_in_
            and used == [features.column for features in self.features_]
            and all(features.is_sound() for features in self.features_)
            and self.categorical_.tolist() == [role == "level" for role in self.roles()]
            and self.scaling_.is_sound(len(self.categorical_))
        ):
            raise ValueError("its columns, features and scaling do not fit together")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _mark_name(name: str, value: float, levels: list[str] | None) -> str:
    if np.isnan(value):
        return f"{name} is missing"
    return f"{name} = {levels[int(value)] if levels else int(value)}"
