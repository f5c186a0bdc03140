"""Predictions for a folder of Parquet files: one output file for each, made in this process or on Dask workers."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from soop.columns.spelling import counted
from soop.runs.cluster import dask_client
from soop.runs.folder import check_outputs
from soop.runs.log import Log
from soop.runs.scoring import Findings, TableScorer
from soop.runtime.progress import progress_bar
from soop.storage.atomic import draft_folder, replace_files
from soop.tables.partitioned import hive_values, parquet_files

# It takes an input file, an output file, and the values of columns that the input file leaves out.
FileWriter = Callable[[str, Path, Mapping[str, str]], TableScorer]


def predict_folder(
    write: FileWriter, source: Path, out: Path, inputs: list[Any], scheduler: str | None, log: Log, *, overwrite: bool
) -> None:
    """The outputs appear in `out` only once all of them are written."""
    files = _checked_files(source, out)
    check_outputs([out / file for file in files], [*inputs, *(source / file for file in files)], overwrite=overwrite)
    with dask_client(scheduler, log) as client, draft_folder(out) as draft:
        for folder in {file.parent for file in files}:
            (draft / folder).mkdir(parents=True, exist_ok=True)
        with progress_bar("predicting", len(files), "file", shown=log.verbose and sys.stderr.isatty()) as advance:
            if client:  # a worker has its own working directory
                results = _predict_on_workers(client, write, (source.absolute(), draft.absolute()), files, advance)
            else:
                results = []
                for file in files:
                    results.append(_predict_file(write, source, draft, file))
                    advance(1)
        replace_files(draft, out, files)
    findings = Findings()
    for file, result in zip(files, results, strict=True):
        findings.add(result, f"{file}: ")
    log.info(f"Read {source}: {counted(findings.n_rows, 'row')} in {counted(len(files), 'file')}")
    log.notes(str(source), findings.messages())
    log.info(f"Wrote {counted(len(files), 'file')} to {out}")


def _checked_files(source: Path, out: Path) -> list[Path]:
    """List the input files, and refuse an `out` in which predictions would be mixed with other files."""
    if not (files := parquet_files(source)):
        raise ValueError(f"{source} is a folder with no .parquet files; name the table itself")
    if out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve()):
        raise ValueError(f"--out {out} overlaps the folder {source}; choose a separate folder")
    if out.is_file() or (not out.exists() and out.suffix.lower() in (".csv", ".tsv")):
        raise ValueError(f"{source} is a folder, so --out takes a folder too, and not {out}")
    if others := sorted(set(parquet_files(out)) - set(files)):
        raise ValueError(f"{out / others[0]} would pass for one of the predictions; remove it, or choose another --out")
    return files


def _predict_on_workers(
    client: Any, write: FileWriter, folders: tuple[Path, Path], files: list[Path], advance: Callable[[int], None]
) -> list[Findings]:
    from soop.distributed.cluster import gather
    from soop.distributed.partitions import sent
    from soop.distributed.tasks import on_worker

    shared = sent(client, write)
    futures = [client.submit(on_worker, 1, _predict_file, shared, *folders, file, pure=False) for file in files]
    for future in futures:
        future.add_done_callback(lambda _: advance(1))
    return gather(client, futures)


def _predict_file(write: FileWriter, source: Path, draft: Path, file: Path) -> Findings:
    for folder in (source, draft):
        if not folder.is_dir():
            raise ValueError(f"{folder} cannot be seen; every worker needs both folders, under the same paths")
    return write(str(source / file), draft / file, hive_values(file)).findings
