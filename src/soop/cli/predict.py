"""`soop predict`."""

from argparse import Namespace
from pathlib import Path

from soop.cli import folders, runs
from soop.cli.cluster import connected
from soop.cli.console import say
from soop.cli.inputs import reading_options
from soop.cli.scoring import Request, load_model


def run(arguments: Namespace) -> None:
    model = load_model(arguments.model, arguments.table)
    if arguments.proba and not any(predictor.has_probabilities() for predictor in model.predictors_):
        raise ValueError("--proba needs a model that gives the probabilities of classes")
    request = Request(model, reading_options(arguments), arguments.id, arguments.proba)
    if Path(arguments.table).is_dir():
        out = Path(arguments.out or Path(runs.PREDICTIONS).stem)
        plan = folders.make_plan(Path(arguments.table), out, overwrite=arguments.overwrite)
        with connected(arguments.scheduler) as client:
            folders.predict_folder(request, plan, client)
        return
    if arguments.scheduler is not None:
        raise ValueError(f"--scheduler shares out the Parquet files of a folder, and {arguments.table} is not one")
    out = Path(arguments.out or runs.PREDICTIONS)
    _check_out(out, Path(arguments.table), overwrite=arguments.overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    request.write(arguments.table, out, {}).say_read()
    say(f"Wrote {out}")


def _check_out(out: Path, table: Path, *, overwrite: bool) -> None:
    if out.is_dir():
        raise ValueError(f"{out} is a folder; --out takes the name of a file")
    if out.suffix.lower() in (".xlsx", ".xls", ".gz", ".zip", ".json"):
        raise ValueError(f"cannot write {out.suffix}; --out takes a .csv, .tsv or .parquet file")
    if out.is_file() and table.is_file() and out.samefile(table):
        raise ValueError(f"{out} is the table itself, which the predictions would wipe out; choose another --out")
    if out.is_file() and not overwrite:
        raise ValueError(f"{out} exists; give --overwrite to replace it, or another --out")
