"""Builds the preprocessor that a candidate's `input` setting names, when it is first needed."""

from typing import cast

import numpy as np

from soop.auto.ensemble.members import Member
from soop.auto.features.derived import choose_crosses, choose_pairs
from soop.auto.features.preprocessors import (
    NO_PAIRS,
    Preprocessor,
    ScaledPreprocessor,
    TreePreprocessor,
    importance_weights,
    learn_cross,
    quantile_maps,
)
from soop.auto.problem import EncodedRows
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import Floats, FloatTable

_MAX_ONE_HOT = 200  # a booster is offered one-hot input only up to this many columns


class PreprocessorFactory:
    def __init__(self, encoder: ColumnEncoder, codes: FloatTable) -> None:
        self._encoder, self._codes = encoder, codes
        self._plain = TreePreprocessor(encoder.n_categories(), NO_PAIRS, [])
        self._preprocessors: dict[str, Preprocessor] = {"codes": self._plain}
        self._importances: Floats | None = None
        self._residuals: tuple[FloatTable, FloatTable] | None = None

    def learn_from(self, boosters: list[Member], validation: EncodedRows, predictions: FloatTable) -> None:
        """Record the feature importances and the residuals of the first booster that had no derived columns."""
        n_columns = self._codes.shape[1]
        gains = np.zeros(n_columns)
        for trees in (member.learner for member in boosters if member.learner is not None):
            sources = trees.sources(n_columns)
            gains += np.bincount(sources, trees.fitted.impurity_decreases(len(sources)))
        if gains.any() and self._importances is None:
            self._importances = gains + 1e-3 * gains.mean()
            n_outputs = predictions.shape[1]
            truth = validation.y[:, None] if n_outputs == 1 else validation.y[:, None] == np.arange(n_outputs)
            self._residuals = validation.codes, (truth - predictions)[:, int(n_outputs == 2) :]

    def canonical_name(self, name: str) -> str:
        """A name such as "pairs and crosses" without the parts that would add nothing on this table."""
        parts = [part for part in name.split(" and ") if self._adds_anything(part)]
        return " and ".join(parts) or ("scaled" if "stretched" in name else "codes")

    def get(self, name: str) -> Preprocessor:
        if name not in self._preprocessors:
            self._preprocessors[name] = self._build(name)
        return self._preprocessors[name]

    def _adds_anything(self, part: str) -> bool:
        if part in ("pairs", "crosses"):
            return self._importances is not None and self.get(part).width() > self._plain.width()
        if part == "one-hot":
            return bool(self._encoder.categorical_.any()) and self._encoder.scaling_.width() <= _MAX_ONE_HOT
        return part != "stretched" or self._importances is not None

    def _build(self, name: str) -> Preprocessor:
        encoder, codes, importances = self._encoder, self._codes, self._importances
        if name == "pairs and crosses":
            paired, crossed = (
                cast(TreePreprocessor, self.get("pairs")),
                cast(TreePreprocessor, self.get("crosses")),
            )
            return paired._replace(crosses=crossed.crosses)
        if name == "pairs" and importances is not None:
            return self._plain._replace(pairs=choose_pairs(codes, np.array(encoder.roles()) == "number", importances))
        if name == "crosses" and importances is not None and self._residuals is not None:
            chosen = choose_crosses(*self._residuals, encoder.categorical_, importances)
            return self._plain._replace(crosses=[learn_cross(codes, columns) for columns in chosen])
        scaling, weights = encoder.scaling_, np.ones(encoder.scaling_.width())
        if "stretched" in name and importances is not None:
            weights = importance_weights(scaling, importances)
        return ScaledPreprocessor(scaling, quantile_maps(scaling, codes) if "normalised" in name else {}, weights)
