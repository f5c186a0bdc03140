"""`soop.train`: check the input, fit a model for each target, and write the run."""

import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.auto import AutoClassifier, AutoRegressor
from soop.auto.dataset import FitInputs
from soop.auto.large.sample import Sample
from soop.auto.steering import chosen_threshold
from soop.auto.table_model import Predictor, TableModel
from soop.auto.targets import Target, label_codes, read_target
from soop.auto.validation.leaks import LeakWarning
from soop.auto.validation.plan import MissingColumns
from soop.columns.arrow import Values, flags
from soop.columns.formats import Format
from soop.columns.kinds import COUNTS_ROWS, USED_KINDS
from soop.columns.spelling import Names, counted, listed
from soop.columns.typed_table import TypedTable
from soop.estimator.arguments import with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.report.facts import RunFacts
from soop.runs.cluster import dask_client, search_executor
from soop.runs.commands import command_line, command_without, training_command
from soop.runs.earlier import EarlierRun, stored_options
from soop.runs.folder import REPORT, Destination, check_run_folder
from soop.runs.inputs import TrainingTable, table_cells
from soop.runs.large import read_source
from soop.runs.leaderboard import log_holdout_score, log_leaderboard
from soop.runs.log import Log
from soop.runs.new_run import NewRun, TrainingRows, input_tables, output_names
from soop.runs.options import SHARED_DOCS, Columns, TrainOptions
from soop.runs.roles import assign_roles, fit_parameters, identifier_column
from soop.runs.run import Run
from soop.runs.submission import lacking_columns, read_test_table
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tables.reading import naming
from soop.tables.sentinel_values import sentinel_notes

_SECONDS_AFTER_INTERRUPT = 1.0  # for each target that has no model yet


@with_python_scalars
@shared_docs(SHARED_DOCS)
def train(
    table: Any,
    target: Columns = (),
    *,
    task: str | None = None,
    time: float | None = None,
    trials: int | None = None,
    metric: str | Callable[..., float] | None = None,
    models: Columns = (),
    positive: Any = None,
    threshold: float | None = None,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    weight: str | None = None,
    group: str | None = None,
    order: str | None = None,
    split: str | None = None,
    keep: Columns = (),
    exportable: bool = False,
    cv: Any = None,
    resume: Any = None,
    seed: int | None = None,
    test: Any = None,
    proba: bool = False,
    sample_submission: Any = None,
    submit: str | None = None,
    drop: Columns = (),
    id: Columns = (),
    number: Columns = (),
    category: Columns = (),
    date: Columns = (),
    text: Columns = (),
    out: Destination | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    verbose: bool = False,
    **reading: Any,
) -> Run:
    """Compare, tune and blend the learners on a table, score the result on a holdout, and fit it to all rows.

    This is the function behind ``soop train``, and its parameters are the command's options. Where a message suggests
    ``--sample-submission FILE``, pass ``sample_submission=FILE``. All input is checked before the search starts.

    Parameters
    ----------
    $table
    target : str or list of str
        The column to predict. Each of several targets gets its own model. Rows with no target are left out.
    task : {"classification", "regression"}, default=None
        By default, words, two values, or up to 12 whole numbers that repeat are classes.
    time : float, default=None
        The most seconds to spend on fitting, shared among the targets. None means 60, unless `trials` is given.
        A cluster's booster on all rows gets as long again, and at least 100 rounds.
    trials : int, default=None
        Try this many models, however long they take. The result then repeats to the bit.
    metric : str or scorer, default=None
        Any metric of `AutoClassifier` or `AutoRegressor`. The defaults are "log_loss" and "rmse".
    models : str or list of str, default=()
        The families of learners to try, as in `AutoClassifier`. By default all are tried.
    positive : label, default=None
        Of two classes, the one that precision, recall, F1 and a submitted probability refer to. By default it is the
        later in sorted order.
    threshold : float, default=None
        Of two classes, predict the positive one above this probability.
    false_positive_cost, false_negative_cost : float, default=None
        The costs of the two errors, which set the threshold. If only one is given, the other is 1.
    weight : str, default=None
        A column of row weights, which apply to fitting and to the scores.
    group : str, default=None
        A column whose equal values stay on the same side of every split. The model still learns what a known value
        tells it, unless `drop` names the column too, `test` lacks it, or there is an `order`.
    order : str, default=None
        A column of dates or numbers. Models are validated on rows later than those they were fitted to.
    split : {"auto", "random"}, default=None
        Without `group` and `order`, "auto" looks for entities that repeat and for a column of times, in the training
        table and in `test`. "random" treats the rows as independent. None means "auto".
    keep : str or list of str, default=()
        Columns to learn from even if they leak the target.
    exportable : bool, default=False
        Whether to use only what `soop.to_onnx` can write, which leaves out free text.
    cv : int or splitter, default=None
        The number of folds, or a scikit-learn splitter of the rows that have a target.
    resume : Run, path or True, default=None
        A run whose search to continue, for `time` more seconds or `trials` more trials. Options that are not given are
        taken from it. True means the run in `out`, which is then replaced, or else the latest in ``runs``.
        `seed`, `split`, `group` and `order` cannot change.
    seed : int, default=None
        The seed of the splits and of the learners. None means 0.
    test : path or data frame, default=None
        A table to predict. The result is `Run.predictions`.
    proba : bool, default=False
        Whether those predictions include each class's probability.
    sample_submission : path or data frame, default=None
        A competition's sample submission for `test`. The result is `Run.submission`.
    submit : {"labels", "probabilities"}, default=None
        What the submission holds. By default this follows from the sample and the metric.
    $drop
    $id
    $number
    $category
    $date
    $text
    out : path or True, default=None
        The folder to write the run to, as `Run.save` does. True means the next of ``runs/1``, ``runs/2`` and so on,
        and None writes nothing.
    overwrite : bool, default=False
        Whether to replace an earlier run in `out`.
    scheduler : str, default=None
        The address of a Dask scheduler. Its workers share the trials and, if the table is Parquet that is too large
        for this machine, fit a booster to all of its rows.
    threads : int, default=None
        The most threads to use. By default every core is used.
    $verbose
    **reading : dict
        The options of `soop.read_table`, such as ``encoding`` or ``na``.

    Returns
    -------
    Run
        The model with its holdout score, leaderboard, predictions and report.

    Notes
    -----
    `table` may be a folder of Parquet files. A folder or a file that is too large for memory is sampled as it is read.

    Ctrl-C ends the search and returns the best model so far, with ``run.interrupted`` set. Such a run never replaces
    an earlier one.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import soop
    >>> wine = load_wine(as_frame=True).frame
    >>> run = soop.train(wine, "target", test=wine[:2], metric="accuracy", models="tree", trials=1)
    >>> run.score > run.baseline
    True
    >>> run.predictions["target"].tolist()
    [0, 0]
    """
    options = TrainOptions.from_arguments(locals())
    earlier = EarlierRun.resumed(resume, out) if resume else None
    overwrite = overwrite or (earlier is not None and earlier.is_in(out))
    return run_training(options, earlier, out, scheduler, Log(verbose), overwrite=overwrite)


def run_training(
    given: TrainOptions,
    earlier: EarlierRun | None,
    out: Destination | None,
    scheduler: str | None,
    log: Log,
    *,
    overwrite: bool,
) -> Run:
    options = earlier.completed(given) if earlier else given
    options.check()
    if out:
        check_run_folder(out, output_names(options), input_tables(options), overwrite=overwrite)

    def train_and_write(_: int) -> Run:
        with dask_client(scheduler, log) as client:
            run, missing_value_notes = _fit_run(options, earlier, log, client)
            if earlier:
                run.set_command(earlier.command(given))
            folder = run._write(out, overwrite=overwrite) if out else None  # before the slow closing of the client
        if folder:
            predict_command = command_line(["soop", "predict", str(folder), "TABLE"])
            log.info(f"Next: open {folder / REPORT} in a browser, or run: {predict_command}")
        _log_closing_warnings(options, run, missing_value_notes, log)
        return run

    # Inside a task, every learner keeps to the task's threads.
    return run_tasks(train_and_write, 1, thread_count(options.threads))[0] if options.threads else train_and_write(0)


def _fit_run(options: TrainOptions, earlier: EarlierRun | None, log: Log, client: Any) -> tuple[NewRun, list[str]]:
    """Return the run, and notes on values of its targets that look like codes for a missing value."""
    start = perf_counter()
    is_refit = earlier is not None and earlier.is_refit
    table, source = read_source(options, client, log, resumes=earlier is not None and not is_refit)
    table = assign_roles(options, table)
    targets = _read_targets(options, table, earlier)
    table = earlier.with_recipe_columns(table) if earlier and is_refit else table
    _log_columns(table, log)
    # A row counter is no feature, but it may be the time.
    given = [column for column in table.columns if column.kind in USED_KINDS or column.reason == COUNTS_ROWS]
    features = TypedTable.of(table.typed.table, given)
    model = TableModel.from_predictors(
        [_new_predictor(options, table, name, target, log) for name, target in targets.items()],
        {name: table.typed.formats[name] for name in features.table.column_names},
        (earlier and is_refit and earlier.identifier(table)) or identifier_column(options, table),
        options.reading.na,
        list(table.typed.formats),
    )
    model.options_ = stored_options(options)
    if earlier:
        model.predictors_ = [
            each._replace(model=earlier.estimator(each.target, each.model)) for each in model.predictors_
        ]
    test = None if options.test is None else read_test_table(options, model, targets, log)
    parameters = fit_parameters(options, table, log)
    names = {"groups": options.group, "order": options.order}

    fit_inputs: list[FitInputs] = []
    is_interrupted = False
    while len(fit_inputs) < len(targets):
        predictor = model.predictors_[len(fit_inputs)]
        if is_interrupted:
            predictor.model.set_params(time_limit=_SECONDS_AFTER_INTERRUPT, trials=None)
        try:
            target = targets[predictor.target]
            has_target = flags(target.values.is_valid())
            _log_target(predictor, target, source.sample if source else None, log)
            inputs = _fit_inputs(features, target, parameters, names)
            inputs = inputs._replace(factors=source.sample.factors[has_target]) if source else inputs
            large = source.for_fit(options, table, model, predictor, has_target) if source else None
            with warnings.catch_warnings(action="ignore", category=LeakWarning):  # the run closes with its own
                given_inputs = inputs._replace(X_test=test.features if test else None)
                if is_refit:
                    predictor.model._require_same_split(inputs.groups, inputs.order)
                predictor.model._fit(given_inputs, search_executor(client), is_refit=is_refit, large=large)
            log.messages += predictor.model.notes_
            log_leaderboard(log, predictor.model)
            log_holdout_score(log, predictor)
            if large:
                inputs = inputs.take(np.searchsorted(large.positions, predictor.model.sample_rows_))
            fit_inputs.append(inputs)
        except MissingColumns as error:
            assert test is not None
            raise lacking_columns(test.cells, error.names) from None
        except KeyboardInterrupt:  # this target has no model yet, but those of earlier targets are worth keeping
            if is_interrupted or not fit_inputs:
                raise
            is_interrupted = True
        else:
            is_interrupted = predictor.model.interrupted_ = is_interrupted or predictor.model.interrupted_

    used = {column.name for predictor in model.predictors_ for column in predictor.columns()}
    model.formats_ = {name: format for name, format in model.formats_.items() if name in used}
    leaked = {each.name: each for each in model.predictors_[0].model.encoder_.columns_ if each.name not in used}
    columns = [leaked.get(column.name, column) for column in table.columns]
    notes = table.cells.notes + table.typed.notes
    is_exact = bool(options.trials) and not is_interrupted
    name, command = Path(table.cells.source).name, training_command(options)
    facts = RunFacts(name, command, perf_counter() - start, columns, is_exact, notes, bool(source))
    identifier = table.cells.table.select([model.key_] if model.key_ else [])
    rows = TrainingRows(identifier, {name: flags(target.values.is_valid()) for name, target in targets.items()})
    if source:  # Only the rows that the search saw have out-of-fold predictions.
        positions = model.predictors_[0].model.sample_rows_
        identifier = identifier.take(np.searchsorted(source.sample.positions, positions))
        rows = TrainingRows(identifier, dict.fromkeys(targets, np.ones(len(positions), bool)), positions)
    run = NewRun(model, options, facts, fit_inputs, rows, test, log)
    return run, sentinel_notes(table.typed.table.select(list(targets)))


def _read_targets(options: TrainOptions, table: TrainingTable, earlier: EarlierRun | None) -> dict[str, Target]:
    if not table.targets:
        raise ValueError(f"give --target, the column to predict: {_likely_targets(options, table)}")
    task = options.task or options.task_of_metric()
    tasks = {name: earlier.task(name, task) if earlier else task for name in table.targets}
    with naming(table.cells.source):
        targets = {name: read_target(table.cells, name, table.typed.table[name], tasks[name]) for name in table.targets}
    if options.proba and all(target.labels is None for target in targets.values()):
        raise ValueError("--proba needs a target with classes; see --task")
    return targets


def _likely_targets(options: TrainOptions, table: TrainingTable) -> str:
    names = table.cells.table.column_names
    if options.test is not None:
        test = table_cells(options.test, "the test table", options.reading)
        in_test = Names(test.table.column_names)
        if missing := [name for name in names if not in_test.get(name)]:
            return f"{test.source} lacks {listed(missing)}"
    return f"one of {listed(names, 40)}"


def _log_columns(table: TrainingTable, log: Log) -> None:
    counts = Counter(column.kind for column in table.columns)
    if used := [f"{counts[kind]:,} {kind}" for kind in USED_KINDS if counts[kind]]:
        log.info(f"Columns: {', '.join(used)} (`soop inspect` gives the reasons)")
    left_out: dict[str, list[str]] = {}
    for column in table.columns:
        if column.kind not in USED_KINDS:
            left_out.setdefault(f"{column.kind}: {column.reason}", []).append(column.name)
        elif unread := column.reason.partition("; ")[2]:
            log.notes(table.cells.source, [f"in {column.name!r}, {unread} (--category keeps them)"])
    for reason, names in left_out.items():
        log.info(f"Left out {listed(names, 20)} ({reason})")
    if not used:
        raise ValueError(f"{table.cells.source} has no column left to learn from; --number or --category keeps one")


def _new_predictor(options: TrainOptions, table: TrainingTable, name: str, target: Target, log: Log) -> Predictor:
    model = (AutoRegressor if target.labels is None else AutoClassifier)(
        time_limit=options.time_limit() / len(table.targets),
        metric=options.metric,
        trials=options.trials,
        models=list(options.models) or None,
        split=options.split or "auto",
        keep=list(options.keep) or None,
        exportable=options.exportable,
        cv=options.cv,
        on_interrupt="keep",
        random_state=options.seed or 0,
        verbose=int(log.verbose),
    )
    costs = {name: getattr(options, name) for name in ("threshold", "false_positive_cost", "false_negative_cost")}
    if chosen_threshold(**costs, n_classes=len(target.labels or ())):
        model.set_params(**costs)
    if options.positive is not None:
        model.set_params(positive=_positive_class(options.positive, name, target))
    format = table.typed.formats[name]
    return Predictor(name, model, target.labels, format if format.type == "number" else Format("number"))


def _positive_class(label: str, name: str, target: Target) -> Any:
    if target.labels is None or len(target.labels) != 2:
        raise ValueError(f"--positive needs a target with two classes, but {name!r} has {target.reason}")
    (code,) = label_codes(pa.array([label]), target.labels)
    if np.isnan(code):
        raise ValueError(f"--positive {label} is not a class of {name!r}, which has {listed(target.labels)}")
    return sorted(target.values.drop_null().unique().to_pylist())[int(code)]


def _log_target(predictor: Predictor, target: Target, sample: Sample | None, log: Log) -> None:
    description = target.reason
    if target.labels and len(target.labels) == 2:
        is_first = predictor.model.positive == pc.min(target.values).as_py()
        description += f", of which {target.labels[0 if is_first else 1]!r} is positive"
    log.info("", f"Target {predictor.target!r}: {target.task()} ({description})")
    n_missing = target.values.null_count
    if sample:  # The survey knows an empty cell, and the sample shows any other way of writing a missing value.
        n_missing = sample.survey.n_rows - sample.survey.n_labelled
        n_missing += round(sample.factors[flags(target.values.is_null())].sum())
    if n_missing:
        log.warn(f"Left out {counted(n_missing, 'row')} with no value of {predictor.target!r}", "Note")


def _fit_inputs(
    features: TypedTable, target: Target, parameters: dict[str, Values], column_names: dict[str, str | None]
) -> FitInputs:
    """The rows that have a target."""
    if target.values.null_count:
        features = features[np.flatnonzero(flags(target.values.is_valid()))]
        parameters = {name: values.filter(target.values.is_valid()) for name, values in parameters.items()}
    keywords = {name: values.to_pandas().rename(column_names.get(name)) for name, values in parameters.items()}
    y = np.asarray(target.values.drop_null())
    return FitInputs(features, y, *map(keywords.get, ("sample_weight", "groups", "order")))


def _log_closing_warnings(options: TrainOptions, run: Run, missing_value_notes: list[str], log: Log) -> None:
    """Warn of what makes the score misleading. This comes last, so that it is on the screen when the command ends."""
    if run.interrupted:
        log.warn("the run was interrupted, and has the best model that was found until then")
    for note in missing_value_notes:
        log.warn(f"the model has learned to predict what may be a code for a missing value: {note}")
    for name in dict.fromkeys(name for each in run.model.predictors_ for name in each.model.leaks_):
        log.warn(f"left out {name!r}, which leaks the target; {command_line(['--keep', name])} restores it")
    if leaks := {each.target: each.model.suspects_ for each in run.model.predictors_ if each.model.suspects_}:
        suspects = list(dict.fromkeys(name for names in leaks.values() for name in names))
        log.banner(
            "WARNING: this score may be too good to be true.",
            *(f"{target!r} may leak through {listed(names)}." for target, names in leaks.items()),
            "If that will not be known when you predict, the model is of no use. Train again without it:",
            f"  {command_without(options, suspects)}",
        )
