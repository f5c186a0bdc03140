"""The labels and colours of a tree's nodes, which text, DOT and pictures share."""

import colorsys
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from soop.estimator.arguments import check_arguments
from soop.estimator.parameters import FLAG, one_of, whole
from soop.runtime.arrays import Array

# These can be told apart with any kind of colour vision.
PALETTE = ("#2f7ebc", "#e8892b", "#2a9d76", "#c95c93", "#7d6bc4", "#c9b22e", "#58b7e0", "#8c6a4f")
_MAX_FILL_STRENGTH = 0.7  # so that dark text stays legible
_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def one_line(name: Any) -> str:
    return _BREAKS.sub(" ", str(name))


def class_colours(n_classes: int) -> Array:
    """A row for each class, with red, green and blue from 0 to 1."""
    if n_classes <= len(PALETTE):
        return np.array([list(bytes.fromhex(code[1:])) for code in PALETTE[:n_classes]]) / 255
    return np.array([colorsys.hsv_to_rgb(0.58 + 0.382 * index, 0.7, 0.9 - index % 3 / 8) for index in range(n_classes)])


class Visit(NamedTuple):
    node: int
    depth: int
    parent: int  # -1 at the root
    side: int  # 0 for a left child and 1 for a right one


class LabelOptions(NamedTuple):
    """The options that `plot_tree` and `export_graphviz` share."""

    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int

    def checked(self, function: str) -> "LabelOptions":
        flags = {name: (getattr(self, name), FLAG) for name in ("impurity", "node_ids", "proportion")}
        check_arguments(
            function, label=(self.label, one_of("all", "root", "none")), precision=(self.precision, whole(0)), **flags
        )
        return self


class NodeLabels:
    """It reads only public attributes, so scikit-learn's trees of numeric columns work too."""

    _UNNAMED = "x[{}]"
    _WRONG_NAMES = "Length of feature_names, {given} does not match number of features, {needed}"

    def __init__(self, estimator: Any, feature_names: Any, class_names: Any) -> None:
        check_is_fitted(estimator)
        if not hasattr(estimator, "tree_"):
            raise TypeError(
                f"{type(estimator).__name__} is not one tree. For an ensemble, pass one of its estimators_."
            )
        self.tree = tree = estimator.tree_
        # An item of a memoryview is a Python number, and as quick to fetch as that of a list.
        self.lefts, self.rights = memoryview(tree.children_left), memoryview(tree.children_right)
        self._features, self._thresholds = memoryview(tree.feature), memoryview(tree.threshold)
        self._sizes, self._missing_go_left = memoryview(tree.n_node_samples), memoryview(tree.missing_go_to_left)
        self._criterion = getattr(estimator, "criterion", "impurity")
        self._categories = getattr(estimator, "categories_", None)
        self._foreign_categories = None if self._categories else getattr(estimator, "is_categorical_", None)
        self._values, self._classifies = tree.value, is_classifier(estimator)
        names = getattr(estimator, "feature_names_in_", None) if feature_names is None else feature_names
        if names is not None and len(names) != tree.n_features:
            raise ValueError(self._WRONG_NAMES.format(given=len(names), needed=tree.n_features))
        self.names = None if names is None else list(names)
        self.classes = _class_names(estimator, class_names) if self._classifies and tree.n_outputs == 1 else None

    def walk(self, max_depth: float) -> Iterator[Visit]:
        """Visit the nodes in preorder. A tree can be too deep for recursion."""
        waiting = [Visit(0, 0, -1, 0)]
        while waiting:
            node, depth, _, _ = visit = waiting.pop()
            yield visit
            if not self.is_leaf(node) and depth < max_depth:
                waiting += Visit(self.rights[node], depth + 1, node, 1), Visit(self.lefts[node], depth + 1, node, 0)

    def is_leaf(self, node: int) -> bool:
        return self.lefts[node] < 0

    def column(self, node: int) -> str:
        feature = self._features[node]
        return self._UNNAMED.format(feature) if self.names is None else one_line(self.names[feature])

    def test(self, node: int, side: int, number_format: Any, max_categories: int | None = None) -> str:
        """The condition for taking that side. Missing values are mentioned unless they follow the larger child."""
        threshold, missing_go_left = self._thresholds[node], self._missing_go_left[node]
        takes_missing = missing_go_left != side
        if threshold == np.inf:
            return "is missing" if side else "is not missing"
        if threshold == threshold and not self._is_foreign_category(node):
            test = f"{'> ' if side else '<='} {number_format(threshold)}"
        else:
            test = self._membership(node, side, max_categories)
            if test.endswith("{}"):
                return "is missing" if takes_missing else "is not missing"
        if missing_go_left == (self._sizes[self.lefts[node]] > self._sizes[self.rights[node]]):
            return test
        return f"{test} or missing" if takes_missing else f"{test} and not missing"

    def _is_foreign_category(self, node: int) -> bool:
        return self._foreign_categories is not None and self._foreign_categories[self._features[node]]

    def _membership(self, node: int, side: int, most: int | None) -> str:
        """The condition of a categorical split, which lists whichever side has fewer categories."""
        if self._categories is None or not hasattr(self.tree, "right_codes"):
            raise ValueError("Splits on categories can be shown only for soop's own trees.")
        categories, codes = self._categories[self.tree.feature[node]], self.tree.right_codes(node)
        listed_side = int(2 * len(codes) < len(categories))
        listed = categories[codes] if listed_side else np.delete(categories, codes)
        names = [one_line(name) for name in listed[:most]]
        more = [f"{len(listed) - len(names)} more"] if len(listed) > len(names) else []
        return f"{'in' if side == listed_side else 'not in'} {{{', '.join(names + more)}}}"

    def value(self, node: int, *, as_fractions: bool = False) -> Array:
        """`[output, class]` for a classifier, with weights unless `as_fractions`. `[output]` for a regressor."""
        if not self._classifies:
            return self._values[node, :, 0]
        return self._values[node] * (1 if as_fractions else self.tree.weighted_n_node_samples[node])

    def winner(self, node: int) -> int:
        return int(self._values[node, 0].argmax())

    def facts(self, node: int, options: LabelOptions, *, with_class: bool) -> list[str]:
        tree, digits, facts = self.tree, options.precision, {}
        if options.impurity:
            facts[self._criterion] = str(round(float(tree.impurity[node]), digits) + 0.0)
        n_rows = int(tree.n_node_samples[node])
        facts["samples"] = f"{100 * n_rows / tree.n_node_samples[0]:.1f}%" if options.proportion else str(n_rows)
        value = self.value(node, as_fractions=options.proportion).round(digits)
        if self._classifies and not options.proportion and value.max() < 2**53 and (value == value.round()).all():
            value = value.astype(np.int64)
        facts["value"] = str((value[0] if len(value) == 1 else value).tolist())
        if with_class and self.classes is not None:
            facts["class"] = self.classes[self.winner(node)]
        is_labelled = options.label == "all" or (options.label == "root" and node == 0)
        return [f"{name} = {fact}" if is_labelled else fact for name, fact in facts.items()]

    def fill(self, node: int, colours: Array) -> str:
        """The majority class's colour, stronger for a clearer lead. For a regressor, stronger for a higher value."""
        if self.classes is not None:
            runner_up, winner = np.sort(np.r_[0, self._values[node, 0]])[-2:]
            colour, strength = colours[self.winner(node)], (winner - runner_up) / (1 - runner_up)
        else:
            colour, strength = colours[0], self._strengths[node]
        return "#" + bytes(np.round(255 * (1 - strength * (1 - colour))).astype(np.uint8)).hex()

    @cached_property
    def _strengths(self) -> Array:
        amounts = self._values[:, 0, 0] if self.tree.n_outputs == 1 else -self.tree.impurity
        return (amounts - amounts.min()) / (np.ptp(amounts) or 1)

    def colours(self, fill_colors: Any) -> Array:
        n_colours = 1 if self.classes is None else len(self.classes)
        if fill_colors is None:
            return 1 - _MAX_FILL_STRENGTH * (1 - class_colours(n_colours))
        from matplotlib.colors import to_rgb

        if len(fill_colors) != int(self.tree.n_classes[0]):
            raise ValueError(f"fill_colors has {len(fill_colors)} elements but tree has {n_colours} classes.")
        return np.array([to_rgb(colour) for colour in fill_colors])


class TextLabels(NodeLabels):
    _UNNAMED = "feature_{}"
    _WRONG_NAMES = "feature_names must contain {needed} elements, got {given}"


def _class_names(estimator: Any, names: Any) -> list[str]:
    n_classes = len(estimator.classes_)
    if names is True:
        return [f"y[{index}]" for index in range(n_classes)]
    if names is None or names is False:
        names = estimator.classes_
    if len(names) != n_classes:
        raise ValueError(
            "When `class_names` is an array, it should contain as many items as `decision_tree.classes_`. "
            f"Got {len(names)} while the tree was fitted with {n_classes} classes."
        )
    return [one_line(name) for name in names]
