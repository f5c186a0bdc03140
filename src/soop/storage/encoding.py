"""From a model to a list of records and a list of arrays."""

import math
from typing import Any

import numpy as np

from soop.runtime.arrays import Array
from soop.storage.blocks import as_stored, dtype_name
from soop.storage.classes import class_name, stored_fields
from soop.storage.errors import UnstorableError
from soop.storage.values import CODECS, tag_of

Record = dict[str, Any]


class Encoder:
    """A record comes after those that it refers to. What the model holds twice is stored once."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.arrays: list[Array] = []
        self._stored: dict[int, tuple[Any, Record]] = {}  # each value is kept, so that its id stays its own

    def encode(self, value: Any, place: str) -> Any:
        """Return `value` as JSON. `place` is the expression that leads to it, for error messages."""
        kind: Any = type(value)
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._stored:
            return dict(self._stored[id(value)][1])
        if kind is list:
            return self._each(value, place)
        if kind in (np.ndarray, np.memmap) and value.dtype != object:
            if dtype_name(value.dtype) is None:
                raise _unstorable(place, f"an array of {value.dtype}")
            return self._keep(value, "array", self.arrays, as_stored(value))
        if (tag := tag_of(value)) is not None:
            parts = CODECS[tag].split(value)
            if isinstance(value, dict):
                return {tag: [self.encode(part, f"{place}[{parts[at & ~1]!r}]") for at, part in enumerate(parts)]}
            return {tag: self._each(parts, place) if kind is tuple else [self.encode(part, place) for part in parts]}
        if (name := class_name(kind)) is None:
            raise _unstorable(place, _described(value))
        fields = {field: self.encode(part, f"{place}.{field}") for field, part in stored_fields(value).items()}
        return self._keep(value, "record", self.records, {"class": name, "fields": fields})

    def _each(self, items: Any, place: str) -> list[Any]:
        return [self.encode(item, f"{place}[{index}]") for index, item in enumerate(items)]

    def _keep(self, value: Any, tag: str, table: list[Any], entry: Any) -> Record:
        self._stored[id(value)] = value, {tag: len(table)}
        table.append(entry)
        return {tag: len(table) - 1}


def _described(value: Any) -> str:
    if callable(value) and hasattr(value, "__qualname__"):
        return f"the callable {value.__qualname__}"
    return f"a {type(value).__module__}.{type(value).__qualname__}".replace(" builtins.", " ")


def _unstorable(place: str, what: str) -> UnstorableError:
    return UnstorableError(
        f"Cannot save {place}, which is {what}. A model file holds only soop's own estimators and plain data, "
        "never code; pickle and joblib can store the rest."
    )


def fields_of(records: list[Record], *names: str) -> list[Record]:
    """The fields of every record of the named classes, for a migration to edit in place."""
    return [record["fields"] for record in records if record["class"] in names]
