"""`soop.read_table` against `pandas.read_csv` on a generated CSV: `python -m benchmarks.reading --megabytes 1000`.

Each reading has a process of its own, whose peak memory is given beside the time. Not for Windows.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from soop.tables import read_table

READERS = {"soop": read_table, "pandas": pd.read_csv}

_BLOCK_ROWS = 100_000


def write_csv(path: Path, megabytes: int) -> None:
    """An identifier, eight columns of decimals, five of whole numbers and four of categories."""
    generator = np.random.default_rng(0)
    levels = pa.array(["red", "green", "blue", "dark yellow", "Seoul"])
    with path.open("wb") as file:
        start = 0
        while file.tell() < megabytes * 10**6:
            columns = {"id": np.arange(start, start + _BLOCK_ROWS)}
            columns |= {f"x{i}": np.round(100 * generator.normal(size=_BLOCK_ROWS), 4) for i in range(8)}
            columns |= {f"n{i}": generator.integers(0, 10 ** (i + 1), _BLOCK_ROWS) for i in range(5)}
            columns |= {f"c{i}": levels.take(generator.integers(0, len(levels), _BLOCK_ROWS)) for i in range(4)}
            style = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, style)
            start += _BLOCK_ROWS


def read_once(reader: str, path: Path) -> tuple[float, float, tuple[int, int]]:
    start = time.perf_counter()
    frame = READERS[reader](path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak, frame.shape


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--file", type=Path, help="a CSV to read instead, which is generated if it does not exist")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.file or Path(folder, "table.csv")
        if not path.exists():
            write_csv(path, arguments.megabytes)
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            rounds = [{name: pool.submit(read_once, name, path).result() for name in READERS} for _ in range(3)]
        print(f"{path.stat().st_size / 10**6:,.0f} MB, median of three")
    for name in READERS:
        seconds, peaks, shapes = zip(*(results[name] for results in rounds), strict=True)
        print(f"{name:7} {statistics.median(seconds):6.2f} s {statistics.median(peaks) / 10**6:7,.0f} MB  {shapes[0]}")


if __name__ == "__main__":
    main()
