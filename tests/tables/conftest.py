import itertools
import warnings
from functools import partial

import pytest

from soop import read_table
from soop.tables import TableWarning
from tests.tables.workbooks import write_workbook


@pytest.fixture
def read(tmp_path):
    """Read text, bytes or a path. The notes are in `attrs`."""
    numbers = itertools.count()

    def read(content, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / f"table{next(numbers)}.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TableWarning)
            return read_table(path, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    return partial(write_workbook, tmp_path / "book.xlsx")
