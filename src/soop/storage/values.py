"""Values from other libraries that turn up as labels, categories and parameters. Each is stored as simpler ones."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.metadata_routing import MetadataRequest

from soop.storage.blocks import checked_shape
from soop.storage.checks import check_compressed
from soop.storage.errors import require


class Codec(NamedTuple):
    kind: type
    split: Callable[[Any], Any]  # into a sequence of parts
    join: Callable[..., Any]


def _pairs(mapping: Any) -> list[Any]:
    return [part for pair in mapping.items() for part in pair]


def _hashed(keys: tuple[Any, ...]) -> tuple[Any, ...]:
    """Keys made to collide would take quadratic time to insert."""
    require(len(keys) <= 2 * len(set(map(hash, keys))) + 8, "the keys of a dict or set are repeated")
    return keys


def _dict(*parts: Any) -> dict[Any, Any]:
    return dict(zip(_hashed(parts[::2]), parts[1::2], strict=True))


def _objects(shape: Any, *items: Any) -> Any:
    require(math.prod(checked_shape(shape)) == len(items), "an array's shape does not match its items")
    return np.fromiter(items, object, len(items)).reshape(shape)


def _as_text(kind: type, read: Callable[[str], Any], write: Callable[[Any], str] = str) -> Codec:
    return Codec(kind, lambda value: [write(value)], lambda text: read(str.__str__(text)))


def _compressed(kind: Any) -> Codec:
    def join(shape: Any, indptr: Any, indices: Any, values: Any) -> Any:
        check_compressed(values, indices, indptr)
        require(len(checked_shape(shape)) == 2, "a sparse matrix is not a table")
        matrix = kind((values, indices, indptr), shape=tuple(shape))
        matrix.check_format()
        return matrix

    return Codec(kind, lambda matrix: [list(matrix.shape), matrix.indptr, matrix.indices, matrix.data], join)


def _random_state(name: Any, key: Any, position: Any, *gaussian: Any) -> Any:
    is_valid = key.shape == (624,) and key.dtype == np.uint32 and key[1:].any() and 0 <= position <= 624
    require(is_valid, "a random state is out of range")
    generator = np.random.RandomState(0)
    generator.set_state((name, key, position, *gaussian))
    return generator


def _requested(request: Any) -> list[Any]:
    by_method = {method: getattr(part, "requests", {}) for method, part in vars(request).items() if method != "owner"}
    asked = [[method, *pair] for method, pairs in by_method.items() for pair in pairs.items()]
    return [request.owner if isinstance(request.owner, str) else type(request.owner).__name__, *asked]


def _request(owner: Any, *asked: Any) -> Any:
    request = MetadataRequest(owner=str(owner))
    for method, name, alias in asked:
        vars(request)[method].add_request(param=name, alias=alias)
    return request


def _range(*bounds: Any) -> range:
    require(len(range(*bounds)) < 2**31, "a range is too long")
    return range(*bounds)


def _listed(values: Any) -> Any:
    require(type(values) is np.ndarray, "an index or series holds no array")
    return values


# Files refer to these tags, so a tag can never be renamed or removed.
CODECS = {
    "float": _as_text(float, float),  # only infinities and NaN, which JSON lacks
    "tuple": Codec(tuple, tuple, lambda *items: items),
    "dict": Codec(dict, _pairs, _dict),
    "set": Codec(set, lambda items: sorted(items, key=repr), lambda *items: set(_hashed(items))),
    "range": Codec(range, lambda span: [span.start, span.stop, span.step], _range),
    "bytes": _as_text(bytes, bytes.fromhex, bytes.hex),
    "objects": Codec(np.ndarray, lambda array: [list(array.shape), *array.flat], _objects),
    "scalar": Codec(np.generic, lambda scalar: [np.array(scalar)], lambda array: array.reshape(())[()]),
    "csr_array": _compressed(sparse.csr_array),
    "csr_matrix": _compressed(sparse.csr_matrix),
    "random_state": Codec(np.random.RandomState, np.random.RandomState.get_state, _random_state),
    "metadata_request": Codec(MetadataRequest, _requested, _request),  # what `set_fit_request` leaves
    "decimal": _as_text(Decimal, Decimal),
    "uuid": _as_text(UUID, UUID),
    "date": _as_text(datetime.date, datetime.date.fromisoformat),
    "time": _as_text(datetime.time, datetime.time.fromisoformat),
    "datetime": _as_text(datetime.datetime, datetime.datetime.fromisoformat),
    "timedelta": Codec(
        datetime.timedelta, lambda delta: [delta.days, delta.seconds, delta.microseconds], datetime.timedelta
    ),
    "pandas_timestamp": _as_text(pd.Timestamp, pd.Timestamp),
    "pandas_timedelta": Codec(pd.Timedelta, lambda delta: [delta.to_timedelta64()], pd.Timedelta),
    "pandas_interval": Codec(pd.Interval, lambda span: [span.left, span.right, span.closed], pd.Interval),
    "pandas_period": Codec(
        pd.Period, lambda period: [period.ordinal, period.freqstr], lambda at, step: pd.Period(ordinal=at, freq=step)
    ),
    "pandas_index": Codec(pd.Index, lambda index: [index.to_numpy()], lambda values: pd.Index(_listed(values))),
    "pandas_series": Codec(
        pd.Series,
        lambda series: [series.to_numpy(), series.index.to_numpy()],
        lambda values, index: pd.Series(_listed(values), _listed(index)),
    ),
}
_TAGS = {form.kind: tag for tag, form in CODECS.items()}


def tag_of(value: Any) -> str | None:
    if isinstance(value, np.generic | pd.Index):
        return "scalar" if isinstance(value, np.generic) else "pandas_index"
    return _TAGS.get(type(value))
