"""The `soop` command: it parses its arguments, calls a public function, and turns errors into an exit status."""

import difflib
import errno
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from soop.cli.arguments import build_parser
from soop.cli.parser import print_error
from soop.runs.log import Log, failure_reason

_THREAD_VARIABLES = (
    "SOOP_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Windows cannot deliver SIGTERM. There, a program is asked to stop by Ctrl-Break.
_STOP_SIGNAL = getattr(signal, "SIGBREAK", signal.SIGTERM)


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = build_parser()
    options = vars(parser.parse_command(list(sys.argv[1:] if argv is None else argv)))
    if options["verb"] is None:
        parser.print_help()
        return 0
    if options["threads"]:  # before the libraries that read these variables are loaded
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(options["threads"])))
    signals: list[int] = []
    try:
        with _stop_as_interrupt(signals), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: Log(verbose=True).warn(str(message))
            _run_verb(options)
        sys.stdout.flush()
    except KeyboardInterrupt as error:
        print_error("interrupted", error)
        return 128 + (signals[0] if signals else signal.SIGINT)
    except (OSError, ValueError, MemoryError) as error:
        if _is_broken_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python reports it again at exit
            return 141
        if os.environ.get("SOOP_DEBUG"):
            raise
        print_error(_describe(error), error)
        return 1
    return 0


def _run_verb(options: dict[str, Any]) -> None:
    """The function is imported only now, so that `--help` and mistakes are answered at once."""
    verb, function = options.pop("verb"), resolve_name(options.pop("function"))
    if verb not in ("train", "refit"):
        del options["threads"]
    result = function(**options) if verb in ("demo", "warmup") else function(**options, verbose=True)
    if verb in ("train", "refit", "demo") and result.interrupted:
        raise KeyboardInterrupt


@contextmanager
def _stop_as_interrupt(received: list[int]) -> Iterator[None]:
    """Treat a request to stop as Ctrl-C, so that drafts are removed and the best model so far is kept."""

    def interrupt(number: int, _: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():  # only that thread may set a handler
        yield
        return
    previous = signal.signal(_STOP_SIGNAL, interrupt)
    try:
        yield
    finally:
        signal.signal(_STOP_SIGNAL, previous)


def _is_broken_pipe(error: Exception) -> bool:
    """Windows reports a pipe that nobody reads as an invalid argument, which it then is for every later write too."""
    if isinstance(error, OSError) and error.errno == errno.EINVAL:
        try:
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        hint = _similar_file_hint(Path(error.filename)) if isinstance(error, FileNotFoundError) else ""
        return f"{error.filename}: {failure_reason(error)}{hint}"
    return f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)


def _similar_file_hint(path: Path) -> str:
    try:
        nearest = difflib.get_close_matches(path.name, os.listdir(path.parent), 1, 0.7)
    except OSError:
        return ""
    return f"; did you mean {path.with_name(nearest[0])}?" if nearest else ""
