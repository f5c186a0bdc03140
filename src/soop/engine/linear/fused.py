"""Scores, loss and gradient of one output on a dense matrix, a few rows at a time, so that memory is read once."""

from soop.engine.linear.any_loss import AnyLoss
from soop.engine.losses.base import LossBatch
from soop.model.linear.products import add_rows_between, dot_rows_between
from soop.runtime.arrays import Array, Floats
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES, add_scaled

_GROUP_VALUES = 4096


@jit_entry(reassociate=True)
def measure_dense(
    loss: AnyLoss,
    rows: LossBatch,
    values: Array,
    parameters: Floats,
    shifts: Floats,
    start: int,
    stop: int,
    sums: Floats,
) -> None:
    """Add the gradient to `sums`, and the loss to its last entry. `shifts` may be empty."""
    n_columns, gradients = values.shape[1], rows.gradients[0]
    intercept = float(parameters[n_columns])
    group = LANES * (1 + _GROUP_VALUES // LANES // n_columns)
    for first in range(start, stop, group):
        last = min(first + group, stop)
        scores = rows.scores[0][first:last]
        dot_rows_between(span(values), first, last, span(parameters), intercept, scores)
        if len(shifts):
            add_scaled(scores, 1.0, span(shifts)[first:])
        sums[n_columns + 1] += loss.evaluate_single(rows, first, last)
        add_rows_between(span(values), first, last, gradients[first:], span(sums)[:n_columns])
        total, slopes = 0.0, gradients[first:last]
        for row in range(len(slopes)):
            total += slopes[row]
        sums[n_columns] += total
