"""The run that `--resume` continues or that `soop refit` repeats, and what the new run takes from it."""

import os
from copy import copy
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from soop.auto.table_model import Predictor, TableModel
from soop.columns.kinds import USED_KINDS, Column, infer_columns
from soop.columns.spelling import Names, listed
from soop.runs.commands import command_line, training_command
from soop.runs.folder import Destination, latest_run, model_file
from soop.runs.inputs import TrainingTable
from soop.runs.options import TrainOptions, is_path
from soop.storage.model_file import load
from soop.tables.options import Options

_NOT_STORED = ("table", "test", "proba", "sample_submission", "submit", "threads", "reading")
_MAY_BE_CODE = ("metric", "cv")
# Giving one option of such a set replaces all of them.
_ALTERNATIVES = (
    {"time", "trials"},
    {"threshold", "false_positive_cost", "false_negative_cost"},
)
_DECIDE_THE_HOLDOUT = {"seed": 0, "split": "auto", "group": None, "order": None}  # with their defaults
_READING_OF_ANY_FILE = ("na", "decimal", "dates", "no_header")  # the others describe the layout of one file


def stored_options(options: TrainOptions) -> dict[str, Any]:
    """The options that were given and are plain data. A scorer or a splitter stays with the estimator."""
    given = _given(options)
    plain = {name: value for name, value in given.items() if isinstance(value, str | int | float | tuple)}
    reading = {name: value for name, value in asdict(options.reading).items() if value}
    return plain | {"reading": reading, "had_test": options.test is not None}


class EarlierRun(NamedTuple):
    model: TableModel
    path: str | None
    is_refit: bool

    @classmethod
    def open(cls, source: Any, *, is_refit: bool) -> "EarlierRun":
        path = os.fspath(source) if is_path(source) else None
        model = getattr(source, "model", source) if path is None else load(model_file(Path(path).expanduser()))
        if not isinstance(model, TableModel):
            raise ValueError(
                f"{path or 'this'} is not a run of `soop train`; in Python, an Auto estimator has refit and warm_start"
            )
        for predictor in model.predictors_:
            predictor.model._require_history("refit" if is_refit else "continue its search")
        return cls(model, path, is_refit)

    @classmethod
    def resumed(cls, resume: Any, out: Destination | None) -> "EarlierRun":
        """True stands for the run in `out`, or without one for the latest in ``runs``."""
        if resume is True and (resume := out if is_path(out) else latest_run()) is None:
            raise ValueError("there is no run in the folder runs to resume; give one, as in --resume FOLDER")
        return cls.open(resume, is_refit=False)

    def is_in(self, out: Any) -> bool:
        folders = [Path(each).expanduser().resolve() for each in (self.path, out) if each and is_path(each)]
        return len(folders) == 2 and folders[0] == folders[1]

    def completed(self, options: TrainOptions) -> TrainOptions:
        """Take each option that was not given from the earlier run."""
        if self.model.options_.get("had_test") and options.test is None and not self.is_refit:
            raise ValueError(
                "the earlier run had a test table, which helped to choose its split and its columns; give --test again"
            )
        self._require_same_holdout(options)
        given = set(_given(options)).union(*(names for names in _ALTERNATIVES if names & _given(options).keys()))
        given |= {"reading", *(("drop", "id") if self.is_refit else ())}  # the new table need not have those columns
        stored, known = self.model.options_, {each.name for each in fields(Options)}
        reading = {
            name: value
            for name, value in stored.get("reading", {}).items()
            if name in (_READING_OF_ANY_FILE if self.is_refit else known) and not getattr(options.reading, name)
        }
        taken = {each.name: stored[each.name] for each in fields(options) if each.name in stored.keys() - given}
        return replace(options, **taken, reading=replace(options.reading, **reading))

    def _require_same_holdout(self, options: TrainOptions) -> None:
        for name, default in _DECIDE_THE_HOLDOUT.items():
            value, before = getattr(options, name), self.model.options_.get(name, default)
            if value is not None and (before is None or Names([str(before)]).get(str(value)) is None):
                had = f"no --{name}" if before is None else command_line([f"--{name}", str(before)])
                raise ValueError(
                    f"the earlier run had {had}, and {command_line([f'--{name}', str(value)])} would put rows that it "
                    "learned from in the holdout; leave that out, or train without --resume"
                )

    def command(self, given: TrainOptions) -> str:
        path = self.path or "RUN"
        if self.is_refit:
            return training_command(given, ["refit", path])
        return f"{training_command(given)} {command_line(['--resume', path])}"

    def task(self, target: str, asked: str | None) -> str:
        task = "regression" if self._predictor(target).labels is None else "classification"
        if asked not in (None, task):
            raise ValueError(f"the earlier run is a {task} of {target!r}, so it cannot go on as a {asked}")
        return task

    def identifier(self, table: TrainingTable) -> str | None:
        return self.model.key_ and Names(table.cells.table.column_names).get(self.model.key_)

    def estimator(self, target: str, new: Any) -> Any:
        """The earlier estimator with the parameters of the `new` one. Fitting it leaves the earlier run as it is."""
        parameters = new.get_params(deep=False) | {"warm_start": not self.is_refit}
        changed = {name: value for name, value in parameters.items() if value is not None or name not in _MAY_BE_CODE}
        return copy(self._predictor(target).model).set_params(**changed)

    def with_recipe_columns(self, table: TrainingTable) -> TrainingTable:
        """For a refit: learn from the columns that the earlier run learned from, as the same kinds."""
        names = Names([column.name for column in table.columns])
        used = {column.name: column.kind for each in self.model.predictors_ for column in each.columns()}
        if missing := [name for name in used if not names.get(name)]:
            raise ValueError(f"{table.cells.source} has no column {listed(missing)}, which the model needs")
        kinds = {names.get(name): kind for name, kind in used.items()}

        def as_before(column: Column) -> Column:
            if column.name not in kinds:
                is_used = column.kind in USED_KINDS
                return column._replace(kind="dropped", reason="the earlier run did not use it") if is_used else column
            if column.kind == kinds[column.name]:
                return column
            return infer_columns(table.typed.table.select([column.name]), {column.name: kinds[column.name]})[0]

        return table._replace(columns=list(map(as_before, table.columns)))

    def _predictor(self, target: str) -> Predictor:
        predictors = {each.target: each for each in self.model.predictors_}
        if (name := Names(predictors).get(target)) is None:
            raise ValueError(f"the earlier run predicts {listed(list(predictors))}, and not {target!r}")
        return predictors[name]


def _given(options: TrainOptions) -> dict[str, Any]:
    values = {each.name: (getattr(options, each.name), each.default) for each in fields(options)}
    return {
        name: value
        for name, (value, default) in values.items()
        if name not in _NOT_STORED and value not in (default, [])
    }
