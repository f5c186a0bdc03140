"""Parts of the report that may fail. The report comes after the search, and must never cost its model."""

import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

Part = TypeVar("Part")


class OptionalParts:
    """Makes parts of the report. One that fails is left out with a note, and after Ctrl-C so are all the others."""

    def __init__(self, *, interrupted: bool = False) -> None:
        self.interrupted = interrupted
        self.failures: list[str] = []

    def make(self, title: str, work: Callable[..., Part], *arguments: Any) -> Part | None:
        if self.interrupted:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # for example of glyphs that only the browser has
                return work(*arguments)
        except KeyboardInterrupt:
            self.interrupted = True
        except Exception as error:
            if os.environ.get("SOOP_DEBUG"):
                raise
            self.failures.append(f"{title} could not be made ({str(error)[:200] or type(error).__name__})")
        return None
