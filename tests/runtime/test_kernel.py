"""How Python calls a kernel, and what the user sees while it compiles."""

import gc
import io
import multiprocessing
import sys

import numpy as np
import pytest
from numba import njit, types
from numba.core.registry import cpu_target

from soop.runtime.jit import compile_progress
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import SpanType


@jit_entry
def corner(table, pair, offset):
    if offset < 0:
        raise ValueError("negative offset")
    table[-1, 0] = pair[0][1] + pair[1] + offset
    return table.size, table[0, -1], offset > 1


@pytest.mark.parametrize("view", [lambda table: table, np.transpose, lambda table: table[::-1, ::2]])
def test_arguments_and_results(view):
    table = view(np.arange(12.0).reshape(3, 4))
    references = sys.getrefcount(table)
    assert corner(table, (np.arange(2), 0.5), 2) == (table.size, table[0, -1], True)
    assert table[-1, 0] == 3.5
    assert sys.getrefcount(table) == references


def test_errors():
    with pytest.raises(ValueError, match="negative offset"):
        corner(np.ones((1, 1)), (np.arange(2), 0.5), -1)
    with pytest.raises(OverflowError):
        corner(np.ones((1, 1)), (np.arange(2), 0.5), 2**70)


increment = jit_entry(lambda x: x + 1)
double = helper(lambda x: 2 * x)
by_numba = njit(lambda x: double(x) + x)
mixed = inline(lambda x: by_numba(x) + double(x))


def test_kernels_helpers_and_numba_functions_call_one_another():
    assert jit_entry(lambda x: increment(mixed(x)))(3) == 16
    assert gc.isenabled()


def test_the_calling_convention_is_that_of_precompiled_code():
    """`call_at` joins code from the wheel's Numba with code from the installed one, such as a user's criterion."""
    convention = cpu_target.target_context.call_conv
    function = convention.get_function_type(types.none, (types.int64, SpanType(types.float64)))
    kinds = [getattr(argument, "width", "pointer") for argument in (function.return_type, *function.args)]
    assert kinds == [32, "pointer", "pointer", 64, "pointer", 64]


@pytest.mark.parametrize("place", ["terminal", "pipe", "worker"])
def test_progress(place, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: place != "pipe"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(multiprocessing.current_process(), "name", "Worker" if place == "worker" else "MainProcess")
    compile_progress._announce.cache_clear()
    assert [jit_entry(lambda x: x)(value) for value in (1, 0.5)] == [1, 0.5]
    text = stream.getvalue()
    assert ("soop: compiling" in text) == (place != "worker")
    assert text.count("\n") == (place == "pipe")
