import gc
from importlib import import_module

import pytest

from soop.cli.warmup import warmup_modules
from soop.runtime.jit.cache import KernelCache
from soop.runtime.jit.kernel import Kernel
from tests.faults.learners import make


@pytest.fixture
def model(request):
    return make(request.param)


@pytest.fixture(scope="package")
def warmed_up():
    """Every compiled function that Python can call, after the steps of `soop warmup`."""
    for module in warmup_modules():
        for step in import_module(module).STEPS:
            step()
    compiled = [one for one in gc.get_objects() if type(one) is Kernel]
    return [one for one in compiled if one.py_func.__module__.startswith("soop.")]


@pytest.fixture(autouse=True)
def nothing_compiles(warmed_up, monkeypatch):
    """A kernel turns to the cache for exactly those signatures that this process has not met."""
    asked, load = [], KernelCache.load

    def noting(cache, signature):
        asked.append((cache._function.__qualname__, signature))
        return load(cache, signature)

    monkeypatch.setattr(KernelCache, "load", noting)
    yield
    assert not asked
