"""The transformer from a typed table to the float matrix that the search's learners take."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from soop.columns.arrow import arrow_table, floats, number_blocks
from soop.columns.categories import CategoryEncoder, Factorized, ValueCounts
from soop.columns.drift import MIN_ROWS, Summary, sampled_rows
from soop.columns.features import Features, learn_features
from soop.columns.frames import as_known_frame, is_frame
from soop.columns.kinds import ENTITY, ORDERS_ROWS, USED_KINDS, Column
from soop.columns.records import RecordEncoder
from soop.columns.scaling import Scaling, learn_scaling
from soop.columns.spelling import listed
from soop.columns.typed_table import TypedTable, infer_types
from soop.compat.scikit_learn import validate_columns
from soop.model.ngrams import NgramModel
from soop.runtime.arrays import Array, Bools, FloatTable, Ints

_TOKEN_CELLS = 20_000_000  # fewer tokens are kept as the rows grow
_FEWEST_TOKENS, _MOST_TOKENS = 32, 600
_TOKENS_BESIDE_SCORES = 32  # a text model knows the rest, and every token slows the learners


def checked_input(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A frame or an array, whose columns are recorded on the estimator or compared with its record."""
    if isinstance(X, TypedTable):
        estimator.n_features_in_ = len(X.columns)
        estimator.feature_names_in_ = np.array(X.table.column_names, object)
        return X
    X = as_known_frame(X, None if reset else getattr(estimator, "feature_names_in_", None))
    if not is_frame(X):
        least = 2 if reset else 1
        X = check_array(
            X, dtype=None, ensure_all_finite=False, ensure_min_samples=least, estimator=estimator, input_name="X"
        )
    elif reset and (X.shape[0] < 2 or not X.shape[1]):
        raise ValueError(f"X has shape {X.shape}, while {type(estimator).__name__} needs two rows and a column.")
    validate_columns(estimator, X, reset=reset)
    return X


def checked_table(estimator: Any, X: Any, *, reset: bool) -> pa.Table:
    return arrow_table(checked_input(estimator, X, reset=reset))


class ColumnEncoder(TransformerMixin, BaseEstimator):
    """Turn a frame of numbers, categories, dates and free text into a float matrix.

    Identifiers and constants are left out. A date gives a time line and calendar parts, and text gives its length
    and a column for each common token. Infinities and unseen categories count as missing values.

    Parameters
    ----------
    kinds : dict, default=None
        Overrides the inferred kind of a column, by its name, with "number", "category", "date", "text",
        "identifier" or "dropped".
    output : {"codes", "scaled"}, default="codes"
        "codes" suits trees: missing values are NaN, and a categorical column is one column of codes. "scaled" suits
        SVMs and linear models: missing values are filled with the median and marked, numbers are standardised, and
        categories are one-hot encoded.

    Attributes
    ----------
    columns_ : list of Column
        The name and kind of each input column, the reason for that kind, and how its values are written.
    features_ : list of Features
        For each column that is used, its categories, date parts or tokens.
    categorical_ : ndarray of bool
        Which columns of the "codes" output are category codes, as ``categorical_features`` takes it.
    scaling_ : Scaling
        The map from the "codes" output to the "scaled" output.
    summary_ : Summary or None
        The percentiles of each column and its share of missing values. It is None in a model saved before 0.3.0.
    n_rows_ : int
        The number of rows seen by `fit`.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen by `fit`. It is defined only if they were all strings.

    Notes
    -----
    Unlike scikit-learn's ``ColumnTransformer``, it infers what each column holds. `transform` reads each column as
    it was written in training. It raises ``ColumnError`` for words in a column of numbers or dates, and issues a
    ``ColumnWarning`` if many of a column's categories are unseen, or if 50 rows or more have drifted far from
    `summary_`.

    Examples
    --------
    >>> import pandas as pd
    >>> from soop.columns.encoder import ColumnEncoder
    >>> frame = pd.DataFrame({"price": ["$1.50", "$2.00", ""], "city": ["Seoul", "Busan", "Seoul"]})
    >>> ColumnEncoder().fit_transform(frame).tolist()
    [[1.5, 0.0], [2.0, 1.0], [nan, 0.0]]
    """

    columns_: list[Column]
    features_: list[Features]
    categorical_: Bools
    scaling_: Scaling
    summary_: Summary | None
    n_rows_: int

    def __init__(self, kinds: Mapping[str, str] | None = None, *, output: str = "codes") -> None:
        self.kinds = kinds
        self.output = output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the kind of each column, and learn its categories, tokens and scale.

        Parameters
        ----------
        X : {data frame, array-like} of shape (n_samples, n_features)
            The training rows.
        y : None
            Not used. It is accepted so that the encoder can be a step of a pipeline.

        Returns
        -------
        self : ColumnEncoder
            The fitted encoder.
        """
        if self.output not in ("codes", "scaled"):
            raise ValueError(
                f"The 'output' parameter of ColumnEncoder must be 'codes' or 'scaled', not {self.output!r}."
            )
        typed = infer_types(checked_input(self, X, reset=True), self.kinds)
        self.learn(typed.used(), typed.columns)
        return self

    def transform(self, X: Any) -> FloatTable:
        """Encode rows as numbers.

        Parameters
        ----------
        X : {data frame, array-like, dict, list of dict} of shape (n_samples, n_features)
            Rows with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The columns that `get_feature_names_out` names.
        """
        check_is_fitted(self)
        table = checked_table(self, X, reset=False).rename_columns([column.name for column in self.columns_])
        codes = self.codes(self.convert(table))
        return codes if self.output == "codes" else self.scaling_.apply(codes)

    def learn(self, typed: pa.Table, columns: list[Column], score_names: Sequence[str] = ()) -> FloatTable:
        """Fit to the training rows of `TypedTable.used`, whose types were inferred before the split. Returns codes.

        With `score_names`, strings get their parts, and columns of those names that are 0 until `set_ngram_models`.
        """
        used = [column for column in columns if column.kind in USED_KINDS]
        if not used:
            left_out = listed([column.name for column in columns])
            raise ValueError(f"no column is left to learn from: {left_out} are identifiers, constant or dropped")
        n_texts = max(1, sum(column.kind == "text" for column in used))
        most_tokens = max(_FEWEST_TOKENS, min(_TOKEN_CELLS // len(typed), _MOST_TOKENS) // n_texts)
        most_tokens, names = _TOKENS_BESIDE_SCORES if score_names else most_tokens, list(score_names)
        self.columns_, self.n_features_in_, self.n_rows_ = columns, len(columns), len(typed)
        self.features_ = [
            Features(column, [])
            if column.kind == "number"
            else learn_features(column, typed[index], most_tokens, names)
            for index, column in enumerate(used)
        ]
        roles = self.roles()
        self.categorical_ = np.array(roles) == "category"
        codes = self.codes(typed)
        self.scaling_, self.summary_ = learn_scaling(codes, roles), Summary.of(codes, self.sources())
        return codes

    def set_ngram_models(self, models: dict[int, NgramModel], codes: FloatTable) -> None:
        """Install fitted text models, by the index of their column, and scale their scores as `codes` holds them."""
        self.features_ = [each._replace(ngrams=models.get(index)) for index, each in enumerate(self.features_)]
        self.scaling_, self.summary_ = learn_scaling(codes, self.roles()), Summary.of(codes, self.sources())

    def convert(self, table: pa.Table, *, warn: bool = True) -> pa.Table:
        """The used columns of new rows, taken by name and read as in training. `warn` is for `count_values`."""
        typed = TypedTable.of(table, [features.column for features in self.features_]).table
        if warn:
            self.count_values(typed, compare=len(typed) >= MIN_ROWS).warn()
        return typed

    def count_values(self, typed: pa.Table, *, compare: bool = True) -> ValueCounts:
        """Count the converted values that are present and those that are unseen, and `compare` them with `summary_`."""
        counts, rows = ValueCounts(len(typed)), sampled_rows(len(typed))
        for index, ((column, terms, *_), values) in enumerate(zip(self.features_, typed.columns, strict=True)):
            counts.n_present[column.name] = len(values) - values.null_count
            if column.reason == ENTITY:  # The model has a route for new entities, so they are no surprise.
                continue
            if column.kind == "category":
                cells = Factorized.of(values)
                codes = CategoryEncoder(terms).encode(cells)
                counts.count_unseen(column.name, cells, codes, len(terms), self.n_rows_)
            # Dates and other times move on by their nature, and free text has no one distribution.
            is_comparable = column.kind in ("number", "category") and column.reason != ORDERS_ROWS
            if compare and len(rows) and self.summary_ is not None and is_comparable:
                if column.kind == "number":
                    sample = floats(values.take(rows))
                else:  # An unseen category is not a missing value here, so it takes a code that no category has.
                    sample = np.where(cells.indices[rows] < 0, np.nan, np.nan_to_num(codes[rows], nan=-0.5))
                counts.comparisons[column.name] = self.summary_.compare(index, sample, len(typed), terms or None)
        return counts

    def widened(self, typed: pa.Table) -> Self:
        """A copy that also knows the categories of these rows. They come last, so earlier codes keep their meaning."""
        wider = copy(self)
        wider.features_ = list(map(Features.widened, self.features_, typed.columns))
        if self.summary_ is not None and len(typed):
            added = Summary.of(wider.codes(typed.take(sampled_rows(len(typed)))), self.summary_.sources)
            wider.summary_ = self.summary_.merged(added._replace(n_rows=len(typed)))
        return wider

    def sources(self) -> Ints:
        """For each column of the codes, the index in `features_` of the column that it comes from."""
        return np.repeat(np.arange(len(self.features_)), [len(features.roles()) for features in self.features_])

    def n_categories(self) -> Ints:
        """For each column of the codes, its number of categories, or -1 if it holds numbers."""
        return np.array([-1 if own is None else len(own) for each in self.features_ for own in each.categories()])

    def codes(self, typed: pa.Table) -> FloatTable:
        """The "codes" output for converted rows."""
        out = np.empty((len(typed), len(self.categorical_)), order="F")
        start, number_positions = 0, {}
        for index, features in enumerate(self.features_):
            stop = start + len(features.roles())
            if features.column.kind == "number":
                number_positions[index] = start
            else:
                features.write(typed[index], out[:, start:stop])
            start = stop
        for indices, block in number_blocks(typed, list(number_positions)):
            block = np.where(is_infinite, np.nan, block) if (is_infinite := np.isinf(block)).any() else block
            out[:, [number_positions[index] for index in indices]] = block
        return out

    def record_codes(self, X: Any) -> FloatTable | None:
        """The codes of `X` if it is one plain record, and otherwise None."""
        if type(X) is not dict or "feature_names_in_" not in vars(self):
            return None
        records: RecordEncoder | None = vars(self).get("_records")
        if records is None or records.features is not self.features_:
            records = self.__dict__["_records"] = RecordEncoder(self.features_, self.n_rows_)
        return records.codes(X)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_records"}

    def roles(self) -> list[str]:
        """For each column of the codes: number, category, cycle (such as a weekday), token (0 or 1) or score."""
        return [role for features in self.features_ for role in features.roles()]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of the output.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names to use for the input columns in place of those of the fit.

        Returns
        -------
        ndarray of str
            One name for each column, such as "day: month" or "city = Seoul".
        """
        check_is_fitted(self)
        if input_features is not None and len(input_features) != len(self.columns_):
            raise ValueError(f"input_features should have length equal to the {len(self.columns_)} columns seen in fit")
        features = self.features_
        if input_features is not None:
            given = {column.name: str(name) for column, name in zip(self.columns_, input_features, strict=True)}
            features = [each._replace(column=each.column._replace(name=given[each.column.name])) for each in features]
        names = [name for each in features for name in each.names()]
        if self.output == "scaled":
            categories = [own for each in features for own in each.categories()]
            names = [names[scaled.source] for scaled in self.scaling_.scaled] + [
                _mark_name(names[source], value, categories[source])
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
            and self.categorical_.tolist() == [role == "category" for role in self.roles()]
            and self.scaling_.is_sound(len(self.categorical_))
            and (self.summary_ is None or self.summary_.is_sound(self.sources()))
        ):
            raise ValueError("its columns, features and scaling do not fit together")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _mark_name(name: str, value: float, categories: list[str] | None) -> str:
    if np.isnan(value):
        return f"{name} is missing"
    return f"{name} = {categories[int(value)] if categories else int(value)}"
