"""Fingerprints of the source files that a kernel's machine code depends on."""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

_IMPORTED_NAME = re.compile(rb"^(?:from|import) +([\w.]+)", re.MULTILINE)


@cache
def source_stamp(module_name: str) -> str:
    """Hash a module with all that it imports, directly or not, from soop.

    Numba looks only at a kernel's own file, so it misses a changed callee or constant. Call this while
    the module is being imported: by the first compilation an upgrade may have replaced the files.
    """
    digests: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in digests and name in sys.modules and name.partition(".")[0] == "soop":
            digests[name], imported = _read(name)
            pending += imported
    return hashlib.sha256(b"".join(digests[name] for name in sorted(digests))).hexdigest()


@cache
def _read(module_name: str) -> tuple[bytes, list[str]]:
    module = sys.modules[module_name]
    source = Path(str(module.__file__)).read_bytes()
    imported = [name.decode() for name in _IMPORTED_NAME.findall(source)]
    if not hasattr(module, "__path__"):  # a package's attributes are whichever of its modules happen to be loaded
        # `from package import module` names only the package in its first word.
        imported += [value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)]
    imported.append(module.__package__ or module_name)  # its settings steer the compiler
    return hashlib.sha256(source).digest(), imported
