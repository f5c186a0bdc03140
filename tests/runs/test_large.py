"""A table that is too large for memory is sampled as it streams, and typed from all of its rows."""

import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import soop as library
from soop.auto.features.preprocessors import NO_PAIRS, TreePreprocessor, learn_cross, learn_frequency, learn_group_mean
from soop.auto.large import encoding, sample
from soop.auto.large.survey import Sketch, TargetColumn
from soop.auto.large.table import RowReader
from soop.columns.formats import TEXT
from soop.runtime import memory
from soop.tables import partitioned, text_blocks
from soop.tables.frames import frame_cells
from soop.tables.options import Options, TableError
from soop.tables.reading import read_cells
from tests.cli.conftest import soop  # noqa: F401

N = 5000


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1000)
    monkeypatch.setattr(sample, "MIN_ROWS", 400)
    monkeypatch.setattr(partitioned, "BATCH_CELLS", 9000)
    monkeypatch.setattr(partitioned, "_PARTITION_CELLS", 15_000)
    monkeypatch.setattr(text_blocks, "_BLOCK_BYTES", 30_000)


def events():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"n": np.arange(N), "x": random.normal(size=N), "flag": 0, "amount": "1.5"})
    frame["amount"] = random.normal(size=N).round(2).astype(str)
    frame.loc[4321, ["flag", "amount"]] = 1, "unknown"
    frame["label"] = np.where(frame.x > 2.3, "rare", np.where(frame.x > 0, "high", "low"))
    return frame


def test_every_form_gives_one_sample_with_the_types_of_all_rows(soop):  # noqa: F811
    frame, rows = events(), []
    frame.to_csv("events.csv.gz", index=False)
    frame.to_parquet("events.parquet", row_group_size=700)
    Path("events").mkdir()
    for start in (0, 3000):
        frame[start : start + 3000].to_parquet(f"events/{start}.parquet", index=False)
    for name in ("events.csv.gz", "events.parquet", "events"):
        printed = soop.train(f"{name} --target label --out run --overwrite")
        assert f"Read {name}: 5,000 rows" in printed
        assert "of the 5,000 rows" in printed
        assert "--scheduler" in printed
        assert ("as Parquet" in printed) == ("csv" in name)
        model = library.load("run").model.predictors_[0].model
        kinds = {column.name: column.kind for column in model.encoder_.columns_}
        assert kinds == {"n": "identifier", "x": "number", "flag": "number", "amount": "number"}
        assert model.encoder_.columns_[-1].format.has_words
        assert json.loads(Path("run/summary.json").read_text())["rows_learned"] == len(model.sample_rows_) < 500
        assert "Its sample depends on the free memory" in Path("run/report.html").read_text("utf-8")
        rows.append(model.sample_rows_)
    assert_array_equal(rows[0], rows[1])
    assert_array_equal(rows[0], rows[2])
    assert set(np.flatnonzero(frame.label == "rare")) <= set(rows[0])
    assert model.members_[0].prior[2] == pytest.approx((frame.label == "rare").mean(), rel=0.2)
    assert "--resume" in soop.fails("train events --resume run")


def test_a_folder_that_fits_is_read_whole(soop, monkeypatch):  # noqa: F811
    monkeypatch.setattr(memory, "available_memory", lambda: 10**9)
    pd.read_csv("train.csv").to_parquet("parts", partition_cols=["kind"])
    assert "sample" not in soop.train("parts --target label --out run")
    assert library.load("run").summary["rows_learned"] == 60
    Path("nothing").mkdir()
    assert "no .parquet files" in soop.fails("train nothing --target label")


@pytest.mark.parametrize(("encoding_name", "end"), [("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("cp949", "\n")])
def test_blocks_of_text_are_the_whole_file(tmp_path, monkeypatch, encoding_name, end):
    monkeypatch.setattr(text_blocks, "_BLOCK_BYTES", 700)
    lines = ["번호;말", *(f'{i};"서울 {i}{end * (i % 7 == 0)} ""역"";"' for i in range(400))]
    (path := tmp_path / "text").write_bytes(gzip.compress(end.join(lines).encode(encoding_name)))
    whole, blocks = read_cells(path, Options()), list(text_blocks.text_blocks("text", path, Options(), ()))
    assert len(blocks) > 5
    assert pa.concat_tables([each.table for each in blocks]).equals(whole.table)
    assert_array_equal(np.concatenate([each.lines for each in blocks]), whole.lines)
    path.write_bytes(end.join([*lines, "1;2;3", "4;5"]).encode(encoding_name))
    with pytest.raises(TableError, match=f"line {whole.lines[-1] + 2} has 3 cells"):
        list(text_blocks.text_blocks("text", path, Options(), ()))


def test_only_the_last_block_of_a_text_has_footnotes(tmp_path, monkeypatch):
    monkeypatch.setattr(text_blocks, "_BLOCK_BYTES", 700)
    lines = ["name,size", *(f"item{i},{i}" for i in range(400))]
    (path := tmp_path / "text").write_text("\n".join(lines))
    end = len(next(text_blocks.text_blocks("text", path, Options(), ())).table)
    lines[end] = "*".ljust(len(lines[end]) - 1, "a") + ","
    path.write_text("\n".join([*lines, "Source: a survey,"]))
    blocks = list(text_blocks.text_blocks("text", path, Options(), ()))
    assert blocks[0].table["name"][-1].as_py().startswith("*")
    assert sum(len(each.table) for each in blocks) == 400


def test_columns_that_differ_get_a_common_type():
    tables = [
        pa.table({"a": [1], "b": [1], "c": pa.nulls(1, pa.float64())}),
        pa.table({"c": ["x"], "b": ["y"], "a": [0.5]}),
    ]
    joined = partitioned.concatenated([*tables, pa.table({"a": [2]})])
    assert joined.to_pydict() == {"a": [1.0, 0.5, 2.0], "b": ["1", "y", None], "c": [None, "x", None]}


def test_a_sketch_counts_distinct_values():
    values = np.random.default_rng(0).integers(50_000, size=100_000)
    values[::10] = -1
    first, *others = (Sketch.of(pa.array(part)) for part in np.split(values, 5))
    sketch = sum(others, first)
    assert sketch.n_distinct() == pytest.approx(len(np.unique(values)), rel=0.05)
    assert sketch.counts.max() == 10_000


def test_values_that_repeat_in_the_table_are_drawn_whole_and_are_no_identifiers(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: (random.permutation(4 * N) // 2).astype(str) for name in ("user_id", "item_id")})
    frame.radd("a").assign(y=random.normal(size=4 * N)).to_parquet(tmp_path / "t")
    table = partitioned.open_partitioned(tmp_path / "t", Options(), ())
    drawn = sample.draw_sample(table, TargetColumn("y", None), None, "item_id", 0, 0)
    assert set(frame.item_id[drawn.positions[drawn.factors > 0]].value_counts()) == {2}
    assert drawn.factors.sum() == pytest.approx(4 * N)
    columns = sample.infer_columns(drawn.cells.table)
    assert columns[0].kind == "identifier"
    assert drawn.revised(columns, drawn.cells.table)[0].kind == "category"


def test_whole_entities_lose_no_class(tmp_path):
    users = np.arange(4 * N) // 10
    pd.DataFrame({"user_id": users, "y": users % 12}).to_parquet(tmp_path / "t")
    table = partitioned.open_partitioned(tmp_path / "t", Options(), ())
    for seed in range(5):  # Each class expects three users.
        drawn = sample.draw_sample(table, TargetColumn("y", None), None, None, 0, seed)
        np.testing.assert_allclose(np.bincount(users[drawn.positions] % 12, drawn.factors), np.bincount(users % 12))
        assert np.bincount(users[drawn.positions[drawn.factors > 0]] % 12).min() > 15


def test_derived_columns_from_batches_are_those_of_all_training_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.choice(list("abcdefghij"), 300), "b": random.choice(list("pqr"), 300)})
    frame["x"] = np.where(random.random(300) < 0.1, np.nan, random.normal(size=300))
    encoder, table = encoding.ColumnEncoder().fit(frame), pa.table(frame)
    codes, n_categories = encoder.transform(frame), encoder.n_categories()
    from_few = TreePreprocessor(
        n_categories, NO_PAIRS, [learn_cross(codes[:5], np.arange(2))], (learn_group_mean(codes[:5], 2, 0),)
    )
    from_few = from_few._replace(frequencies=(learn_frequency(codes[:5], 0),))
    parts, coder = np.tile([encoding.HOLDOUT, encoding.TRAINING], 150), encoding.Coder(encoder, [])
    rule = SimpleNamespace(parts=lambda rows: parts[: len(rows.table)])
    first, second = (
        encoding.tally_derived(part, lambda own: SimpleNamespace(table=own), coder, from_few, rule)
        for part in (table[:100], table[100:])
    )
    found, expected = encoding.with_derived(from_few, first + second), from_few.with_all_categories(codes, n_categories)
    assert set(found.crosses[0].keys) == set(expected.crosses[0].keys)
    expected = from_few.with_all_categories(codes[parts == encoding.TRAINING], n_categories)
    np.testing.assert_equal(tuple(found.frequencies[0]), tuple(expected.frequencies[0]))
    np.testing.assert_allclose(found.group_means[0].means, expected.group_means[0].means)


def test_a_label_that_the_sample_lacks_is_refused_and_a_missing_one_is_left_out():
    def rows(*labels):
        cells = frame_cells(pa.table({"y": labels}), "table")
        reader = RowReader(cells.table.schema, "y", None, None, None, {"y": TEXT}, labels=["a", "b"])
        return reader.rows(partitioned.Batch(cells, np.arange(len(labels))))

    assert rows("b", None, "?", "a").y.tolist() == [1, 0]
    with pytest.raises(ValueError, match="the sample lacks"):
        rows("a", "c")
