"""The build hook that puts compiled kernels into the wheel, by running `soop warmup` once for each processor level.

``SOOP_PRECOMPILE`` chooses the levels.

- Unset: the level of this machine, as suits an install from source. If that fails, the wheel is built without kernels.
- ``all``, or names with commas between them: those levels, as for a release. A failure stops the build.
- ``none``: no kernels.
"""

import os
import platform
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrecompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        choice = os.environ.get("SOOP_PRECOMPILE", "")
        self._scratch = tempfile.TemporaryDirectory(prefix="soop-", ignore_cleanup_errors=True)
        if version == "editable" or choice == "none":
            return
        source = Path(self.root, "src")
        try:
            folders = [
                compile_level(level, source, Path(self._scratch.name)) for level in chosen_levels(choice, source)
            ]
        except Exception as error:
            if choice:
                raise
            self.app.display_warning(f"Kernels will compile at their first use, since precompiling failed: {error}")
            return
        if folders:
            build_data["force_include"].update({str(folder): f"soop/precompiled/{folder.name}" for folder in folders})
            build_data.update(pure_python=False, tag=f"py3-none-{platform_tag()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def chosen_levels(choice: str, source: Path) -> list[str]:
    levels = runpy.run_path(str(source / "soop/runtime/jit/levels.py"))
    known = [level.name for level in levels["COMPILABLE_LEVELS"]]
    if not choice:
        features = levels["binding"].get_host_cpu_features().flatten() if levels["ARCHITECTURE"] == "x86_64" else ""
        return [level.name] if (level := levels["best_level"](features)) else []
    names = known if choice == "all" else choice.split(",")
    if not set(names) <= set(known):
        raise ValueError(f"SOOP_PRECOMPILE must be all, none or some of {', '.join(known)}, not {choice}")
    return names


def compile_level(level: str, source: Path, scratch: Path) -> Path:
    """Return a folder with the level's kernels. Each level has its own cache, since a hit there would write nothing."""
    cache = scratch / level
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    search_path = filter(None, [str(source), os.environ.get("PYTHONPATH")])  # pip isolates a build through this path.
    environment.update(SOOP_BUILD_LEVEL=level, SOOP_CACHE_DIR=str(cache), PYTHONPATH=os.pathsep.join(search_path))
    subprocess.run([sys.executable, "-m", "soop", "warmup"], env=environment, cwd=scratch, check=True)
    return (cache / level).resolve(strict=True)


def platform_tag() -> str:
    """The kernels suit any Python. They are linked when they load, so they need no particular system library either."""
    if sys.platform == "darwin":
        return f"macosx_11_0_{platform.machine()}"
    tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return tag.replace("linux", "manylinux_2_17") if platform.libc_ver()[0] == "glibc" else tag
