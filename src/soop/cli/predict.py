"""`soop predict`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from soop.cli.console import say, say_notes
from soop.cli.inputs import reading_options
from soop.cli.scoring import Scorer, load_model
from soop.columns.spelling import Names
from soop.tables.writing import write_table


def run(arguments: Namespace) -> None:
    out = Path(arguments.out)
    _check_out(out, overwrite=arguments.overwrite)
    model = load_model(arguments.model)
    if arguments.proba and not any(predictor.has_probabilities() for predictor in model.predictors_):
        raise ValueError("--proba needs a model that gives the probabilities of classes")
    model.key_ = arguments.id or model.key_
    scorer = Scorer(model, reading_options(arguments))

    def batches() -> Iterator[pa.Table]:
        for cells in scorer.batches(arguments.table):
            if arguments.id:
                Names(cells.table.column_names).find(arguments.id, cells.source)
            yield scorer.predictions(cells, scorer.scores(scorer.features(cells)), probabilities=arguments.proba)

    out.parent.mkdir(parents=True, exist_ok=True)
    say_notes(str(out), write_table(out, batches()))
    say(f"Wrote {out}")


def _check_out(out: Path, *, overwrite: bool) -> None:
    if out.is_dir():
        raise ValueError(f"{out} is a folder; --out takes the name of a file")
    if out.suffix.lower() in (".xlsx", ".xls", ".gz", ".zip", ".json"):
        raise ValueError(f"cannot write {out.suffix}; --out takes a .csv, .tsv or .parquet file")
    if out.is_file() and not overwrite:
        raise ValueError(f"{out} exists; give --overwrite to replace it, or another --out")
