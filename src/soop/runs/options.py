"""The options of `soop.train`, which has their descriptions. Each has the name of the command's option."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from soop.columns.spelling import Names, listed
from soop.estimator.arguments import check_arguments
from soop.estimator.parameters import NONE, one_of, real, whole
from soop.tables.options import Options

Columns = str | Sequence[str]
FilePath = str | os.PathLike[str]

DEFAULT_SECONDS = 60.0
KIND_OF_OPTION = {"drop": "dropped", "id": "identifier"} | {
    kind: kind for kind in ("number", "category", "date", "text")
}

# The names that scikit-learn and competitions use.
_METRIC_ALIASES = {"roc_auc": "auc", "f1_macro": "macro_f1", "f1_score": "f1", "acc": "accuracy"}
_METRIC_ALIASES |= {"cross_entropy": "log_loss"}

SHARED_DOCS = """
table : path or data frame
    Any file that `soop.read_table` reads, or a pandas, polars or Arrow table.
model : Run, path or estimator
    A run, a run's folder, a file from `soop.save`, or an estimator that was fitted to a data frame.
drop : str or list of str, default=()
    Columns to leave out. Names are matched in any case or spacing, here and in the other options.
id : str or list of str, default=()
    The column that identifies rows. It is written beside the predictions and is not a feature.
number : str or list of str, default=()
    Columns to treat as numbers, whatever kind would be inferred.
category : str or list of str, default=()
    Columns to treat as categories.
date : str or list of str, default=()
    Columns to treat as dates.
text : str or list of str, default=()
    Columns to treat as free text.
verbose : bool, default=False
    Whether to print what the command prints. If not, nothing is printed, and each note or warning about the input or
    the score is issued as a `soop.runs.RunWarning`.
"""


@dataclass
class TrainOptions:
    """Everything that decides a run's result, in the order in which the command that repeats it lists them."""

    table: Any
    target: Sequence[str] = ()
    task: str | None = None
    time: float | None = None
    trials: int | None = None
    metric: str | None = None
    models: Sequence[str] = ()
    positive: str | None = None
    weight: str | None = None
    group: str | None = None
    order: str | None = None
    seed: int = 0
    test: Any = None
    proba: bool = False
    sample_submission: Any = None
    submit: str | None = None
    drop: Sequence[str] = ()
    id: Sequence[str] = ()
    number: Sequence[str] = ()
    category: Sequence[str] = ()
    date: Sequence[str] = ()
    text: Sequence[str] = ()
    threads: int | None = None
    reading: Options = field(default_factory=Options)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Take the options from a function's `locals()`, with every name of a column or a class as text."""
        given = {each.name: arguments[each.name] for each in fields(cls) if arguments.get(each.name) is not None}
        for name in given.keys() & {"target", "models", *KIND_OF_OPTION}:
            is_several = isinstance(given[name], Iterable) and not isinstance(given[name], str)
            given[name] = tuple(map(str, given[name] if is_several else [given[name]]))
        for name in given.keys() & {"metric", "positive", "weight", "group", "order"}:
            given[name] = str(given[name])
        given["reading"] = reading_options(arguments["reading"])
        return cls(**given)

    def check(self) -> None:
        """Refuse options that are wrong or do not go together, and give metrics and families their own names."""
        from soop.auto.search.portfolio import FAMILIES  # `soop inspect` does not wait for the learners to load
        from soop.auto.validation.metrics import CLASSIFICATION, METRICS

        check_arguments(
            "train",
            task=(self.task, one_of("classification", "regression") | NONE),
            time=(self.time, real(0.0, brackets="()") | NONE),
            trials=(self.trials, whole(1) | NONE),
            seed=(self.seed, whole(0, 2**32 - 1)),
            submit=(self.submit, one_of("labels", "probabilities") | NONE),
            threads=(self.threads, whole(1) | NONE),
        )
        if self.time and self.trials:
            raise ValueError("--time is not allowed with --trials, which runs for as long as its trials take")
        if self.test is None and (self.proba or self.sample_submission is not None):
            raise ValueError(f"{'--proba' if self.proba else '--sample-submission'} needs --test")
        if self.submit and self.sample_submission is None:
            raise ValueError("--submit needs --sample-submission")
        if self.metric:
            name = Names([*METRICS, *_METRIC_ALIASES]).get(self.metric.replace("-", "_")) or self.metric
            self.metric = _METRIC_ALIASES.get(name, name)
            if self.metric not in METRICS:
                raise ValueError(f"there is no metric {self.metric!r}; the metrics are {', '.join(METRICS)}")
            if self.task and (self.metric in CLASSIFICATION) != (self.task == "classification"):
                raise ValueError(f"--metric {self.metric} does not go with --task {self.task}")
        self.models = tuple(family.strip().lower() for given in self.models for family in given.split(","))
        if unknown := [family for family in self.models if family not in FAMILIES]:
            raise ValueError(f"there is no family {listed(unknown)}; the families are {', '.join(FAMILIES)}")

    def time_limit(self) -> float:
        return float(self.time or DEFAULT_SECONDS)


def reading_options(keywords: Mapping[str, Any]) -> Options:
    if unknown := keywords.keys() - {each.name for each in fields(Options)}:
        raise TypeError(f"there is no option {min(unknown)!r}; the options have the names of the command's")
    return Options(**keywords)


def is_path(table: Any) -> bool:
    return isinstance(table, str | os.PathLike)
