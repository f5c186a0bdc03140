"""The build backend: hatchling, with soop's own dependencies installed when a wheel's kernels are to be compiled.

Hatchling's setting for that would install them for editable installs too, which compile nothing.
"""

import os
from typing import Any

from hatchling import build
from hatchling.build import *  # noqa: F403
from hatchling.builders.wheel import WheelBuilder


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    needed = build.get_requires_for_build_wheel(config_settings)
    if os.environ.get("SOOP_PRECOMPILE") == "none":
        return needed
    return [*needed, *WheelBuilder(os.getcwd()).metadata.core.dependencies]
