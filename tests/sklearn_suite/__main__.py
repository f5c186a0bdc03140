"""python -m tests.sklearn_suite [MODULE ...] [pytest's options]"""

import os
import sys
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import pytest

from tests.sklearn_suite.excuses import LISTED_VERSIONS, VERSION
from tests.sklearn_suite.modules import MODULES

if VERSION not in LISTED_VERSIONS:
    print(f"Skipped the tests of scikit-learn {VERSION}: soop follows those of {' and '.join(LISTED_VERSIONS)}.")
    sys.exit()

chosen = list(takewhile(MODULES.__contains__, sys.argv[1:]))
packages = Path(find_spec("sklearn").origin).parents[1]
files = [f"{packages.joinpath(*MODULES[short].split('.'))}.py" for short in chosen or MODULES]
settings = ["-c", os.devnull, f"--rootdir={packages}", f"--confcutdir={packages}", "-p", "no:cacheprovider"]
output = ["-q", "--tb=short", "--disable-warnings"]
sys.exit(pytest.main(["-p", "tests.sklearn_suite.plugin", *settings, *output, *files, *sys.argv[1 + len(chosen) :]]))
