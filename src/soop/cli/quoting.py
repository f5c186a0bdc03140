"""Commands for the user to copy, quoted for a POSIX shell or, on Windows, PowerShell."""

import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterable

import numpy as np

from soop.cli.arguments import build_parser

_NOT_REPEATED = ("table", "out", "overwrite", "scheduler")  # the new run leaves this one alone, and needs no cluster


def training_command(arguments: Namespace) -> str:
    """`soop train` with those of the options that differ from their defaults."""
    words = ["soop", "train", f"./{arguments.table}" if arguments.table.startswith("-") else arguments.table]
    for name, default in vars(build_parser().parse_args(["train", "table"])).items():
        value, option = getattr(arguments, name, default), f"--{name.replace('_', '-')}"
        if name in (*_NOT_REPEATED, "verb") or value == default:
            continue
        if value is True:
            words.append(option)
            continue
        for each in [",".join(value)] if name == "models" else value if isinstance(value, list) else [value]:
            text = np.format_float_positional(each, trim="-") if isinstance(each, float) else str(each)
            words += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return command_line(words)


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quoted_for_powershell if os.name == "nt" else _quoted_for_posix, words))


def _quoted_for_posix(word: str) -> str:
    """Hangul needs no quotes, though `shlex` would add them."""
    return word if re.fullmatch(r"[\w./-]+", word) else shlex.quote(word)


def _quoted_for_powershell(word: str) -> str:
    """Inside single quotes nothing is special but quotes, the curly ones included, which are doubled."""
    return word if re.fullmatch(r"[\w-]+", word) else "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
