import numpy as np
import pytest

from soop.runtime import arrays


def test_the_quick_address_is_numpys():
    table = np.zeros((4, 6))
    views = [table[1:, 2:], table[::-1], table[:0], table.view("f8,i8"), np.ma.array(table)[1], arrays.read_only(table)]
    for array in (table, *views, np.frombuffer(b"bytes", np.uint8, offset=1)):
        assert arrays.address_of(array) == array.ctypes.data


def test_another_layout_is_refused(monkeypatch):
    monkeypatch.setattr(arrays, "address_of", id)
    with pytest.raises(ImportError, match="array layout"):
        arrays._check_array_layout()
