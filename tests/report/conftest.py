import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soop.cli import main


def flats(n_rows=400):
    """The price rises with the area, in one district and with time. The noise has a very long name."""
    random = np.random.default_rng(0)
    area, days = random.uniform(20, 150, n_rows).round(1), random.integers(0, 1500, n_rows)
    district = random.choice(["강남구", "Mapo", "</svg><b>$x$</b>", "{{ 7*7 }} & co"], n_rows)
    price = 1e6 * (area + 60 * (district == "강남구") + days / 50 + random.normal(0, 12, n_rows))
    return pd.DataFrame(
        {
            "번호": np.arange(n_rows),
            "전용 면적": np.where(random.random(n_rows) < 0.03, np.nan, area),
            "<script>alert(1)</script>": district,
            "계약일": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "W" * 120: random.normal(size=n_rows),
            "<iframe src=x>": 1,
            "가격": price.round(),
            "it's <i>dear</i>": np.where(price > np.median(price), "<img src=x>", "싸다"),
            "등급": pd.qcut(price, 4, labels=["낮음", "보통 수준의 가격대에 드는 집" * 3, "<u>높음", "최고"]),
        }
    )


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """Runs `soop train` on a frame in a new folder, and gives the run's folder."""

    def run(frame, options):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp("report"))
            frame.to_csv("my table.csv", index=False)
            main(["train", "my table.csv", "--out", "run", *shlex.split(options)])
            return Path("run").absolute()

    return run


@pytest.fixture(scope="session")
def runs(train):
    table, quick = flats(), "--trials 3 --models linear,tree,voting"
    dear = '"it\'s <i>dear</i>"'
    return {
        "binary": train(table, f"--target {dear} --drop 가격,등급 {quick}"),
        "several": train(table, f"--target 가격 --target 등급 --drop {dear} {quick}"),
    }


@pytest.fixture
def table():
    return flats().drop(columns=["it's <i>dear</i>", "등급"])
