"""Writing and reading a model file."""

import errno
import json
import os
import re
from typing import Any

from sklearn.base import BaseEstimator

from soop import __version__
from soop.storage.atomic import atomic_write
from soop.storage.blocks import pack_arrays, unpack_arrays
from soop.storage.decoding import decode, explained
from soop.storage.encoding import Encoder
from soop.storage.errors import ModelFileError, UnstorableError, require
from soop.storage.frame import Contents, read_frame, write_frame
from soop.storage.migrations import current_version, migrate


def save(model: Any, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write a soop estimator to one file, which `soop.load` opens in this and every later version.

    The file appears whole or not at all. It holds no code, so it is safe to load, unlike a pickle.

    Parameters
    ----------
    model : estimator
        Any soop estimator, fitted or not.
    path : str or path-like
        Where to write. The usual suffix is ``.soop``.
    overwrite : bool, default=False
        Whether to replace a file that exists.

    Raises
    ------
    FileExistsError
        If the file exists and `overwrite` is False.
    TypeError
        If the model holds a callable, a class of your own or another library's estimator. The message names that part.

    Examples
    --------
    >>> import soop
    >>> from soop.linear_model import Ridge
    >>> soop.save(Ridge().fit([[0.0], [1.0]], [0.0, 3.0]), "ridge.soop")
    """
    if not overwrite and os.path.isfile(path):
        raise FileExistsError(errno.EEXIST, "File exists; overwrite=True would replace it", os.fspath(path))
    encoder = _encoded(model)
    entries, blocks = pack_arrays(encoder.arrays)
    document = {"soop": __version__, "records": encoder.records, "arrays": entries}
    with atomic_write(path) as file:
        write_frame(file, current_version(), document, blocks)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model file. `soop.load` calls this, and also opens a run's folder."""
    try:
        with open(os.fspath(path), "rb") as file:
            return _decoded(read_frame(file))
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)} {error}") from error.__cause__


def _encoded(model: Any) -> Encoder:
    name, encoder = type(model).__name__, Encoder()
    if not isinstance(model, BaseEstimator):
        raise UnstorableError(f"soop.save takes an estimator and then a path, but the first is a {name}.")
    try:
        encoder.encode(model, name)
    except RecursionError:
        raise UnstorableError(f"Cannot save this {name}: it contains itself.") from None
    try:
        decode(encoder.records, encoder.arrays)  # better refused now than on the day that it is needed
    except ValueError as error:
        raise UnstorableError(f"Cannot save this {name}, because it would not load again: {error}") from error
    return encoder


def _decoded(contents: Contents) -> Any:
    if contents.version > current_version():
        raise ModelFileError(
            f"was saved by a newer soop, in format version {contents.version}; soop {__version__} reads up to "
            f"version {current_version()}. Upgrade soop to load it."
        )
    writer = __version__
    try:
        require(contents.version > 0, "there is no format version 0")
        document = json.loads(contents.text.decode())
        writer, records = str(document["soop"]), document["records"]
        arrays = unpack_arrays(document["arrays"], contents.blocks)
        migrate(contents.version, records, arrays)
        return decode(records, arrays)
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        # A release may add a class without a new version of the format.
        is_newer = _release(writer) > _release(__version__)
        fault = f"needs a newer soop: it was saved by soop {writer:.20}" if is_newer else "is damaged"
        raise ModelFileError(f"{fault}: {explained(error)}") from error


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version[:20])]
