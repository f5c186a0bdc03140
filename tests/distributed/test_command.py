import socket
from pathlib import Path

import dask.config
import pandas as pd

from tests.cli.conftest import soop  # noqa: F401


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_workers_predict_what_one_machine_does(soop, cluster):  # noqa: F811
    soop("train train.csv --target label --models linear --trials 1 --out run")
    pd.read_csv("train.csv").to_parquet("parts", partition_cols=["kind"], max_rows_per_file=9, row_group_size=9)
    here = soop("predict run parts --proba --out here")
    there = soop(f"predict run parts --proba --out there --scheduler {cluster.scheduler_address}")
    assert len(contents("here")) == 8
    assert contents("there") == contents("here")
    assert here.splitlines()[-2] == there.splitlines()[-2] == "Read parts: 60 rows in 8 files"
    Path("parts/bad.parquet").write_bytes(b"PAR1 and no more")
    assert "bad.parquet: it is damaged" in soop.fails(f"predict run parts --scheduler {cluster.scheduler_address}")


def test_workers_train_what_one_machine_does(soop, cluster):  # noqa: F811
    line = "train train.csv --target label --test test.csv --proba --models bayes,linear,voting --trials 3"
    soop(f"{line} --out here")
    assert "workers with" in soop(f"{line} --out there --scheduler {cluster.scheduler_address}")
    for name in ("predictions.csv", "summary.json"):
        assert Path("there", name).read_bytes() == Path("here", name).read_bytes()


def test_a_scheduler_that_does_not_answer(soop):  # noqa: F811
    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": "300ms"}):
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert f"No Dask scheduler answers at {address}" in soop.fails(
            f"train train.csv --target label --scheduler {address}"
        )
    assert not Path("runs").exists()
