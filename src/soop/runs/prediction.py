"""`soop.predict`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from soop.auto.table_model import TableModel
from soop.columns.spelling import Names
from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import NONE, real
from soop.runs.folder import PREDICTIONS, Destination, check_outputs, model_inputs
from soop.runs.log import Log
from soop.runs.options import SHARED_DOCS, is_path, reading_options
from soop.runs.parquet_folder import predict_folder
from soop.runs.reasons import with_reasons
from soop.runs.scoring import TableScorer, open_model
from soop.storage.atomic import remove_abandoned_drafts
from soop.tables.options import Options
from soop.tables.writing import write_table


@with_python_scalars
@shared_docs(SHARED_DOCS)
def predict(
    model: Any,
    table: Any,
    *,
    out: Destination | None = None,
    proba: bool = False,
    explain: bool = False,
    interval: float | None = None,
    threshold: float | None = None,
    id: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    verbose: bool = False,
    **reading: Any,
) -> pd.DataFrame | None:
    """Predict each row of a table, which is read as the training table was.

    This is the function behind ``soop predict``. Columns are matched by name.

    Parameters
    ----------
    $model
    table : path or data frame
        Any file that `soop.read_table` reads, a folder of Parquet files, or a pandas, polars or Arrow table.
    out : path or True, default=None
        A CSV, TSV or Parquet file to write, or a folder if `table` is one. True means ``predictions.csv``, or the
        folder ``predictions``. Parquet input is streamed to it in batches. None returns the predictions instead.
    proba : bool, default=False
        Whether to add a column ``P(target=label)`` for each class.
    explain : bool, default=False
        Whether to add each row's three strongest reasons, from `soop.inspection.shap_values`. ``reason 1`` names a
        column and its cell, and ``effect 1`` is how far that moves the prediction or its probability.
    interval : float, default=None
        For a numeric target, add the columns ``target_low`` and ``target_high``, between which this share of the true
        values should lie. See `AutoRegressor.predict_interval`.
    threshold : float, default=None
        Of two classes, predict the positive one above this probability, in place of the model's own threshold.
    id : str, default=None
        The column to put beside the predictions. By default it is the identifier of the training table.
    overwrite : bool, default=False
        Whether to replace earlier predictions. The table and the model are never replaced.
    scheduler : str, default=None
        The address of a Dask scheduler whose workers share the files of a folder.
    $verbose
    **reading : dict
        The options of `soop.read_table`, such as ``encoding`` or ``na``.

    Returns
    -------
    pandas.DataFrame or None
        A row for each row of `table`, in order, or None if `out` is given.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import soop
    >>> wine = load_wine(as_frame=True).frame
    >>> run = soop.train(wine, "target", models="tree", trials=1)
    >>> soop.predict(run, wine, proba=True).columns.tolist()
    ['target', 'P(target=0)', 'P(target=1)', 'P(target=2)']
    """
    log = Log(verbose)
    share = real(0.0, 1.0, "()") | NONE
    check_arguments("predict", interval=(interval, share), threshold=(threshold, share))
    opened = open_model(model, table, log)
    opened = opened if threshold is None else opened.with_threshold(threshold)
    if interval and not any(predictor.has_intervals() for predictor in opened.predictors_):
        raise ValueError("--interval needs a model of a numeric target, from `soop train` or AutoRegressor")
    job = _PredictionJob(opened, reading_options(reading), id, proba, explain, verbose, interval)
    if proba and not any(predictor.has_probabilities() for predictor in job.model.predictors_):
        raise ValueError("--proba needs a model that gives the probabilities of classes")
    inputs = [table, *model_inputs(model)]
    if is_path(table) and (source := Path(table).expanduser()).is_dir():
        if not out:
            raise ValueError(f"{table} is a folder, so give `out`, the folder for its predictions")
        folder = Path(Path(PREDICTIONS).stem if out is True else out).expanduser()
        predict_folder(job.write, source, folder, inputs, scheduler, log, overwrite=overwrite)
        return None
    if scheduler is not None:
        raise ValueError("--scheduler shares out the Parquet files of a folder, but the table is not a folder")
    if not out:
        scorer = TableScorer(job.model, job.reading, id)
        frame = pa.concat_tables(job.batches(scorer, table, {}, as_typed=False)).to_pandas()
        scorer.log_findings(log)
        return frame.set_axis(table.index) if isinstance(table, pd.DataFrame) else frame
    path = Path(PREDICTIONS if out is True else out).expanduser()
    check_outputs([path], inputs, overwrite=overwrite)
    if path.suffix.lower() in (".xlsx", ".xls", ".gz", ".zip", ".json", ".soop"):
        raise ValueError(f"cannot write {path.suffix}; --out takes a .csv, .tsv or .parquet file")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(path.parent)
    job.write(table, path, {}).log_findings(log)
    log.info(f"Wrote {path}")
    return None


class _PredictionJob(NamedTuple):
    """What is done to each file. It is sent to the workers of a cluster."""

    model: TableModel
    reading: Options
    id_column: str | None
    proba: bool
    explain: bool
    verbose: bool
    coverage: float | None

    def batches(
        self, scorer: TableScorer, table: Any, constants: Mapping[str, str], *, as_typed: bool
    ) -> Iterator[pa.Table]:
        """`constants` are further columns that have the same value in every row."""
        for cells in scorer.batches(table):
            for name in constants.keys() - set(cells.table.column_names):
                column = pa.repeat(constants[name], len(cells.table))
                cells = replace(cells, table=cells.table.append_column(name, column))
            if self.id_column:
                Names(cells.table.column_names).find(self.id_column, cells.source)
            scores = scorer.scores(features := scorer.features(cells))
            intervals = {
                predictor.target: predictor.intervals(features, scored, self.coverage)
                for predictor, scored in zip(self.model.predictors_, scores, strict=True)
                if self.coverage and predictor.has_intervals()
            }
            predictions = scorer.predictions(cells, scores, intervals, proba=self.proba, as_typed=as_typed)
            if self.explain:
                predictions = with_reasons(predictions, self.model.predictors_, features, scores, verbose=self.verbose)
            yield predictions

    def write(self, table: Any, out: Path, constants: Mapping[str, str]) -> TableScorer:
        scorer = TableScorer(self.model, self.reading, self.id_column)
        scorer.findings.note(write_table(out, self.batches(scorer, table, constants, as_typed=True)))
        return scorer
