"""`make test-bounds` would pass just as well if nothing were checked."""

import numpy as np
import pytest
from numba.core import config

from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.simd import lane_sum, load

pytestmark = pytest.mark.skipif(not config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")


@helper
def item(values, index):
    return values[index]


@jit_entry
def from_array(values, index):
    return item(values, index)


@jit_entry
def from_span(values, index):
    return item(span(values), index)


@jit_entry
def from_vector(values, index):
    return lane_sum(load(span(values), index - 3, 4))


@pytest.mark.parametrize("read", [from_array, from_span, from_vector])
def test_reading_past_the_end_raises(read):
    values = np.ones(20)[:10]
    assert read(values, 9) > 0
    with pytest.raises(IndexError):
        read(values, 10)
