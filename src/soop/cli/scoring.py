"""What `train`, `predict` and `evaluate` share: a new table, read as the model's training table was."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import soop
from soop.auto.table_model import TableModel
from soop.cli.console import say_notes, warn
from soop.cli.inputs import say_read
from soop.cli.runs import MODEL
from soop.columns.arrow import flags, is_text, trimmed
from soop.columns.categories import category_codes
from soop.columns.kinds import convert_column
from soop.columns.spelling import Names, listed, quoted
from soop.runtime.arrays import FloatTable
from soop.tables.cells import Cells
from soop.tables.options import Options
from soop.tables.reading import cell_batches, naming
from soop.tables.values import type_cells
from soop.tables.writing import write_table

BATCH_CELLS = 2_000_000

_MANY_UNSEEN, _NEARLY_ALL_UNSEEN = 0.2, 0.95
_ROWS_PER_RARE_LEVEL = 10
_MOST_NOTES = 20
_FEWEST_ROWS = 10  # in fewer, a column may be empty by chance


def load_model(path: str, table: str) -> TableModel:
    """Warns again of the columns that training suspected."""
    is_run = Path(path).is_dir() and Path(path, MODEL).exists()
    if not is_run and (Path(table).suffix == ".soop" or Path(table, MODEL).exists()):
        raise ValueError(f"the model comes before the table: give {table} {path}")
    if Path(path).is_dir() and not is_run:
        runs = sorted(Path(path).glob(f"*/{MODEL}"), key=lambda model: model.stat().st_mtime)
        hint = f"the latest run in it is {runs[-1].parent}" if runs else "`soop train` writes one"
        raise ValueError(f"{path} is not a run's folder, which has a {MODEL}; {hint}")
    model = TableModel.around(soop.load(Path(path, MODEL) if is_run else path))
    for predictor in model.predictors_:
        if suspects := getattr(predictor.model, "suspects_", None):
            warn(f"this model learned from {listed(suspects)}, which may have given {predictor.target!r} away")
    return model


@dataclass
class Findings:
    """What the user should know about the rows so far."""

    n_rows: int = 0
    notes: list[str] = field(default_factory=list)
    n_unseen: Counter[str] = field(default_factory=Counter)  # by column
    n_present: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    usual_shares: dict[str, float] = field(default_factory=dict)  # of unseen values, up to which nothing is said

    def note(self, notes: list[str]) -> None:
        self.notes = list(dict.fromkeys(self.notes + notes))[:_MOST_NOTES]

    def add(self, other: "Findings", prefix: str) -> None:
        self.n_rows += other.n_rows
        self.note([prefix + note for note in other.notes])
        self.n_unseen.update(other.n_unseen)
        self.n_present.update(other.n_present)
        self.examples = other.examples | self.examples
        self.usual_shares |= other.usual_shares

    def told(self) -> list[str]:
        empty = [name for name, n_present in self.n_present.items() if not n_present and self.n_rows >= _FEWEST_ROWS]
        return (
            self.notes
            + [f"the model needs {listed(empty)}, but no row has a value there"] * bool(empty)
            + [
                f"{share:.0%} of the values of {name!r} were not seen in training and count as gaps, "
                f"such as {quoted(self.examples[name])}"
                for name, n_unseen in self.n_unseen.items()
                if (share := n_unseen / self.n_present[name]) > self.usual_shares[name]
            ]
        )


class Scorer:
    """Takes a table batch by batch, and gathers its `findings`."""

    def __init__(self, model: TableModel, options: Options, key: str | None = None) -> None:
        self.model, self.key = model, key or model.key_
        self.options = replace(options, na=[*model.gaps_, *options.na])
        self.findings = Findings()

    def batches(self, path: str) -> Iterator[Cells]:
        model = self.model
        texts = [name for name, format in model.formats_.items() if format is None or format.type == "text"]
        verbatim = [*texts, *(predictor.target for predictor in model.predictors_), *filter(None, [self.key])]
        for cells in cell_batches(path, self.options, verbatim, BATCH_CELLS):
            self._last = cells
            self.findings.n_rows += len(cells.table)
            yield self.named(cells)

    def say_read(self) -> None:
        """Once all of the `batches` have been scored."""
        say_read(self._last, self.findings.n_rows)
        say_notes(self._last.source, self.findings.told())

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

    def features(self, cells: Cells) -> pa.Table:
        known = {name: format for name, format in self.model.formats_.items() if format is not None}
        needed = replace(cells, table=self.model.features(cells.table, cells.source))
        with naming(cells.source):
            typed = type_cells(needed, self.options, known)
        self.findings.note(typed.notes)
        for name, values in zip(typed.table.column_names, typed.table.columns, strict=True):
            self.findings.n_present[name] += len(values) - values.null_count
        return typed.table

    def scores(self, features: pa.Table) -> list[FloatTable]:
        self._count_unseen(features)
        return [predictor.scores(features) for predictor in self.model.predictors_]

    def predictions(self, cells: Cells, scores: list[FloatTable], *, probabilities: bool) -> pa.Table:
        """The key as typed, each target's prediction and, on request, the probabilities of its classes."""
        columns = {}
        if self.key and (key := Names(cells.table.column_names).get(self.key)):
            values = cells.table[key]
            columns[key] = trimmed(values) if is_text(values) else values
        for predictor, scored in zip(self.model.predictors_, scores, strict=True):
            columns[predictor.target] = predictor.answers(scored)
            for index, label in enumerate(predictor.labels or ()) if probabilities else ():
                columns[f"P({predictor.target}={label})"] = scored[:, index]
        return pa.table(columns)

    def _count_unseen(self, table: pa.Table) -> None:
        predictor, found = self.model.predictors_[0], self.findings
        for column, levels in predictor.model.encoder_.features_ if predictor.columns() else ():
            if column.kind == "category":
                name, cells = column.name, convert_column(table[column.name], column)
                unseen = np.isnan(category_codes(cells, levels)) & flags(cells.is_valid())
                # Where levels were rare in training, as tickets are, new ones are no surprise.
                are_rare = len(levels) > max(10, predictor.model.n_rows_ / _ROWS_PER_RARE_LEVEL)
                found.usual_shares[name] = _NEARLY_ALL_UNSEEN if are_rare else _MANY_UNSEEN
                if unseen.any():
                    found.n_unseen[name] += int(unseen.sum())
                    found.examples.setdefault(name, cells[unseen.argmax()].as_py())


class Request(NamedTuple):
    """What `soop predict` does with each file."""

    model: TableModel
    options: Options
    key: str | None
    probabilities: bool

    def write(self, path: str, out: Path, constants: Mapping[str, str]) -> Scorer:
        """`constants` are the cells of further columns, the same in every row."""
        scorer = Scorer(self.model, self.options, self.key)

        def batches() -> Iterator[pa.Table]:
            for cells in scorer.batches(path):
                for name in constants.keys() - set(cells.table.column_names):
                    cells = replace(
                        cells, table=cells.table.append_column(name, pa.repeat(constants[name], len(cells.table)))
                    )
                if self.key:
                    Names(cells.table.column_names).find(self.key, cells.source)
                yield scorer.predictions(cells, scorer.scores(scorer.features(cells)), probabilities=self.probabilities)

        scorer.findings.note(write_table(out, batches()))
        return scorer
