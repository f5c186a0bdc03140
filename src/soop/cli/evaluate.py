"""`soop evaluate`."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from soop.auto.table_model import Predictor
from soop.auto.targets import label_codes
from soop.auto.validation.metrics import METRICS, Decision
from soop.cli.console import clipped, figure, say, say_table, warn
from soop.cli.inputs import reading_options
from soop.cli.scoring import Scorer, load_model
from soop.columns.arrow import as_text, flags, floats
from soop.columns.formats import MISSING_CELLS, MISSING_VALUES, mask_missing
from soop.columns.spelling import Names, counted, listed, quoted
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tables.cells import Cells
from soop.tables.options import TableError
from soop.tables.reading import naming
from soop.tables.values import type_cells

_MOST_SHOWN_CLASSES = 30


def run(arguments: Namespace) -> None:
    model = load_model(arguments.model, arguments.table)
    if arguments.target:
        if len(model.predictors_) > 1:
            raise ValueError("--target is for a model of one target; this one finds its several by their names")
        model.predictors_ = [model.predictors_[0]._replace(target=arguments.target)]
    scorer = Scorer(model, reading_options(arguments))
    unknown: list[list[str]] = [[] for _ in model.predictors_]
    truths, scores = [], []
    for cells in scorer.batches(arguments.table):
        truths.append([_truth(scorer, cells, *each) for each in zip(model.predictors_, unknown, strict=True)])
        scores.append(scorer.scores(scorer.features(cells)))
    scorer.say_read()
    for index, predictor in enumerate(model.predictors_):
        y, scored = (np.concatenate([batch[index] for batch in batches]) for batches in (truths, scores))
        _report(predictor, y, scored, unknown[index])
        if np.isfinite(y).sum() == getattr(predictor.model, "n_rows_", None):
            say()
            warn(
                "this table has as many rows as the training table. If it is that table, these scores flatter the model"
            )


def _truth(scorer: Scorer, cells: Cells, predictor: Predictor, unknown: list[str]) -> Floats:
    """Numbers or class codes, with NaN for no target. Labels that the model lacks join `unknown` as further classes."""
    if (name := Names(cells.table.column_names).get(predictor.target)) is None:
        raise ValueError(
            f"{cells.source} has no column {predictor.target!r} of true values to compare with; "
            "--target names another, and `soop predict` needs none"
        )
    if predictor.labels is None:
        with naming(cells.source):
            typed = type_cells(
                replace(cells, table=cells.table.select([name])), scorer.options, {name: predictor.format}
            )
        scorer.findings.note(typed.notes)
        return floats(typed.table[name])
    text = mask_missing(as_text(cells.table[name]), (*MISSING_CELLS, *scorer.options.na))
    codes = label_codes(text, predictor.labels)
    if (new := np.isnan(codes) & flags(mask_missing(text, MISSING_VALUES).is_valid())).any():
        unknown += [label for label in text.filter(new).unique().to_pylist() if label not in unknown]
        if len(unknown) > _MOST_SHOWN_CLASSES or new.sum() == len(text) > 1:
            known = listed(predictor.labels)
            raise TableError(f"{cells.source}: {name!r} has labels such as {quoted(unknown[0])}, not only {known}")
        codes[new] = len(predictor.labels) + label_codes(text.filter(new), unknown)
    return codes


def _report(predictor: Predictor, y: Floats, scores: FloatTable, unknown: list[str]) -> None:
    present = np.isfinite(y)
    if not present.any():
        raise ValueError(f"no row has a value of {predictor.target!r} to compare with")
    left_out = f"; left out {counted((~present).sum(), 'row')} with no target" * (not present.all())
    say()
    say(f"{predictor.target!r} on {counted(present.sum(), 'row')}{left_out}")
    if predictor.labels is None:
        _say_metrics(("rmse", "mae", "r2"), predictor.decision(), y[present], scores[present])
        return
    labels, codes = predictor.labels + unknown, y[present].astype(np.int64)
    scores = np.pad(scores[present], ((0, 0), (0, len(unknown))))
    decision = predictor.decision()
    if unknown:
        decision = Decision(np.pad(decision.factors, (0, len(unknown))))
        say(f"Labels that the model never saw count as errors: {listed(unknown)}")
    subject = f"for {labels[decision.positive]!r}" if len(labels) == 2 else "means over the classes"
    say(f"Precision, recall and F1 are {subject}")
    _say_metrics(
        ("accuracy", "precision", "recall", "f1", *("auc", "log_loss") * predictor.has_probabilities()),
        decision,
        codes,
        scores,
    )
    _say_confusion(labels, codes, decision.classes(scores))


def _say_metrics(names: tuple[str, ...], decision: Decision, y: Array, scores: Array) -> None:
    say()
    say_table([(METRICS[name].title, figure(decision.score(name, y, scores))) for name in names], right={1})


def _say_confusion(labels: list[str], actual: Array, predicted: Array) -> None:
    shown = np.sort(np.argsort(-np.bincount(actual, minlength=len(labels)), kind="stable")[:_MOST_SHOWN_CLASSES])
    names = [clipped(labels[code], 24) for code in shown]
    rows = [["", *names]]
    for code, name in zip(shown, names, strict=True):
        rows.append([name, *(f"{n:,}" for n in np.bincount(predicted[actual == code], minlength=len(labels))[shown])])
    say()
    which = f" of the {len(shown)} commonest classes" * (len(shown) < len(labels))
    say(f"Confusion matrix{which}: a row for each actual class, a column for each predicted one")
    say_table(rows, right=range(1, len(shown) + 1))
