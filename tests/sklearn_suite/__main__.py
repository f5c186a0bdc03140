"""python -m tests.sklearn_suite [MODULE ...] [pytest's options]"""

import os
import sys
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import pytest

from tests.sklearn_suite.modules import MODULES

chosen = list(takewhile(MODULES.__contains__, sys.argv[1:]))
packages = Path(find_spec("sklearn").origin).parents[1]
files = [f"{packages.joinpath(*MODULES[short].split('.'))}.py" for short in chosen or MODULES]
settings = ["-c", os.devnull, f"--rootdir={packages}", f"--confcutdir={packages}", "-p", "no:cacheprovider"]
output = ["-q", "--tb=short", "--disable-warnings"]
sys.exit(pytest.main(["-p", "tests.sklearn_suite.plugin", *settings, *output, *files, *sys.argv[1 + len(chosen) :]]))
