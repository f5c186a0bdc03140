"""The result of `soop.train`."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from soop.auto.dataset import FitInputs
from soop.auto.table_model import TableModel
from soop.auto.validation.metrics import METRICS
from soop.columns.arrow import arrow_table
from soop.report.facts import RunFacts
from soop.report.page import make_report
from soop.report.parts import OptionalParts
from soop.runs import folder as files
from soop.runs.leaderboard import run_summary
from soop.runs.log import Log, format_score
from soop.runs.options import TrainOptions
from soop.runs.submission import TestTable
from soop.runtime.arrays import FloatTable
from soop.storage.atomic import atomic_write
from soop.storage.model_file import save
from soop.tables.writing import write_table


class Run:
    """A finished training run: its model, holdout score, leaderboard, predictions and report.

    `soop.train` returns it. If there are several targets, `score`, `metric`, `interval` and `baseline` describe the
    first, and ``summary["targets"]`` describes each.

    Parameters
    ----------
    model : TableModel
        The fitted model.
    options, facts, fit_inputs, test, log : object
        The state of the training, which `soop.train` passes. A run is not meant to be constructed by hand.

    Attributes
    ----------
    model : TableModel
        The fitted model, as `soop.load` reads it from ``model.soop``. Its ``predictors_`` hold the `AutoClassifier`
        or `AutoRegressor` of each target.
    score : float
        The score on the holdout, which took no part in any choice. It is NaN if there were too few rows for one.
    metric : str
        The name of the metric.
    interval : tuple of (float, float)
        The 95% interval of the score.
    baseline : float
        The holdout score of a model that predicts a constant.
    summary : dict
        The content of ``summary.json``.
    leaderboard : pandas.DataFrame
        The content of ``leaderboard.csv``: every trial, best first, with its validation scores.
    predictions : pandas.DataFrame or None
        The predictions for the test table, if there was one, as `soop.predict` returns them.
    submission : pandas.DataFrame or None
        The sample submission with its predictions filled in, if there was one.
    notes : list of str
        The notes and warnings of the run, including the ``notes_`` of each search.
    interrupted : bool
        Whether Ctrl-C cut the run short.
    folder : pathlib.Path or None
        Where the run was last saved.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import soop
    >>> wine = load_wine(as_frame=True).frame
    >>> run = soop.train(wine, "target", models="tree", trials=1)
    >>> run.metric, run.score < run.baseline
    ('log_loss', True)
    >>> run.predict(wine[:3]).tolist()
    [0, 0, 0]
    """

    def __init__(
        self,
        model: TableModel,
        options: TrainOptions,
        facts: RunFacts,
        fit_inputs: Sequence[FitInputs],
        test: TestTable | None,
        log: Log,
    ) -> None:
        self._options, self._facts, self._fit_inputs, self._test, self._log = options, facts, fit_inputs, test, log
        self.model, self.notes, self.summary = model, log.messages, run_summary(options, model.predictors_)
        self.metric, self.score, low, high, self.baseline = model.predictors_[0].model.assessment_[:5]
        self.interval = (low, high)
        self.interrupted = any(predictor.model.interrupted_ for predictor in model.predictors_)
        self.folder: Path | None = None

    def __repr__(self) -> str:
        score = f"holdout {METRICS[self.metric].title} {format_score(self.score)}"
        return f"<Run for {self.summary['target']!r}: {self.summary['model']}, {score}>"

    @property
    def leaderboard(self) -> pd.DataFrame:
        parts = [each.model.leaderboard_.assign(target=each.target) for each in self.model.predictors_]
        frame = pd.concat(parts, ignore_index=True).round({"seconds": 3})
        return frame[["target", *frame.columns.drop("target")]]

    @property
    def predictions(self) -> pd.DataFrame | None:
        return None if self._test is None else self._prediction_table(as_typed=False).to_pandas()

    @property
    def submission(self) -> pd.DataFrame | None:
        if self._test is None or self._test.submission is None:
            return None
        return self._test.submission.filled(self._test.submission_columns(self._test_scores)).to_pandas()

    def predict(self, X: Any) -> Any:
        """Predict the target of each row.

        Parameters
        ----------
        X : data frame
            The rows. Columns are matched by name and read as they were in training.

        Returns
        -------
        ndarray of shape (n_samples,) or pandas.DataFrame
            The predictions. With several targets, a data frame has a column for each.
        """
        return self.model.predict(X)

    def predict_proba(self, X: Any) -> FloatTable:
        """Predict the probability of each class. The run must have one target, and that must have classes.

        Parameters
        ----------
        X : data frame
            The rows. Columns are matched by name and read as they were in training.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``model.classes_``.
        """
        return self.model.predict_proba(X)

    def report(self) -> str:
        """Make the report. This takes a second or two, and up to a tenth of the time of the search.

        Returns
        -------
        str
            The HTML page that `save` writes as ``report.html``.
        """
        parts = OptionalParts(interrupted=self.interrupted)
        page = make_report(self._facts, list(zip(self.model.predictors_, self._fit_inputs, strict=True)), parts)
        self.interrupted = parts.interrupted
        self._log.notes(files.REPORT, parts.failures)
        return page

    def save(self, out: files.Destination = True, *, overwrite: bool = False) -> Path:
        """Write the run's files, as ``soop train`` does.

        Parameters
        ----------
        out : path or True, default=True
            The folder. True means the next of ``runs/1``, ``runs/2`` and so on.
        overwrite : bool, default=False
            Whether to replace an earlier run in that folder. An input of the run is never replaced.

        Returns
        -------
        pathlib.Path
            The folder that was written. An interrupted run does not replace another, but goes into a new folder
            beside it.

        Notes
        -----
        If a file cannot be written, the earlier run stays whole. The new model is kept, and a note on the error says
        where.
        """
        files.check_run_folder(out, output_names(self._options), input_tables(self._options), overwrite=overwrite)
        return self._write(out, overwrite=overwrite)

    def _write(self, out: files.Destination, *, overwrite: bool) -> Path:
        """Write the files with no check first, so that the model is kept even if the folder has been taken."""
        writers: dict[str, Callable[[Path], object]] = {
            files.MODEL: self._write_model,
            files.SUMMARY: lambda path: _write_text(path, json.dumps(self.summary, indent=2, allow_nan=False) + "\n"),
            files.LEADERBOARD: lambda path: self._write_table(path, arrow_table(self.leaderboard)),
            files.PREDICTIONS: lambda path: self._write_table(path, self._prediction_table(as_typed=True)),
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
        return self._test.scorer.predictions(cells, self._test_scores, proba=proba, as_typed=as_typed)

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
