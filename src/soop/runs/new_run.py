"""A run that has just been trained, which makes its files from what is in memory."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from soop.auto.dataset import FitInputs
from soop.auto.table_model import TableModel
from soop.columns.arrow import arrow_table
from soop.report.facts import RunFacts
from soop.report.gathering import TargetFit
from soop.report.notebook import Page
from soop.report.page import make_report
from soop.report.parts import OptionalParts
from soop.runs import folder as files
from soop.runs.leaderboard import run_summary
from soop.runs.log import Log
from soop.runs.options import TrainOptions
from soop.runs.run import Run, Writers
from soop.runs.scoring import prediction_columns
from soop.runs.submission import TestTable
from soop.runtime.arrays import Bools, FloatTable, Ints
from soop.storage.atomic import atomic_write
from soop.storage.model_file import save
from soop.tables.writing import write_table


class TrainingRows(NamedTuple):
    identifier: pa.Table  # one column as it was typed, or none
    has_target: dict[str, Bools]  # by target
    positions: Ints | None = None  # in the table, if these rows are a sample of it


class NewRun(Run):
    def __init__(
        self,
        model: TableModel,
        options: TrainOptions,
        facts: RunFacts,
        fit_inputs: Sequence[FitInputs],
        rows: TrainingRows,
        test: TestTable | None,
        log: Log,
    ) -> None:
        super().__init__(model, run_summary(options, model.predictors_), log.messages, None)
        self._options, self._facts, self._fit_inputs = options, facts, fit_inputs
        self._rows, self._test, self._log = rows, test, log

    @property
    def predictions(self) -> pd.DataFrame | None:
        return None if self._test is None else self._prediction_table(as_typed=False).to_pandas()

    @property
    def submission(self) -> pd.DataFrame | None:
        if self._test is None or self._test.submission is None:
            return None
        return self._test.submission.filled(self._test.submission_columns(self._test_scores)).to_pandas()

    @property
    def oof_predictions(self) -> pd.DataFrame:
        frame = self._out_of_fold_table(as_typed=False).to_pandas()
        return frame.set_axis(table.index) if isinstance(table := self._options.table, pd.DataFrame) else frame

    def set_command(self, command: str) -> None:
        """Replace the command that the report gives for repeating the run."""
        self._facts = self._facts._replace(command=command)

    def report(self) -> str:
        parts = OptionalParts(interrupted=self.interrupted)
        fits = [
            TargetFit(predictor, inputs, np.flatnonzero(self._rows.has_target[predictor.target]))
            for predictor, inputs in zip(self.model.predictors_, self._fit_inputs, strict=True)
        ]
        page = make_report(self._facts, fits, parts)
        self.interrupted = parts.interrupted
        self._log.notes(files.REPORT, parts.failures)
        return Page(page)

    def save(self, out: files.Destination = True, *, overwrite: bool = False) -> Path:
        files.check_run_folder(out, output_names(self._options), input_tables(self._options), overwrite=overwrite)
        return self._write(out, overwrite=overwrite)

    def _write(self, out: files.Destination, *, overwrite: bool) -> Path:
        """Write the files with no check first, so that the model is kept even if the folder has been taken."""
        writers: Writers = {
            files.MODEL: self._write_model,
            files.SUMMARY: lambda path: _write_text(path, json.dumps(self.summary, indent=2, allow_nan=False) + "\n"),
            files.LEADERBOARD: lambda path: self._write_table(path, arrow_table(self.leaderboard)),
            files.PREDICTIONS: lambda path: self._write_table(path, self._prediction_table(as_typed=True)),
            files.OUT_OF_FOLD: lambda path: self._write_table(path, self._out_of_fold_table(as_typed=True)),
            files.SUBMISSION: self._write_submission,
            files.REPORT: self._write_report,
        }
        names, inputs = output_names(self._options), input_tables(self._options)
        writers = {name: write for name, write in writers.items() if name in names}
        self.folder = files.write_run_folder(out, writers, inputs, lambda: self.interrupted, overwrite=overwrite)
        written = sorted(name for name in names if (self.folder / name).exists())
        self._log.info("", f"Wrote {', '.join(written)} to {self.folder}")
        if out is not True and self.folder != Path(out).expanduser():
            self._log.warn(f"this run was interrupted, so it is in {self.folder}, and the run in {out} is unchanged")
        return self.folder

    @cached_property
    def _test_scores(self) -> list[FloatTable]:
        assert self._test is not None
        scores = self._test.scorer.scores(self._test.features)
        self._log.notes(self._test.cells.source, self._test.scorer.findings.messages())
        return scores

    def _prediction_table(self, *, as_typed: bool) -> pa.Table:
        assert self._test is not None
        cells, proba = self._test.cells, self._options.proba
        return self._test.scorer.predictions(cells, self._test_scores, {}, proba=proba, as_typed=as_typed)

    def _out_of_fold_table(self, *, as_typed: bool) -> pa.Table:
        """A row for each row of the training table, or of its sample. One with no prediction has missing values."""
        columns: dict[str, Any] = {name: self._rows.identifier[name] for name in self._rows.identifier.column_names}
        positions = self._rows.positions
        if not columns or positions is not None:  # A row with no prediction would be an empty line, which CSV skips.
            name = "row number" if "row" in (*self._rows.has_target, *columns) else "row"
            n_rows = len(next(iter(self._rows.has_target.values())))
            columns[name] = 1 + (np.arange(n_rows) if positions is None else positions)
        for predictor in self.model.predictors_:
            has_target, scores = self._rows.has_target[predictor.target], predictor.model.oof_predictions_
            scores = scores.reshape(len(scores), -1)
            places = np.cumsum(has_target) - 1
            places = pa.array(places, mask=~has_target | np.isnan(scores[places, 0]))
            own = prediction_columns(predictor, np.nan_to_num(scores), proba=True, as_typed=as_typed)
            columns |= {name: pa.array(values).take(places) for name, values in own.items()}
        return pa.table(columns)

    def _write_model(self, path: Path) -> None:
        try:
            save(self.model, path)
        except KeyboardInterrupt:
            save(self.model, path)  # one Ctrl-C must not cost the whole search
            raise

    def _write_table(self, path: Path, table: pa.Table) -> None:
        self._log.notes(path.name, write_table(path, [table]))

    def _write_submission(self, path: Path) -> None:
        assert self._test is not None
        assert self._test.submission is not None
        self._test.submission.write(path, self._test.submission_columns(self._test_scores))

    def _write_report(self, path: Path) -> None:
        """Leave the report out if it cannot be made, because the rest of the run is worth more."""
        attempt = OptionalParts()
        page = attempt.make("the report", self.report)
        self.interrupted |= attempt.interrupted
        self._log.notes(path.name, attempt.failures)
        if page is not None:
            _write_text(path, page)


def output_names(options: TrainOptions) -> list[str]:
    absent = {files.PREDICTIONS: options.test is None, files.SUBMISSION: options.sample_submission is None}
    return [name for name in files.RUN_FILES if not absent.get(name)]


def input_tables(options: TrainOptions) -> list[Any]:
    return [options.table, options.test, options.sample_submission]


def _write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "replace"))
