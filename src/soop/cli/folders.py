"""`soop predict` on a folder of Parquet files: a file of predictions for each, made here or on Dask's workers."""

import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from soop.cli.console import say, say_notes
from soop.cli.scoring import Findings, Request
from soop.columns.spelling import counted
from soop.runtime.progress import progress_bar
from soop.tables.writing import PARQUET_SUFFIXES

_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Plan(NamedTuple):
    """`files` are relative to either folder."""

    source: Path
    out: Path
    files: list[Path]


def make_plan(source: Path, out: Path, *, overwrite: bool) -> Plan:
    """Refuses whatever would mix predictions with other files."""
    if not (files := _parquet_files(source)):
        raise ValueError(f"{source} is a folder with no .parquet files; name the table itself")
    if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
        raise ValueError(f"--out {out} overlaps the folder {source}; choose a folder apart from it")
    if out.is_file() or (not out.exists() and out.suffix.lower() in (".csv", ".tsv")):
        raise ValueError(f"{source} is a folder, so --out takes a folder too, and not {out}")
    present = _parquet_files(out)
    if others := sorted(set(present) - set(files)):
        raise ValueError(f"{out / others[0]} would pass for one of the predictions; remove it, or choose another --out")
    if present and not overwrite:
        raise ValueError(f"{out / present[0]} exists; give --overwrite to replace it, or another --out")
    return Plan(source, out, files)


def _parquet_files(folder: Path) -> list[Path]:
    """Names that start with a dot or an underscore are their writer's own, by the custom of Spark and Dask."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in PARQUET_SUFFIXES)
    return sorted(
        file for file in found if (folder / file).is_file() and not any(part[0] in "._" for part in file.parts)
    )


def predict_folder(request: Request, plan: Plan, client: Any) -> None:
    findings, n_files = Findings(), len(plan.files)
    with (
        _drafting(plan) as draft,
        progress_bar("predicting", n_files, "file", shown=sys.stderr.isatty()) as advance,
    ):
        # A worker has a working folder of its own.
        folders = (plan.source.absolute(), draft.absolute()) if client else (plan.source, draft)
        if client:
            results = _on_workers(client, request, folders, plan.files, advance)
        else:
            results = []
            for file in plan.files:
                results.append(_predict_file(request, *folders, file))
                advance(1)
    for file, found in zip(plan.files, results, strict=True):
        findings.add(found, f"{file}: ")
    say(f"Read {plan.source}: {counted(findings.n_rows, 'row')} in {counted(n_files, 'file')}")
    say_notes(str(plan.source), findings.told())
    say(f"Wrote {counted(n_files, 'file')} to {plan.out}")


@contextmanager
def _drafting(plan: Plan) -> Iterator[Path]:
    """A hidden folder whose files move into place only once all of them are written."""
    is_new = not plan.out.exists()
    draft = plan.out / f".soop-{secrets.token_hex(8)}"  # not mkdtemp, which would shut out the workers' user
    try:
        for folder in {file.parent for file in plan.files}:
            (draft / folder).mkdir(parents=True, exist_ok=True)
        yield draft
        for file in plan.files:
            (plan.out / file).parent.mkdir(parents=True, exist_ok=True)
            (draft / file).replace(plan.out / file)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # unless it is empty
                plan.out.rmdir()


def _on_workers(
    client: Any, request: Request, folders: tuple[Path, Path], files: list[Path], advance: Callable[[int], None]
) -> list[Findings]:
    from soop.distributed.cluster import gather
    from soop.distributed.partitions import sent
    from soop.distributed.tasks import on_worker

    shared = sent(client, request)
    futures = [client.submit(on_worker, 1, _predict_file, shared, *folders, file, pure=False) for file in files]
    for future in futures:
        future.add_done_callback(lambda _: advance(1))
    return gather(client, futures)


def _predict_file(request: Request, source: Path, draft: Path, file: Path) -> Findings:
    for folder in (source, draft):
        if not folder.is_dir():
            raise ValueError(f"{folder} cannot be seen; every worker needs both folders, under the same paths")
    return request.write(str(source / file), draft / file, _partition_cells(file)).findings


def _partition_cells(file: Path) -> dict[str, str]:
    """A folder named `city=Seoul` stands for a column that its files leave out."""
    pairs = (part.split("=", 1) for part in file.parent.parts if "=" in part)
    return {unquote(name): "" if cell == _NO_PARTITION_VALUE else unquote(cell) for name, cell in pairs}
