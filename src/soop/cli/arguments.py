"""The verbs and their options. Only the standard library is imported here, so that `--help` answers at once."""

import argparse
from typing import Any, NoReturn

import soop
from soop.cli.console import complain

KIND_OPTIONS = {
    "drop": ("dropped", "leave a column out"),
    "id": ("identifier", "the column that identifies rows: written beside predictions, not learned from"),
    "number": ("number", "take a column as numbers"),
    "category": ("category", "take a column as categories"),
    "date": ("date", "take a column as dates"),
    "text": ("text", "take a column as free text"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see {self.prog} --help)")
        raise SystemExit(2)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="soop", description="From a table to a model and its predictions.")
    parser.add_argument("--version", action="version", version=f"soop {soop.__version__}")
    _add_threads(parser, None)
    verbs = parser.add_subparsers(dest="verb", metavar="COMMAND")
    for name, summary, adders in (
        (
            "train",
            "compare, tune and blend the learners on a table",
            (_add_train, _add_run, _add_kinds, _add_reading),
        ),
        ("predict", "write a model's predictions for a table", (_add_model, _add_predict, _add_reading)),
        ("evaluate", "score a model on a table that has the target", (_add_model, _add_evaluate, _add_reading)),
        (
            "inspect",
            "show how a table is read, and what each column is taken for",
            (_add_table, _add_kinds, _add_reading),
        ),
        ("demo", "train and evaluate on the breast cancer table that comes with scikit-learn", (_add_run,)),
        ("warmup", "compile every learner for this machine ahead of its first use", ()),
    ):
        verb = verbs.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for add in adders:
            add(verb)
        _add_threads(verb, argparse.SUPPRESS)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError(f"needs a number of seconds above 0, not {text!r}")
    return float(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"needs a whole number from 0 to {2**32 - 1}, not {text!r}")
    return int(text)


def _add_threads(parser: argparse.ArgumentParser, default: Any) -> None:
    parser.add_argument("--threads", type=_count, default=default, metavar="N", help="use at most N threads")


def _add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a CSV, TSV, gzipped, Parquet or Excel file")


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run's folder, or a model file")
    _add_table(parser)


def _add_train(parser: argparse.ArgumentParser) -> None:
    _add_table(parser)
    add = parser.add_argument
    add("--target", action="append", required=True, metavar="COLUMN", help="the column to predict; repeat for several")
    add("--test", metavar="TABLE", help="a table to write predictions.csv for")
    add("--sample-submission", metavar="TABLE", help="write submission.csv in the form of this file")
    add(
        "--submit",
        choices=("labels", "probabilities"),
        help="what submission.csv holds (default: as the sample suggests)",
    )
    add("--proba", action="store_true", help="add each class's probability to predictions.csv")
    add("--task", choices=("classification", "regression"), help="(default: inferred from the target)")
    add(
        "--metric",
        help="log_loss (default), accuracy, precision, recall, f1, macro_f1, auc; rmse (default), mae, r2, rmsle",
    )
    add(
        "--models",
        metavar="FAMILY,...",
        help="only these of: bayes, linear, tree, boosting, forest, bagging, adaboost, svm, voting",
    )
    add("--seed", type=_seed, default=0, metavar="N", help="the seed of the splits and learners (default: 0)")
    add("--positive", metavar="LABEL", help="of two classes, the one that precision, recall and F1 are about")
    add("--weight", metavar="COLUMN", help="a column of row weights")
    add("--group", metavar="COLUMN", help="rows with the same value never straddle a split")
    add("--order", metavar="COLUMN", help="dates or numbers: judge models on rows later than those they learn from")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--time", type=_seconds, default=60.0, metavar="SECONDS", help="the most time for the search (default: 60)")
    add("--trials", type=_count, metavar="N", help="try N models however long they take, which repeats to the bit")


def _add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FOLDER", help="the run's folder (default: the next of runs/1, runs/2 ...)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier run in that folder")


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="FILE", help="a .csv, .tsv or .parquet file to write")
    parser.add_argument("--proba", action="store_true", help="add each class's probability")
    parser.add_argument("--id", metavar="COLUMN", help="the column to write beside the predictions")
    parser.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def _add_evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", metavar="COLUMN", help="the column of true values, if not named as in training")


def _add_kinds(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns (each option can be repeated)")
    for option, (_, summary) in KIND_OPTIONS.items():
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
    add("--ragged", choices=("pad", "skip"), help="fill short rows with gaps, or leave out rows of the wrong length")
    add("--keep-rows", action="store_true", help="keep rows that look like units, totals or footnotes")
