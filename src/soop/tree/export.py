"""A tree as indented rules, or as a graph in Graphviz's DOT language."""

import html
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from soop.estimator.arguments import check_arguments
from soop.estimator.parameters import FLAG, NONE, whole
from soop.tree.node_labels import LabelOptions, NodeLabels, TextLabels

_DEEPEST_INDENT = 100  # beyond it a line states its depth, or the text would grow with the square of the depth
_MOST_CATEGORIES, _LONGEST_LINE = 50, 80  # in a box of DOT
_PIECE = rf"(.{{1,{_LONGEST_LINE}}}(?= |$)|.{{{_LONGEST_LINE}}}) ?"


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """The rules of a tree, with scikit-learn's parameters. Columns and categories have the names from the fit.

    >>> from soop.tree import DecisionTreeClassifier
    >>> print(export_text(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])), end="")
    |--- feature_0 <= 0.50
    |   |--- class: no
    |--- feature_0 >  0.50
    |   |--- class: yes
    """
    check_arguments(
        "export_text",
        max_depth=(max_depth, whole(0) | NONE),
        spacing=(spacing, whole(1)),
        decimals=(decimals, whole(0)),
    )
    words, number = TextLabels(decision_tree, feature_names, class_names), f"{{:.{decimals}f}}".format
    limit, lines = math.inf if max_depth is None else max_depth + 1, []

    def write(depth: int, text: str) -> None:
        indent = ("|" + " " * spacing) * min(depth, _DEEPEST_INDENT)
        lines.append(f"{indent}{f'(depth {depth}) ' if depth > _DEEPEST_INDENT else ''}|{'-' * spacing} {text}\n")

    def outcome(node: int) -> str:
        label = "" if words.classes is None else f"class: {words.classes[words.winner(node)]}"
        if label and not show_weights:
            return label
        amounts = f"[{', '.join(map(number, words.value(node).ravel().tolist()))}]"
        return f"weights: {amounts} {label}" if label else f"value: {amounts}"

    for node, depth, parent, side in words.walk(limit):
        if depth:
            write(depth - 1, f"{words.column(parent)} {words.test(parent, side, number)}")
        if words.is_leaf(node):
            write(depth, outcome(node))
        elif depth == limit:
            write(depth, f"truncated branch of depth {_height(words, node)}")
    return "".join(lines)


def _height(words: NodeLabels, top: int) -> int:
    level, height, lefts, rights = [top], 0, words.lefts, words.rights
    while level:
        level, height = (
            [child for node in level if lefts[node] >= 0 for child in (lefts[node], rights[node])],
            height + 1,
        )
    return height


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Any = None,
) -> str | None:
    """A tree in DOT, with scikit-learn's parameters: returned, or written to `out_file`, a path or an open file."""
    flags = {"filled": filled, "leaves_parallel": leaves_parallel, "rotate": rotate, "rounded": rounded}
    check_arguments(
        "export_graphviz",
        max_depth=(max_depth, whole(0) | NONE),
        **{name: (flag, FLAG) for name, flag in flags.items()},
    )
    filled, leaves_parallel, rotate, rounded = map(bool, flags.values())
    details = LabelOptions(label, impurity, node_ids, proportion, precision).checked("export_graphviz")
    words, limit = NodeLabels(decision_tree, feature_names, class_names), math.inf if max_depth is None else max_depth
    colours, with_class = words.colours(fill_colors), class_names is not None and class_names is not False
    styles = ", ".join(["filled"] * filled + ["rounded"] * rounded)
    looks, font = f'style="{styles}", color="black", ' if styles else "", f"fontname={_quoted([fontname])}"
    lines = ["digraph Tree {", f"node [shape=box, {looks}{font}] ;"]
    lines += ["graph [ranksep=equally, splines=polyline] ;"] * leaves_parallel
    lines += [f"edge [{font}] ;"] + ["rankdir=LR ;"] * rotate
    ranks = defaultdict(list)
    for node, depth, parent, side in words.walk(limit + 1):
        texts = ["(...)"] if depth > limit else list(_label(words, node, details, with_class))
        fill = f', fillcolor="{"#C0C0C0" if depth > limit else words.fill(node, colours)}"' if filled else ""
        box = _marked_up(texts, words.names is None, class_names is True) if special_characters else _quoted(texts)
        lines.append(f"{node} [label={box}{fill}] ;")
        if depth:
            angle, answer = -45 if side != rotate else 45, "False" if side else "True"
            note = f' [labeldistance=2.5, labelangle={angle}, headlabel="{answer}"]' * (parent == 0 and bool(limit))
            lines.append(f"{parent} -> {node}{note} ;")
        ranks[math.inf if depth > limit or words.is_leaf(node) else depth].append(str(node))
    lines += [f"{{rank=same ; {'; '.join(ranks[rank])}}} ;" for rank in sorted(ranks) if leaves_parallel]
    text = "\n".join([*lines, "}"])
    if out_file is None:
        return text
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(text, "utf-8")
    else:
        out_file.write(text)
    return None


def _label(words: NodeLabels, node: int, details: LabelOptions, with_class: bool) -> Iterator[str]:
    if details.node_ids:
        yield f"{'node ' if details.label == 'all' or (details.label == 'root' and node == 0) else ''}#{node}"
    if not words.is_leaf(node):
        test = words.test(node, 0, lambda cut: round(cut, details.precision), _MOST_CATEGORIES)
        yield from _wrapped(f"{words.column(node)} {test}")
    for fact in words.facts(node, details, with_class=with_class):
        for output in fact.replace("], [", "]\n[").split("\n") if fact.endswith("]]") else [fact]:
            yield from _wrapped(output)


def _wrapped(line: str) -> list[str]:
    return [line] if len(line) <= _LONGEST_LINE else re.findall(_PIECE, line)


def _quoted(lines: list[str]) -> str:
    """Graphviz reads backslashes and HTML entities even here."""
    escaped = (re.sub(r"&(?=#?\w+;)", "&amp;", line).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _marked_up(lines: list[str], numbers_columns: bool, numbers_classes: bool) -> str:
    """Only names that we made up get subscripts. The user's stay as they are."""
    text = "\n".join(html.escape(line).replace("\\", "\\\\") for line in lines)
    text = re.sub(r"(?m) &lt;= (?=[-+\d.einf]+(?: [a-z ]+)?\n)", " &le; ", text)
    for is_made_up, pattern in ((numbers_columns, r"(?m)^(x)\[(\d+)\]"), (numbers_classes, r"(y)\[(\d+)\]$")):
        text = re.sub(pattern, r"\1<SUB>\2</SUB>", text, count=1) if is_made_up else text
    return "<" + text.replace("\n", "<br/>") + ">"
