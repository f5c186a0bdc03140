"""Writing files so that a full disk, an error or a signal leaves what was there intact.

New content goes to a hidden draft beside its destination and is renamed into place once it is complete. A draft's name
records the machine and the process that own it, so that a later writer can remove it if that process was killed.
"""

import errno
import os
import platform
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_DRAFT_PREFIX = f".soop-{zlib.crc32(os.fsencode(platform.node())):08x}-"
_DRAFT_NAME = re.compile(re.escape(_DRAFT_PREFIX) + r"(\d{1,9})-[0-9a-f]{16}")


def _draft_name() -> str:
    return f"{_DRAFT_PREFIX}{os.getpid()}-{secrets.token_hex(8)}"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` once the block has ended without an error.

    A symbolic link is followed, and a replaced file keeps its permissions.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(os.path.realpath(path))
    draft = final.with_name(_draft_name())
    try:
        with open(draft, "xb") as file:
            if os.name == "posix":  # Windows has only a read-only flag, with which the draft could not be removed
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
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None  # the user never saw the draft
        raise


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, and remove it afterwards. `folder` is created if it is missing."""
    is_new, draft = not folder.exists(), folder / _draft_name()
    remove_abandoned_drafts(folder)
    try:
        # `tempfile` would restrict the folder to its owner. On Windows, files keep that ACL after they move out.
        draft.mkdir(parents=True)
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # this fails unless it is empty
                folder.rmdir()


def try_writing(existing: Path, new: Path) -> None:
    """Raise the `OSError` that writing files to a draft of the folder ``existing / new`` would, and leave no trace.

    Only an attempt can tell. On Windows, `os.access` ignores a folder's ACL, and a name may be reserved or too long.
    """
    with draft_folder(existing) as draft:
        (draft / new).mkdir(parents=True, exist_ok=True)
        # As long a path as that of a file's draft in a folder's draft, with room for a run's number.
        (draft / new / f"{_draft_name()}-00000").touch()


def replace_files(draft: Path, folder: Path, names: Sequence[str | Path]) -> None:
    """Move the named files from `draft` to `folder`: all of them, or none if one cannot be moved.

    A name that `draft` lacks is removed from `folder`. The first file is removed first and added last, so that even
    after a power cut its presence shows that the others belong to it.
    """
    # This is not named as a draft, because after a kill it may hold the only copy of the earlier files.
    backup = folder / f".soop-replaced-{secrets.token_hex(8)}"
    with ExitStack() as undo:
        backup.mkdir()
        undo.callback(backup.rmdir)
        moves = [(folder / name, backup / str(index)) for index, name in enumerate(names)]
        for source, destination in moves + [(draft / name, folder / name) for name in reversed(names)]:
            if source.is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(source))
            if os.path.lexists(source):
                destination.parent.mkdir(parents=True, exist_ok=True)
                undo.callback(_move_back, source, destination)  # before the move, which Ctrl-C may follow at once
                source.rename(destination)
        undo.pop_all()
    shutil.rmtree(backup, ignore_errors=True)


def _move_back(source: Path, destination: Path) -> None:
    if not os.path.lexists(source):
        destination.rename(source)


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts that processes of this machine left in `folder` when they were killed."""
    import psutil

    for path in folder.glob(f"{_DRAFT_PREFIX}*"):
        if (owner := _DRAFT_NAME.fullmatch(path.name)) and not psutil.pid_exists(int(owner[1])):
            with suppress(OSError):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
