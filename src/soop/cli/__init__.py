"""The `soop` command. Each verb is a module of that name, imported only once its arguments are parsed."""

import difflib
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from soop.cli.arguments import build_parser
from soop.cli.console import complain, prepare_streams

_THREAD_VARIABLES = ("SOOP_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main(argv: Sequence[str] | None = None) -> int:
    prepare_streams()
    parser = build_parser()
    arguments = parser.parse_command(list(sys.argv[1:] if argv is None else argv))
    if arguments.verb is None:
        parser.print_help()
        return 0
    if arguments.threads:  # before the libraries that read these are loaded
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(arguments.threads)))
    try:
        import_module(f"soop.cli.{arguments.verb}").run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python reports it again at exit
        return 141
    except (OSError, ValueError, MemoryError) as error:
        if os.environ.get("SOOP_DEBUG"):
            raise
        complain(_cause(error))
        return 1
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        hint = _nearest_file(Path(error.filename)) if isinstance(error, FileNotFoundError) else ""
        return f"{error.filename}: {error.strerror.lower()}{hint}"
    return f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)


def _nearest_file(path: Path) -> str:
    try:
        nearest = difflib.get_close_matches(path.name, os.listdir(path.parent), 1, 0.7)
    except OSError:
        return ""
    return f"; did you mean {path.with_name(nearest[0])}?" if nearest else ""
