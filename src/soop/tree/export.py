"""A tree as indented rules, or as a graph in Graphviz's DOT language."""

import html
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import FLAG, NONE, whole
from soop.tree.docstrings import DISPLAY_ENTRIES
from soop.tree.node_labels import LabelOptions, NodeLabels, TextLabels

_MAX_INDENT = 100  # beyond it a line states its depth, or the text would grow with the square of the depth
_MAX_CATEGORIES, _MAX_LINE = 50, 80  # in a box of DOT
_PIECE = rf"(.{{1,{_MAX_LINE}}}(?= |$)|.{{{_MAX_LINE}}}) ?"


@with_python_scalars
@shared_docs(DISPLAY_ENTRIES)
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
    """Write out the rules of a tree as indented text.

    Parameters
    ----------
    $decision_tree
    $feature_names
    class_names : array-like of shape (n_classes,), default=None
        Names for the classes, in the order of ``classes_``. By default they are the labels themselves.
    max_depth : int or None, default=10
        Deeper branches are summarised in one line. None shows the whole tree.
    spacing : int, default=3
        The number of characters by which each level is indented.
    decimals : int, default=2
        The number of decimals in thresholds and values.
    show_weights : bool, default=False
        Show the weight of each class in the leaves of a classifier.

    Returns
    -------
    str
        One line for each branch and each leaf.

    Notes
    -----
    Unlike scikit-learn's, it names columns and categories as in the fit, and says where missing values go unless they
    follow the larger child.

    Examples
    --------
    >>> from soop.tree import DecisionTreeClassifier, export_text
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> print(export_text(tree), end="")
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
    labels, number = TextLabels(decision_tree, feature_names, class_names), f"{{:.{decimals}f}}".format
    limit, lines = math.inf if max_depth is None else max_depth + 1, []

    def write(depth: int, text: str) -> None:
        indent = ("|" + " " * spacing) * min(depth, _MAX_INDENT)
        lines.append(f"{indent}{f'(depth {depth}) ' if depth > _MAX_INDENT else ''}|{'-' * spacing} {text}\n")

    def outcome(node: int) -> str:
        label = "" if labels.classes is None else f"class: {labels.classes[labels.winner(node)]}"
        if label and not show_weights:
            return label
        amounts = f"[{', '.join(map(number, labels.value(node).ravel().tolist()))}]"
        return f"weights: {amounts} {label}" if label else f"value: {amounts}"

    for node, depth, parent, side in labels.walk(limit):
        if depth:
            write(depth - 1, f"{labels.column(parent)} {labels.test(parent, side, number)}")
        if labels.is_leaf(node):
            write(depth, outcome(node))
        elif depth == limit:
            write(depth, f"truncated branch of depth {_height(labels, node)}")
    return "".join(lines)


def _height(labels: NodeLabels, top: int) -> int:
    level, height = [top], 0
    while level:
        level = [
            child for node in level if not labels.is_leaf(node) for child in (labels.lefts[node], labels.rights[node])
        ]
        height += 1
    return height


@with_python_scalars
@shared_docs(DISPLAY_ENTRIES)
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
    """Describe a tree in Graphviz's DOT language.

    Parameters
    ----------
    $decision_tree
    out_file : str, path or open text file, default=None
        Where to write the graph. With None it is returned.
    max_depth : int, default=None
        Deeper nodes are shown as ``(...)``. None shows the whole tree.
    $feature_names
    class_names : array-like of shape (n_classes,) or bool, default=None
        Names for the classes, in the order of ``classes_``, by which each node shows its majority class. True numbers
        them, and None or False shows no class.
    $label
    $filled
    leaves_parallel : bool, default=False
        Draw all leaves on the bottom row.
    $impurity
    $node_ids
    $proportion
    rotate : bool, default=False
        Draw the tree from left to right rather than from the top down.
    $rounded
    special_characters : bool, default=False
        Use HTML-like labels, with subscripts and the sign ≤.
    $precision
    fontname : str, default="helvetica"
        The font of all text.
    $fill_colors

    Returns
    -------
    str or None
        The graph, unless it was written to `out_file`.

    Notes
    -----
    Unlike scikit-learn's, it names columns and categories as in the fit, wraps long lines, and escapes every name, so
    that any text is shown as it is.

    Examples
    --------
    >>> from soop.tree import DecisionTreeClassifier, export_graphviz
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> export_graphviz(tree).splitlines()[0]
    'digraph Tree {'
    """
    flags = {"filled": filled, "leaves_parallel": leaves_parallel, "rotate": rotate, "rounded": rounded}
    check_arguments(
        "export_graphviz",
        max_depth=(max_depth, whole(0) | NONE),
        **{name: (flag, FLAG) for name, flag in flags.items()},
    )
    filled, leaves_parallel, rotate, rounded = map(bool, flags.values())
    options = LabelOptions(label, impurity, node_ids, proportion, precision).checked("export_graphviz")
    labels, limit = NodeLabels(decision_tree, feature_names, class_names), math.inf if max_depth is None else max_depth
    colours, with_class = labels.colours(fill_colors), class_names is not None and class_names is not False
    styles = ", ".join(["filled"] * filled + ["rounded"] * rounded)
    style, font = f'style="{styles}", color="black", ' if styles else "", f"fontname={_quoted([fontname])}"
    lines = ["digraph Tree {", f"node [shape=box, {style}{font}] ;"]
    if leaves_parallel:
        lines.append("graph [ranksep=equally, splines=polyline] ;")
    lines.append(f"edge [{font}] ;")
    if rotate:
        lines.append("rankdir=LR ;")
    ranks = defaultdict(list)
    for node, depth, parent, side in labels.walk(limit + 1):
        texts = ["(...)"] if depth > limit else list(_label(labels, node, options, with_class))
        fill = f', fillcolor="{"#C0C0C0" if depth > limit else labels.fill(node, colours)}"' if filled else ""
        box = _html_label(texts, labels.names is None, class_names is True) if special_characters else _quoted(texts)
        lines.append(f"{node} [label={box}{fill}] ;")
        if depth:
            angle, answer = -45 if side != rotate else 45, "False" if side else "True"
            note = f' [labeldistance=2.5, labelangle={angle}, headlabel="{answer}"]' * (parent == 0 and bool(limit))
            lines.append(f"{parent} -> {node}{note} ;")
        ranks[math.inf if depth > limit or labels.is_leaf(node) else depth].append(str(node))
    if leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(ranks[rank])}}} ;" for rank in sorted(ranks)]
    text = "\n".join([*lines, "}"])
    if out_file is None:
        return text
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(text, "utf-8")
    else:
        out_file.write(text)
    return None


def _label(labels: NodeLabels, node: int, options: LabelOptions, with_class: bool) -> Iterator[str]:
    if options.node_ids:
        yield f"{'node ' if options.label == 'all' or (options.label == 'root' and node == 0) else ''}#{node}"
    if not labels.is_leaf(node):
        test = labels.test(node, 0, lambda cut: round(cut, options.precision), _MAX_CATEGORIES)
        yield from _wrapped(f"{labels.column(node)} {test}")
    for fact in labels.facts(node, options, with_class=with_class):
        outputs = fact.replace("], [", "]\n[").split("\n") if fact.endswith("]]") else [fact]
        for output in outputs:
            yield from _wrapped(output)


def _wrapped(line: str) -> list[str]:
    return [line] if len(line) <= _MAX_LINE else re.findall(_PIECE, line)


def _quoted(lines: list[str]) -> str:
    """A quoted DOT string. Graphviz interprets backslashes and HTML entities even there, so both are escaped."""
    escaped = (re.sub(r"&(?=#?\w+;)", "&amp;", line).replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _html_label(lines: list[str], numbers_columns: bool, numbers_classes: bool) -> str:
    """An HTML-like DOT label. Only generated names get subscripts, and the user's stay as they are."""
    text = "\n".join(html.escape(line).replace("\\", "\\\\") for line in lines)
    text = re.sub(r"(?m) &lt;= (?=[-+\d.einf]+(?: [a-z ]+)?\n)", " &le; ", text)
    for is_generated, pattern in ((numbers_columns, r"(?m)^(x)\[(\d+)\]"), (numbers_classes, r"(y)\[(\d+)\]$")):
        text = re.sub(pattern, r"\1<SUB>\2</SUB>", text, count=1) if is_generated else text
    return "<" + text.replace("\n", "<br/>") + ">"
