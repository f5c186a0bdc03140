"""The kernel cache, seen from new processes that import a small package of kernels."""

import os
import subprocess
import sys

import pytest

from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.levels import ALL_LEVELS, best_level
from soop.runtime.jit.numba_compat import HOST

MAIN = """
from soop.runtime.jit.decorators import jit_entry
from soop.toy.callee import shift

@jit_entry
def shifted(x):
    return shift(x)

@jit_entry
def applied(rule, x):
    return rule.apply(x)
"""
CALLEE = """
from soop.runtime.jit.decorators import helper
from soop.toy.constants import STEP

@helper
def shift(x):
    return x + STEP
"""
RULE = """
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct

class Rule(Struct):
    factor: int

    @inline
    def apply(self, x):
        return x * self.factor
"""
SHOW = """
from soop.toy.main import *; from soop.toy.rule import Rule
print(shifted(1), shifted(0.5), applied(Rule(factor=3), 2))
""".strip()


class Toy:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        (folder / "toy").mkdir()
        sources = {
            "__init__": "KERNEL_FAMILY = 'toys'",
            "main": MAIN,
            "callee": CALLEE,
            "constants": "STEP = 1",
            "rule": RULE,
        }
        for name, source in sources.items():
            self.write(name, source)

    def write(self, name, source):
        (self.folder / "toy" / f"{name}.py").write_text(source)

    def start(self, code=SHOW, **variables):
        code = "import soop; soop.__path__.append('.')\n" + code  # only soop's own modules are cached
        environment = os.environ | {"SOOP_CACHE_DIR": str(self.cache), "NUMBA_BOUNDSCHECK": "0", **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-B", "-c", code], cwd=self.folder, env=environment, **pipes)

    def run(self, *args, **variables):
        """What it printed, and whether it compiled."""
        output, errors = self.start(*args, **variables).communicate()
        assert "Traceback" not in errors
        assert errors.count("soop: compiling") <= 1
        return output.strip(), "compiling" in errors


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_code_is_reused_until_anything_that_it_depends_on_changes(toy):
    assert toy.run() == ("2 1.5 6", True)
    assert toy.run("import soop.toy.rule, soop.runtime.simd; " + SHOW) == ("2 1.5 6", False)
    toy.write("constants", "STEP = 2")
    toy.write("rule", RULE.replace("x *", "x +"))
    assert toy.run() == ("3 2.5 5", True)
    assert len(list(toy.cache.iterdir())) == 3
    assert toy.run(NUMBA_BOUNDSCHECK="1") == ("3 2.5 5", True)


def test_an_upgrade_under_a_running_process_does_not_poison_the_cache(toy):
    upgrade = "import soop.toy.main; open('toy/constants.py', 'w').write('STEP = 5'); "
    assert toy.run(upgrade + SHOW) == ("2 1.5 6", True)
    assert toy.run() == ("6 5.5 6", True)


def test_damaged_files_are_misses(toy):
    toy.run()
    emptied, halved, flipped = toy.cache.iterdir()
    emptied.write_bytes(b"")
    halved.write_bytes(halved.read_bytes()[:2000])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    assert toy.run() == ("2 1.5 6", True)
    assert toy.run() == ("2 1.5 6", False)


def test_processes_that_compile_at_once(toy):
    calls = ["shifted(1), shifted(0.5)", "shifted(0.5), shifted(1)"] * 2
    processes = [toy.start(f"from soop.toy.main import *; print(sorted(({call})))") for call in calls]
    assert {process.communicate()[0] for process in processes} == {"[1.5, 2]\n"}
    assert toy.run("from soop.toy.main import *; print(shifted(1), shifted(0.5))") == ("2 1.5", False)


def test_nowhere_to_write(toy):
    toy.cache = toy.folder / "toy" / "main.py" / "cache"
    assert toy.run() == ("2 1.5 6", True)


LEVEL = best_level(HOST[1])
needs_level = pytest.mark.skipif(
    not LEVEL or "NUMBA_CPU_NAME" in os.environ, reason="no wheel has code for this processor"
)
FROM_WHEEL = "import pathlib, soop.runtime.jit.cache as cache; cache.PRECOMPILED = pathlib.Path('wheel')\n"


def precompile(toy, **variables):
    assert toy.run(SOOP_BUILD_LEVEL=LEVEL.name, SOOP_CACHE_DIR="wheel", **variables) == ("2 1.5 6", True)
    return {path.read_bytes() for path in (toy.folder / "wheel" / LEVEL.name).iterdir()}


@needs_level
def test_precompiled_code_is_what_the_machine_would_compile_and_is_never_stale(toy):
    shipped = precompile(toy)
    elsewhere = "import numba, numpy, sys; numba.__version__ = numpy.__version__ = sys.version = '9.9.9'\n"
    imports = "; print('numba.np.linalg' in sys.modules)"  # Loading must not import the compiler.
    assert toy.run(FROM_WHEEL + elsewhere + SHOW + imports) == ("2 1.5 6\nFalse", False)
    assert not toy.cache.exists()
    assert toy.run() == ("2 1.5 6", True)
    assert {path.read_bytes() for path in toy.cache.iterdir()} == shipped
    assert toy.run(FROM_WHEEL + SHOW, NUMBA_BOUNDSCHECK="1") == ("2 1.5 6", True)
    toy.write("constants", "STEP = 2")
    assert toy.run(FROM_WHEEL + SHOW) == ("3 2.5 6", True)


@needs_level
@pytest.mark.skipif("+bmi2" not in HOST[1], reason="needs x86")
def test_a_processor_without_one_extension_can_build_a_level_but_does_not_load_it(toy):
    lesser = {"NUMBA_CPU_FEATURES": HOST[1].replace("+bmi2", "-bmi2")}
    precompile(toy, **lesser)
    assert toy.run(FROM_WHEEL + SHOW, **lesser) == ("2 1.5 6", True)
    assert toy.run(FROM_WHEEL + SHOW) == ("2 1.5 6", False)


@needs_level
def test_code_that_calls_numba_is_loaded_only_under_the_same_version(toy):
    toy.write("callee", CALLEE.replace("x + STEP", "x + int(math.gamma(x - x + STEP))") + "import math")
    precompile(toy)
    assert toy.run(FROM_WHEEL + SHOW) == ("2 1.5 6", False)
    assert toy.run("import numba; numba.__version__ = '0.99.0'\n" + FROM_WHEEL + SHOW) == ("2 1.5 6", True)


def test_a_level_needs_every_one_of_its_features():
    for level in ALL_LEVELS:
        features = ",".join(f"+{feature}" for feature in level.features.split())
        assert level.runs_on(features + ",-other")
        assert not any(level.runs_on(features.replace(f"+{name}", f"-{name}")) for name in level.features.split())


def test_a_closure_is_refused():
    step = 1
    with pytest.raises(TypeError, match="closure"):
        jit_entry(lambda x: x + step)


def test_users_code_is_never_cached_and_follows_every_change(toy):
    (toy.folder / "settings.py").write_text("OFFSET = 0")
    rule = "import settings\nSCALE = 1\n" + RULE.replace("x * self.factor", "x * self.factor * SCALE + settings.OFFSET")
    (toy.folder / "mine.py").write_text(rule)
    start = "import importlib, mine, settings; from soop.toy.main import applied; rule = mine.Rule(factor=3)\n"
    changes = [
        "pass",
        "mine.SCALE = 10",
        "settings.OFFSET = 1",
        f"open('mine.py', 'w').write({rule.replace('x *', 'x +')!r}); rule = importlib.reload(mine).Rule(factor=3)",
    ]
    script = start + "".join(f"{change}; print(applied(rule, 2))\n" for change in changes)
    assert toy.run(script)[0].split() == ["6", "60", "61", "6"]
    (toy.folder / "settings.py").write_text("OFFSET = 100")
    assert toy.run(start + "print(applied(rule, 2))")[0] == "105"
    assert not toy.cache.exists()
