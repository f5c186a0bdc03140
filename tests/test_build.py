"""The wheel's build hook, with a small script in place of `soop warmup`. CI builds and runs the real wheel."""

import shutil
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from soop.runtime.jit.levels import COMPILABLE_LEVELS, best_level
from soop.runtime.jit.numba_compat import HOST

ROOT = Path(__file__).parents[1]
WARMUP = """
import os, pathlib
folder = pathlib.Path(os.environ["SOOP_CACHE_DIR"], os.environ["SOOP_BUILD_LEVEL"])
folder.mkdir(parents=True)
(folder / "kernel").touch()
"""

pytestmark = pytest.mark.skipif(not best_level(HOST[1]), reason="there is no level for this processor")


@pytest.fixture
def build(tmp_path, monkeypatch):
    files = ["pyproject.toml", "README.md", "LICENSE", "build_tools/precompile.py"]
    for name in [*files, "src/soop/__init__.py", "src/soop/lazy_imports.py", "src/soop/runtime/jit/levels.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)

    def build(choice, warmup=WARMUP, version="standard"):
        """Return whether the wheel is for any platform, and the levels in it."""
        (tmp_path / "src/soop/__main__.py").write_text(warmup)
        monkeypatch.setenv("SOOP_PRECOMPILE", choice)
        (path,) = WheelBuilder(str(tmp_path)).build(directory=str(tmp_path / "dist"), versions=[version])
        with zipfile.ZipFile(path) as wheel:
            levels = {name.split("/")[2] for name in wheel.namelist() if name.startswith("soop/precompiled/")}
        return path.endswith("-py3-none-any.whl"), levels

    return build


def test_levels_and_tags(build):
    assert build("") == (False, {best_level(HOST[1]).name})
    assert build("all") == (False, {level.name for level in COMPILABLE_LEVELS})
    assert build("none") == (True, set())
    assert build("all", version="editable") == (True, set())
    with pytest.raises(ValueError, match="SOOP_PRECOMPILE must be"):
        build("pentium")


def test_a_failure_stops_a_release_but_not_an_install(build):
    crash = WARMUP + "os._exit(1)"
    assert build("", crash) == (True, set())
    with pytest.raises(Exception, match="exit status 1"):
        build("all", crash)
