"""The verbs and their options. Only the standard library is imported here, so that `--help` answers at once."""

import argparse
import re
from typing import Any

import soop
from soop.cli.parser import Parser

_KIND_OPTIONS = {
    "drop": "leave a column out",
    "id": "the column that identifies rows; it is written beside the predictions and is not a feature",
    "number": "treat a column as numbers",
    "category": "treat a column as categories",
    "date": "treat a column as dates",
    "text": "treat a column as free text",
}
# Each option is passed to the verb's function as the keyword of the same name.
_FUNCTIONS = {
    "inspect": "soop:inspect_table",
    "train": "soop:train",
    "refit": "soop:refit",
    "predict": "soop:predict",
    "evaluate": "soop:evaluate",
    "export": "soop.runs.exporting:export",
    "demo": "soop.cli.demo:demo",
    "warmup": "soop.cli.warmup:warmup",
}
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_EXAMPLES = {
    "inspect": ["soop inspect train.csv"],
    "train": [
        "soop train train.csv --target Survived",
        "soop train train.csv --target Survived --test test.csv --sample-submission sample.csv",
    ],
    "refit": ["soop refit runs/1 newer.csv"],
    "predict": ["soop predict runs/1 new.csv --out predictions.csv"],
    "evaluate": ["soop evaluate runs/1 labelled.csv"],
    "export": ["soop export runs/1 --onnx model.onnx"],
}


def build_parser() -> Parser:
    parser = Parser(
        prog="soop",
        usage="soop COMMAND [options]",
        description="From a table to a model and its predictions. With no table at hand, try `soop demo`.",
        epilog=_examples([lines[0] for lines in _EXAMPLES.values()]) + "\n\n`soop COMMAND --help` lists its options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"soop {soop.__version__}")
    _add_threads(parser, None)
    verbs = parser.add_subparsers(title="commands", dest="verb", metavar="COMMAND", prog="soop")
    for name, usage, summary, adders in (
        (
            "inspect",
            "TABLE",
            "show how a table is read, and the kind of each column",
            (_add_inspect, _add_kinds, _add_reading),
        ),
        (
            "train",
            "TABLE --target COLUMN",
            "compare, tune and blend the learners on a table",
            (_add_train, _add_run, _add_search, _add_submission, _add_kinds, _add_reading),
        ),
        (
            "refit",
            "RUN TABLE",
            "fit the recipe that a run chose to a new table, with no search",
            (_add_refit, _add_run, _add_submission, _add_reading),
        ),
        ("predict", "MODEL TABLE", "write a model's predictions for a table", (_add_predict, _add_reading)),
        ("evaluate", "MODEL TABLE", "score a model on a table that has the target", (_add_evaluate, _add_reading)),
        ("export", "MODEL --onnx FILE", "write a model as a graph that predicts without soop", (_add_export,)),
        ("demo", "", "train and evaluate on scikit-learn's breast cancer table", (_add_run,)),
        ("warmup", "", "compile every learner now, not at its first use", ()),
    ):
        verb = verbs.add_parser(
            name,
            help=summary,
            usage=" ".join(["soop", name, *usage.split(), "[options]"]),
            description="\n\n".join(filter(None, [f"{summary.capitalize()}.", _examples(_EXAMPLES.get(name, []))])),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        verb.set_defaults(function=_FUNCTIONS[name])
        for add in adders:
            add(verb)
        _add_threads(verb, argparse.SUPPRESS)
    parser.verbs = dict(verbs.choices)
    return parser


def _examples(lines: list[str]) -> str:
    return "\n  ".join(["examples:", *lines]) if lines else ""


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(|s|m|min|h)", text)
    if not found or not 0 < (seconds := float(found[1]) * _UNIT_SECONDS[found[2]]) < 1e9:
        raise argparse.ArgumentTypeError(f"needs a number of seconds above 0, or a time such as 5m or 1h, not {text!r}")
    return seconds


def _share(text: str) -> float:
    if not re.fullmatch(r"0?\.\d+|\d(\.\d+)?e-\d+", text) or not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a number between 0 and 1, such as 0.9, not {text!r}")
    return float(text)


def _cost(text: str) -> float:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-?\d\d?)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"needs a number above 0, not {text!r}")
    return float(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"needs a whole number from 0 to {2**32 - 1}, not {text!r}")
    return int(text)


def _add_threads(parser: argparse.ArgumentParser, default: Any) -> None:
    parser.add_argument("--threads", type=_count, default=default, metavar="N", help="use at most N threads")


def _add_table(parser: argparse.ArgumentParser, more: str = "") -> None:
    parser.add_argument("table", metavar="TABLE", help=f"a CSV, TSV, gzipped, Parquet or Excel file{more}")


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run's folder such as runs/1, or a model file")


def _add_target(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("--target", action="append", default=[], metavar="COLUMN", help=summary)


def _add_inspect(parser: argparse.ArgumentParser) -> None:
    _add_table(parser)
    _add_target(parser, "also show the task that this column makes")


def _add_train(parser: argparse.ArgumentParser) -> None:
    _add_table(parser)
    _add_target(parser, "the column to predict; repeat for several")
    parser.add_argument("--task", choices=("classification", "regression"), help="(default: inferred from the target)")


def _add_search(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the search")
    add = group.add_mutually_exclusive_group().add_argument
    add("--time", type=_seconds, metavar="SECONDS", help="its limit, such as 30 or 5m (default: 60)")
    add("--trials", type=_count, metavar="N", help="try N models however long they take, which repeats exactly")
    add = group.add_argument
    add(
        "--metric",
        help="log_loss (default), accuracy, precision, recall, f1, macro_f1, auc, average_precision, "
        "balanced_accuracy, mcc, quadratic_kappa; rmse (default), mae, r2, rmsle, mape; or a scikit-learn scorer",
    )
    add(
        "--models",
        metavar="FAMILY,...",
        help="only these of: bayes, linear, tree, boosting, forest, bagging, adaboost, svm, network, voting",
    )
    add("--positive", metavar="LABEL", help="of two classes, the one that precision, recall and F1 are about")
    add("--threshold", type=_share, metavar="P", help="predict the positive class above this probability")
    for error in ("positive", "negative"):
        add(f"--false-{error}-cost", type=_cost, metavar="COST", help=f"of a false {error}; it sets the threshold")
    add("--weight", metavar="COLUMN", help="a column of row weights")
    add("--group", metavar="COLUMN", help="keep rows with the same value on the same side of every split")
    add("--order", metavar="COLUMN", help="dates or numbers: validate models on rows later than their training rows")
    add("--split", choices=("auto", "random"), help="random: do not look for entities and times")
    add("--keep", action="append", default=[], metavar="COLUMN", help="learn from it although it leaks the target")
    add("--exportable", action="store_true", help="use only what `soop export` can write, so no free text")
    add("--cv", type=_count, metavar="N", help="the number of folds (default: up to 6, by the rows and the time)")
    add(
        "--resume",
        nargs="?",
        const=True,
        metavar="RUN",
        help="continue a run's search, with its options (default: the run in --out, or else the latest in runs)",
    )
    add("--seed", type=_seed, metavar="N", help="the seed of the splits and learners (default: 0)")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="share the trials, and the rows of a large table, among this Dask cluster",
    )


def _add_submission(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("predicting at once").add_argument
    add("--test", metavar="TABLE", help="a table to write predictions.csv for")
    add("--proba", action="store_true", help="add each class's probability to predictions.csv")
    add("--sample-submission", metavar="TABLE", help="write submission.csv in the form of this file")
    add(
        "--submit",
        choices=("labels", "probabilities"),
        help="what submission.csv holds (default: as the sample suggests)",
    )


def _add_run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", default=True, metavar="FOLDER", help="the run's folder (default: the next of runs/1, runs/2 ...)")
    add("--overwrite", action="store_true", help="replace an earlier run in that folder")


def _add_refit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder such as runs/1")
    _add_table(parser)
    parser.add_argument("--time", type=_seconds, metavar="SECONDS", help="its limit (default: that of the run)")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    _add_table(parser, ", or a folder of Parquet files")
    add = parser.add_argument
    add(
        "--out",
        default=True,
        metavar="FILE",
        help="a .csv, .tsv or .parquet file, or for a folder a folder (default: predictions.csv)",
    )
    add("--proba", action="store_true", help="add each class's probability")
    add("--explain", action="store_true", help="add the three columns that move each prediction most, and how far")
    add("--interval", type=_share, metavar="COVERAGE", help="for numbers, add an interval that holds this share")
    add("--threshold", type=_share, metavar="P", help="predict the positive class above this probability")
    add("--id", metavar="COLUMN", help="the column to write beside the predictions")
    add("--overwrite", action="store_true", help="replace earlier predictions")
    add("--scheduler", metavar="ADDRESS", help="share a folder's files among the workers of this Dask scheduler")


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    _add_table(parser)
    parser.add_argument("--target", metavar="COLUMN", help="the column of true values, if not named as in training")


def _add_export(parser: argparse.ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument
    add("--onnx", required=True, metavar="FILE", help='the ONNX file to write; this needs the extra "soop[onnx]"')
    add("--target", metavar="COLUMN", help="the target to export, if the model has several")
    add("--overwrite", action="store_true", help="replace an earlier file")


def _add_kinds(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns (each option can be repeated)")
    for option, summary in _KIND_OPTIONS.items():
        group.add_argument(f"--{option}", action="append", default=[], metavar="COLUMN", help=summary)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading (found from the file where it can be)").add_argument
    add("--encoding", help="such as utf-8, utf-16, cp949 or cp1252")
    add("--separator", metavar="CHARACTER", help="such as ';' or tab")
    add("--sheet", help="a workbook's sheet, by name or counted from 1")
    add("--header", type=_count, metavar="LINE", help="the line with the column names")
    add("--no-header", action="store_true", help="the first row is data; columns are named column1, column2 ...")
    add("--na", action="append", default=[], metavar="CELL", help="one more cell that means missing; can be repeated")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, where 1,234 can be read either way")
    add(
        "--dates",
        choices=("day-first", "month-first", "year-first"),
        help="the order, where a date can be read in several",
    )
    add(
        "--ragged",
        choices=("pad", "skip"),
        help="fill short rows with missing values, or leave out rows of the wrong length",
    )
    add("--keep-rows", action="store_true", help="keep rows that look like units, totals or footnotes")
