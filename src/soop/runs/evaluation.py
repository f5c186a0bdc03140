"""`soop.evaluate`."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from soop.auto.table_model import Predictor
from soop.auto.targets import label_codes
from soop.auto.validation.metrics import METRICS, SCORER
from soop.columns.arrow import as_text, flags, floats
from soop.columns.formats import MISSING_CELLS, MISSING_VALUES, mask_missing
from soop.columns.spelling import Names, counted, listed, quoted
from soop.estimator.docstrings import shared_docs
from soop.runs.log import Log, format_score, truncate
from soop.runs.options import SHARED_DOCS, reading_options
from soop.runs.scoring import TableScorer, open_model
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tables.cells import Cells
from soop.tables.options import TableError
from soop.tables.reading import naming
from soop.tables.values import type_cells

_MAX_SHOWN_CLASSES = 30


class Evaluation(NamedTuple):
    """How well a model predicts one target on a labelled table.

    Attributes
    ----------
    n_rows : int
        The number of rows that have a value of the target.
    scores : dict of {str: float}
        The score in each metric. The metric that the model was trained for comes first.
    confusion : pandas.DataFrame or None
        The confusion matrix, with a row for each actual class and a column for each predicted class. It is None for
        regression.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import soop
    >>> table = load_diabetes(as_frame=True).frame
    >>> run = soop.train(table[:400], "target", metric="mae", models="tree", trials=1)
    >>> result = soop.evaluate(run, table[400:])["target"]
    >>> result.n_rows, list(result.scores)
    (42, ['mae', 'rmse', 'r2'])
    """

    n_rows: int
    scores: dict[str, float]
    confusion: pd.DataFrame | None = None


@shared_docs(SHARED_DOCS)
def evaluate(
    model: Any, table: Any, *, target: str | None = None, verbose: bool = False, **reading: Any
) -> dict[str, Evaluation]:
    """Score a model on a table that has the true values of its target.

    This is the function behind ``soop evaluate``. Classes are scored by accuracy, precision, recall, F1, AUC and log
    loss, and numbers by RMSE, MAE and R². The metric that the model was trained for is always included.

    Parameters
    ----------
    $model
    $table
    target : str, default=None
        The column of true values, if its name is not the one in training.
    $verbose
    **reading : dict
        The options of `soop.read_table`, such as ``encoding`` or ``na``.

    Returns
    -------
    dict of {str: Evaluation}
        The scores and the confusion matrix of each target.

    Notes
    -----
    With more than two classes, precision, recall, F1 and AUC are means over the classes. A label that the model never
    saw counts as an error.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import soop
    >>> wine = load_wine(as_frame=True).frame
    >>> run = soop.train(wine[::2], "target", models="tree", trials=1)
    >>> soop.evaluate(run, wine[1:-1:2])["target"].confusion.shape
    (3, 3)
    """
    log = Log(verbose)
    model = copy(open_model(model, table, log))
    if target:
        if len(model.predictors_) > 1:
            raise ValueError("--target is for a model of one target; a model of several finds them by their names")
        model.predictors_ = [model.predictors_[0]._replace(target=target)]
    scorer = TableScorer(model, reading_options(reading))
    new_labels: list[list[str]] = [[] for _ in model.predictors_]
    truths, scores, evaluations = [], [], {}
    for cells in scorer.batches(table):
        truths.append([_true_values(scorer, cells, *each) for each in zip(model.predictors_, new_labels, strict=True)])
        scores.append(scorer.scores(scorer.features(cells)))
    scorer.log_findings(log)
    for index, predictor in enumerate(model.predictors_):
        y, scored = (np.concatenate([batch[index] for batch in batches]) for batches in (truths, scores))
        evaluations[predictor.target] = result = _evaluate_target(predictor, y, scored, new_labels[index], log)
        _log_evaluation(result, log)
        if result.n_rows == getattr(predictor.model, "n_rows_", None):
            log.warn("this table has as many rows as the training table; if it is that table, the scores are too good")
    return evaluations


def _true_values(scorer: TableScorer, cells: Cells, predictor: Predictor, new_labels: list[str]) -> Floats:
    """Give numbers or class codes, with NaN for a missing target. Labels that the model lacks join `new_labels`."""
    if (name := Names(cells.table.column_names).get(predictor.target)) is None:
        raise ValueError(
            f"{cells.source} has no column {predictor.target!r} of true values to compare with; "
            "--target names another, and `soop predict` needs none"
        )
    if predictor.labels is None:
        column = replace(cells, table=cells.table.select([name]))
        with naming(cells.source):
            typed = type_cells(column, scorer.reading, {name: predictor.format})
        scorer.findings.note(typed.notes)
        return floats(typed.table[name])
    text = mask_missing(as_text(cells.table[name]), (*MISSING_CELLS, *scorer.reading.na))
    codes = label_codes(text, predictor.labels)
    if (is_new := np.isnan(codes) & flags(mask_missing(text, MISSING_VALUES).is_valid())).any():
        new_labels += [label for label in text.filter(is_new).unique().to_pylist() if label not in new_labels]
        if len(new_labels) > _MAX_SHOWN_CLASSES or is_new.sum() == len(text) > 1:
            known = listed(predictor.labels)
            raise TableError(f"{cells.source}: {name!r} has labels such as {quoted(new_labels[0])}, not only {known}")
        codes[is_new] = len(predictor.labels) + label_codes(text.filter(is_new), new_labels)
    return codes


def _evaluate_target(predictor: Predictor, y: Array, scores: FloatTable, new_labels: list[str], log: Log) -> Evaluation:
    is_known = np.isfinite(y)
    if not is_known.any():
        raise ValueError(f"no row has a value of {predictor.target!r} to compare with")
    y, scores, decision = y[is_known], scores[is_known], predictor.decision()
    left_out = "" if is_known.all() else f"; left out {counted((~is_known).sum(), 'row')} with no target"
    log.info("", f"{predictor.target!r} on {counted(len(y), 'row')}{left_out}")
    metrics = [predictor.model.metric_] if hasattr(predictor.model, "metric_") else []
    if metrics == [SCORER] and (decision.scorer is None or new_labels):
        reason = "does not know the new labels" if decision.scorer else "is code, which a model file does not keep"
        log.warn(f"the scorer that the model was trained for is left out, because it {reason}", "Note")
        metrics = []
    if predictor.labels is None:
        if metrics == ["mape"] and not y.all():
            log.warn(f"MAPE is not defined, because {predictor.target!r} has values of 0")
            metrics = []
        if metrics == ["rmsle"] and y.min() < 0:
            log.warn(f"RMSLE is not defined, because {predictor.target!r} has negative values")
            metrics = []
        return Evaluation(len(y), {name: decision.score(name, y, scores) for name in [*metrics, "rmse", "mae", "r2"]})
    labels, y = predictor.labels + new_labels, y.astype(np.int64)
    if new_labels:
        padding = (0, len(new_labels))
        gains = None if decision.gains is None else np.pad(decision.gains - decision.gains.min(), padding)
        scores = np.pad(scores, ((0, 0), padding))
        decision = decision._replace(factors=np.pad(decision.factors, padding), positive=1, gains=gains)
        log.warn(f"labels that the model never saw count as errors: {listed(new_labels)}", "Note")
    subject = f"for {labels[decision.positive]!r}" if len(labels) == 2 else "means over the classes"
    log.info(f"Precision, recall and F1 are {subject}")
    metrics += [
        "accuracy",
        "precision",
        "recall",
        "f1",
        *(["auc", "log_loss"] if predictor.has_probabilities() else []),
    ]
    counts = np.bincount(y * len(labels) + decision.classes(scores), minlength=len(labels) ** 2)
    confusion = pd.DataFrame(counts.reshape(len(labels), -1), labels, labels).rename_axis(
        index="actual", columns="predicted"
    )
    return Evaluation(len(y), {name: decision.score(name, y, scores) for name in metrics}, confusion)


def _log_evaluation(result: Evaluation, log: Log) -> None:
    log.info("")
    log.table([(METRICS[name].title, format_score(score)) for name, score in result.scores.items()], right_aligned={1})
    if result.confusion is None:
        return
    shown = np.sort(np.argsort(-result.confusion.to_numpy().sum(axis=1), kind="stable")[:_MAX_SHOWN_CLASSES])
    names = [truncate(label, 24) for label in result.confusion.index[shown]]
    counts = result.confusion.iloc[shown, shown].map("{:,}".format).to_numpy()
    subset = f" of the {len(shown)} most common classes" if len(shown) < len(result.confusion) else ""
    log.info("", f"Confusion matrix{subset}: a row for each actual class, a column for each predicted one")
    rows = [["", *names], *([name, *row] for name, row in zip(names, counts, strict=True))]
    log.table(rows, right_aligned=range(1, len(shown) + 1))
