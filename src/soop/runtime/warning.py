"""Warnings that point at the caller's line, however deep in soop they arise."""

import sys
import warnings


def warn_caller(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("soop."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
