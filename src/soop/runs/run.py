"""A run: what `soop.train` returns, and what `soop.load` makes of its folder."""

import json
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from soop.auto.table_model import TableModel
from soop.auto.validation.metrics import METRICS
from soop.report.notebook import Page, run_html
from soop.runs import folder as files
from soop.runs.leaderboard import model_summary
from soop.runs.log import format_score
from soop.runtime.arrays import FloatTable
from soop.storage.model_file import load, save
from soop.tables import read_table

Writers = dict[str, Callable[[Path], object]]


class Run:
    """A finished training run: its model, holdout score, leaderboard, predictions and report.

    `soop.train` returns it, and `soop.load` opens it from its folder. A notebook shows its score and leaderboard. If
    there are several targets, `score`, `metric`, `interval` and `baseline` describe the first, and
    ``summary["targets"]`` describes each.

    Parameters
    ----------
    model : TableModel
        The fitted model.
    summary : dict
        The content of ``summary.json``.
    notes : list of str
        The notes and warnings.
    folder : pathlib.Path or None
        The folder with the run's other files. A run is not meant to be constructed by hand.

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
    oof_predictions : pandas.DataFrame or None
        For each row of the training table, a prediction by models that did not learn from it, with probabilities.
    submission : pandas.DataFrame or None
        The sample submission with its predictions filled in, if there was one.
    notes : list of str
        The notes and warnings of the run, including the ``notes_`` of each search. A loaded run has only those.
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

    def __init__(self, model: TableModel, summary: dict[str, Any], notes: list[str], folder: Path | None) -> None:
        self.model, self.summary, self.notes, self.folder = model, summary, notes, folder
        self.metric, self.score, low, high, self.baseline = model.predictors_[0].model.assessment_[:5]
        self.interval = (low, high)
        self.interrupted = any(predictor.model.interrupted_ for predictor in model.predictors_)
        self._stamp = _stamp(folder)

    def __repr__(self) -> str:
        score = f"holdout {METRICS[self.metric].title} {format_score(self.score)}"
        return f"<Run for {self.summary['target']!r}: {self.summary['model']}, {score}>"

    def _repr_html_(self) -> str:
        return run_html(self.model.predictors_)

    @property
    def leaderboard(self) -> pd.DataFrame:
        return self.model.leaderboard_.round({"seconds": 3})

    @property
    def predictions(self) -> pd.DataFrame | None:
        return self._read_table(files.PREDICTIONS)

    @property
    def oof_predictions(self) -> pd.DataFrame | None:
        return self._read_table(files.OUT_OF_FOLD)

    @property
    def submission(self) -> pd.DataFrame | None:
        return self._read_table(files.SUBMISSION)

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

    def predict_interval(self, X: Any, coverage: float = 0.9) -> FloatTable:
        """Predict an interval for each row. The run must have one target, and that must be a number.

        Parameters
        ----------
        X : data frame
            The rows. Columns are matched by name and read as they were in training.
        coverage : float, default=0.9
            The share of rows whose interval should hold the true value.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends, as from `AutoRegressor.predict_interval`.
        """
        return self.model.predict_interval(X, coverage)

    def report(self) -> str:
        """Give the report. A loaded run reads it. A new one makes it, in up to a tenth of the time of the search.

        Returns
        -------
        str
            The HTML page that `save` writes as ``report.html``. A notebook displays it.
        """
        return Page(self._file(files.REPORT).read_text("utf-8"))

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
        writers: Writers = {files.MODEL: partial(save, self.model)}
        for name in files.RUN_FILES:
            if name not in writers and self._file(name).exists():
                writers[name] = partial(shutil.copyfile, self._file(name))
        files.check_run_folder(out, writers, [], overwrite=overwrite)
        self.folder = files.write_run_folder(out, writers, [], lambda: self.interrupted, overwrite=overwrite)
        self._stamp = _stamp(self.folder)
        return self.folder

    def _file(self, name: str) -> Path:
        if self.folder is None or _stamp(self.folder) != self._stamp:
            raise ValueError(f"{self.folder} no longer holds this run; it was moved or replaced after it was loaded")
        return self.folder / name

    def _read_table(self, name: str) -> pd.DataFrame | None:
        if not (path := self._file(name)).exists():
            return None
        return read_table(path, keep_rows=True)


def open_run(folder: Path) -> Run:
    """A run that was cut short while it was written may have only its model."""
    model = load(files.model_file(folder))
    if not isinstance(model, TableModel):
        raise ValueError(f"{folder} is not a run's folder: its {files.MODEL} is a {type(model).__name__}")
    summary = model_summary(model.predictors_)
    if (path := folder / files.SUMMARY).exists():
        try:
            summary |= json.loads(path.read_bytes())
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
    return Run(model, summary, [note for each in model.predictors_ for note in each.model.notes_], folder)


def _stamp(folder: Path | None) -> tuple[int, int] | None:
    """What changes if another run is written to the folder."""
    if folder is None or not (folder / files.MODEL).exists():
        return None
    status = os.stat(folder / files.MODEL)
    return status.st_mtime_ns, status.st_size
