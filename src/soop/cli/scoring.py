"""What `train`, `predict` and `evaluate` share: a new table, read as the model's training table was."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import soop
from soop.auto.table_model import TableModel
from soop.cli.console import say_notes
from soop.cli.inputs import say_read
from soop.cli.runs import MODEL
from soop.columns.arrow import flags, is_text, trimmed
from soop.columns.features import level_codes
from soop.columns.kinds import typed_values
from soop.columns.spelling import Names, quoted
from soop.runtime.arrays import FloatTable
from soop.tables.cells import Cells
from soop.tables.options import Options
from soop.tables.reading import cell_batches, naming
from soop.tables.values import type_cells

BATCH_CELLS = 2_000_000

_MANY_UNSEEN = 0.2
_MOST_NOTES = 20


def load_model(path: str) -> TableModel:
    return TableModel.around(soop.load(Path(path, MODEL) if Path(path).is_dir() else path))


class Scorer:
    """Takes a table batch by batch, and gathers what the user should know about it."""

    def __init__(self, model: TableModel, options: Options) -> None:
        self.model = model
        self.options = replace(options, na=[*model.gaps_, *options.na])
        self._notes: list[str] = []
        self._n_present, self._n_unseen = Counter[str](), Counter[str]()
        self._examples: dict[str, str] = {}

    def batches(self, path: str) -> Iterator[Cells]:
        """The file's cells. Once all have been scored, says what was read and what to know about it."""
        model, n_rows = self.model, 0
        texts = [name for name, format in model.formats_.items() if format is None or format.type == "text"]
        verbatim = [*texts, *(predictor.target for predictor in model.predictors_), *filter(None, [model.key_])]
        for cells in cell_batches(path, self.options, verbatim, BATCH_CELLS):
            n_rows += len(cells.table)
            yield self.named(cells)
        say_read(cells, n_rows)
        say_notes(cells.source, self.notes())

    def named(self, cells: Cells) -> Cells:
        """A file with no header has the columns of the training file, in their order, with or without the targets."""
        if not self.options.no_header or not (names := self.model.file_columns_):
            return cells
        targets = [predictor.target for predictor in self.model.predictors_]
        for layout in (names, [name for name in names if name not in targets]):
            if len(layout) == cells.table.num_columns:
                return replace(cells, table=cells.table.rename_columns(layout))
        raise ValueError(
            f"{cells.source} has {cells.table.num_columns} columns, and the training file had {len(names)}"
        )

    def note(self, notes: list[str]) -> None:
        self._notes = list(dict.fromkeys(self._notes + notes))[:_MOST_NOTES]

    def features(self, cells: Cells) -> pa.Table:
        known = {name: format for name, format in self.model.formats_.items() if format is not None}
        needed = replace(cells, table=self.model.features(cells.table, cells.source))
        with naming(cells.source):
            typed = type_cells(needed, self.options, known)
        self.note(typed.notes)
        return typed.table

    def scores(self, features: pa.Table) -> list[FloatTable]:
        self._count_unseen(features)
        return [predictor.scores(features) for predictor in self.model.predictors_]

    def predictions(self, cells: Cells, scores: list[FloatTable], *, probabilities: bool) -> pa.Table:
        """The key as typed, each target's prediction and, on request, the probabilities of its classes."""
        columns = {}
        if self.model.key_ and (key := Names(cells.table.column_names).get(self.model.key_)):
            values = cells.table[key]
            columns[key] = trimmed(values) if is_text(values) else values
        for predictor, scored in zip(self.model.predictors_, scores, strict=True):
            columns[predictor.target] = predictor.answers(scored)
            for index, label in enumerate(predictor.labels or ()) if probabilities else ():
                columns[f"P({predictor.target}={label})"] = scored[:, index]
        return pa.table(columns)

    def notes(self) -> list[str]:
        return self._notes + [
            f"{n_unseen / self._n_present[name]:.0%} of the values of {name!r} were not seen in training and count as "
            f"gaps, such as {quoted(self._examples[name])}"
            for name, n_unseen in self._n_unseen.items()
            if n_unseen > _MANY_UNSEEN * self._n_present[name]
        ]

    def _count_unseen(self, table: pa.Table) -> None:
        predictor = self.model.predictors_[0]
        for column, levels in predictor.model.encoder_.features_ if predictor.columns() else ():
            if column.kind == "category":
                cells = typed_values(table[column.name], column)
                unseen = np.isnan(level_codes(cells, levels)) & flags(cells.is_valid())
                self._n_present[column.name] += len(cells) - cells.null_count
                if unseen.any():
                    self._n_unseen[column.name] += int(unseen.sum())
                    self._examples.setdefault(column.name, cells[unseen.argmax()].as_py())
