import csv
import shlex
from pathlib import Path

import pytest

from soop.cli import main


class Shell:
    """Runs the command in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        code = main(shlex.split(line))
        printed = self.capsys.readouterr()
        assert code == 0, printed.err
        return printed.out

    def train(self, line):
        return self(f"train {line} --models tree --trials 1")

    def fails(self, line):
        """The one line that explains the failure."""
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        (message,) = self.capsys.readouterr().err.splitlines()
        assert code != 0
        return message

    @staticmethod
    def write(name, header, rows, encoding="utf-8", **dialect):
        with open(name, "w", encoding=encoding, newline="") as file:
            csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(
                [header.split(), *rows] if header else rows
            )

    @staticmethod
    def read(name):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))


@pytest.fixture
def soop(tmp_path, monkeypatch, capsys):
    """`train.csv` has label yes where x is above 50; `test.csv` has a yes, a no and a yes."""
    monkeypatch.chdir(tmp_path)
    shell = Shell(capsys)
    rows = [[f"{i:03}", x := i * 37 % 101, "ab"[i % 2], "yes" if x > 50 else "no"] for i in range(60)]
    shell.write("train.csv", "id x kind label", rows)
    shell.write("test.csv", "id x kind", [["007", 90, "a"], ["1" * 23, 5, "b"], ["-a7x", 80, "a"]])
    return shell
