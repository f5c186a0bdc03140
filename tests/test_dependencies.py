"""The floors that the package declares are the versions that CI tests."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def series(lines, operator):
    requirements = map(Requirement, lines)
    return {
        requirement.name: clause.version.split(".")[:2]
        for requirement in requirements
        for clause in requirement.specifier
        if clause.operator == operator
    }


def test_the_oldest_set_pins_every_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["dask"], *extras["onnx"]]
    pins = [line for line in (ROOT / ".ci" / "oldest.txt").read_text("utf-8").splitlines() if "==" in line]
    assert series(pins, "==") == series(declared, ">=")
    assert len(pins) == len(declared)
