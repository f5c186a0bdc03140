"""`soop demo`: the commands that a user would type, on a table that needs no download."""

import shlex
import tempfile
from argparse import Namespace
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from soop.cli import evaluate, train
from soop.cli.arguments import build_parser
from soop.cli.console import say


def run(arguments: Namespace) -> None:
    data = load_breast_cancer(as_frame=True)
    table = data.data.assign(diagnosis=data.target_names[data.target])
    table.insert(0, "id", table.index + 1)
    parts = train_test_split(table, test_size=0.2, random_state=0, stratify=data.target)
    say("The Wisconsin breast cancer table, with a fifth of its rows set aside as test.csv.")
    with tempfile.TemporaryDirectory(prefix="soop-") as folder:
        training, test = (str(Path(folder, name)) for name in ("train.csv", "test.csv"))
        for part, path in zip(parts, (training, test), strict=True):
            part.sort_index().to_csv(path, index=False)
        out = ["--out", arguments.out] * bool(arguments.out) + ["--overwrite"] * arguments.overwrite
        words = ("train", training, "--target", "diagnosis", "--test", test, "--time", "5", *out)
        run_folder = train.run(_typed(*words), "soop demo")
        evaluate.run(_typed("evaluate", str(run_folder), test))


def _typed(*words: str) -> Namespace:
    say()
    say(f"$ soop {shlex.join(words)}")
    return build_parser().parse_args(words)
