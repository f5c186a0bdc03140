"""Writes api.md from the public names, their signatures and their docstrings: python -m docs.reference"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

GUIDES = {
    "soop": "[the search](search.md), [tables](tables.md), [model files](model-format.md), [other tools](ecosystem.md)",
    "soop.tree": "[trees and forests](trees.md)",
    "soop.ensemble": "[forests](trees.md), [boosting](boosting.md), [AdaBoost, bagging and voting](ensembles.md)",
    "soop.svm": "[SVMs](svm.md), [linear models](linear.md)",
    "soop.linear_model": "[linear models](linear.md)",
    "soop.naive_bayes": "[naive Bayes](naive-bayes.md)",
    "soop.inspection": "[explaining and drawing](explain.md)",
    "soop.plot": "[explaining and drawing](explain.md)",
    "soop.distributed": "[Dask](distributed.md)",
}
FOR_THE_COMMAND = {"decide", "predict_codes", "predict_typed", "score_predictions"}
LISTS = ("Parameters", "Attributes", "Raises")
PREFACE = """# API reference

Every public name. A parameter or fitted attribute that scikit-learn also has means the same here, except as
[compatibility](compatibility.md) lists. Estimators also have scikit-learn's `get_params`, `set_params` and `score`.
`make docs` writes this page from the docstrings.
"""


def call(name: str, function: Any) -> str:
    """The signature without its annotations."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    return f"{name}{inspect.Signature([one.replace(annotation=one.empty) for one in parameters])}"


def methods(kind: type) -> Iterator[str]:
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "fn", member)  # of a method that only some parameters make available
        is_ours = inspect.isfunction(function) and function.__module__.startswith("soop.")
        if is_ours and not name.startswith(("_", "set_", "get_meta")) and name not in FOR_THE_COMMAND:
            yield f"`{call(name, function)}`"


def markdown(paragraph: str) -> str:
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    if not (section := re.match(r"(\w+)\n-+\n", paragraph)):
        return paragraph
    if section[1] not in LISTS:
        return f"{section[1]}:\n\n{markdown(paragraph[section.end() :])}"
    items = re.sub(r"^(\w.*?)(?: : (.*))?$", _item, paragraph[section.end() :], flags=re.MULTILINE)
    return f"{section[1]}:\n\n{items}".replace("\n    ", "\n  ")


def _item(found: re.Match[str]) -> str:
    return f"- `{found[1]}`" + (f" ({found[2]})" if found[2] else "")


def entry(name: str, thing: Any) -> str:
    parts = [f"### {name}", *map(markdown, inspect.cleandoc(thing.__doc__).split("\n\n"))]
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        parts.insert(1, f"```text\n{textwrap.fill(call(name, thing), 116, subsequent_indent='    ')}\n```")
    if inspect.isclass(thing) and (found := list(methods(thing))):
        parts.append(textwrap.fill(f"Methods: {', '.join(found)}.", 120, break_on_hyphens=False))
    return "\n\n".join(parts)


def public(package: str) -> dict[str, Any]:
    module = import_module(package)
    things = {name: getattr(module, name) for name in module.__all__ if not name.startswith("Base")}
    return {name: thing for name, thing in things.items() if callable(thing)}


def page() -> str:
    parts = [PREFACE.strip()]
    for package, guides in GUIDES.items():
        parts += [f"## {package}", f"See {guides}.", *(entry(name, thing) for name, thing in public(package).items())]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
