"""Dask arrays and frames as lists of futures, one for each partition."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import dask.array as da
import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.core import flatten
from dask.task_spec import Alias
from distributed import Client, Future
from scipy import sparse


def is_collection(data: Any) -> bool:
    return isinstance(data, da.Array | dd.DataFrame | dd.Series | dd.Index)


def with_whole_rows(data: Any) -> Any:
    """Rechunk an array so that no row is divided between chunks. A frame's rows are always whole."""
    if isinstance(data, da.Array) and any(count > 1 for count in data.numblocks[1:]):
        return data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return data


def futures_of(client: Client, *collections: Any) -> list[list[Future]]:
    """Start to compute the collections together, so that they share work, and return each one's partitions."""
    pieces = {}
    for place, own in enumerate(collections):
        # Persisting a frame again would add a task for each partition, which Dask might run on another worker.
        if not isinstance(own, da.Array) and not own.expr.dependencies():
            nodes = _nodes_in_order(own)
            if all(isinstance(node, Future) for node in nodes):
                pieces[place] = [Future(node.key, client) for node in nodes]
    for is_array in (True, False):  # Dask optimises the two kinds apart
        places = [
            place
            for place, own in enumerate(collections)
            if place not in pieces and isinstance(own, da.Array) == is_array
        ]
        persisted = client.persist([with_whole_rows(collections[place]) for place in places]) if places else []
        pieces.update(zip(places, map(_nodes_in_order, persisted), strict=True))
    return [pieces[place] for place in range(len(collections))]


def _nodes_in_order(collection: Any) -> list[Any]:
    """Return what the graph has for each partition: a future, if the collection is persisted."""
    graph = dict(collection.__dask_graph__())
    nodes = (graph[key] for key in flatten(collection.__dask_keys__()))
    return [graph.get(node.target) if isinstance(node, Alias) else node for node in nodes]


def as_single_futures(client: Client, *tables: Any) -> list[Future | None]:
    """Return a future for each whole table. The tables may be Dask collections, data in memory or None.

    Dask copies one to the workers whose tasks take it, and makes it again if they all die.
    """
    pieces = iter(futures_of(client, *filter(is_collection, tables)))

    def whole(table: Any) -> Future:
        return client.submit(joined, next(pieces), pure=False) if is_collection(table) else sent(client, table)

    return [None if table is None else whole(table) for table in tables]


def sent(client: Client, value: Any) -> Future:
    """Send a value to the cluster as a task, which the scheduler keeps. Scattered data is lost with its worker."""
    with large_graphs():
        return client.submit(_Opaque(value).open, pure=False)


def large_graphs() -> AbstractContextManager[Any]:
    """Silence Dask's advice to scatter data instead of putting it in tasks."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**62})


class _Opaque:
    """Keeps Dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def joined(pieces: Sequence[Any]) -> Any:
    """Concatenate partitions. A categorical column stays categorical even if their categories differ."""
    pieces = [piece for piece in pieces if piece.shape[0]] or pieces[:1]
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if sparse.issparse(first):
        return sparse.vstack(pieces, format="csr")
    if not isinstance(first, pd.DataFrame | pd.Series):
        return np.concatenate(pieces)
    whole = pd.concat(pieces)
    if isinstance(first, pd.Series):
        return whole
    return whole.astype({name: "category" for name, kind in first.dtypes.items() if kind == "category"})
