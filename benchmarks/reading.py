"""`soop.read_table` against `pandas.read_csv` and polars on generated files: `python -m benchmarks.reading [--write]`.

Each reading has a process of its own, which first reads a file of a few rows, so that loading code is not timed. For
Linux only.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import report
from benchmarks.memory import added_memory

READERS = {"soop": "read_table", "pandas": "read_csv", "polars": "read_csv"}

Columns = dict[str, Any]


def mixed(generator: np.random.Generator, n_rows: int) -> Columns:
    """An identifier, eight columns of decimals, five of whole numbers and four of categories."""
    levels = pa.array(["red", "green", "blue", "dark yellow", "Seoul"])
    columns: Columns = {"id": np.arange(n_rows)}
    columns |= {f"x{i}": np.round(100 * generator.normal(size=n_rows), 4) for i in range(8)}
    columns |= {f"n{i}": generator.integers(0, 10 ** (i + 1), n_rows) for i in range(5)}
    return columns | {f"c{i}": levels.take(generator.integers(0, len(levels), n_rows)) for i in range(4)}


FILES: dict[str, Callable[[np.random.Generator], Columns]] = {
    "2M x 18, mixed": lambda generator: mixed(generator, 2_000_000),
    "20k x 18, mixed": lambda generator: mixed(generator, 20_000),
    "200k x 20, 17 digits": lambda generator: {f"x{i}": generator.normal(size=200_000) for i in range(20)},
    "1k x 10,000": lambda generator: {f"x{i}": generator.normal(size=1000).round(4) for i in range(10_000)},
}


def write_csv(name: str, path: Path) -> None:
    table = pa.table(FILES[name](np.random.default_rng(0)))
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))
    path.with_suffix(".first").write_text("a,b,c\n1,2.5,x\n2,3.5,y\n")


def read_once(library: str, path: Path) -> tuple[float, float]:
    """Return the seconds and the bytes that reading adds at its peak."""
    read = getattr(import_module(library), READERS[library])
    read(path.with_suffix(".first"))
    # A virtual machine may hand idle memory back to its host, and whoever touches it next waits several times as long.
    np.ones(8 * path.stat().st_size, np.uint8)
    seconds = []

    def timed_read() -> None:
        start = time.perf_counter()
        table = read(path)
        seconds.append(time.perf_counter() - start)
        del table

    peak = added_memory(timed_read)
    return seconds[0], peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    arguments = parser.parse_args()
    lines = report.heading("File", "Size", *READERS, "Against pandas")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "table.csv")
        for name in FILES:
            write_csv(name, path)
            rounds = [[pool.submit(read_once, library, path).result() for library in READERS] for _ in range(3)]
            medians = [
                [statistics.median(each) for each in zip(*own, strict=True)] for own in zip(*rounds, strict=True)
            ]
            cells = [f"{1000 * seconds:,.0f} ms, {peak / 1e6:,.0f} MB" for seconds, peak in medians]
            ratio = medians[1][0] / medians[0][0]
            lines.append(report.row(name, f"{path.stat().st_size / 1e6:,.0f} MB", *cells, f"{ratio:.2f}x"))
    print(text := "\n".join([*lines, ""]))
    if arguments.write:
        report.write("reading", text)


if __name__ == "__main__":
    main()
