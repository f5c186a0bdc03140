"""The disk cache of compiled kernels.

Each signature has a file of its own, replaced atomically, and there is no index for processes to race
on. A file starts with a hash of the sources and of its own content, so that a stale or a damaged one
is simply a miss.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import config, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from soop.runtime.jit.compiler import package_setting
from soop.runtime.jit.sources import source_stamp

_SEAL_BYTES = hashlib.sha256().digest_size
_announced: set[str] = set()


def cache_folder() -> Path:
    return Path(os.environ.get("SOOP_CACHE_DIR") or user_cache_path("soop", appauthor=False))


class KernelCache(NullCache):
    """What Numba's dispatcher asks before and after it compiles one signature of a kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stamp = source_stamp(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if not _is_importable(signature):
            return None
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            content = b""
        seal, payload = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        if seal == self._seal(signature, payload):
            return CompileResult._rebuild(context, *pickle.loads(payload))
        _announce(self._function.__module__)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or not _is_importable(signature):  # good for this process only
            return
        payload = dumps(compiled._reduce())
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            _replace(self._path(signature, compiled.codegen), self._seal(signature, payload) + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """One slot per installation, machine and signature: new sources overwrite what the old ones left."""
        function = self._function
        slot = (
            function.__code__.co_filename,
            [str(argument) for argument in signature],
            codegen.magic_tuple(),
            (sys.version, numba.__version__, np.__version__),
            (config.BOUNDSCHECK, str(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE),
        )
        name = function.__qualname__.rpartition(">.")[2]
        return cache_folder() / f"{name}-{hashlib.sha256(repr(slot).encode()).hexdigest()[:24]}"

    def _seal(self, signature: Any, payload: bytes) -> bytes:
        stamps = [self._stamp, *(source_stamp(kind.__module__) for kind in _classes(signature))]
        return hashlib.sha256("".join(stamps).encode() + payload).digest()


def _classes(arguments: Iterable[Any]) -> Iterator[type]:
    """The arguments' classes, whose methods are compiled into the kernel."""
    for argument in arguments:
        if hasattr(argument, "instance_class"):
            yield argument.instance_class
        if isinstance(argument, types.BaseTuple):
            yield from _classes(argument)


def _is_importable(signature: Any) -> bool:
    """Not so with a class from a script, a notebook or a function: another process would not find the same one."""
    return not any(kind.__module__ == "__main__" or "<locals>" in kind.__qualname__ for kind in _classes(signature))


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # private, since loading runs the content
    draft = path.with_suffix(f".{uuid.uuid4().hex}")  # not tempfile, which on Windows retries a refusal for hours
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _announce(module_name: str) -> None:
    family = package_setting(module_name, "KERNEL_FAMILY", module_name)
    if family not in _announced:
        _announced.add(family)
        print(f"soop: compiling {family} for this machine (once; `soop warmup` does it ahead)", file=sys.stderr)
