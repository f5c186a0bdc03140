"""A run's folder. It always holds the files of one run, and a finished model is never thrown away."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from soop.runs.log import failure_reason
from soop.runs.options import FilePath, is_path
from soop.storage.atomic import draft_folder, remove_abandoned_drafts, replace_files, try_writing

MODEL, LEADERBOARD, SUMMARY, REPORT = "model.soop", "leaderboard.csv", "summary.json", "report.html"
PREDICTIONS, SUBMISSION, OUT_OF_FOLD = "predictions.csv", "submission.csv", "oof_predictions.csv"
RUN_FILES = (MODEL, LEADERBOARD, SUMMARY, REPORT, PREDICTIONS, SUBMISSION, OUT_OF_FOLD)

Destination = FilePath | Literal[True]  # True stands for the command's default

_RUNS = Path("runs")


def model_file(path: Path) -> Path:
    """Give the model in a run's folder. Any other file stands for itself."""
    if not path.is_dir():
        return path
    if (path / MODEL).exists():
        return path / MODEL
    hint = f"the latest run in it is {latest}" if (latest := latest_run(path)) else "`soop train` writes one"
    raise ValueError(f"{path} is not a run's folder, because it has no {MODEL}; {hint}")


def model_inputs(model: Any) -> list[Any]:
    """What no output may replace: the model, and the files of its run other than its predictions of a test table."""
    names = [name for name in RUN_FILES if name not in (PREDICTIONS, SUBMISSION)] if is_path(model) else []
    return [model, *(Path(model, name) for name in names)]


def latest_run(parent: Path = _RUNS) -> Path | None:
    models = sorted(parent.glob(f"*/{MODEL}"), key=lambda model: model.stat().st_mtime)
    return models[-1].parent if models else None


def inputs_among(outputs: Iterable[Path], inputs: Iterable[Any]) -> list[Path]:
    """Find the outputs that are also inputs, under whatever name or link. Data frames among the inputs are skipped."""
    files = (Path(each).expanduser() for each in inputs if is_path(each))
    identities = {_file_identity(path) for path in files if path.is_file()}
    return [path for path in outputs if path.is_file() and _file_identity(path) in identities]


def _file_identity(path: Path) -> object:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()  # some network drives have no inodes


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Any], *, overwrite: bool, option: str = "--out") -> None:
    """Refuse to replace an input at all, and any other file without `overwrite`."""
    if clashes := inputs_among(outputs, inputs):
        raise ValueError(f"{clashes[0]} is one of the inputs, and would be replaced; choose another {option}")
    if folders := [path for path in outputs if path.is_dir()]:
        raise ValueError(f"{folders[0]} is a folder, so a file cannot be written there; choose another {option}")
    if not overwrite and (present := [path for path in outputs if path.is_file()]):
        raise ValueError(f"{present[0]} exists; give --overwrite to replace it, or another {option}")


def check_run_folder(out: Destination, names: Iterable[str], inputs: Sequence[Any], *, overwrite: bool) -> None:
    """Check that the named files can be written to `out`, so that a search is not run in vain."""
    folder = _RUNS if out is True else Path(out).expanduser()
    _check_writable(folder)
    if out is not True:
        check_outputs([folder / name for name in names], inputs, overwrite=overwrite)


def _check_writable(folder: Path) -> None:
    whole = Path(os.path.realpath(folder))
    nearest = next((path for path in (whole, *whole.parents) if os.path.exists(path)), None)
    if nearest is None:
        raise ValueError(f"{folder} cannot be written to, because there is no {whole.anchor}; choose another --out")
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, so the run cannot be written into it; choose another --out")
    try:
        try_writing(nearest, whole.relative_to(nearest))
    except OSError as error:
        raise ValueError(f"{folder} cannot be written to ({failure_reason(error)}); choose another --out") from error


def write_run_folder(
    out: Destination,
    writers: Mapping[str, Callable[[Path], object]],
    inputs: Sequence[Any],
    is_interrupted: Callable[[], bool],
    *,
    overwrite: bool,
) -> Path:
    """Call the writer of each file, the model's first, and return the folder that holds the result.

    Only a complete run that was not interrupted replaces an earlier one. Any other goes into a folder beside it. If a
    step fails after the model has been written, the error gains a note that says where the model is.
    """
    folder = _next_numbered_folder() if out is True else Path(out).expanduser()
    with draft_folder(folder) as draft:
        try:
            for name, write in writers.items():
                _write_draft(write, draft / name, folder / name)
            if is_interrupted():
                return _keep_without_replacing(draft, folder, "interrupted")
            check_outputs(
                [folder / name for name in writers], inputs, overwrite=overwrite
            )  # others may have come since
            # An earlier run's predictions would pass for the new model's, so they go too, unless they are inputs.
            kept = {path.name for path in inputs_among([folder / name for name in RUN_FILES], inputs)}
            names = RUN_FILES if (folder / MODEL).exists() else writers
            replace_files(draft, folder, [name for name in names if name not in kept])
            return folder
        except BaseException as error:
            if (draft / MODEL).exists():
                error.add_note(f"The model is kept in {_keep_without_replacing(draft, folder, 'unfinished')}.")
            raise


def _write_draft(write: Callable[[Path], object], draft: Path, final: Path) -> None:
    try:
        write(draft)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(final)
        raise


def _keep_without_replacing(draft: Path, folder: Path, label: str) -> Path:
    """Move the draft's files into `folder` if it has none of a run's, or else to a new folder such as run-`label`."""
    if not any((folder / name).exists() for name in RUN_FILES):
        with suppress(OSError):
            replace_files(draft, folder, RUN_FILES)
            return folder
    if folder.name not in ("", ".."):
        with suppress(OSError):  # the parent may be read-only, or on another file system
            return draft.rename(_unused_path(folder.with_name(f"{folder.name}-{label}")))
    return draft.rename(_unused_path(folder / label))


def _unused_path(path: Path) -> Path:
    candidates = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
    return next(each for each in candidates if not os.path.lexists(each))


def _next_numbered_folder() -> Path:
    _RUNS.mkdir(exist_ok=True)
    earlier = [path for path in _RUNS.iterdir() if path.name.isdecimal()]
    for folder in earlier:
        remove_abandoned_drafts(folder)
    numbers = count(max((int(path.name) for path in earlier), default=0) + 1)
    while True:
        folder = _RUNS / str(next(numbers))
        with suppress(FileExistsError):  # another run has just taken this number
            folder.mkdir()
            return folder
