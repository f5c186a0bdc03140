"""The interface of a loss, and the loop that applies one to a batch of rows."""

from inspect import Parameter, Signature

import numpy as np

from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, lane_numbers, lane_sum, load_until, splat, store_until, where

LANES = 8


class LossBatch(Struct):
    """The arrays that a loss reads and writes. Tables have the shape [n_outputs, n_rows].

    Leave `weights` empty if all are 1, and `gradients` and `hessians` if only the value is wanted.
    `values`, unless it is empty, receives each row's loss whenever the total is asked for.
    """

    targets: Floats
    scores: FloatTable
    weights: Floats = np.empty(0)
    gradients: FloatTable = np.empty((0, 0))
    hessians: FloatTable = np.empty((0, 0))
    values: Floats = np.empty(0)

    @inline
    def store_values(self, start: int, stop: int, values: Vector) -> Vector:
        if len(self.values):
            store_until(self.values, start, stop, values)
        return values

    @inline
    def load_weights(self, start: int, stop: int) -> Vector:
        """A vector of weights, with 0 in the lanes from `stop` on."""
        if len(self.weights):
            return load_until(self.weights, start, stop, LANES)
        return where(lane_numbers(LANES) < stop - start, 1.0, 0.0)


class Loss(Struct):
    """The base class of losses. Pass an instance as a booster's ``loss``.

    A subclass defines `terms` under the decorator `inline`, which compiles it on first use. Its annotated fields, of
    type ``float``, ``int`` or ``bool``, are its parameters: pass them to the constructor by keyword.

    Attributes
    ----------
    has_exponential_tails : bool, default=False
        Set it to True if the Hessian can vanish exponentially, as the log loss's does. A Newton step could then
        overshoot without bound, so boosting limits each leaf's step.

    Examples
    --------
    >>> from soop.ensemble import HistGradientBoostingRegressor
    >>> from soop.losses import Loss, inline, square_root
    >>> class PseudoHuber(Loss):
    ...     delta: float
    ...
    ...     @inline
    ...     def terms(self, targets, scores):
    ...         errors = (scores - targets) / self.delta
    ...         root = square_root(1.0 + errors * errors)
    ...         return self.delta**2 * (root - 1.0), self.delta * errors / root, 1.0 / root
    >>> HistGradientBoostingRegressor(loss=PseudoHuber(delta=2.0))
    HistGradientBoostingRegressor(loss=PseudoHuber(delta=2.0))
    """

    has_exponential_tails = False
    __signature__ = Signature()

    def __init_subclass__(cls) -> None:
        """Check `terms`, and let `help` show its docstring and the fields as keyword parameters."""
        super().__init_subclass__()
        if (terms := getattr(cls.terms, "py_func", None)) is None:
            raise TypeError(f"{cls.__name__}.terms must be decorated with @soop.losses.inline.")
        cls.terms.__doc__ = terms.__doc__ = terms.__doc__ or Loss.terms.__doc__
        defaults = dict.fromkeys(cls._fields, Parameter.empty) | cls._defaults
        cls.__signature__ = Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, default=defaults[name]) for name in defaults]
        )

    @property
    def n_outputs(self) -> int:
        """The number of scores for each row."""
        return 1

    @property
    def leaf_quantile(self) -> float | None:
        """None, or for a loss without a useful Hessian, the quantile of its rows' residuals that a leaf takes."""
        return None

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        """Compute the loss of a few rows and its first two derivatives by the score.

        Parameters
        ----------
        targets : vector
            The rows' targets. In a classifier they are 0.0 and 1.0.
        scores : vector
            The rows' raw scores.

        Returns
        -------
        values, gradients, hessians : vector
            All three are unweighted. Boosting replaces a negative Hessian by its absolute value.
        """
        raise NotImplementedError

    @helper
    def evaluate(self, rows: LossBatch, start: int, stop: int, with_value: bool) -> float:
        """Apply `terms` to a range of rows. Only a loss of several outputs overrides this.

        Parameters
        ----------
        rows : LossBatch
            The targets, scores and weights. It receives the weighted gradients and Hessians.
        start, stop : int
            The range of rows.
        with_value : bool
            Whether to sum the loss.

        Returns
        -------
        float
            The weighted sum of the loss, or 0 if it is not wanted.
        """
        totals = splat(0.0, LANES)
        for first in range(start, stop, LANES):
            weights, targets = rows.load_weights(first, stop), load_until(rows.targets, first, stop, LANES)
            values, gradients, hessians = self.terms(targets, load_until(rows.scores[0], first, stop, LANES))
            if with_value:
                totals += rows.store_values(first, stop, weights * values)
            if len(rows.gradients):
                store_until(rows.gradients[0], first, stop, weights * gradients)
                store_until(rows.hessians[0], first, stop, weights * hessians)
        return lane_sum(totals)

    def link(self, means: Array) -> Array:
        """Turn predictions into raw scores. By default they are the same.

        Parameters
        ----------
        means : ndarray
            Predictions on the scale of the target, or probabilities.

        Returns
        -------
        ndarray
            The raw scores.
        """
        return means

    def inverse_link(self, scores: Array) -> Array:
        """Turn raw scores into predictions. By default they are the same.

        Parameters
        ----------
        scores : ndarray
            The raw scores.

        Returns
        -------
        ndarray
            Predictions on the scale of the target, or probabilities.
        """
        return scores

    def best_constant(self, targets: Floats, weights: Floats | None) -> Floats:
        """Return the link of the mean target, from which fitting starts unless the loss has a `leaf_quantile`.

        Parameters
        ----------
        targets : ndarray of shape (n_samples,)
            The targets. Boosting passes only their mean, which it can find on a cluster.
        weights : ndarray of shape (n_samples,) or None
            Their weights.

        Returns
        -------
        ndarray of shape (n_outputs,)
            The raw score of each output.
        """
        return self.link(np.array([np.average(targets, weights=weights)]))

    def check_targets(self, targets: Floats) -> None:
        """Raise `ValueError` if the loss is not defined for these regression targets. By default it is for all.

        Parameters
        ----------
        targets : ndarray of shape (n_samples,)
            The finite targets of a fit.
        """

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._fields)})"


@jit_entry
def evaluate(loss: Loss, rows: LossBatch, start: int, stop: int, with_value: bool) -> float:
    """`Loss.evaluate`, for calls from Python."""
    return loss.evaluate(rows, start, stop, with_value)
