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

# The names that competitions use.
_METRIC_ALIASES = {"f1_score": "f1", "acc": "accuracy", "cross_entropy": "log_loss", "pr_auc": "average_precision"}
_METRIC_ALIASES |= {"qwk": "quadratic_kappa", "quadratic_weighted_kappa": "quadratic_kappa"}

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
    metric: Any = None
    models: Sequence[str] = ()
    positive: str | None = None
    threshold: float | None = None
    false_positive_cost: float | None = None
    false_negative_cost: float | None = None
    weight: str | None = None
    group: str | None = None
    order: str | None = None
    split: str | None = None  # this and `seed` are None unless given, so that `--resume` can tell
    keep: Sequence[str] = ()
    exportable: bool = False
    cv: Any = None
    seed: int | None = None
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
        for name in given.keys() & {"target", "models", "keep", *KIND_OF_OPTION}:
            is_several = isinstance(given[name], Iterable) and not isinstance(given[name], str)
            given[name] = tuple(map(str, given[name] if is_several else [given[name]]))
        for name in given.keys() & {"positive", "weight", "group", "order"}:
            given[name] = str(given[name])
        given["reading"] = reading_options(arguments["reading"])
        return cls(**given)

    def check(self) -> None:
        """Refuse options that are wrong or do not go together, and give metrics and families their own names."""
        from soop.auto.search.portfolio import FAMILIES  # `soop inspect` does not wait for the learners to load
        from soop.auto.steering import COST, CV, THRESHOLD

        check_arguments(
            "train",
            task=(self.task, one_of("classification", "regression") | NONE),
            time=(self.time, real(0.0, brackets="()") | NONE),
            trials=(self.trials, whole(1) | NONE),
            threshold=(self.threshold, THRESHOLD | NONE),
            false_positive_cost=(self.false_positive_cost, COST | NONE),
            false_negative_cost=(self.false_negative_cost, COST | NONE),
            split=(self.split, one_of("auto", "random") | NONE),
            cv=(self.cv, CV),
            seed=(self.seed, whole(0, 2**32 - 1) | NONE),
            submit=(self.submit, one_of("labels", "probabilities") | NONE),
            threads=(self.threads, whole(1) | NONE),
        )
        if self.time and self.trials:
            raise ValueError("--time is not allowed with --trials, which runs for as long as its trials take")
        if self.split == "random" and (self.group or self.order):
            raise ValueError(f"--split random does not go with {'--group' if self.group else '--order'}")
        if self.test is None and (self.proba or self.sample_submission is not None):
            raise ValueError(f"{'--proba' if self.proba else '--sample-submission'} needs --test")
        if self.submit and self.sample_submission is None:
            raise ValueError("--submit needs --sample-submission")
        if self.metric and not callable(self.metric):
            self.metric = _known_metric(str(self.metric))
            if self.task not in (None, self.task_of_metric()):
                raise ValueError(f"--metric {self.metric} does not go with --task {self.task}")
        self.models = tuple(family.strip().lower() for given in self.models for family in given.split(","))
        if unknown := [family for family in self.models if family not in FAMILIES]:
            raise ValueError(f"there is no family {listed(unknown)}; the families are {', '.join(FAMILIES)}")

    def task_of_metric(self) -> str | None:
        from soop.auto.validation.metrics import is_for_classes

        if not self.metric or callable(self.metric):
            return None
        return "classification" if is_for_classes(self.metric) else "regression"

    def time_limit(self) -> float:
        return float(self.time or DEFAULT_SECONDS)


def _known_metric(given: str) -> str:
    from soop.auto.validation.metrics import CLASSIFICATION, METRICS, REGRESSION, SCORER, SCORER_ALIASES

    names = {name: name for name in METRICS if name != SCORER} | SCORER_ALIASES | _METRIC_ALIASES
    if (name := Names(names).get(given.replace("-", "_"))) is None:
        own = ", ".join([*CLASSIFICATION, *REGRESSION])
        raise ValueError(f"there is no metric {given!r}; the metrics are {own}, and scikit-learn's scorers")
    return names[name]


def reading_options(keywords: Mapping[str, Any]) -> Options:
    if unknown := keywords.keys() - {each.name for each in fields(Options)}:
        raise TypeError(f"there is no option {min(unknown)!r}; the options have the names of the command's")
    return Options(**keywords)


def is_path(table: Any) -> bool:
    return isinstance(table, str | os.PathLike)
