"""A table whose partitions are read by the workers: Parquet files, or the partitions of a Dask collection."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client, Future
from sklearn.base import is_classifier

from soop.columns.arrow import arrow_column, arrow_table
from soop.distributed.cluster import worker_threads
from soop.distributed.global_schema import weights_of
from soop.distributed.partitions import sent
from soop.distributed.rows import DistributedTable, annotating_errors, rows_of, run_near, tree_sum, with_recovery
from soop.distributed.tasks import on_worker
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.tables import partitioned
from soop.tables.cells import Cells
from soop.tables.partitioned import Batch, Partition, PartitionedTable, sum_over

Total = TypeVar("Total")

# The columns that hold a fit's other arguments, beside those of `X`.
TARGET, WEIGHT, GROUPS, ORDER = "\0y", "\0sample_weight", "\0groups", "\0order"


class _Placed(NamedTuple):
    worker: str  # where it is best read. If that worker has gone, Dask chooses another.
    open: Callable[..., Partition]
    contents: tuple[Any, ...] = ()  # the arguments of `open`, which may hold futures


class ClusterTable(PartitionedTable):
    """Each partition is a task, which Dask runs again if its worker dies."""

    def __init__(self, client: Client, table: PartitionedTable, verify: Callable[[], object] = lambda: None) -> None:
        """`verify` raises if a partition has changed since it was first read."""
        super().__init__(table.source, table.partitions, table.names, table.n_bytes, table.notes)
        self.client, self.verify = client, verify

    @classmethod
    def of_files(cls, client: Client, table: PartitionedTable) -> "ClusterTable":
        """Each worker gets about as many rows."""
        own, loads = cls(client, table), Counter(dict.fromkeys(sorted(worker_threads(client)), 0))
        own.partitions = placed = []
        for partition in table.partitions:
            loads[worker := min(loads, key=loads.__getitem__)] += partition.n_rows
            placed.append(_Placed(worker, partial(_itself, partition)))
        return own

    @classmethod
    def of_frame(cls, client: Client, rows: DistributedTable, estimator: Any, n_bytes: int) -> "ClusterTable":
        """`estimator` is unfitted, and says how the targets are checked."""
        open_rows, partitions = partial(_FrameRows, estimator), with_recovery(rows.partitions)
        placed = [_Placed(own.worker, open_rows, (own.contents,)) for own in partitions]
        return cls(client, PartitionedTable("X", placed, [], n_bytes), rows.partitions)

    def mapped(self, measure: Callable[..., Any], *arguments: Any) -> list[Future]:
        """For each partition, a future of the sum of ``measure(batch, *arguments)`` over its batches."""
        shared = sent(self.client, (measure, arguments))
        return [
            run_near(self.client, own.worker, partial(_sum_partition, own.open), shared, *own.contents)
            for own in self.partitions
        ]

    def summed(self, measure: Callable[..., Total], *arguments: Any) -> Total:
        return tree_sum(self.client, self.mapped(measure, *arguments))


def _itself(partition: Partition) -> Partition:
    return partition


def _sum_partition(open_partition: Callable[..., Partition], shared: Sequence[Any], *contents: Any) -> Any:
    return on_worker(1, sum_over, open_partition(*contents), *shared)


class _FrameRows:
    def __init__(self, estimator: Any, contents: Any) -> None:
        self._estimator, self._rows = estimator, rows_of(contents)

    def batches(self) -> Iterator[Batch]:
        rows, (n_rows, n_columns) = self._rows, self._rows.X.shape
        with annotating_errors(rows):
            columns = {TARGET: self._targets()}
            if (weights := weights_of(rows)) is not None:
                columns[WEIGHT] = pa.array(weights)
            for name, values in rows.others.items():
                if values.ndim != 1:
                    raise ValueError(f"{name} must have one value per row, not {values.shape[1]}.")
                columns[f"\0{name}"] = arrow_column(values)
            step = max(1, partitioned.BATCH_CELLS // n_columns)
            for start in range(0, n_rows, step):
                table = arrow_table(getattr(rows.X, "iloc", rows.X)[start : start + step])
                for name, values in columns.items():
                    table = table.append_column(name, values[start : start + step])
                positions = rows.start + start + np.arange(len(table))
                yield Batch(Cells("X", table, positions + 1), positions)

    def _targets(self) -> pa.Array:
        """Labels keep their type, so that `classes_` is what one machine gives."""
        estimator, y, n_rows = self._estimator, self._rows.y, self._rows.X.shape[0]
        if not is_classifier(estimator):
            return pa.array(regression_target(estimator, y, n_rows))
        classes, codes = encode_classes(target_array(estimator, y, n_rows))
        return pa.array(pd.Series(classes).infer_objects()).take(codes)
