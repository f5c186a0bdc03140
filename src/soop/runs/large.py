"""Where a run's rows come from: a table that is read whole, or a sample of one that is too large for that."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from soop.auto.large import table as sizes
from soop.auto.large.sample import Sample, draw_sample
from soop.auto.large.survey import TargetColumn
from soop.auto.large.table import LargeTable, RowReader, check_parameters_for_sample
from soop.auto.table_model import Predictor, TableModel
from soop.columns.formats import MISSING_CELLS
from soop.columns.spelling import listed
from soop.runs.inputs import TrainingTable, find_columns, table_cells, type_training_table, verbatim_columns
from soop.runs.log import Log
from soop.runs.options import TrainOptions, is_path
from soop.runtime import memory
from soop.runtime.arrays import Bools
from soop.tables.cells import Cells
from soop.tables.partitioned import PartitionedTable, open_partitioned
from soop.tables.reading import is_parquet

_COPIES = 4  # of a table, that reading it, typing it and starting a search hold at once
_MAX_SAMPLE_BYTES, _SAMPLE_SHARE = 2**30, 1 / 16  # of the free memory


class LargeSource(NamedTuple):
    table: PartitionedTable
    sample: Sample
    is_on_workers: bool
    remedy: str

    def for_fit(
        self, options: TrainOptions, table: TrainingTable, model: TableModel, predictor: Predictor, has_target: Bools
    ) -> LargeTable:
        positions = self.sample.positions[has_target]
        if not self.is_on_workers:
            return LargeTable(self.sample, positions, self.remedy)
        from soop.distributed.full_fit import FullFit
        from soop.distributed.tables import ClusterTable

        assert isinstance(self.table, ClusterTable)
        roles = predictor.target, options.weight, options.group, options.order
        formats = {name: own for name, own in table.typed.formats.items() if name in model.formats_ or name in roles}
        schema = table.cells.table.select(list(formats)).schema
        reader = RowReader(schema, *roles, formats, options.reading, predictor.labels)
        return FullFit(self.table, self.sample, positions, reader)


def read_source(
    options: TrainOptions, client: Any, log: Log, *, resumes: bool
) -> tuple[TrainingTable, LargeSource | None]:
    """The training table, or else its sample and where that came from."""
    found = _whole_or_partitioned(options, client)
    if isinstance(found, Cells):
        return type_training_table(options, found, log), None
    header = Cells(found.source, pa.table({name: [] for name in found.names}), np.empty(0, np.int64))
    if not (targets := find_columns(options.target, header)):
        raise ValueError(f"give --target, the column to predict: one of {listed(found.names, 40)}")
    if len(targets) > 1:
        raise ValueError("--target takes one column for a table this large, since the sample follows its classes")
    check_parameters_for_sample(options.cv, resumes=resumes)
    group = find_columns([options.group], header)[0] if options.group else None
    is_on_workers = type(found) is not PartitionedTable
    log.info(f"Sampling {found.source}, which is too large to read whole")
    sample = draw_sample(
        found,
        TargetColumn(targets[0], (*MISSING_CELLS, *options.reading.na)),
        options.task or options.task_of_metric(),
        group,
        sizes.CLUSTER_SAMPLE_BYTES if client else _sample_bytes(),
        options.seed or 0,
    )
    table = type_training_table(options, sample.cells, log, sample.survey.n_rows)
    table = table._replace(columns=sample.revised(table.columns, table.typed.table))
    steps = ["save the table as Parquet"] * (not _is_columnar(options.table))
    steps += ["give the address of a Dask cluster to soop train as --scheduler"] * (client is None)
    return table, LargeSource(found, sample, is_on_workers, f"To learn from all of them, {' and '.join(steps)}.")


def _whole_or_partitioned(options: TrainOptions, client: Any) -> Cells | PartitionedTable:
    """Workers read a folder. They read one file only if it is too large to be read here, as they may not see it."""
    verbatim = verbatim_columns(options)
    path = Path(options.table).expanduser() if is_path(options.table) else None
    if path is None or not (path.is_dir() or path.is_file()):
        return table_cells(options.table, "the table", options.reading, verbatim)
    room = memory.available_memory() / _COPIES
    if not _is_columnar(path) and path.stat().st_size <= room:
        with suppress(MemoryError):  # The size of a packed file shows only as it is read.
            return table_cells(options.table, "the table", options.reading, verbatim)
    table = open_partitioned(options.table, options.reading, verbatim)
    if is_parquet(path) and table.n_bytes <= room:
        return table_cells(options.table, "the table", options.reading, verbatim)
    if client and _is_columnar(path):
        from soop.distributed.tables import ClusterTable

        table, room = ClusterTable.of_files(client, table), min(room, sizes.GATHERED_BYTES)
    return table.whole() if path.is_dir() and table.n_bytes <= room else table


def _is_columnar(path: Any) -> bool:
    return (own := Path(path).expanduser()).is_dir() or is_parquet(own)


def _sample_bytes() -> float:
    """A power of two, so that a small change in the free memory does not change the sample."""
    return min(_MAX_SAMPLE_BYTES, 2 ** int(np.log2(1 + _SAMPLE_SHARE * memory.available_memory())))
