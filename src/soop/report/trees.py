"""Single trees on a sample of the training rows: one small enough to read, and the score at every depth."""

import math
import re
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer

from soop.auto.dataset import Dataset, FitInputs, Order, prepare_dataset, with_split
from soop.auto.problem import EncodedRows, Problem
from soop.auto.validation.entities import entity_codes
from soop.auto.validation.metrics import METRICS, Weights
from soop.auto.validation.probe import cell_values
from soop.ensemble import RandomForestClassifier, RandomForestRegressor
from soop.inspection import depth_curve
from soop.report.facts import Branch, DepthFacts, HoldoutPredictions, SmallTree
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor
from soop.tree.node_labels import NodeLabels

_CELLS_PER_SECOND, _MIN_ROWS, _MAX_ROWS = 500_000, 1000, 20_000
_MAX_DEPTH, _MAX_COLUMNS, _MAX_CATEGORIES = 20, 60, 4
_SMOOTHING = 0.02
_SMALL = {"max_depth": 3, "max_leaf_nodes": 6, "min_weight_fraction_leaf": 0.002, "min_samples_leaf": 3}


def holdout_sample(model: Any, limit: int) -> EncodedRows:
    """Encode at most `limit` holdout rows, in random order."""
    holdout = model.holdout_
    rows = np.random.default_rng(0).permutation(len(holdout.y))[:limit]
    codes = holdout.model.encoder_.transform(holdout.X.take(rows))
    return EncodedRows(codes, holdout.y[rows], None if holdout.weights is None else holdout.weights[rows])


def as_dates(days: Any) -> Array:
    return np.round(np.asarray(days) * 86_400).astype("datetime64[s]")


def _split_as_found(dataset: Dataset, model: Any, problem: Problem) -> Dataset:
    """Split by the entities or the times that the fit found, if its headline's split follows them."""
    if model.split_ == "random":
        return dataset
    name = model.entity_ if model.split_ == "group" else model.order_
    values = cell_values(dataset.table.select([name]))[:, 0]
    if model.split_ == "group":
        return with_split(dataset, problem, groups=entity_codes(values))
    return with_split(dataset, problem, order=Order(name, np.nan_to_num(values, nan=np.nanmin(values)), is_date=False))


class TreeSample:
    """A sample of the rows outside the holdout, with folds that respect the search's groups, times and duplicates."""

    def __init__(self, model: Any, inputs: FitInputs, seconds: float) -> None:
        self._model, self._encoder = model, model.holdout_.model.encoder_
        self._n_classes = len(model.classes_) if is_classifier(model) else 0
        affordable = _CELLS_PER_SECOND * seconds / len(self._encoder.categorical_)
        positions = np.arange(len(inputs.y)) if model.sample_rows_ is None else model.sample_rows_
        others = np.flatnonzero(np.isin(positions, model.holdout_.rows, invert=True))
        n_rows = min(len(others), int(np.clip(affordable, _MIN_ROWS, _MAX_ROWS)))
        rows = np.sort(np.random.default_rng(0).choice(others, n_rows, replace=False))
        inputs = inputs.take(rows)
        y = model.classes_.searchsorted(inputs.y) if self._n_classes else inputs.y.astype(np.float64)
        problem = Problem(self._n_classes, model.metric_, 1, 0)
        dataset = prepare_dataset(inputs._replace(y=y), problem, None, math.inf)
        if model.entity_ or model.order_:
            dataset = _split_as_found(dataset, model, problem)
        self._split, self._y = dataset.split, dataset.y
        self._weights: Weights = dataset.weights
        self._codes = self._encoder.codes(self._encoder.convert(dataset.table, warn=False))
        self._sources = [(features, role) for features in self._encoder.features_ for role in features.roles()]
        self._categories = [own for features in self._encoder.features_ for own in features.categories()]
        # The text models have learned from these very rows, so a tree must not be shown their scores.
        is_score = np.array(self._encoder.roles()) == "score"
        self._codes[:, is_score], self._kept = 0, np.flatnonzero(~is_score)
        if len(self._kept) > _MAX_COLUMNS:
            best = np.argsort(-self.forest_importances[self._kept], kind="stable")[:_MAX_COLUMNS]
            self._kept = self._kept[np.sort(best)]
        self._table = self._named(self._codes)

    def _named(self, codes: FloatTable) -> pd.DataFrame:
        """Put the names of categories in place of their codes, so that the rules of a tree can show them."""
        columns = {}
        for place in self._kept.tolist():
            values, categories = codes[:, place], self._categories[place]
            if categories is not None:
                values = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), categories)
            columns[place] = values
        return pd.DataFrame(columns)

    def _tree(self, **limits: Any) -> Any:
        if self._n_classes:
            return DecisionTreeClassifier(criterion="entropy", random_state=0, **limits)
        return DecisionTreeRegressor(random_state=0, **limits)

    @cached_property
    def forest_importances(self) -> Floats:
        """The impurity importance of each encoded column, from a small forest."""
        forest = RandomForestClassifier if self._n_classes else RandomForestRegressor
        n_tried = min(math.ceil(0.3 * len(self._sources)), 200)
        quick = forest(12, max_depth=8, max_features=n_tried, min_samples_leaf=5, random_state=0)
        return quick.fit(self._codes, self._y, self._weights).feature_importances_

    def depths(self, holdout: HoldoutPredictions | None) -> DepthFacts:
        """In the model's metric if the user chose it, or if accuracy would favour never predicting a rare class."""
        searched, y, metric = self._split.train, self._y, METRICS[self._model.metric_]
        needed = self._split.folds[: self._split.n_needed_folds]
        folds = [(searched[learning], searched[validating]) for learning, validating in needed]
        tree, scoring = self._tree(max_depth=_MAX_DEPTH), None
        if holdout is not None and holdout.leads_with_metric():
            if self._n_classes:
                n_classes, featured = len(np.unique(y)), holdout.featured_class()
                folds = [fold for fold in folds if len(np.unique(y[fold[0]])) == n_classes]
                if not (folds := [fold for fold in folds if featured is None or featured in y[fold[1]]]):
                    raise ValueError("a class has too few rows")
            scoring = make_scorer(self._tree_score, response_method="predict_proba" if self._n_classes else "predict")
        curve = depth_curve(tree, self._table, y, cv=folds, scoring=scoring, sample_weight=self._weights)
        if scoring is not None:
            sign = 1 if metric.higher_is_better else -1
            scores = {name: sign * getattr(curve, name) for name in ("train_scores", "validation_scores")}
            curve = curve._replace(metric=metric.title, **scores)
        return DepthFacts(curve, len(searched))

    def _tree_score(self, y: Array, outputs: Array, sample_weight: Weights = None) -> float:
        """The model's metric, as a number to maximise."""
        predictions = self._probabilities(outputs) if self._n_classes else outputs[:, None]
        return -METRICS[self._model.metric_].loss(self._model.score_predictions(y, predictions, sample_weight))

    def _probabilities(self, shares: Array) -> FloatTable:
        """A little of the prior keeps a pure leaf's log loss finite."""
        totals = np.bincount(self._y, self._weights, self._n_classes)
        probabilities = np.tile(_SMOOTHING * (totals + 0.5) / (totals + 0.5).sum(), (len(shares), 1))
        probabilities[:, totals > 0] += (1 - _SMOOTHING) * (shares if shares.ndim > 1 else np.c_[1 - shares, shares])
        return probabilities

    def small_tree(self) -> SmallTree:
        tree = self._tree(**_SMALL).fit(self._table, self._y, self._weights)
        codes, y, weights = holdout_sample(self._model, len(self._model.holdout_.y))
        if self._n_classes:
            # Smooth the counts, or one wrong row in a pure leaf would decide the log loss.
            counts = self._by_class(tree, tree.tree_.value[:, 0]) * tree.tree_.n_node_samples[:, None]
            counts += 1 / self._n_classes
            predictions = (counts / counts.sum(axis=1, keepdims=True))[tree.apply(self._named(codes))]
        else:
            predictions = tree.predict(self._named(codes))[:, None]
        labels = NodeLabels(tree, self._encoder.get_feature_names_out()[self._kept], None)
        return SmallTree(self._branch(tree, labels, 0, "", ""), self._model.score_predictions(y, predictions, weights))

    def _by_class(self, tree: Any, shares: Array) -> Array:
        """Add zeros for the classes that the sample lacks."""
        full = np.zeros((*shares.shape[:-1], self._n_classes))
        full[..., tree.classes_] = shares
        return full

    def _branch(self, tree: Any, labels: NodeLabels, node: int, subject: str, condition: str) -> Branch:
        value, sizes = labels.value(node, as_fractions=True), labels.tree.weighted_n_node_samples
        children = () if labels.is_leaf(node) else (labels.lefts[node], labels.rights[node])
        branches = [
            self._branch(tree, labels, child, *self._condition(labels, node, side))
            for side, child in enumerate(children)
        ]
        value = self._by_class(tree, value[0]) if self._n_classes else value
        code = int(self._model.decision_.classes(value[None])[0]) if self._n_classes else 0
        return Branch(subject, condition, sizes[node] / sizes[0], value, branches, code)

    def _condition(self, labels: NodeLabels, node: int, side: int) -> tuple[str, str]:
        (features, role), name = self._sources[self._kept[labels.tree.feature[node]]], labels.column(node)
        if role == "token":
            return features.column.name, f"{'has' if side else 'lacks'} “{name.rpartition(': has ')[2]}”"
        is_time = features.column.kind == "date" and name.endswith(": time")
        written = partial(_format_date, unit="m" if "hour" in features.terms else "D") if is_time else _format_threshold
        return features.column.name if is_time else name, _in_words(labels.test(node, side, written, _MAX_CATEGORIES))


def _in_words(test: str) -> str:
    test = re.sub(r" (or missing|and not missing)$", r" (\1)", test)
    if found := re.fullmatch(r"(not )?in \{(.*)\}(.*)", test):
        negation, names, missing = found.groups("")
        return f"is {('none of ' if negation else 'one of ') if ', ' in names else negation}{names}{missing}"
    return re.sub("^<=", "≤", test)


def _format_threshold(threshold: float) -> str:
    """Keep every digit before the point and at least one after it, so that integers stay on their side."""
    if not 1e-4 <= abs(threshold) < 1e15:
        return f"{threshold:.4g}"
    return f"{threshold:,.{max(1, 3 - math.floor(math.log10(abs(threshold))))}f}".rstrip("0").rstrip(".")


def _format_date(days: float, unit: Any) -> str:
    return str(np.datetime_as_string(as_dates(days), unit)).replace("T", " ")
