"""The folder that a run is written to."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

MODEL, LEADERBOARD, PREDICTIONS, SUBMISSION = "model.soop", "leaderboard.csv", "predictions.csv", "submission.csv"
SUMMARY, REPORT = "summary.json", "report.html"
_FILES = (MODEL, LEADERBOARD, SUMMARY, REPORT, PREDICTIONS, SUBMISSION)
_RUNS = Path("runs")


def check_run_folder(out: str | None, *, overwrite: bool) -> None:
    """Fail before the training rather than after it."""
    folder = Path(out or _RUNS)
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, so the run cannot be written into it; choose another --out")
    if not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} cannot be written to; choose another --out")
    if out and not overwrite and (present := [name for name in _FILES if (folder / name).exists()]):
        raise ValueError(f"{folder / present[0]} exists; give --overwrite to replace it, or another --out")


@contextmanager
def writing_run(out: str | None, inputs: Sequence[str], *, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield the run's folder and a draft of it. The draft's files move in only once all of them are written."""
    folder = Path(out) if out else _next_numbered()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".soop-", dir=folder) as draft:
        yield folder, Path(draft)
        check_run_folder(str(folder), overwrite=overwrite)
        kept = {Path(path).resolve() for path in inputs}
        replaces_run = (folder / MODEL).exists()
        for name in _FILES:
            if Path(draft, name).exists():
                Path(draft, name).replace(folder / name)
            elif replaces_run and (folder / name).resolve() not in kept:  # it would pass for the new model's
                (folder / name).unlink(missing_ok=True)


def _next_numbered() -> Path:
    _RUNS.mkdir(exist_ok=True)
    last = max((int(path.name) for path in _RUNS.iterdir() if path.name.isdecimal()), default=0)
    numbers = count(last + 1)
    while True:
        folder = _RUNS / str(next(numbers))
        with suppress(FileExistsError):  # another run has just taken it
            folder.mkdir()
            return folder
