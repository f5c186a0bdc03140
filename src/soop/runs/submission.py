"""The test table of a run, and what goes into its submission: labels, probabilities or numbers."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from soop.auto.table_model import Predictor, TableModel
from soop.auto.targets import Target
from soop.auto.validation.metrics import METRICS
from soop.auto.validation.scorers import Scorer
from soop.columns.arrow import Values
from soop.columns.spelling import Names, listed
from soop.runs.commands import command_line
from soop.runs.inputs import log_reading, table_cells
from soop.runs.log import Log
from soop.runs.options import TrainOptions, is_path
from soop.runs.scoring import TableScorer
from soop.runtime.arrays import FloatTable
from soop.tables.cells import Cells
from soop.tables.frames import frame_cells
from soop.tables.submission import Submission, read_submission


class TestTable(NamedTuple):
    cells: Cells
    features: pa.Table
    scorer: TableScorer
    submission: Submission | None
    submits_probabilities: dict[str, bool]  # by target

    def submission_columns(self, scores: list[FloatTable]) -> dict[str, Values]:
        """Give the predictions for the test rows, under the names of the sample submission's columns."""
        assert self.submission is not None
        columns = {}
        for predictor, scored in zip(self.scorer.model.predictors_, scores, strict=True):
            names, as_probability = (
                self.submission.slots[predictor.target],
                self.submits_probabilities[predictor.target],
            )
            decision = predictor.decision()
            if len(names) == 1:
                positive = decision.positive
                columns[names[0]] = pa.array(scored[:, positive]) if as_probability else predictor.predictions(scored)
                continue
            for code, name in enumerate(names):
                is_predicted = (decision.classes(scored) == code).astype(int)
                columns[name] = pa.array(scored[:, code] if as_probability else is_predicted)
        return columns


def read_test_table(options: TrainOptions, model: TableModel, targets: dict[str, Target], log: Log) -> TestTable:
    """Read the test table and the sample submission, so that their faults show before any time goes on training."""
    scorer = TableScorer(model, options.reading)
    cells = scorer.with_training_names(table_cells(options.test, "the test table", scorer.reading))
    log_reading(log, cells, len(cells.table))
    names, needed = Names(cells.table.column_names), list(model.formats_)
    # A column that is absent may be a leak. If it is not, the fit refuses it before the search starts.
    model.formats_ = {name: format for name, format in model.formats_.items() if names.get(name)}
    if not model.formats_:
        raise lacking_columns(cells, needed)
    features = scorer.features(cells)
    if (sample := options.sample_submission) is None:
        return TestTable(cells, features, scorer, None, {})
    labels = {predictor.target: predictor.labels for predictor in model.predictors_}
    sample = sample if is_path(sample) else frame_cells(sample, "the sample submission")
    submission = read_submission(sample, cells, labels, model.key_)
    log.notes(submission.sample.source, submission.sample.notes + submission.notes)
    choices = {
        each.target: _submits_probabilities(options, submission, each, targets[each.target], log)
        for each in model.predictors_
    }
    return TestTable(cells, features, scorer, submission, choices)


def lacking_columns(cells: Cells, missing: list[str]) -> ValueError:
    return ValueError(
        f"{cells.source} has no column {listed(missing)}; to predict it as well add "
        f"{command_line(['--target', missing[0]])}, or to train without it {command_line(['--drop', missing[0]])}"
    )


def _metric_of_probabilities(metric: Any, target: Target) -> str | None:
    """The metric's title, if it scores probabilities. A scorer object is tried on the target to find that out."""
    if not callable(metric):
        return METRICS[metric].title if metric in METRICS and METRICS[metric].needs_probabilities else None
    classes, y = np.unique(np.asarray(target.values.drop_null()), return_inverse=True)
    scorer = Scorer.checked(metric, repr(metric), classes, y, is_weighted=False)
    return "the scorer" if scorer.needs_probabilities else None


def _submits_probabilities(
    options: TrainOptions, submission: Submission, predictor: Predictor, truth: Target, log: Log
) -> bool:
    """Choose between probabilities and labels, and log the choice with its reason."""
    target, labels = predictor.target, predictor.labels
    if labels is None:
        if options.submit:
            raise ValueError(f"--submit needs a target with classes, but {target!r} is a regression target; see --task")
        return False
    if options.submit:
        chosen, reason = options.submit == "probabilities", "as asked"
    elif submission.asks_for_probabilities(target, labels):
        chosen, reason = True, "as the sample does (--submit overrides this)"
    elif len(labels) == 2 and (title := _metric_of_probabilities(predictor.model.metric, truth)):
        chosen, reason = True, f"as {title} needs (--submit overrides this)"
    else:
        chosen, reason = False, "because nothing calls for probabilities (--submit overrides this)"
    if not chosen:
        content = "labels"
    elif len(submission.slots[target]) > 1:
        content = "each class's probability"
    elif len(labels) == 2:
        content = f"the probability of {labels[1] if options.positive is None else options.positive!r}"
    else:
        raise ValueError(f"the sample has one column for the {len(labels)} classes of {target!r}; give --submit labels")
    log.info(f"For {target!r} the submission holds {content}, {reason}")
    return chosen
