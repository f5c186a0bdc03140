"""Compiled kernels on disk: those that came with the wheel, and the user's cache.

Each signature has a file of its own, which is replaced atomically, so there is no index for processes to race on. A
file starts with a hash of the sources and of its own content, so that a stale or a damaged one is simply a miss.
Only soop's own code is cached; see `user_code` for the rest.
"""

import contextlib
import hashlib
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from platformdirs import user_cache_path

from soop.runtime.jit.levels import ARCHITECTURE, LLVM_VERSION
from soop.runtime.jit.numba_compat import COMPILER_OPTIONS, HAS_AVX512, LOADABLE_LEVELS, RUNNABLE_TARGET, TARGET
from soop.runtime.jit.sources import source_stamp
from soop.runtime.jit.user_code import is_user_code

PRECOMPILED = Path(__file__).parents[2] / "precompiled"  # Only a wheel has it, with a folder for each level.

_SEAL_BYTES = hashlib.sha256().digest_size
# One LLVM's loader is known to read another's objects only on Linux for x86-64, where hosted notebooks need it to.
_LOADER = None if (sys.platform, ARCHITECTURE) == ("linux", "x86_64") else LLVM_VERSION
# What must agree, besides the sources and the processor, for object code from another machine to be right here.
_ABI = (sys.platform, ARCHITECTURE, object.__basicsize__, _LOADER, HAS_AVX512, COMPILER_OPTIONS)


class ObjectCode(NamedTuple):
    content: bytes
    numba_version: str  # empty unless the code calls one of Numba's C functions


def cache_folder() -> Path:
    return Path(os.environ.get("SOOP_CACHE_DIR") or user_cache_path("soop", appauthor=False))


class KernelCache:
    """The files of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stamp = source_stamp(function.__module__)

    def load(self, signature: Any) -> ObjectCode | None:
        if not self._is_cacheable(signature):
            return None
        precompiled = [PRECOMPILED / level.name / self._name(signature) for level in LOADABLE_LEVELS]
        for path in (*precompiled, self._path(signature)):
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                seal, payload = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
                version, _, code = payload.partition(b"\n")
                if seal == self._seal(signature, payload) and version.decode() in ("", numba.__version__):
                    return ObjectCode(code, version.decode())
        return None

    def save(self, signature: Any, code: ObjectCode) -> None:
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            self._write(self._path(signature), signature, code)

    def save_for_wheel(self, signature: Any, code: ObjectCode) -> None:
        """Write the level's folder within the cache, from where the wheel's build takes it."""
        self._write(cache_folder() / TARGET[0] / self._name(signature), signature, code)

    def _write(self, path: Path, signature: Any, code: ObjectCode) -> None:
        if self._is_cacheable(signature):
            payload = code.numba_version.encode() + b"\n" + code.content
            _replace(path, self._seal(signature, payload) + payload)

    def _is_cacheable(self, signature: Any) -> bool:
        return not any(map(is_user_code, (self._function, *_classes(signature))))

    def _name(self, signature: Any, *settings: Any) -> str:
        function = self._function
        slot = (function.__module__, function.__qualname__, [str(argument) for argument in signature], _ABI, settings)
        return f"{function.__name__}-{hashlib.sha256(repr(slot).encode()).hexdigest()[:24]}"

    def _path(self, signature: Any) -> Path:
        """There is one file per installation, processor and signature, so new sources overwrite stale code."""
        installation = (self._function.__code__.co_filename, sys.version, numba.__version__, np.__version__)
        return cache_folder() / self._name(signature, installation, RUNNABLE_TARGET)

    def _seal(self, signature: Any, payload: bytes) -> bytes:
        stamps = [self._stamp, *(source_stamp(kind.__module__) for kind in _classes(signature))]
        return hashlib.sha256("".join(stamps).encode() + payload).digest()


def _classes(arguments: Iterable[Any]) -> Iterator[type]:
    """Yield the classes of the arguments and of their fields, whose methods are compiled into the kernel."""
    for argument in arguments:
        if hasattr(argument, "instance_class"):
            yield argument.instance_class
        yield from _classes(getattr(argument, "field_types", ()))
        if isinstance(argument, types.BaseTuple):
            yield from _classes(argument)


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # private, since loading runs the content
    draft = path.with_suffix(f".{uuid.uuid4().hex}")  # not tempfile, which on Windows retries a refusal for hours
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
