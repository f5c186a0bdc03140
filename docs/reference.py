"""The public API: which names it has, and the reStructuredText pages that document them."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

# Each public module, with the pages of the manual that explain it.
GUIDES = {
    "soop": ("command", "search", "steering", "intervals", "tables", "model-format", "ecosystem"),
    "soop.runs": ("command", "report"),
    "soop.tree": ("trees",),
    "soop.ensemble": ("trees", "boosting", "ensembles"),
    "soop.losses": ("boosting",),
    "soop.svm": ("svm", "linear"),
    "soop.linear_model": ("linear",),
    "soop.naive_bayes": ("naive-bayes",),
    "soop.inspection": ("explain",),
    "soop.plot": ("explain",),
    "soop.distributed": ("distributed",),
    "soop.accel": ("drop-in",),
}


def is_ours(definition: Any) -> bool:
    return getattr(definition, "__module__", "").startswith("soop.")


def public(module_name: str) -> dict[str, Any]:
    """Return the classes and functions that a public module defines, by name."""
    module = import_module(module_name)
    definitions = {name: getattr(module, name) for name in module.__all__}
    return {
        name: definition for name, definition in definitions.items() if callable(definition) and is_ours(definition)
    }


def public_methods(kind: type) -> Iterator[tuple[str, Any]]:
    """Yield the methods that soop defines, without those that come from scikit-learn's base classes."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "fn", None) or getattr(member, "py_func", member)  # `available_if`, or compiled
        if inspect.isfunction(function) and is_ours(function) and not name.startswith("_"):
            yield name, function


def _title(text: str) -> str:
    return f"{text}\n{'=' * len(text)}\n\n"


def _module_page(module_name: str) -> str:
    names = [f"{module_name}.{name}" for name in public(module_name)]
    guides = ", ".join(f":doc:`/{page}`" for page in GUIDES[module_name])
    summary = "".join(f"   ~{name}\n" for name in names)
    pages = "".join(f"   {name}\n" for name in names)
    return (
        f"{_title(module_name)}See {guides}.\n\n"
        f".. autosummary::\n   :signatures: none\n\n{summary}\n.. toctree::\n   :hidden:\n\n{pages}"
    )


def _definition_page(module_name: str, name: str, definition: Any) -> str:
    head = f"{_title(name)}.. currentmodule:: {module_name}\n\n"
    if not inspect.isclass(definition):
        return f"{head}.. autofunction:: {name}\n"
    methods = "".join(f"   .. automethod:: {method}\n" for method, _ in public_methods(definition))
    return f"{head}.. autoclass:: {name}\n\n{methods}"


def write_pages(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for module_name in GUIDES:
        (folder / f"{module_name}.rst").write_text(_module_page(module_name), "utf-8")
        for name, definition in public(module_name).items():
            (folder / f"{module_name}.{name}.rst").write_text(_definition_page(module_name, name, definition), "utf-8")
