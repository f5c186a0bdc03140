"""Builds the preprocessor that a candidate's `input` setting names, when it is first needed."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from soop.auto.ensemble.members import Member
from soop.auto.features.derived import choose_crosses, choose_frequencies, choose_group_means, choose_pairs
from soop.auto.features.preprocessors import (
    NO_PAIRS,
    Cycle,
    Preprocessor,
    ScaledPreprocessor,
    TreePreprocessor,
    importance_weights,
    learn_cross,
    learn_limits,
    quantile_maps,
)
from soop.auto.problem import EncodedRows
from soop.auto.search.portfolio import DERIVED
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import Floats, FloatTable, Ints

_MAX_ONE_HOT = 200  # a booster is offered one-hot input only up to this many columns
_CROSSED_CELLS, _MIN_CROSSES = 1_000_000, 10  # a long table gets fewer crosses, which bounds the model's size


class PreprocessorFactory:
    def __init__(self, encoder: ColumnEncoder, codes: FloatTable, training_rows: Sequence[Ints]) -> None:
        """`training_rows` are each fold's, as positions in `codes`."""
        self._encoder, self._codes, self._training_rows = encoder, codes, training_rows
        self._plain = TreePreprocessor(encoder.n_categories(), NO_PAIRS, [])
        self._preprocessors: dict[str, Preprocessor] = {"codes": self._plain}
        self._importances: Floats | None = None
        self._fold_importances: list[Floats] = []
        self._by_fold: dict[str, list[Preprocessor]] = {}
        self._residuals: tuple[FloatTable, FloatTable] | None = None

    def learn_from(self, boosters: list[Member], validation: EncodedRows, predictions: FloatTable) -> None:
        """Record the feature importances and the residuals of the first booster that had no derived columns."""
        n_columns = self._codes.shape[1]
        gains = np.zeros((len(boosters), n_columns))
        for own, member in zip(gains, boosters, strict=True):
            if (trees := member.learner) is not None:
                sources = trees.sources(n_columns)
                own += np.bincount(sources, trees.fitted.impurity_decreases(len(sources)))
        if gains.any() and self._importances is None:
            gains += 1e-3 * gains.mean()
            self._importances, self._fold_importances = gains.sum(axis=0), list(gains)
            n_outputs = predictions.shape[1]
            truth = validation.targets(n_outputs)
            self._residuals = validation.codes, (truth - predictions)[:, int(n_outputs == 2) :]

    def canonical_name(self, name: str) -> str:
        """A name such as "pairs and crosses" without the parts that would add nothing on this table."""
        if "triples" in name and not self._adds_anything("triples"):
            name = name.replace("triples", "crosses")
        parts = [part for part in name.split(" and ") if self._adds_anything(part)]
        return " and ".join(parts) or ("scaled" if "stretched" in name else "codes")

    def get(self, name: str) -> Preprocessor:
        if name not in self._preprocessors:
            self._preprocessors[name] = self._build(name)
        return self._preprocessors[name]

    def by_fold(self, name: str) -> list[Preprocessor]:
        """Each fold's own version of a preprocessor that counts values or weighs columns, and none of any other.

        The other folds' boosters have learned from a fold's validation rows. On a wide table, their importances would
        favour the columns that fit those rows by chance.
        """
        if "counts" in name and name not in self._by_fold:
            self._by_fold[name] = [self.get(name).recounted(self._codes[rows]) for rows in self._training_rows]
        elif "stretched" in name and name not in self._by_fold:
            shared = cast(ScaledPreprocessor, self.get(name))
            weights = (importance_weights(shared.sources(), own) for own in self._fold_importances)
            self._by_fold[name] = [shared._replace(column_weights=own) for own in weights]
        return self._by_fold.get(name, [])

    def _adds_anything(self, part: str) -> bool:
        if part in DERIVED:
            lesser = "crosses" if part == "triples" else "codes"
            return self._importances is not None and self.get(part).width() > self.get(lesser).width()
        if part == "one-hot":
            return bool(self._encoder.categorical_.any()) and self._encoder.scaling_.width() <= _MAX_ONE_HOT
        return part != "stretched" or self._importances is not None

    def _build(self, name: str) -> Preprocessor:
        encoder, codes, importances = self._encoder, self._codes, self._importances
        if (parts := name.split(" and "))[0] in DERIVED:
            if len(parts) == 1:
                return self._derived(name)
            own = [cast(TreePreprocessor, self.get(part)) for part in parts]
            crosses = [cross for each in own for cross in each.crosses]
            means = tuple(mean for each in own for mean in each.group_means)
            frequencies = tuple(frequency for each in own for frequency in each.frequencies)
            return TreePreprocessor(self._plain.n_categories, own[0].pairs, crosses, means, frequencies)
        scaling, periods = encoder.scaling_, [period for each in encoder.features_ for period in each.periods()]
        cycles = tuple(Cycle(column, period) for column, period in enumerate(periods) if period)
        maps = quantile_maps(scaling, codes) if "normalised" in name else {}
        scaled = ScaledPreprocessor(scaling, maps, np.empty(0), learn_limits(scaling, codes), cycles)
        if "stretched" in name and importances is not None:
            return scaled._replace(column_weights=importance_weights(scaled.sources(), importances))
        return scaled._replace(column_weights=np.ones(scaled.width()))

    def _derived(self, kind: str) -> TreePreprocessor:
        encoder, codes, importances, plain = self._encoder, self._codes, self._importances, self._plain
        if importances is None or self._residuals is None:
            return plain
        is_number = np.array(encoder.roles()) == "number"
        if kind == "pairs":
            # The first feature of a date is its time in days.
            starts = np.cumsum([0, *(len(each.roles()) for each in encoder.features_)])[:-1]
            dates = starts[[each.column.kind == "date" for each in encoder.features_]]
            return plain._replace(pairs=choose_pairs(codes, is_number, dates, importances))
        if kind == "groups":
            means = choose_group_means(codes, is_number, plain.n_categories, importances)
            return plain._replace(group_means=tuple(means))
        # A text model's scores differ between the folds, so their values cannot be categories or be counted.
        importances = np.where(np.array(encoder.roles()) == "score", 0.0, importances)
        if kind == "counts":
            return plain._replace(frequencies=tuple(choose_frequencies(codes, importances)))
        chosen = choose_crosses(*self._residuals, plain.n_categories, importances, with_triples=kind == "triples")
        crosses = [learn_cross(codes, columns) for columns in chosen[: max(_MIN_CROSSES, _CROSSED_CELLS // len(codes))]]
        return plain._replace(crosses=crosses)
