"""Apple's BLAS keeps to one thread inside `one_blas_thread`, on every thread that works for the caller."""

import threading

import pytest

from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.parallel import accelerate
from soop.runtime.parallel.threads import run_interruptibly, run_tasks


class Imitation(threading.local):
    setting = 0

    def BLASGetThreading(self):
        return self.setting

    def BLASSetThreading(self, setting):
        self.setting = setting


@pytest.fixture
def library(monkeypatch):
    """Accelerate itself, on a Mac that has the setting."""
    library = accelerate._library() or Imitation()
    monkeypatch.setattr(accelerate, "_library", lambda: library)
    return library


def test_workers_follow_the_caller_and_every_setting_is_restored(library):
    def settings():
        barrier = threading.Barrier(3)

        def on_its_own_thread(_):
            barrier.wait(60)
            return run_interruptibly(library.BLASGetThreading), library.BLASGetThreading()

        return {setting for pair in run_tasks(on_its_own_thread, 3, 3) for setting in pair}

    before = library.BLASGetThreading()
    with one_blas_thread():
        with one_blas_thread():
            assert settings() == {accelerate.SINGLE_THREADED}
        assert settings() == {accelerate.SINGLE_THREADED}
    assert settings() == {before}
