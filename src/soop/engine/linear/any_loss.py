"""Any of the linear models' losses behind one type, so that a large kernel is compiled once for all of them."""

from soop.engine.linear.crammer_singer import CrammerSinger
from soop.engine.losses.base import LANES, Loss, LossBatch
from soop.engine.losses.classification import Binomial, Multinomial
from soop.engine.losses.margin import EpsilonInsensitive, Hinge
from soop.runtime.jit.decorators import helper
from soop.runtime.jit.struct import Struct
from soop.runtime.masked import load_until, store_until
from soop.runtime.simd import where

_HINGE, _TUBE, _JOINT, _BINOMIAL, _MULTINOMIAL = range(5)
_UNUSED: dict[str, Loss] = {
    "hinge": Hinge(),
    "tube": EpsilonInsensitive(epsilon=0.0),
    "joint": CrammerSinger(n_classes=0),
    "binomial": Binomial(),
    "multinomial": Multinomial(n_classes=0),
}
_PLACES = {type(loss): (kind, name) for kind, (name, loss) in enumerate(_UNUSED.items())}


class AnyLoss(Struct):
    kind: int
    hinge: Hinge
    tube: EpsilonInsensitive
    joint: CrammerSinger
    binomial: Binomial
    multinomial: Multinomial

    @classmethod
    def holding(cls, loss: Loss) -> "AnyLoss":
        kind, name = _PLACES[type(loss)]
        return cls(kind=kind, **_UNUSED | {name: loss})  # type: ignore[arg-type]

    @helper
    def evaluate_single(self, rows: LossBatch, start: int, stop: int) -> float:
        """`Loss.evaluate`, if the loss has one output."""
        if self.kind == _HINGE:
            return self.hinge.evaluate(rows, start, stop, True)
        if self.kind == _TUBE:
            return self.tube.evaluate(rows, start, stop, True)
        return self.binomial.evaluate(rows, start, stop, True)

    @helper
    def evaluate(self, rows: LossBatch, rounding: float) -> float:
        """Of all rows, with corners so rounded. `curvatures` receives what `Objective.masses` describes."""
        n_rows = len(rows.targets)
        if self.kind == _JOINT:
            self.joint.rounding = rounding
            return self.joint.evaluate(rows, 0, n_rows, True)
        if self.kind == _HINGE:
            self.hinge.rounding = rounding
        if self.kind == _TUBE:
            self.tube.rounding = rounding
        if self.kind != _MULTINOMIAL:
            return self.evaluate_single(rows, 0, n_rows)
        value = self.multinomial.evaluate(rows, 0, n_rows, True)
        for label in range(len(rows.gradients)):
            for first in range(0, n_rows, LANES):
                is_true = load_until(rows.targets, first, n_rows, LANES) == label
                masses = load_until(rows.gradients[label], first, n_rows, LANES)
                masses += where(is_true, rows.load_weights(first, n_rows), 0.0)
                store_until(rows.hessians[label], first, n_rows, masses)
        return value
