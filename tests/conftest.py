import gc

import pytest


@pytest.fixture(autouse=True)
def no_collector_callbacks():
    """Hypothesis leaves one behind, and Python drops a Ctrl-C that arrives inside it."""
    gc.callbacks.clear()
