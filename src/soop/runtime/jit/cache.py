"""The disk cache of compiled kernels.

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
from typing import Any

import numpy as np
from numba import types
from platformdirs import user_cache_path

from soop.runtime.jit.numba_compat import NullCache, compiler_settings, deserialize, package_setting, serialize
from soop.runtime.jit.sources import source_stamp
from soop.runtime.jit.user_code import is_user_code

_SEAL_BYTES = hashlib.sha256().digest_size
_announced: set[str] = set()


def cache_folder() -> Path:
    return Path(os.environ.get("SOOP_CACHE_DIR") or user_cache_path("soop", appauthor=False))


class KernelCache(NullCache):
    """The cache of one entry point. Numba's dispatcher calls it before and after it compiles a signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._stamp = source_stamp(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if not self._is_cacheable(signature):
            return None
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            content = b""
        seal, payload = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        if seal == self._seal(signature, payload):
            return deserialize(context, payload)
        _announce(self._function.__module__)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or not self._is_cacheable(signature):
            return
        payload = serialize(compiled)
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles for itself
            _replace(self._path(signature, compiled.codegen), self._seal(signature, payload) + payload)

    def _is_cacheable(self, signature: Any) -> bool:
        return not any(map(is_user_code, (self._function, *_classes(signature))))

    def _path(self, signature: Any, codegen: Any) -> Path:
        """There is one file per installation, machine and signature, so new sources overwrite stale code."""
        function = self._function
        arguments = [str(argument) for argument in signature]
        slot = (function.__code__.co_filename, arguments, np.__version__, compiler_settings(codegen))
        name = function.__qualname__.rpartition(">.")[2]
        return cache_folder() / f"{name}-{hashlib.sha256(repr(slot).encode()).hexdigest()[:24]}"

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


def _announce(module_name: str) -> None:
    family = package_setting(module_name, "KERNEL_FAMILY", module_name)
    if family not in _announced:
        _announced.add(family)
        print(f"soop: compiling {family} for this machine (once; `soop warmup` does it ahead)", file=sys.stderr)
