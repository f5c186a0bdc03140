"""The gradient of a network's loss on one batch. BLAS does the products, and kernels everything between them.

The loss is the mean over the rows of half the squared error, or of the log loss of a softmax.
"""

import numpy as np

from soop.model.network import EMBEDDING_SIZE, LANES, Network, sigmoid, wave_and_slope
from soop.runtime.arrays import Array, Float32s, Float32Table, Ints, aligned
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.simd import lane_sum, load, multiply_add, splat, store, where

_MIN_LOGIT = -30.0


def outputs_of(scores: Array) -> Array:
    """Scores of shape (n_outputs, n_rows) as probabilities, or as they are if there is one output."""
    if len(scores) == 1:
        return scores
    odds = np.exp(np.maximum(scores - scores.max(axis=0), _MIN_LOGIT))
    return odds / odds.sum(axis=0)


class Backpropagation:
    """Holds the activations of a batch, whose number of rows is a multiple of `LANES`."""

    def __init__(self, network: Network, gradient: Network, n_rows: int) -> None:
        """`run` reads the weights in `network`, and writes their derivatives to the same places in `gradient`."""
        self._network, self._gradient, self._inputs = network, gradient, network.layer_inputs(n_rows)
        self._slopes = [aligned((len(layer), n_rows), np.float32) for layer in network.layers[:-1]]

    def run(self, columns: Float32Table, targets: Float32Table, noise: Float32s, dropout: float) -> None:
        """`noise` has a uniform draw for each hidden unit and row. A unit is dropped where it is below `dropout`."""
        network, gradient, inputs = self._network, self._gradient, self._inputs
        network.write_first_input(columns, inputs[0])
        for index, slopes in enumerate(self._slopes):
            values = np.matmul(network.layers[index], inputs[index], out=inputs[index + 1][:-1])
            _activate_and_drop(values.reshape(-1), slopes.reshape(-1), noise, dropout)
            noise = noise[slopes.size :]
        errors = (outputs_of(network.layers[-1] @ inputs[-1]) - targets) / targets.shape[1]
        for index in range(len(inputs) - 1, 0, -1):
            np.matmul(errors, inputs[index].T, out=gradient.layers[index])
            weights = network.layers[index][:, :-1].T
            # NumPy does not hand a product with one inner term to BLAS.
            errors = weights * errors if len(errors) == 1 else weights @ errors
            errors *= self._slopes[index - 1]
        np.matmul(errors, inputs[0].T, out=gradient.layers[0])
        errors = network.layers[0][:, : EMBEDDING_SIZE * len(network.embedded)].T @ errors
        _wave_gradients(network.embedded, network.waves, inputs[0], errors, gradient.waves)


@jit_entry
def _activate_and_drop(values: Float32s, slopes: Float32s, noise: Float32s, dropout: float) -> None:
    """Replace `values` by their SiLU after dropout, and write its derivative to `slopes`."""
    gain = splat(np.float32(1 / (1 - dropout)), LANES)
    for start in range(0, len(values), LANES):
        x = load(values, start, LANES)
        gate = sigmoid(x)
        kept = where(load(noise, start, LANES) < dropout, 0.0, gain * gate)
        store(values, start, kept * x)
        store(slopes, start, kept * multiply_add(x, 1 - gate, 1.0))


@jit_entry
def _wave_gradients(embedded: Ints, waves: Array, inputs: Float32Table, errors: Float32Table, out: Array) -> None:
    """From `errors`, the derivatives by the embeddings, to those by `waves`."""
    for index in range(len(embedded)):
        column, top = inputs[EMBEDDING_SIZE * len(embedded) + embedded[index]], EMBEDDING_SIZE * index
        for number in range(waves.shape[1]):
            own, sums = waves[index, number], out[index, number]
            frequency = phase = first = second = third = fourth = splat(np.float32(0), LANES)
            for start in range(0, len(column), LANES):
                z = load(column, start, LANES)
                wave, slope = wave_and_slope(multiply_add(z, own[0], own[1]))
                a, b = load(errors[top], start, LANES), load(errors[top + 1], start, LANES)
                c, d = load(errors[top + 2], start, LANES), load(errors[top + 3], start, LANES)
                first, second = multiply_add(wave, a, first), multiply_add(wave, b, second)
                third, fourth = multiply_add(wave, c, third), multiply_add(wave, d, fourth)
                by_turns = slope * (a * own[2] + b * own[3] + c * own[4] + d * own[5])
                frequency, phase = multiply_add(by_turns, z, frequency), phase + by_turns
            sums[0], sums[1], sums[2] = lane_sum(frequency), lane_sum(phase), lane_sum(first)
            sums[3], sums[4], sums[5] = lane_sum(second), lane_sum(third), lane_sum(fourth)
