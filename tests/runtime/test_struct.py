import pickle

import numpy as np
import pytest

from soop.runtime.arrays import Floats, FloatTable, address_of
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span, view_as
from soop.runtime.jit.struct import ByAddress, Replaceable, Struct, used_by_threads


class Counter(Struct):
    calls: int = 0
    used: bool = False


class Summer(Struct):
    table: FloatTable
    sums: Floats
    counter: Counter
    total: float = 0.0

    @inline
    def term(self, value):
        return value


class Squarer(Summer):
    @helper
    def term(self, value):
        return value * value


@jit_entry
def sum_rows(state):
    for row in range(len(state.table)):
        tail = state.table[row][1:]
        state.sums[row] = state.term(state.table[row, 0])
        for column in range(len(tail)):
            state.sums[row] += state.term(tail[column])
        state.total += state.sums[row]
    state.counter.calls += 1
    state.counter.used = True


@jit_entry
def second_word(array):
    words = view_as(span(array), np.uint16)
    return words[1], len(words)


@pytest.mark.parametrize(("kind", "power"), [(Summer, 1), (Squarer, 2)])
def test_methods_follow_the_class_and_scalars_are_shared(kind, power):
    table = np.arange(12.0).reshape(3, 4)
    state = kind(table=table, sums=np.zeros(3), counter=Counter(calls=4))
    sum_rows(state)
    np.testing.assert_array_equal(state.sums, (table**power).sum(axis=1))
    assert (state.total, state.counter.calls, state.counter.used) == ((table**power).sum(), 5, True)


def test_a_copy_points_at_its_own_arrays():
    state = Summer(table=np.ones((2, 2)), sums=np.zeros(2), counter=Counter())
    copy = pickle.loads(pickle.dumps(state))
    sum_rows(copy)
    assert (state.sums.sum(), copy.sums.sum()) == (0, 4)


@pytest.mark.parametrize("table", [np.ones((2, 2), np.float32), np.ones(4), np.ones((2, 4))[:, ::2]])
def test_an_array_that_a_kernel_would_misread_is_refused(table):
    with pytest.raises(TypeError, match="table must be"):
        Summer(table=table, sums=np.zeros(2), counter=Counter())


def test_bytes_read_as_words():
    assert second_word(np.array([7, 300, 9], np.uint16).view(np.uint8)) == (300, 3)


def test_the_quick_address_is_numpys():
    table = np.zeros((4, 6))
    for array in (table, table[1:, ::2], table[::-1], table[:0], np.frombuffer(b"12345678"), table.view(np.recarray)):
        assert address_of(array) == array.ctypes.data


class Shared(Struct):
    inner: Summer
    values: Replaceable[Floats]
    counter: Replaceable[Counter]
    anything: ByAddress[Summer]


@jit_entry
def read_shared(state):
    return state.values[0], state.counter.calls, state.anything


@jit_entry
def replace_sums(state):
    state.sums = state.table[0]


def test_no_invariant_pointer_can_be_written_while_compiled_code_may_read_it():
    fields = {"table": np.ones((1, 1)), "sums": np.zeros(1), "counter": Counter()}
    state = Shared(inner=Summer(**fields), values=np.zeros(1), counter=Counter(), anything=Squarer(**fields))
    with used_by_threads(state):
        state.values, state.counter, state.inner.total = np.ones(1), Counter(calls=2), 3.0
        for owner, name in [(state, "inner"), (state.inner, "sums")]:
            with pytest.raises(TypeError, match=f"{name} cannot be replaced"):
                setattr(owner, name, getattr(owner, name))
    state.inner.sums = np.ones(1)
    assert read_shared(state) == (1, 2, state.anything._address)
    with pytest.raises(TypeError, match="only to scalar fields"):
        replace_sums(state.inner)
