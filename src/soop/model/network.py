"""A multilayer perceptron for tables, with a learned periodic embedding of each number.

Each column is robustly scaled and smoothly clipped to ``z``. Some columns are also embedded, as::

    embedding[e] = sum over k of mixtures[k, e] * wave(frequencies[k] * z + phases[k])

which lets the network learn steps and bumps in one column as easily as a tree does. The embeddings and ``z`` go through
dense layers with the SiLU activation, ``x * sigmoid(x)``.

Activations have the shape (n_units, n_rows), so that vectors run along the rows. The input of a layer ends in a row of
ones, and its weights in a column of biases. Training is in float32 and prediction in float64.

See Gorishniy, Rubachev and Babenko, "On embeddings for numerical features in tabular deep learning", NeurIPS 2022, and
Holzmüller, Grinsztajn and Steinwart, "Better by default: strong pre-tuned MLPs and boosted trees on tabular data",
NeurIPS 2024.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from soop.runtime.arrays import Array, Floats, FloatTable, Ints, aligned
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.parallel.threads import run_blocks, thread_count
from soop.runtime.simd import Vector, by_precision, exp, load_until, maximum, minimum, multiply_add, store_until

LANES = 16
EMBEDDING_SIZE = 4
WAVE_HEIGHT = 6 * 3**0.5  # gives the wave an amplitude of 1
CLIP = 3.0  # the bound that a scaled column approaches
MAX_LOGIT = 30.0  # keeps the sigmoid away from denormal numbers, which are slow
_BLOCK_ROWS = 512


class Network(NamedTuple):
    columns: Ints  # those of its input that it reads
    centres: Floats  # for each of these
    spreads: Floats
    embedded: Ints  # the positions in `columns` of those that have an embedding
    waves: Array  # (n_embedded, n_waves, 2 + EMBEDDING_SIZE): a wave's frequency, its phase and its mixture
    layers: list[Array]  # each (n_outputs, n_inputs + 1); the first takes the embeddings, and then the columns
    n_rounds: int = 0  # of its training schedule, at which it was stopped

    def scores(self, X: FloatTable) -> FloatTable:
        """The outputs of the last layer, with shape (n_rows, n_outputs)."""
        out = np.empty((len(X), len(self.layers[-1])))
        exact = self._replace(waves=self.waves.astype(float), layers=[layer.astype(float) for layer in self.layers])

        def score(start: int, stop: int) -> None:
            out[start:stop] = exact.forward(self.scaled(X[start:stop]).T).T

        with one_blas_thread():
            run_blocks(score, len(X), _BLOCK_ROWS, thread_count())
        return out

    def scaled(self, X: FloatTable) -> FloatTable:
        z = (X[:, self.columns] - self.centres) / self.spreads
        return z / np.sqrt(1 + np.square(z / CLIP))

    def forward(self, columns: Array) -> Array:
        """From scaled columns to scores, in the precision of the weights. Both have a column for each row."""
        inputs = self.layer_inputs(columns.shape[1])
        self.write_first_input(columns, inputs[0])
        for layer, (below, above) in zip(self.layers, pairwise(inputs), strict=False):
            _activate(np.matmul(layer, below, out=above[:-1]).reshape(-1))
        return self.layers[-1] @ inputs[-1]

    def layer_inputs(self, n_rows: int) -> list[Array]:
        inputs = [aligned((layer.shape[1], n_rows), layer.dtype) for layer in self.layers]
        for each in inputs:
            each[-1] = 1
        return inputs

    def write_first_input(self, columns: Array, out: Array) -> None:
        out[EMBEDDING_SIZE * len(self.embedded) : -1] = columns
        _embed(self.embedded, self.waves, out)

    def is_sound(self, n_columns: int) -> bool:
        """Whether the arrays suit each other and so many columns, as they must in a loaded model."""
        columns, embedded, waves, layers = self.columns, self.embedded, self.waves, self.layers
        if not layers or any(layer.ndim != 2 for layer in layers) or waves.ndim != 3:
            return False
        n_inputs = [EMBEDDING_SIZE * len(embedded) + len(columns), *map(len, layers[:-1])]
        return bool(
            self.centres.shape == self.spreads.shape == columns.shape
            and ((columns >= 0) & (columns < n_columns)).all()
            and (self.spreads > 0).all()
            and ((embedded >= 0) & (embedded < len(columns))).all()
            and waves.shape[::2] == (len(embedded), 2 + EMBEDDING_SIZE)
            and [layer.shape[1] - 1 for layer in layers] == n_inputs
            and all(each.dtype == np.float32 and np.isfinite(each).all() for each in (waves, *layers))
        )


@inline
def wave_and_slope(turns: Vector) -> Any:
    """A periodic cubic, which is close to ``sin(2 pi turns)`` and far cheaper, and its derivative."""
    rounder = by_precision(turns, 1.5 * 2**23, 1.5 * 2**52)  # Adding it rounds to a whole number.
    part = turns - ((turns + rounder) - rounder)
    square = part * part
    return part * multiply_add(square, -4 * WAVE_HEIGHT, WAVE_HEIGHT), multiply_add(
        square, -12 * WAVE_HEIGHT, WAVE_HEIGHT
    )


@inline
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(minimum(MAX_LOGIT, maximum(-MAX_LOGIT, -x))))


@jit_entry
def _embed(embedded: Ints, waves: Array, inputs: Array) -> None:
    """Fill the first rows of `inputs` with the embeddings of the columns that follow them."""
    n_rows = inputs.shape[1]
    for index in range(len(embedded)):
        column, top = inputs[EMBEDDING_SIZE * len(embedded) + embedded[index]], EMBEDDING_SIZE * index
        for start in range(0, n_rows, LANES):
            z = load_until(column, start, n_rows, LANES)
            first = second = third = fourth = z * 0
            for number in range(waves.shape[1]):
                own = waves[index, number]
                wave, _ = wave_and_slope(multiply_add(z, own[0], own[1]))
                first, second = multiply_add(wave, own[2], first), multiply_add(wave, own[3], second)
                third, fourth = multiply_add(wave, own[4], third), multiply_add(wave, own[5], fourth)
            store_until(inputs[top], start, n_rows, first)
            store_until(inputs[top + 1], start, n_rows, second)
            store_until(inputs[top + 2], start, n_rows, third)
            store_until(inputs[top + 3], start, n_rows, fourth)


@jit_entry
def _activate(values: Array) -> None:
    for start in range(0, len(values), LANES):
        x = load_until(values, start, len(values), LANES)
        store_until(values, start, len(values), x * sigmoid(x))
