"""Every public name has a whole numpydoc docstring, and its examples give what they show."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString

from docs.reference import GUIDES, public, public_methods
from tests.faults.learners import EVERY, SEARCHES, counts, make, set_if_taken

PUBLIC = {f"{module}.{name}": definition for module in GUIDES for name, definition in public(module).items()}
METHODS = {
    method.__qualname__: method
    for definition in PUBLIC.values()
    if inspect.isclass(definition)
    for _, method in public_methods(definition)
}


def described(definition, *sections):
    """The names that have an entry with a description in those sections."""
    parsed = NumpyDocString(inspect.getdoc(definition) or "")
    entries = [entry for section in sections for entry in parsed[section] if entry.desc]
    return {name.strip("*\\ ") for entry in entries for name in entry.name.split(",")}


def is_error(definition):
    return inspect.isclass(definition) and issubclass(definition, BaseException)


@pytest.mark.parametrize("name", [name for name, definition in (PUBLIC | METHODS).items() if not is_error(definition)])
def test_every_parameter_is_described(name):
    definition = (PUBLIC | METHODS)[name]
    assert inspect.getdoc(definition)
    assert not re.search(r"^\s*\$\w+$", inspect.getdoc(definition), re.MULTILINE), "a shared entry was not filled in"
    parameters = set(inspect.signature(definition).parameters) - {"self"}
    assert not parameters - described(definition, "Parameters", "Attributes")
    assert not described(definition, "Parameters") - parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in inspect.signature(definition).parameters.values()
    )


@pytest.mark.parametrize("name", sorted(EVERY | SEARCHES))
def test_every_fitted_attribute_is_described(name):
    model = make(name)
    set_if_taken(model, oob_score=True, bootstrap=True, probability=True, n_estimators=25).fit(*counts(100))
    fitted = {name for name in dir(model) if re.fullmatch("[a-z].*_", name) and hasattr(model, name)}
    assert not fitted - described(type(model), "Attributes")


@pytest.mark.parametrize("name", [name for name, definition in PUBLIC.items() if not is_error(definition)])
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    definition = PUBLIC[name]
    parts = [definition, *dict(public_methods(definition)).values()] if inspect.isclass(definition) else [definition]
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for part in parts:
        runner.run(doctest.DocTestParser().get_doctest(part.__doc__ or "", {"__name__": "__main__"}, name, None, None))
    plt.close("all")
    assert runner.tries, "it has no example"
    assert not runner.failures
