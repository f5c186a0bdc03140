"""Many ridge regressions on the same sparse rows at once, each with its own targets, row weights and penalty.

Model ``m`` minimises ``sum_i costs[i, m] * (targets[i, m] - X[i] @ w) ** 2 + w @ w``. A cost is a row's weight over
the penalty, and a cost of 0 leaves the row out, so the models of all folds and classes are one problem. It is solved by
coordinate descent on the dual. The coefficients have shape (n_columns, n_models), so one cache line serves every model,
and many models take little longer than one.

See Shalev-Shwartz and Zhang, "Stochastic dual coordinate ascent methods for regularized loss minimization", JMLR 2013.
"""

import numpy as np
from scipy.sparse import csr_array

from soop.runtime.arrays import Float32s, Float32Table, Int32s, Ints, aligned
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.simd import load, multiply_add, splat, store

_LANES = 16  # models that are fitted together
_BLOCK_ROWS = 20_000


@jit_entry
def _update_rows(
    indptr: Ints,
    indices: Int32s,
    values: Float32s,
    rows: Ints,
    targets: Float32s,
    costs: Float32s,
    duals: Float32s,
    coefficients: Float32s,
) -> None:
    """Maximise the dual over each row's variable in turn. The last four arrays are flat, with `_LANES` to a row."""
    for row in rows:
        start, stop, at = span(indptr)[row], span(indptr)[row + 1], row * _LANES
        columns, entries = span(indices)[start:stop], span(values)[start:stop]
        scores, squares = splat(np.float32(0), _LANES), np.float32(0)
        for entry in range(len(entries)):
            scores = multiply_add(load(coefficients, columns[entry] * _LANES, _LANES), entries[entry], scores)
            squares += entries[entry] * entries[entry]
        cost, dual = load(costs, at, _LANES), load(duals, at, _LANES)
        step = (cost * (load(targets, at, _LANES) - scores) - dual) / (cost * squares + 1)
        store(duals, at, dual + step)
        for entry in range(len(entries)):
            place = columns[entry] * _LANES
            store(coefficients, place, multiply_add(step, entries[entry], load(coefficients, place, _LANES)))


def solve_ridges(X: csr_array, targets: Float32Table, costs: Float32Table, n_passes: int, seed: int) -> Float32Table:
    """The coefficients after `n_passes` over the rows. `targets` and `costs` have shape (n_rows, n_models).

    Each pass shrinks the error by a factor that depends on the largest cost times a row's squared length. Where that
    product is about 1 or less, as for TF-IDF vectors, a handful of passes is enough.
    """
    (n_rows, n_columns), n_models = X.shape, targets.shape[1]
    indptr, indices = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False)
    values = X.data.astype(np.float32, copy=False)
    solution, generator = np.empty((n_columns, n_models), np.float32), np.random.default_rng(seed)
    orders = [generator.permutation(np.flatnonzero(costs.any(axis=1))) for _ in range(n_passes)]
    for first in range(0, n_models, _LANES):
        n_lanes = min(_LANES, n_models - first)
        by_row = np.zeros((3, n_rows, _LANES), np.float32)  # the targets, the costs and the dual variables
        by_row[:2, :, :n_lanes] = targets[:, first : first + n_lanes], costs[:, first : first + n_lanes]
        lane_targets, lane_costs, duals = by_row.reshape(3, -1)
        coefficients = aligned((n_columns, _LANES), np.float32, np.zeros)
        for order in orders:
            for start in range(0, len(order), _BLOCK_ROWS):
                checkpoint()
                rows = order[start : start + _BLOCK_ROWS]
                _update_rows(indptr, indices, values, rows, lane_targets, lane_costs, duals, coefficients.ravel())
        solution[:, first : first + n_lanes] = coefficients[:, :n_lanes]
    return solution
