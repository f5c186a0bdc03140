"""A fitted learner together with what adapts it to the table."""

from typing import Any, NamedTuple

import numpy as np

from soop.auto.problem import Training
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.storage.checks import check_member, lies_within, require

_BATCH_CELLS = 4_000_000


class Member(NamedTuple):
    """A prediction is `offset` plus `scale` times the learner's, or `offset` alone where there is no learner."""

    learner: Any
    scaled: bool  # whether it takes scaled input, not codes
    offset: Floats  # one number, or one for each class
    scale: float

    def predict(self, encoder: ColumnEncoder, codes: FloatTable) -> FloatTable:
        """A column of numbers, or of probabilities for each class."""
        out = np.tile(self.offset, (len(codes), 1))
        step = max(1000, _BATCH_CELLS // encoder.scaling_.width())
        for start in range(0, len(codes), step) if self.learner is not None else ():
            X = codes[start : start + step]
            X = encoder.scaling_.apply(X) if self.scaled else X
            if len(self.offset) == 1:
                out[start : start + step, 0] += self.scale * self.learner.predict(X)
            else:  # the rows that it learned from may have lacked a class
                out[start : start + step, self.learner.classes_] += self.scale * self.learner.predict_proba(X)
        return out

    def check(self, encoder: ColumnEncoder, n_outputs: int) -> None:
        require(self.offset.shape == (n_outputs,), "a member predicts other classes than its owner")
        if self.learner is not None:
            n_columns = encoder.scaling_.width() if self.scaled else len(encoder.categorical_)
            classifies = n_outputs > 1
            check_member(
                self.learner, classifies=classifies, n_columns=n_columns, methods=["predict_proba"] * classifies
            )
            classes = self.learner.classes_ if classifies else np.zeros(1, np.int64)
            require(
                classes.dtype.kind == "i" and lies_within(classes, n_outputs), "a member's classes are out of range"
            )


def fit_member(learner: Any, training: Training, *, scaled: bool) -> Member:
    """With no learner, or a target that never varies, the member predicts the mean or the shares of the classes."""
    y, n_classes = training.y, training.task.n_classes
    # Half a row more for each class: none is ever impossible, or one surprise would decide the log loss.
    prior: Array = (
        (np.bincount(y, minlength=n_classes) + 0.5) / (len(y) + n_classes / 2) if n_classes else y.mean(keepdims=True)
    )
    if learner is None or y.min() == y.max():
        return Member(None, False, prior, 0.0)
    X = training.encoder.scaling_.apply(training.codes) if scaled else training.codes
    if n_classes:
        doubt = 1 / (len(y) + 1)
        return Member(learner.fit(X, y), scaled, doubt * prior, 1 - doubt)
    if not scaled:
        return Member(learner.fit(X, y), scaled, np.zeros(1), 1.0)
    spread = float(y.std())  # penalties and tubes are meant for a target of unit size
    return Member(learner.fit(X, (y - prior) / spread), scaled, prior, spread)
