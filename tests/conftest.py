import gc
import signal

import pytest


@pytest.fixture(autouse=True)
def ctrl_c_arrives():
    """A background job ignores it, and Python drops it inside the collector callback that Hypothesis leaves behind."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    callbacks = gc.callbacks.copy()
    gc.callbacks.clear()
    yield
    gc.callbacks.extend(callbacks)  # Dask removes its own when its last cluster closes
