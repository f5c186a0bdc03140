"""`soop demo`: the commands that a user would type, on a table that needs no download."""

import tempfile
from pathlib import Path
from typing import cast

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import soop
from soop.runs import Run
from soop.runs.folder import RUN_FILES, Destination, check_run_folder
from soop.runs.new_run import NewRun

# Every family has its turn, and the best are tuned. Under a time limit, a slow or busy machine would skip some.
_TRIALS = 45


def demo(out: Destination, overwrite: bool) -> Run:
    check_run_folder(out, RUN_FILES, [], overwrite=overwrite)
    data = load_breast_cancer(as_frame=True)
    table = data.data.assign(diagnosis=data.target_names[data.target])
    table.insert(0, "id", table.index + 1)
    parts = train_test_split(table, test_size=0.2, random_state=0, stratify=data.target)
    print("The Wisconsin breast cancer table, with a fifth of its rows set aside as test.csv.")
    with tempfile.TemporaryDirectory(prefix="soop-") as folder:
        training, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        for part, path in zip(parts, (training, test), strict=True):
            part.sort_index().to_csv(path, index=False)
        print(f"\n$ soop train train.csv --target diagnosis --test test.csv --trials {_TRIALS}")
        run = soop.train(training, "diagnosis", test=test, trials=_TRIALS, verbose=True)
        cast(NewRun, run).set_command("soop demo")  # the tables will be gone when the report is read
        print(f"\n$ soop evaluate {run.save(out, overwrite=overwrite)} test.csv")
        soop.evaluate(run, test, verbose=True)
    return run
