"""report.html, and the command that it gives for repeating the run."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from soop.auto.material import Given
from soop.auto.table_model import Predictor
from soop.cli.arguments import build_parser
from soop.cli.console import say_notes
from soop.report.attempts import Attempts
from soop.report.facts import Run
from soop.report.gathering import gather
from soop.report.page import render

_NOT_REPEATED = ("table", "out", "overwrite")  # so that the new run leaves this one alone


def write_report(path: Path, run: Run, fits: Sequence[tuple[Predictor, Given]]) -> None:
    """Whatever goes wrong, Ctrl-C included, costs at most the report."""
    parts, whole = Attempts(interrupted=any(predictor.model.interrupted_ for predictor, _ in fits)), Attempts()

    def write() -> int:
        return path.write_text(render(run, gather(fits, run.seconds, parts), parts), "utf-8", "replace")

    if not whole.make("the report", write):
        path.unlink(missing_ok=True)
    say_notes(path.name, parts.failures + whole.failures)


def repeating_command(arguments: Namespace) -> str:
    """The options that differ from their defaults, quoted for a POSIX shell or, on Windows, PowerShell."""
    defaults = vars(build_parser().parse_args(["train", "table", "--target", "target"])) | {"target": None}
    words = ["soop", "train", f"./{arguments.table}" if arguments.table.startswith("-") else arguments.table]
    for name, default in defaults.items():
        value, option = getattr(arguments, name), f"--{name.replace('_', '-')}"
        if name in _NOT_REPEATED or value == default:
            continue
        if value is True:
            words.append(option)
            continue
        for each in [",".join(value)] if name == "models" else value if isinstance(value, list) else [value]:
            text = np.format_float_positional(each, trim="-") if isinstance(each, float) else str(each)
            words += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return " ".join(map(_quoted_for_powershell if os.name == "nt" else shlex.quote, words))


def _quoted_for_powershell(word: str) -> str:
    """Inside single quotes nothing is special but quotes, the curly ones included, which are doubled."""
    return word if re.fullmatch(r"[\w-]+", word) else "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
