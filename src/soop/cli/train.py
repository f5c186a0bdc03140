"""`soop train`."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import soop
import soop.distributed
from soop.auto import AutoClassifier, AutoRegressor
from soop.auto.dataset import FitInputs
from soop.auto.search.portfolio import FAMILIES
from soop.auto.table_model import Predictor, TableModel
from soop.auto.targets import Target, label_codes, read_target
from soop.auto.validation.metrics import CLASSIFICATION, METRICS
from soop.cli import runs
from soop.cli.cluster import connected
from soop.cli.console import alarm, say, say_notes, warn
from soop.cli.inputs import Input, find_columns, read_input, reading_options, say_read, without_columns
from soop.cli.leaderboard import leaderboard_table, say_leaderboard, summary_text
from soop.cli.quoting import command_line, training_command
from soop.cli.reporting import write_report
from soop.cli.roles import row_facts, with_roles
from soop.cli.scoring import Scorer
from soop.cli.submitting import fill_submission, wants_probabilities
from soop.columns.arrow import Values, is_date, is_text
from soop.columns.formats import Format
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import Names, counted, listed
from soop.report.facts import Run
from soop.tables.cells import Cells
from soop.tables.reading import naming, read_cells
from soop.tables.sentinel_values import sentinel_notes
from soop.tables.submission import Submission, read_submission
from soop.tables.writing import write_table

_HURRIED_SECONDS = 1.0
# As scikit-learn and competitions call them.
_OTHER_NAMES = {
    "roc_auc": "auc",
    "f1_macro": "macro_f1",
    "f1_score": "f1",
    "acc": "accuracy",
    "cross_entropy": "log_loss",
}


class _Test(NamedTuple):
    cells: Cells
    features: pa.Table
    scorer: Scorer
    submission: Submission | None
    probabilities: dict[str, bool]  # what the submission holds for each target


def run(arguments: Namespace, command: str | None = None) -> Path:
    """Everything that can be wrong with the input is found before the first fit. `command` repeats the run."""
    _check_options(arguments)
    runs.check_run_folder(arguments.out, overwrite=arguments.overwrite)
    with connected(arguments.scheduler):
        return _train(arguments, command)


def _train(arguments: Namespace, command: str | None) -> Path:
    start, fits = time.perf_counter(), []
    given = with_roles(arguments, read_input(arguments))
    if not given.targets:
        raise ValueError(f"give --target, the column to predict: {_likely_targets(arguments, given)}")
    task = arguments.task or (
        arguments.metric and ("classification" if arguments.metric in CLASSIFICATION else "regression")
    )
    with naming(given.cells.source):
        targets = {name: read_target(given.cells, name, given.typed.table[name], task) for name in given.targets}
    if arguments.proba and all(target.labels is None for target in targets.values()):
        raise ValueError("--proba needs a target with classes; see --task")
    _say_columns(given)
    used = [column.name for column in given.columns if column.kind in USED_KINDS]
    formats = given.typed.formats
    model = TableModel.of(
        [_predictor(arguments, given, name, target) for name, target in targets.items()],
        {name: formats[name] for name in used},
        _key(arguments, given),
        arguments.na,
        list(formats),
    )
    test = _read_test(arguments, model) if arguments.test else None
    facts, is_interrupted = row_facts(arguments, given, test.features if test else None), False
    for predictor in model.predictors_:
        if is_interrupted:  # the run still needs a model for each target
            predictor.model.set_params(time_limit=_HURRIED_SECONDS, trials=None)
        fit = predictor.model.fit if arguments.scheduler is None else partial(soop.distributed.fit, predictor.model)
        fits.append((predictor, _fit(predictor, fit, given.typed.table.select(used), targets[predictor.target], facts)))
        is_interrupted |= predictor.model.interrupted_
    command, is_exact = command or training_command(arguments), bool(arguments.trials) and not is_interrupted
    about = Run(
        Path(arguments.table).name,
        command,
        time.perf_counter() - start,
        given.columns,
        is_exact,
        given.cells.notes + given.typed.notes,
    )
    folder = _write_run(arguments, given, model, test, partial(write_report, run=about, fits=fits))
    _say_closing(arguments, given, model, folder)
    if is_interrupted:
        raise KeyboardInterrupt
    return folder


def _likely_targets(arguments: Namespace, given: Input) -> str:
    names = given.cells.table.column_names
    if arguments.test:
        in_test = Names(read_cells(arguments.test, reading_options(arguments)).table.column_names)
        if missing := [name for name in names if not in_test.get(name)]:
            return f"{arguments.test} lacks {listed(missing)}"
    return f"one of {listed(names, 40)}"


def _say_closing(arguments: Namespace, given: Input, model: TableModel, folder: Path) -> None:
    """What spoils the score comes last, where the eye rests once the command has ended."""
    predicting = command_line(["soop", "predict", str(folder), "TABLE"])
    say(f"Next: open {folder / runs.REPORT} in a browser, or run: {predicting}")
    for note in sentinel_notes({name: given.typed.table[name] for name in given.targets}):
        warn(f"the model has learned to predict what may be a gap: {note}")
    if leaks := {each.target: each.model.suspects_ for each in model.predictors_ if each.model.suspects_}:
        suspects = list(dict.fromkeys(name for names in leaks.values() for name in names))
        alarm(
            "WARNING: this score may be too good to be true.",
            *(f"{target!r} is given away by {listed(names)}." for target, names in leaks.items()),
            "If that will not be known when you predict, the model is of no use. Train again without it:",
            f"  {training_command(without_columns(arguments, suspects))}",
        )


def _check_options(arguments: Namespace) -> None:
    for option, needed in (("sample_submission", "test"), ("proba", "test"), ("submit", "sample_submission")):
        if getattr(arguments, option) and not getattr(arguments, needed):
            raise ValueError(f"--{option} needs --{needed}".replace("_", "-"))
    if arguments.metric:
        name = Names([*METRICS, *_OTHER_NAMES]).get(arguments.metric.replace("-", "_")) or arguments.metric
        arguments.metric = _OTHER_NAMES.get(name, name)
        if arguments.metric not in METRICS:
            raise ValueError(f"there is no metric {arguments.metric!r}; there are {', '.join(METRICS)}")
        if arguments.task and (arguments.metric in CLASSIFICATION) != (arguments.task == "classification"):
            raise ValueError(f"--metric {arguments.metric} does not go with --task {arguments.task}")
    if arguments.models:
        arguments.models = [family.strip().lower() for family in arguments.models.split(",")]
        if unknown := [family for family in arguments.models if family not in FAMILIES]:
            raise ValueError(f"there is no family {listed(unknown)}; there are {', '.join(FAMILIES)}")


def _say_columns(given: Input) -> None:
    counts = Counter(column.kind for column in given.columns)
    if used := [f"{counts[kind]:,} {kind}" for kind in USED_KINDS if counts[kind]]:
        say(f"Columns: {', '.join(used)} (`soop inspect` tells why)")
    left_out: dict[str, list[str]] = {}
    for name, kind, reason, _ in given.columns:
        if kind not in USED_KINDS:
            left_out.setdefault(f"{kind}: {reason}", []).append(name)
        elif "; " in reason:
            say_notes(given.cells.source, [f"in {name!r}, {reason.partition('; ')[2]} (--category keeps them)"])
    for why, names in left_out.items():
        say(f"Left out {listed(names, 20)} ({why})")
    if not used:
        raise ValueError(f"{given.cells.source} has no column left to learn from; --number or --category takes one in")


def _key(arguments: Namespace, given: Input) -> str | None:
    """The column asked for, or the first identifier, or else a first column of dates or names that never repeat."""
    table = given.typed.table
    if arguments.id:
        return find_columns(arguments.id, given.cells)[0]
    if identifiers := [column.name for column in given.columns if column.kind == "identifier"]:
        return identifiers[0]
    first = given.columns[0]
    values = table[first.name]
    named = is_date(values) or (is_text(values) and first.kind == "category")
    return first.name if named and pc.count_distinct(values).as_py() == len(values) else None


def _read_test(arguments: Namespace, model: TableModel) -> _Test:
    scorer = Scorer(model, reading_options(arguments))
    cells = scorer.named(read_cells(arguments.test, scorer.options))
    say_read(cells, len(cells.table))
    names = Names(cells.table.column_names)
    if missing := [name for name in model.formats_ if not names.get(name)]:
        raise ValueError(
            f"{cells.source} has no column {listed(missing)}; to predict it as well add "
            f"{command_line(['--target', missing[0]])}, or to train without it {command_line(['--drop', missing[0]])}"
        )
    scorer.findings.n_rows = len(cells.table)
    features = scorer.features(cells)
    if not arguments.sample_submission:
        return _Test(cells, features, scorer, None, {})
    labels = {predictor.target: predictor.labels for predictor in model.predictors_}
    submission = read_submission(arguments.sample_submission, cells, labels, model.key_)
    say_notes(submission.sample.source, submission.sample.notes + submission.notes)
    probabilities = {name: wants_probabilities(arguments, submission, name, labels[name]) for name in labels}
    return _Test(cells, features, scorer, submission, probabilities)


def _predictor(arguments: Namespace, given: Input, name: str, target: Target) -> Predictor:
    model = (AutoRegressor if target.labels is None else AutoClassifier)(
        time_limit=arguments.time / len(given.targets),
        metric=arguments.metric,
        trials=arguments.trials,
        models=arguments.models,
        kinds={column.name: column.kind for column in given.columns if column.kind in USED_KINDS},
        on_interrupt="keep",
        random_state=arguments.seed,
        verbose=1,
    )
    if arguments.positive is not None:
        model.set_params(positive=_positive_class(arguments.positive, name, target))
    format = given.typed.formats[name]
    return Predictor(name, model, target.labels, format if format.type == "number" else Format("number"))


def _positive_class(label: str, name: str, target: Target) -> Any:
    if target.labels is None or len(target.labels) != 2:
        raise ValueError(f"--positive needs a target with two classes, and {name!r} has {target.reason}")
    (code,) = label_codes(pa.array([label]), target.labels)
    if np.isnan(code):
        raise ValueError(f"--positive {label} is not a class of {name!r}, which has {listed(target.labels)}")
    return sorted(target.values.drop_null().unique().to_pylist())[int(code)]


def _fit(
    predictor: Predictor, fit: Callable[..., Any], features: pa.Table, target: Target, facts: dict[str, Values]
) -> FitInputs:
    task, positive = "regression" if target.labels is None else "classification", ""
    if target.labels and len(target.labels) == 2:
        is_first = predictor.model.positive == pc.min(target.values).as_py()
        positive = f", of which {target.labels[0 if is_first else 1]!r} is positive"
    say()
    say(f"Target {predictor.target!r}: {task} ({target.reason}{positive})")
    if n_missing := target.values.null_count:
        say(f"Left out {counted(n_missing, 'row')} with no target")
        features = features.filter(target.values.is_valid())
        facts = {name: values.filter(target.values.is_valid()) for name, values in facts.items()}
    keywords = {name: values.to_pandas() for name, values in facts.items()}
    y = np.asarray(target.values.drop_null())
    fit(features.to_pandas(), y, **keywords)
    say_leaderboard(predictor)
    return FitInputs(features, y, *map(keywords.get, ("sample_weight", "groups", "order")))


def _write_run(
    arguments: Namespace, given: Input, model: TableModel, test: _Test | None, report: Callable[[Path], None]
) -> Path:
    say()
    scores = test.scorer.scores(test.features) if test else []
    inputs = [path for path in (arguments.table, arguments.test, arguments.sample_submission) if path]
    with runs.writing_run(arguments.out, inputs, overwrite=arguments.overwrite) as (folder, draft):
        soop.save(model, draft / runs.MODEL)
        say_notes(runs.LEADERBOARD, write_table(draft / runs.LEADERBOARD, [leaderboard_table(model.predictors_)]))
        (draft / runs.SUMMARY).write_text(summary_text(arguments, model.predictors_), "utf-8")
        if test:
            say_notes(test.cells.source, test.scorer.findings.told())
            predictions = test.scorer.predictions(test.cells, scores, probabilities=arguments.proba)
            say_notes(runs.PREDICTIONS, write_table(draft / runs.PREDICTIONS, [predictions]))
        if test and test.submission:
            test.submission.write(
                draft / runs.SUBMISSION, fill_submission(test.submission, model, scores, test.probabilities)
            )
        report(draft / runs.REPORT)
        written = sorted(path.name for path in draft.iterdir())
    say(f"Wrote {', '.join(written)} to {folder}")
    return folder
