"""From records and arrays, which may hold anything, to a model."""

import warnings
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator

from soop.runtime.arrays import Array
from soop.storage.building import build
from soop.storage.classes import named_class
from soop.storage.encoding import Record
from soop.storage.errors import require
from soop.storage.values import CODECS

MAX_DEPTH = 100
# Parts that refer to one another twice over could make a small file take ages to check or predict with. So a
# part's bytes count each time that it is referred to, and the total is bounded by the bytes that are really there.
_MAX_REUSE, _FREE_BYTES = 64, 2**30
_VALUE_BYTES = 64


class _Built(NamedTuple):
    value: Any
    size: int
    depth: int


def decode(records: list[Record], arrays: list[Array]) -> Any:
    """Build every record in turn, and return the last one, which is the estimator."""
    decoder = _Decoder(arrays)
    with warnings.catch_warnings(action="ignore"):
        for record in records:
            decoder.add(record)
    require(decoder.records and isinstance(decoder.records[-1].value, BaseEstimator), "it holds no estimator")
    return decoder.records[-1].value


def explained(error: Exception) -> str:
    """Describe an error. Checks raise `ValueError`, so any other kind means a part that is missing or mistyped."""
    return str(error) if isinstance(error, ValueError) else f"a part is missing or of the wrong type ({error!r:.200})"


class _Decoder:
    def __init__(self, arrays: list[Array]) -> None:
        self.records: list[_Built] = []
        self._tables = {"record": self.records, "array": [_Built(array, array.nbytes, 0) for array in arrays]}
        self._allowance = _FREE_BYTES + _MAX_REUSE * sum(array.nbytes for array in arrays)
        self._size = self._depth = 0

    def add(self, record: Record) -> None:
        kind, self._size, self._depth = named_class(record["class"]), 0, 0
        try:
            fields = {name: self._value(part, 1) for name, part in record["fields"].items()}
            self.records.append(_Built(build(kind, fields), self._size, self._depth))
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"in {record['class']}, {explained(error)}") from error

    def _value(self, part: Any, depth: int) -> Any:
        self._allowance += _MAX_REUSE * _VALUE_BYTES
        self._count(_VALUE_BYTES, depth)
        if type(part) is list:
            return [self._value(item, depth + 1) for item in part]
        if type(part) is not dict:
            return part
        require(len(part) == 1, "a value has no single tag")
        ((tag, content),) = part.items()
        if tag in self._tables:
            require(type(content) is int and 0 <= content < len(self._tables[tag]), f"a reference finds no {tag}")
            built = self._tables[tag][content]
            self._count(built.size, depth + built.depth)
            return built.value
        require(tag in CODECS and type(content) is list, f"{tag!r:.40} is not a kind of value")
        return CODECS[tag].join(*self._value(content, depth))

    def _count(self, size: int, depth: int) -> None:
        self._size, self._depth, self._allowance = self._size + size, max(self._depth, depth), self._allowance - size
        require(depth <= MAX_DEPTH, f"parts are nested more than {MAX_DEPTH} deep")
        require(self._allowance >= 0, "the same parts are used too many times over")
