"""The list of scikit-learn's tests that soop does not pass, each with its reason."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import sklearn

from tests.sklearn_suite.modules import MODULES

VERSION = ".".join(sklearn.__version__.split(".")[:2])
LISTED_VERSIONS = ("1.9", "1.10")
KINDS = ("private internals", "random stream", "download", "deliberate difference")


@dataclass(frozen=True)
class Excuse:
    module: str
    pattern: str
    kind: str
    reason: str

    def covers(self, module, test):
        expression = ".*".join(map(re.escape, self.pattern.split("*")))
        return module == self.module and any(re.fullmatch(expression, name) for name in (test, test.split("[")[0]))


def load_excuses():
    """Those that hold for the installed version."""
    excuses = []
    for module, entries in tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text("utf-8")).items():
        for entry in entries:
            assert module in MODULES, module
            assert entry["kind"] in KINDS, entry
            if entry.get("only", VERSION) == VERSION:
                excuses += [Excuse(module, test, entry["kind"], entry["reason"]) for test in entry["tests"]]
    return excuses
