"""Single trees on a sample of the training rows: one small enough to read, and the score at every depth."""

import math
import re
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from soop.auto.dataset import FitInputs, prepare_dataset
from soop.auto.problem import EncodedRows, Problem
from soop.auto.validation.metrics import Weights
from soop.columns.features import Features
from soop.columns.spelling import category_key
from soop.ensemble import RandomForestClassifier, RandomForestRegressor
from soop.inspection import depth_curve
from soop.report.facts import Branch, Depths, SmallTree
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor
from soop.tree.node_labels import NodeLabels

_CELLS_PER_SECOND, _FEWEST_ROWS, _MOST_ROWS = 500_000, 1000, 20_000
_DEEPEST, _MOST_COLUMNS, _MOST_CATEGORIES = 20, 60, 4
_SMALL = {"max_depth": 3, "max_leaf_nodes": 6, "min_weight_fraction_leaf": 0.002, "min_samples_leaf": 3}


def untouched_codes(model: Any, most: int) -> EncodedRows:
    """At most so many of the untouched rows, in random order."""
    untouched = model.holdout_
    rows = np.random.default_rng(0).permutation(len(untouched.y))[:most]
    codes = untouched.model.encoder_.transform(untouched.X.take(rows))
    return EncodedRows(codes, untouched.y[rows], None if untouched.weights is None else untouched.weights[rows])


def spelled_levels(features: Features, frame: Any) -> list[str]:
    """As the table has them, since the encoder folds their case."""
    cells = frame[features.column.name].dropna().unique()
    spellings = {category_key(cell): cell for cell in cells if isinstance(cell, str)}
    return [spellings.get(term, term) for term in features.terms]


def as_dates(days: Any) -> Array:
    return np.round(np.asarray(days) * 86_400).astype("datetime64[s]")


class Sample:
    """Rows other than the untouched ones, with folds that keep to the search's groups, times and copies."""

    def __init__(self, model: Any, given: FitInputs, seconds: float) -> None:
        self._model, self._encoder = model, model.holdout_.model.encoder_
        self._n_classes = len(model.classes_) if is_classifier(model) else 0
        affordable = _CELLS_PER_SECOND * seconds / len(self._encoder.categorical_)
        others = np.delete(np.arange(len(given.y)), model.holdout_.rows)
        n_rows = min(len(others), int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)))
        rows = np.sort(np.random.default_rng(0).choice(others, n_rows, replace=False))
        given = FitInputs._make(None if part is None else part.take(rows) for part in given)
        y = model.classes_.searchsorted(given.y) if self._n_classes else given.y.astype(np.float64)
        given = given._replace(X=given.X.to_pandas(), y=y)
        kinds = {column.name: column.kind for column in self._encoder.columns_}
        dataset = prepare_dataset(given, Problem(self._n_classes, model.metric_, 1, 0), kinds, math.inf)
        self._split, self._y = dataset.split, dataset.y
        self._weights: Weights = dataset.weights
        self._codes = self._encoder.transform(given.X.take(dataset.rows))
        self._sources = [(features, role) for features in self._encoder.features_ for role in features.roles()]
        self._kept = np.arange(len(self._sources))
        if len(self._kept) > _MOST_COLUMNS:
            self._kept = np.sort(np.argsort(-self.uses, kind="stable")[:_MOST_COLUMNS])
        self._levels = {
            place: spelled_levels(self._sources[place][0], given.X)
            for place in self._kept.tolist()
            if self._sources[place][1] == "level"
        }
        self._table = self._named(self._codes)

    def _named(self, codes: FloatTable) -> pd.DataFrame:
        """With the names of categories in place of their codes, so that a tree can give them."""
        columns = {}
        for place in self._kept.tolist():
            values = codes[:, place]
            if place in self._levels:
                values = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), self._levels[place])
            columns[place] = values
        return pd.DataFrame(columns)

    def _tree(self, **limits: Any) -> Any:
        if self._n_classes:
            return DecisionTreeClassifier(criterion="entropy", random_state=0, **limits)
        return DecisionTreeRegressor(random_state=0, **limits)

    @cached_property
    def uses(self) -> Floats:
        """How much a quick forest leans on each column of the codes."""
        forest = RandomForestClassifier if self._n_classes else RandomForestRegressor
        n_tried = min(math.ceil(0.3 * len(self._sources)), 200)
        quick = forest(12, max_depth=8, max_features=n_tried, min_samples_leaf=5, random_state=0)
        return quick.fit(self._codes, self._y, self._weights).feature_importances_

    def depths(self) -> Depths:
        searched = self._split.train
        folds = [(searched[learning], searched[validating]) for learning, validating in self._split.folds]
        tree = self._tree(max_depth=_DEEPEST)
        return Depths(depth_curve(tree, self._table, self._y, cv=folds, sample_weight=self._weights), len(searched))

    def small_tree(self) -> SmallTree:
        tree = self._tree(**_SMALL).fit(self._table, self._y, self._weights)
        codes, y, weights = untouched_codes(self._model, len(self._model.holdout_.y))
        if self._n_classes:
            # No leaf is taken to be certain, or one surprise would decide the log loss.
            counts = self._by_class(tree, tree.tree_.value[:, 0]) * tree.tree_.n_node_samples[:, None]
            counts += 1 / self._n_classes
            predictions = (counts / counts.sum(axis=1, keepdims=True))[tree.apply(self._named(codes))]
        else:
            predictions = tree.predict(self._named(codes))[:, None]
        words = NodeLabels(tree, self._encoder.get_feature_names_out()[self._kept], None)
        return SmallTree(self._branch(tree, words, 0, "", ""), self._model.score_predictions(y, predictions, weights))

    def _by_class(self, tree: Any, shares: Array) -> Array:
        """With zeros for the classes that the sample lacks."""
        full = np.zeros((*shares.shape[:-1], self._n_classes))
        full[..., tree.classes_] = shares
        return full

    def _branch(self, tree: Any, words: NodeLabels, node: int, subject: str, condition: str) -> Branch:
        value, sizes = words.value(node, as_shares=True), words.tree.weighted_n_node_samples
        children = () if words.is_leaf(node) else (words.lefts[node], words.rights[node])
        branches = [
            self._branch(tree, words, child, *self._question(words, node, side)) for side, child in enumerate(children)
        ]
        value = self._by_class(tree, value[0]) if self._n_classes else value
        return Branch(subject, condition, sizes[node] / sizes[0], value, branches)

    def _question(self, words: NodeLabels, node: int, side: int) -> tuple[str, str]:
        (features, role), name = self._sources[self._kept[words.tree.feature[node]]], words.column(node)
        if role == "token":
            return features.column.name, f"{'has' if side else 'lacks'} “{name.rpartition(': has ')[2]}”"
        is_time = features.column.kind == "date" and name.endswith(": time")
        written = partial(_moment, unit="m" if "hour" in features.terms else "D") if is_time else _cut
        return features.column.name if is_time else name, _spoken(words.test(node, side, written, _MOST_CATEGORIES))


def _spoken(test: str) -> str:
    test = re.sub(r" (or missing|and not missing)$", r" (\1)", test)
    if found := re.fullmatch(r"(not )?in \{(.*)\}(.*)", test):
        negation, names, gaps = found.groups("")
        return f"is {('none of ' if negation else 'one of ') if ', ' in names else negation}{names}{gaps}"
    return re.sub("^<=", "≤", test)


def _cut(threshold: float) -> str:
    """Whole digits are never rounded away, and a half shows, so that whole numbers keep their side."""
    if not 1e-4 <= abs(threshold) < 1e15:
        return f"{threshold:.4g}"
    return f"{threshold:,.{max(1, 3 - math.floor(math.log10(abs(threshold))))}f}".rstrip("0").rstrip(".")


def _moment(days: float, unit: Any) -> str:
    return str(np.datetime_as_string(as_dates(days), unit)).replace("T", " ")
