"""What a run tells its user. Text from a file never reaches the terminal as a control sequence.

Only the standard library is imported here, because `soop --help` loads this module.
"""

import os
import shutil
import sys
import unicodedata
import warnings
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_IS_WINDOWS = os.name == "nt"
_MAX_WINDOWS_PATH = 248  # of a folder, unless long paths are enabled; a file may have 12 characters more


class RunWarning(UserWarning):
    """Something in the data, or in the result, needs the user's attention.

    `soop.train`, `soop.predict`, `soop.evaluate` and `soop.inspect_table` raise it for each note and warning that they
    print when they are verbose.
    """


class Log:
    """Prints everything if it is verbose. Otherwise it only issues notes and warnings, as `RunWarning`."""

    def __init__(self, verbose: bool) -> None:
        self.verbose = verbose
        self.messages: list[str] = []  # the notes and warnings so far

    def info(self, *lines: str) -> None:
        if self.verbose:
            print("\n".join(map(_for_stdout, lines)), flush=True)

    def notes(self, source: str, notes: Iterable[str]) -> None:
        for note in notes:
            self.warn(f"{source}: {note}", "Note")

    def warn(self, message: str, label: str = "Warning") -> None:
        self.info(f"{label}: {message}")
        self._record(message)

    def banner(self, *lines: str) -> None:
        """Give a warning that must not be missed: between two rules, and in red on a terminal."""
        if self.verbose:
            is_coloured = not _IS_WINDOWS and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
            start, stop = ("\x1b[1;31m", "\x1b[0m") if is_coloured else ("", "")
            rule = "!" * min(shutil.get_terminal_size().columns - 1, 100)
            print(start + "\n".join(["", rule, *map(_for_stdout, lines), rule]) + stop, flush=True)
        self._record(" ".join(map(str.strip, lines)))

    def table(self, rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> None:
        """Print columns that line up, also where they hold wide characters such as Hangul."""
        rows = [list(map(_for_stdout, row)) for row in rows]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            padding = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [padding[i] + cell if i in right_aligned else cell + padding[i] for i, cell in enumerate(row)]
            self.info(f"  {'  '.join(cells)}".rstrip())

    def _record(self, message: str) -> None:
        self.messages.append(message)
        if not self.verbose:
            # Point at the caller's line, so that Python's filter does not hide the warning of a later call.
            level, frame = 1, sys._getframe()
            while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
                level, frame = level + 1, frame.f_back
            warnings.warn(printable(message), RunWarning, stacklevel=level)


def format_score(value: float) -> str:
    """Give about five significant digits, with no exponent at everyday sizes."""
    if value != value:
        return "-"
    size = abs(value)
    if size >= 1e12 or 0 < value < 1e-4:
        return f"{value:.3e}"
    return f"{value:,.{4 if size < 10 else 2 if size < 1000 else 0}f}"


def truncate(text: str, max_width: int) -> str:
    """Shorten text to at most `max_width` columns of a terminal."""
    if len(text) <= max_width and _width(text) <= max_width:
        return text
    text = text[: max_width - 3]
    while _width(text) > max_width - 3:
        text = text[:-1]
    return text + "..."


def printable(text: str) -> str:
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def failure_reason(error: OSError) -> str:
    """Say why a file could not be used. Windows' own words hide the two commonest causes."""
    reason, path = (error.strerror or str(error)).lower().rstrip("."), str(error.filename)
    if _IS_WINDOWS and isinstance(error, PermissionError) and os.path.isfile(path):
        return f"{reason}; if a program such as Excel has it open, close it"
    if isinstance(error, FileNotFoundError):  # Windows has several messages for it
        is_long = _IS_WINDOWS and len(os.path.abspath(path)) >= _MAX_WINDOWS_PATH
        return "no such file or directory" + ("; the path may be too long for Windows" if is_long else "")
    return reason


def _for_stdout(text: str) -> str:
    """Escape what stdout cannot encode too. On Windows, a pipe or a file has the local code page, such as CP949."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
