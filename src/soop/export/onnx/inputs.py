"""The inputs of a graph, which are declared as the converters ask for them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from soop.columns.categories import CategoryEncoder, Factorized
from soop.columns.formats import NUMBER, Format
from soop.columns.schema import Schema
from soop.columns.series import Series
from soop.export.onnx.graph import DOUBLE, STRING, Graph, NotExportableError, Port, Tensor, concat, integers
from soop.runtime.arrays import Array, Floats

OUTPUT_NAMES = ("label", "probabilities", "scores", "prediction", "features")

_MAX_RECASED = 1000  # categories; in a larger column only the exact spellings are keys
_DESCRIPTIONS = {
    "number": "A number, or NaN if it is missing.",
    "duration": "A time in hours, or NaN if it is missing.",
    "date": "Seconds since 1970-01-01, or NaN if the date is missing.",
    "text": 'A category, or "" if it is missing.',
}


class NeedsColumnsError(Exception):
    """A model that was fitted to an array reads text, which one matrix of numbers cannot hold."""


@dataclass
class Column:
    """One column of the user's table. `examples` are values that matter to the model, from which probes are drawn."""

    name: str
    format: Format | None = None  # None while no converter has asked for it
    tensor: Tensor | None = None
    examples: list[Array] = field(default_factory=list)


class Inputs:
    """Either one matrix of numbers, or a vector for each column that is used."""

    def __init__(self, graph: Graph, names: list[str], matrix: Tensor | None) -> None:
        self.graph, self.matrix, self.columns = graph, matrix, list(map(Column, names))
        self.takes_missing = self.takes_negative = True

    def column(self, index: int, format: Format) -> Tensor:
        """Return one column, of strings if the format is text and otherwise of float64."""
        column = self.columns[index]
        if column.format is not None and column.format.type != format.type:
            raise NotExportableError(f"its members read column {column.name!r} in different ways")
        column.format = format
        if self.matrix is not None:
            if format.type == "text":
                raise NeedsColumnsError
            return self.matrix.columns([index])
        column.tensor = column.tensor or Tensor(self.graph)
        return column.tensor.with_axis(1)

    def ports(self) -> dict[int, Port]:
        """The inputs by the position of their column. A name that an output has gets an underscore."""
        if self.matrix is not None:
            return {0: Port("X", self.matrix, DOUBLE, (len(self.columns),), "Numbers, with NaN for a missing value.")}
        ports, taken = {}, {column.name for column in self.columns}
        for index, column in enumerate(self.columns):
            if column.tensor is None or column.format is None:
                continue
            name, kind = column.name, column.format.type
            if name in ("", *OUTPUT_NAMES):
                while name in taken:
                    name += "_"
            ports[index] = Port(name, column.tensor, STRING if kind == "text" else DOUBLE, (), _DESCRIPTIONS[kind])
        return ports


class Table:
    """The columns of some `Inputs` that one model sees."""

    def __init__(self, inputs: Inputs, indices: list[int] | None = None) -> None:
        self.inputs, self._indices = inputs, list(range(len(inputs.columns))) if indices is None else indices

    @classmethod
    def of(cls, matrix: Tensor, n_columns: int) -> "Table":
        """Present a matrix that the graph has computed as the input of a further model."""
        return cls(Inputs(matrix.graph, [f"x{index}" for index in range(n_columns)], matrix))

    def select(self, columns: Any) -> "Table":
        return Table(self.inputs, [self._indices[column] for column in columns])

    def suggest(self, column: int, values: Array) -> None:
        """Add values with which the graph should be verified."""
        self.inputs.columns[self._indices[column]].examples.append(values)

    def suggest_rows(self, rows: Array) -> None:
        for column, values in enumerate(rows.T):
            self.suggest(column, values)

    def numbers(self, column: int, format: Format | None = None) -> Tensor:
        return self.inputs.column(self._indices[column], format or NUMBER)

    def codes(self, column: int, categories: Any) -> Tensor:
        """Return each row's position among the categories, or NaN. Categories that are all numbers come as float64."""
        series = Series(column, np.fromiter(categories, object, len(categories)))
        if not len(categories):
            return self.inputs.column(self._indices[column], Format("text")).repeated([np.nan])
        if all(isinstance(category, int | float | np.number | np.bool_) for category in categories):
            keys = series.values.astype(np.float64)
            if len(np.unique(keys)) < len(keys):
                name = self.inputs.columns[self._indices[column]].name
                raise NotExportableError(f"float64 cannot tell the categories of {name!r} apart; make them strings")
            self.suggest(column, np.append(keys, keys.max() + 1))
            return self.numbers(column).lookup(keys, np.arange(len(keys)))
        self.suggest(column, series.values)
        cells = self.inputs.column(self._indices[column], Format("text"))
        spellings, codes = _spellings(series)
        is_padded = any(spelling != spelling.strip(" ") for spelling in spellings)
        return (cells if is_padded else _trimmed(cells)).lookup(np.array(spellings, object), codes)

    def matrix(self, schema: Schema | None = None, *, takes_missing: bool = True) -> Tensor:
        """Return the numbers and category codes, as `Schema.encode` does."""
        self.inputs.takes_missing &= takes_missing
        whole, n_columns = self.inputs.matrix, len(self._indices)
        if whole is not None and schema is None:
            return whole if self._indices == list(range(len(self.inputs.columns))) else whole.columns(self._indices)
        if schema is None:
            return concat(map(self.numbers, range(n_columns)))
        return concat(
            self.numbers(column, format) if categories is None else self.codes(column, categories)
            for column, (categories, format) in enumerate(zip(schema.categories, schema.formats, strict=True))
        )


def as_strings(series: Series) -> list[str]:
    """A categorical column as the graph takes it."""
    cells: Any = series.text()
    return cells.fill_null("").to_pylist()


def _spellings(categories: Series) -> tuple[list[str], Floats]:
    """The categories as text, and those spellings in another letter case that the model takes for them."""
    own = as_strings(categories)
    codes = {spelling: float(code) for code, spelling in enumerate(own)}
    if len(own) <= _MAX_RECASED:
        cases = (str.lower, str.upper, str.title, str.capitalize)
        others = sorted({case(spelling) for spelling in own for case in cases} - codes.keys())
        found = CategoryEncoder(categories.values).encode(Factorized(others, np.arange(len(others))))
        codes |= {spelling: code for spelling, code in zip(others, found.tolist(), strict=True) if code >= 0}
    return list(codes), np.array(list(codes.values()))


def _trimmed(cells: Tensor) -> Tensor:
    """Remove the spaces at both ends. Splitting 0 times does that, but gives no column if every cell is empty."""
    pieces = cells.graph.add_with_outputs(2, "StringSplit", cells.columns(0), maxsplit=0)[0]
    empty = cells.graph.add("Expand", np.array([""], object), cells.op("Shape"))
    return concat([pieces, empty]).columns(integers(0))
