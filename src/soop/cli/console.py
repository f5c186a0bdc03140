"""What the command prints. Text from a file never reaches the terminal as a control sequence."""

import io
import os
import shutil
import sys
import unicodedata
from collections.abc import Container, Iterable, Sequence


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(line: str = "") -> None:
    print(_printable(line), flush=True)


def say_notes(source: str, notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {source}: {note}")


def warn(message: str) -> None:
    say(f"Warning: {message}")


def alarm(*lines: str) -> None:
    """What must not be missed: set off by rules, and red on a terminal."""
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.name != "nt"
    start, stop = ("\x1b[1;31m", "\x1b[0m") if is_coloured else ("", "")
    rule = "!" * min(shutil.get_terminal_size().columns - 1, 100)
    print(start + "\n".join(["", rule, *map(_printable, lines), rule]) + stop, flush=True)


def complain(message: str) -> None:
    print(f"soop: {_printable(' '.join(message.splitlines()))}", file=sys.stderr)


def say_table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> None:
    """Columns line up in Hangul too. Those in `right` are aligned as numbers are."""
    rows = [list(map(_printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padding = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [padding[i] + cell if i in right else cell + padding[i] for i, cell in enumerate(row)]
        say(f"  {'  '.join(cells)}".rstrip())


def figure(value: float) -> str:
    """About five significant digits, without an exponent for everyday sizes."""
    if value != value:
        return "-"
    size = abs(value)
    if size >= 1e12 or 0 < value < 1e-4:
        return f"{value:.3e}"
    return f"{value:,.{4 if size < 10 else 2 if size < 1000 else 0}f}"


def clipped(text: str, most: int) -> str:
    """To so many columns of a terminal."""
    if _width(text[: most + 1]) <= most >= len(text):
        return text
    text = text[: most - 3]
    while _width(text) > most - 3:
        text = text[:-1]
    return text + "..."


def _printable(text: str) -> str:
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
