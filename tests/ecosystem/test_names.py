import ast
import doctest
import inspect
import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import soop

SOURCE = Path(soop.__path__[0])
PACKAGES = [".".join(stub.parent.relative_to(SOURCE.parent).parts) for stub in sorted(SOURCE.rglob("__init__.pyi"))]
LEFT_TO_SKLEARN = [
    ("ensemble", "StackingClassifier"),
    ("svm", "OneClassSVM"),
    ("linear_model", "Lasso"),
    ("inspection", "partial_dependence"),
]


@pytest.mark.parametrize(("package", "name"), LEFT_TO_SKLEARN)
def test_a_name_left_to_sklearn_says_where_it_is(package, name):
    advice, module = f"from sklearn.{package} import {name}", getattr(soop, package)
    with pytest.raises(ImportError, match=advice):
        exec(f"from soop.{package} import {name}")
    with pytest.raises(AttributeError, match=advice):
        getattr(module, name)
    assert not hasattr(module, name)
    exec(advice)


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
    assert importers == {"conversion/internals.py"}
