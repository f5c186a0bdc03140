"""Writing a file so that a full disk or a kill leaves what was there intact."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has ended without an error.

    A symbolic link is followed, and a replaced file keeps its permissions.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(os.path.realpath(path))
    draft = final.with_name(f".soop-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # not the draft's name
        raise
