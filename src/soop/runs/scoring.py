"""What `train`, `predict` and `evaluate` share: reading a new table as the model's training table was read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from soop.auto.table_model import Predictor, TableModel
from soop.columns.arrow import is_text, trimmed
from soop.columns.categories import ValueCounts
from soop.columns.spelling import Names, listed
from soop.runs.folder import MODEL, model_file
from soop.runs.inputs import log_reading
from soop.runs.log import Log
from soop.runs.options import is_path
from soop.runtime.arrays import FloatTable
from soop.storage.model_file import load
from soop.tables.cells import Cells
from soop.tables.frames import frame_cells
from soop.tables.options import Options
from soop.tables.reading import cell_batches

BATCH_CELLS = 2_000_000

_MAX_NOTES = 20


def open_model(source: Any, table: Any, log: Log) -> TableModel:
    """Take the model of a run, a run's folder, a model file or an estimator, and warn again of its suspected leaks."""
    if is_path(source):
        source = load(_model_file(Path(source).expanduser(), table))
    model = TableModel.wrap(source.model if isinstance(getattr(source, "model", None), TableModel) else source)
    for predictor in model.predictors_:
        if suspects := getattr(predictor.model, "suspects_", None):
            log.warn(f"this model learned from {listed(suspects)}, through which {predictor.target!r} may leak")
    return model


def _model_file(path: Path, table: Any) -> Path:
    is_swapped = is_path(table) and (Path(table).suffix == ".soop" or Path(table, MODEL).exists())
    if is_swapped and not (path / MODEL).exists():
        raise ValueError(f"the model comes before the table: give {table} {path}")
    return model_file(path)


@dataclass
class Findings:
    """What the user should know about the rows so far. It adds up over batches and files."""

    n_rows: int = 0
    notes: list[str] = field(default_factory=list)
    counts: ValueCounts = field(default_factory=ValueCounts)

    def note(self, notes: list[str]) -> None:
        self.notes = list(dict.fromkeys(self.notes + notes))[:_MAX_NOTES]

    def add(self, other: "Findings", prefix: str) -> None:
        self.n_rows += other.n_rows
        self.counts += other.counts
        self.note([prefix + note for note in other.notes])

    def messages(self) -> list[str]:
        return self.notes + self.counts.messages()


class TableScorer:
    """Applies a model to a table batch by batch, and collects `findings` on the way."""

    def __init__(self, model: TableModel, reading: Options, id_column: str | None = None) -> None:
        self.model, self.reading, self.id_column = model, model.reading(reading), id_column or model.key_
        self.findings = Findings()

    def batches(self, table: Any) -> Iterator[Cells]:
        model = self.model
        texts = [name for name, format in model.formats_.items() if format is None or format.type == "text"]
        verbatim = [*texts, *(predictor.target for predictor in model.predictors_), *filter(None, [self.id_column])]
        if is_path(table):
            batches = cell_batches(table, self.reading, verbatim, BATCH_CELLS)
        else:
            batches = iter([frame_cells(table, "the table")])
        for self._last_batch in batches:
            yield self.with_training_names(self._last_batch)

    def log_findings(self, log: Log) -> None:
        """Call this once all of the `batches` have been scored."""
        log_reading(log, self._last_batch, self.findings.n_rows)
        log.notes(self._last_batch.source, self.findings.messages())

    def with_training_names(self, cells: Cells) -> Cells:
        """Name the columns of a file with no header after those of the training file, with or without the targets."""
        if not self.reading.no_header or not (names := self.model.file_columns_):
            return cells
        targets = [predictor.target for predictor in self.model.predictors_]
        for layout in (names, [name for name in names if name not in targets]):
            if len(layout) == cells.table.num_columns:
                return replace(cells, table=cells.table.rename_columns(layout))
        n_columns = cells.table.num_columns
        raise ValueError(f"{cells.source} has {n_columns} columns, but the training file had {len(names)}")

    def features(self, cells: Cells) -> pa.Table:
        typed = self.model.read_features(cells, self.reading)
        self.findings.n_rows += len(cells.table)
        self.findings.note(typed.notes)
        return typed.table

    def scores(self, features: pa.Table) -> list[FloatTable]:
        # An Auto model would warn of each batch. The user needs one message about the whole table.
        counts = ValueCounts(len(features))
        for encoder in filter(None, (predictor.encoder() for predictor in self.model.predictors_)):
            # Targets differ in their columns, since one may leak only one of them.
            if any(each.column.name not in counts.n_present for each in encoder.features_):
                counts = counts.with_columns_of(encoder.count_values(encoder.convert(features, warn=False)))
        self.findings.counts += counts
        return [predictor.scores(features, warn=False) for predictor in self.model.predictors_]

    def predictions(
        self,
        cells: Cells,
        scores: list[FloatTable],
        intervals: Mapping[str, FloatTable],
        *,
        proba: bool,
        as_typed: bool,
    ) -> pa.Table:
        """Give the identifier, each target's prediction and any interval, and with `proba` the classes' probabilities.

        With `as_typed`, classes are spelled as in the training file. Otherwise they have the type of `classes_`.
        """
        columns = {}
        if self.id_column and (name := Names(cells.table.column_names).get(self.id_column)):
            columns[name] = trimmed(cells.table[name]) if is_text(cells.table[name]) else cells.table[name]
        for predictor, scored in zip(self.model.predictors_, scores, strict=True):
            columns |= prediction_columns(predictor, scored, proba=proba, as_typed=as_typed)
            if predictor.target in intervals:
                low, high = intervals[predictor.target].T
                columns |= {f"{predictor.target}_low": low, f"{predictor.target}_high": high}
        return pa.table(columns)


def prediction_columns(predictor: Predictor, scores: FloatTable, *, proba: bool, as_typed: bool) -> dict[str, Any]:
    columns = {predictor.target: predictor.predictions(scores) if as_typed else predictor.values(scores)}
    if proba and predictor.labels:
        columns |= {f"P({predictor.target}={label})": scores[:, code] for code, label in enumerate(predictor.labels)}
    return columns
