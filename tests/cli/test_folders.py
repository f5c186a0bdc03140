from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import soop.distributed as distributed


@pytest.fixture
def frame(soop):
    soop.train("train.csv --target label --out run")
    return pd.read_csv("train.csv", dtype={"id": str}).drop(columns="label")


def test_each_file_gets_what_it_would_alone(soop, frame):
    Path("parts/more").mkdir(parents=True)
    names = {"a.parquet": frame[:25], "more/b.parquet": frame[25:].assign(kind="new"), "empty.parquet": frame[:0]}
    for name, part in names.items():
        part.to_parquet(f"parts/{name}")
    Path("parts/_SUCCESS").touch()
    out = soop("predict run parts --proba")
    assert "60 rows in 3 files" in out
    assert "58% of the values of 'kind' were not seen" in out
    for name in names:
        soop(f"predict run parts/{name} --proba --out alone.parquet --overwrite")
        assert Path("predictions", name).read_bytes() == Path("alone.parquet").read_bytes()
    assert sorted(path.name for path in Path("predictions").iterdir()) == ["a.parquet", "empty.parquet", "more"]


def test_folder_names_stand_for_columns(soop, frame):
    frame.to_parquet("parts", partition_cols=["x"])
    frame.to_parquet("whole.parquet")
    soop("predict run parts --out out")
    soop("predict run whole.parquet --out expected.parquet")
    found = pd.read_parquet("out").sort_values("id", ignore_index=True)
    assert_frame_equal(found[["id", "label"]], pd.read_parquet("expected.parquet"))


def test_nothing_is_lost_or_half_written(soop, frame):
    Path("parts").mkdir()
    assert "no .parquet files" in soop.fails("predict run parts")
    frame.to_parquet("parts/a.parquet")
    assert "overlaps" in soop.fails("predict run parts --out parts --overwrite")
    assert "takes a folder too" in soop.fails("predict run parts --out p.csv")
    soop("predict run parts --out out")
    before = Path("out/a.parquet").read_bytes()
    assert "give --overwrite" in soop.fails("predict run parts --out out")
    frame.drop(columns="x").to_parquet("parts/b.parquet")
    for out in ("out", "new"):
        assert "b.parquet has no column 'x'" in soop.fails(f"predict run parts --out {out} --overwrite --proba")
    assert [path.read_bytes() for path in Path("out").iterdir()] == [before]
    assert not Path("new").exists()
    frame.to_parquet("out/mine.parquet")
    assert "would pass for one of the predictions" in soop.fails("predict run parts --out out --overwrite")


def test_a_scheduler_needs_the_extra_and_a_folder(soop, frame, monkeypatch):
    monkeypatch.setattr(distributed, "find_spec", lambda name: None)
    assert "soop[dask]" in soop.fails("train train.csv --target label --scheduler unused")
    assert "the Parquet files of a folder" in soop.fails("predict run test.csv --scheduler unused")
