"""A pytest plugin that runs scikit-learn's installed tests against soop's classes.

A listed test still runs, unless it needs a download, so an entry that excuses nothing is found and fails the run.
"""

import random
import zlib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from soop.estimator import fitting
from tests.sklearn_suite.counts import OutcomeCounter
from tests.sklearn_suite.excuses import load_excuses
from tests.sklearn_suite.modules import DESELECTED, MODULES
from tests.sklearn_suite.substitution import also_in_private_modules, substitute

_OURS_FOR = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--write-counts", action="store_true", help="put the counts into docs/compatibility.md")


def pytest_configure(config):
    config.stash[_OURS_FOR] = substitute()
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(OutcomeCounter(config))


def _seed_global_generators(node):
    """Some of these tests and modules draw from the global generators, and no result may depend on chance."""
    seed = zlib.crc32(node.name.encode())
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    _seed_global_generators(item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    if not isinstance(collector, pytest.Module):
        return (yield)
    _seed_global_generators(collector)
    with also_in_private_modules(collector.config.stash[_OURS_FOR]):
        return (yield)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.originalname not in DESELECTED]
    excuses = load_excuses()
    for item in items:
        module = next(short for short, name in MODULES.items() if item.path.match(f"{Path(*name.split('.'))}.py"))
        patterns = [excuse for excuse in excuses if excuse.covers(module, item.name)]
        item.user_properties += [("module", module), ("test", item.name)]
        for excuse in patterns[:1]:
            mark = pytest.mark.skip if excuse.kind == "download" else pytest.mark.xfail(strict=False)
            item.add_marker(mark(reason=f"{excuse.kind}: {excuse.reason}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Every fit of soop's checks its parameters first, which tells the tests that reach soop from the others."""
    check, fits = fitting.check_parameters, []

    def noting(estimator):
        fits.append(True)
        check(estimator)

    try:
        with patch.object(fitting, "check_parameters", noting):
            return (yield)
    finally:
        item.user_properties.append(("fits soop", bool(fits)))
