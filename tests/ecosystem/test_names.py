import ast
import doctest
import inspect
import pickle
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import soop
from soop.lazy_imports import MIRRORED, handed_through_names, own_names

SOURCE = Path(soop.__path__[0])
PACKAGES = [".".join(stub.parent.relative_to(SOURCE.parent).parts) for stub in sorted(SOURCE.rglob("__init__.pyi"))]


@pytest.mark.parametrize("package", MIRRORED)
def test_every_public_name_of_sklearn_is_ours_or_its_own_object(package):
    theirs, imported = import_module(f"sklearn.{package}"), {}
    exec(f"from soop.{package} import *", imported)
    for name in theirs.__all__:
        if name in own_names(f"soop.{package}"):
            assert imported[name].__module__.startswith("soop.")
        else:
            assert imported[name] is getattr(theirs, name)


@pytest.mark.parametrize("package", MIRRORED)
def test_the_manual_says_which_names_are_ours(package):
    page = (Path(__file__).parents[2] / "docs" / "drop-in.md").read_text("utf-8")
    ours, theirs = re.search(rf"^\| `{package}` \|(.*)\|(.*)\|$", page, re.MULTILINE).groups()
    public = set(import_module(f"sklearn.{package}").__all__)
    assert set(re.findall(r"`(\w+)`", ours)) == public & own_names(f"soop.{package}").keys()
    assert set(re.findall(r"`(\w+)`", theirs)) >= handed_through_names(f"soop.{package}").keys()


@pytest.mark.parametrize(
    "line",
    [
        "from soop.model_selection import GridSearchCV",
        "import soop.model_selection",
        "from soop import model_selection",
        "import soop; soop.model_selection",
    ],
)
def test_a_module_left_to_sklearn_says_where_it_is(line):
    with pytest.raises((ImportError, AttributeError), match="from sklearn import model_selection"):
        exec(line)


def test_a_name_that_nobody_has_gets_the_usual_error():
    with pytest.raises(ImportError, match=r"cannot import name 'Nothing' from 'soop\.svm'"):
        exec("from soop.svm import Nothing")
    with pytest.raises(AttributeError, match="has no attribute 'nothing'"):
        _ = soop.nothing


@pytest.mark.parametrize("package", PACKAGES)
def test_tools_that_walk_a_package_find_its_names(package):
    module = import_module(package)
    members = dict(inspect.getmembers(module))
    assert sorted(members) == module.__all__
    for member in filter(callable, members.values()):
        assert pickle.loads(pickle.dumps(member)) is member
    assert doctest.DocTestFinder().find(module)


def test_names_are_loaded_only_when_used():
    program = (
        "import sys, soop; from soop import cli; import soop.tree, soop.plot; hasattr(soop, '__wrapped__');"
        "print([name for name in ('sklearn', 'numba', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def test_one_module_imports_what_is_private_to_sklearn():
    importers = {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if any(name.startswith("sklearn.") and "._" in name for name in imported_names(path))
    }
    assert importers == {"export/internals.py"}
