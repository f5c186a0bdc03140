"""Commands for the user to copy, quoted for a POSIX shell or, on Windows, for PowerShell and if possible for cmd."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import numpy as np

from soop.columns.spelling import Names
from soop.runs.options import KIND_OF_OPTION, TrainOptions, is_path


def training_command(options: TrainOptions, verb: Sequence[str] = ("train",)) -> str:
    """Give the command for these options. A placeholder such as TABLE stands for a data frame."""
    table = os.fspath(options.table) if is_path(options.table) else "TABLE"
    words = ["soop", *verb, f"./{table}" if table.startswith("-") else table]
    for holder in (options, options.reading):
        for field in fields(holder):
            value, option = getattr(holder, field.name), f"--{field.name.replace('_', '-')}"
            if field.name in ("test", "sample_submission") and value is not None:
                value = os.fspath(value) if is_path(value) else field.name.upper()
            if field.name in ("metric", "cv") and not isinstance(value, str | int | None):
                value = field.name.upper()
            if field.name in ("table", "reading", "as_typed") or value == field.default:
                continue
            if value is True:
                words.append(option)
                continue
            values = value if isinstance(value, tuple) else [value]
            for each in [",".join(values)] if field.name == "models" else values:
                text = np.format_float_positional(each, trim="-") if isinstance(each, float) else str(each)
                words += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return command_line(words)


def command_without(options: TrainOptions, columns: list[str]) -> str:
    """Give the same command with these columns dropped, whatever kind they had been given."""
    dropped = Names(columns)
    kept = {kind: tuple(name for name in getattr(options, kind) if not dropped.get(name)) for kind in KIND_OF_OPTION}
    kept["keep"] = tuple(name for name in options.keep if not dropped.get(name))
    return training_command(replace(options, **kept | {"drop": (*kept["drop"], *columns)}))  # type: ignore[arg-type]


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quote_for_powershell if os.name == "nt" else _quote_for_posix, words))


def _quote_for_posix(word: str) -> str:
    """Leave Hangul and other letters bare, although `shlex` would quote them."""
    return word if re.fullmatch(r"[\w./-]+", word) else shlex.quote(word)


def _quote_for_powershell(word: str) -> str:
    """Prefer what cmd reads too: no quotes, or double ones round a word in which neither shell expands anything.

    Inside single quotes, which only PowerShell knows, only quotes are special. They are doubled, even the curly ones.
    """
    if re.fullmatch(r"[\w-]+|\w[\w.:/\\-]*", word):
        return word
    if re.fullmatch(r'[^$`%!"\u201c-\u201e]*', word) and not word.endswith("\\"):
        return f'"{word}"'
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
