"""LAPACK's long routines, made to stop on Ctrl-C.

Nothing can interrupt a call into LAPACK, and a thread that was left to finish it would spin for minutes. So a call
that would take over half a second runs in a child process, which is killed if the fit ends.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

_MOST_SECONDS = 0.6
_WAIT_SECONDS = 0.05
_ONE_THREAD = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_CHILD = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
try:
    outcome = pickle.load(sys.stdin.buffer)()
except Exception as error:
    outcome = error
pickle.dump(outcome, sys.stdout.buffer, 5)
"""


def _exchange(child: Any, call: Callable[[], Any]) -> Any:
    with child.stdin:
        pickle.dump(sys.path, child.stdin)
        pickle.dump(call, child.stdin, 5)
    return pickle.load(child.stdout)


def _in_child(call: Callable[[], Any]) -> Any:
    command, pipe = [sys.executable, "-P", "-c", _CHILD], subprocess.PIPE
    variables = os.environ | dict.fromkeys(_ONE_THREAD, "1")
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=variables)
    with child, ThreadPoolExecutor(1) as messenger:
        try:
            answer = messenger.submit(_exchange, child, call)
            while not wait([answer], _WAIT_SECONDS).done:
                checkpoint()
        finally:
            child.kill()
    if answer.exception():
        raise RuntimeError("The process that was decomposing X ended early, perhaps out of memory.")
    if isinstance(outcome := answer.result(), Exception):
        raise outcome
    return outcome


def _run(routine: Callable[..., Any], matrix: FloatTable, nanoseconds: float, *args: Any, **keywords: Any) -> Any:
    """`nanoseconds` is per product of the matrix's entries with its shorter side."""
    call = partial(routine, matrix, *args, **keywords)
    if 1e-9 * matrix.size * (nanoseconds * min(matrix.shape) + 10) < _MOST_SECONDS or getattr(sys, "frozen", False):
        return call()
    require_memory(3 * matrix.nbytes, f"decomposing a {matrix.shape[0]:,} x {matrix.shape[1]:,} matrix")
    return _in_child(call)


def svd(matrix: FloatTable) -> tuple[FloatTable, Floats, FloatTable]:
    return _run(np.linalg.svd, matrix, 0.25, full_matrices=False)


def singular_values(matrix: FloatTable) -> Floats:
    return _run(np.linalg.svd, matrix, 0.12, compute_uv=False)


def eigh(matrix: FloatTable) -> tuple[Floats, FloatTable]:
    return _run(np.linalg.eigh, matrix, 0.1)


def eigenvalues(matrix: FloatTable) -> Floats:
    """Of a symmetric matrix, from the least up."""
    return _run(np.linalg.eigvalsh, matrix, 0.04)


def qr(matrix: FloatTable) -> tuple[FloatTable, FloatTable]:
    return _run(np.linalg.qr, matrix, 0.1)


def nnls(matrix: FloatTable, target: Floats) -> Floats:
    return _run(optimize.nnls, matrix, 0.3, target, maxiter=30 * matrix.shape[1])[0]
