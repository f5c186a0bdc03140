"""Trains a network by minibatch AdamW on a cosine schedule, with dropout and early stopping.

The schedule has `N_ROUNDS` rounds of equally many steps. Each input has a learned scale with a high learning rate,
which mutes useless columns early. The scales are multiplied into the first layer, so the model does not hold them.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from soop.engine.network.adam import Parameter
from soop.engine.network.backpropagation import Backpropagation, outputs_of
from soop.model.network import EMBEDDING_SIZE, LANES, Network
from soop.runtime.arrays import Array, Float32Table, Floats, FloatTable, Ints
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.parallel.threads import checkpoint

N_ROUNDS = 20
_PATIENCE = 6  # rounds
_N_HIDDEN_LAYERS, _N_WAVES, _MAX_EMBEDDED = 3, 16, 64
_MAX_COLUMNS, _MAX_BATCH_ROWS = 2048, 256
_SAMPLE_ROWS = 10_000  # for the columns' quantiles, and for validation
_WARMUP_SHARE, _AVERAGED_SHARE = 0.05, 0.05  # of the steps
_WAVE_RATE, _SCALE_RATE = 1.0, 10.0  # in multiples of the layers' learning rate
_BLOCK_ROWS = 512


class NetworkParams(NamedTuple):
    width: int  # of each hidden layer
    n_steps: int
    rate: float  # the highest learning rate
    decay: float  # over the whole schedule, weight decay alone would shrink the layers by exp(-decay)
    dropout: float
    frequency: float  # the standard deviation of the initial frequencies, in turns for each interquartile range
    seed: int
    n_rounds: int = N_ROUNDS  # stop after this many


class Examples(NamedTuple):
    X: FloatTable
    targets: Array  # (n_rows, n_outputs): one standardised number, or an indicator for each class
    weights: Floats | None


def train_network(
    training: Examples,
    validation: Examples | None,
    importances: Floats,
    params: NetworkParams,
    is_late: Callable[[], bool],
) -> tuple[list[Network], Floats]:
    """Return the network after each round and its validation loss. Without `validation`, the last one counts as best.

    `importances` are the initial scales of the columns. Training stops after any round at which `is_late`.
    """
    with one_blas_thread():
        trainer = _Trainer(training, importances, params)
        loss_of = validation and _validation_loss(trainer.averaged(0), validation)
        networks, losses = [], []
        for n_run in range(1, min(params.n_rounds, N_ROUNDS) + 1):
            trainer.run_round()
            networks.append(trainer.averaged(n_run))
            loss = loss_of(networks[-1]) if loss_of else -n_run
            losses.append(math.inf if math.isnan(loss) else loss)
            if n_run - 1 - (best := int(np.argmin(losses))) >= _PATIENCE or is_late():
                break
    if losses[best] == math.inf or not networks[best].is_sound(len(importances)):
        raise ArithmeticError("the network's training diverged")
    return networks, np.array(losses, float)


class _Trainer:
    def __init__(self, training: Examples, importances: Floats, params: NetworkParams) -> None:
        X, targets, weights = training
        self._params, self._random = params, np.random.default_rng(params.seed)
        self._n_steps, self._n_done = -(-params.n_steps // N_ROUNDS) * N_ROUNDS, 0
        self._blank = blank = _without_weights(X[:: 1 + len(X) // _SAMPLE_ROWS], importances)
        self._rows, self._targets = _scaled_rows(blank, X), targets.astype(np.float32)
        self._initialize(importances[blank.columns], np.average(targets, axis=0, weights=weights))
        batch_rows = LANES * int(np.clip(len(X) // (8 * LANES), 2, _MAX_BATCH_ROWS // LANES))
        self._batches = shuffled_batches(np.ones(len(X)) if weights is None else weights, batch_rows, self._random)
        # Each step takes its dropout from a random place in these draws, which is far cheaper than new ones.
        self._noise = self._random.random(2 * _N_HIDDEN_LAYERS * params.width * batch_rows, np.float32)
        self._first = np.empty_like(self._layers[0].values)  # the first layer times the scales
        values = [self._first, *(each.values for each in self._layers[1:])]
        self._backpropagation = Backpropagation(
            blank._replace(waves=self._waves.values, layers=values),
            blank._replace(waves=self._waves.gradient, layers=[each.gradient for each in self._layers]),
            batch_rows,
        )

    def _initialize(self, importances: Floats, mean_target: Floats) -> None:
        params, random, embedded = self._params, self._random, self._blank.embedded
        waves = random.normal(0, 0.5 * _N_WAVES**-0.5, (len(embedded), _N_WAVES, 2 + EMBEDDING_SIZE))
        waves[..., 0] = random.normal(0, params.frequency, waves.shape[:2])
        waves[..., 1] = random.random(waves.shape[:2])
        scales = np.r_[importances[embedded].repeat(EMBEDDING_SIZE), importances, 1.0]
        sizes = [len(scales) - 1, *[params.width] * _N_HIDDEN_LAYERS, len(mean_target)]
        layers = [random.normal(0, (2 / below) ** 0.5, (above, below + 1)) for below, above in pairwise(sizes)]
        layers[-1] *= 0.1
        layers[-1][:, -1] = mean_target if len(mean_target) == 1 else np.log(mean_target + 1e-6)
        decay = min(0.1, 2 * params.decay / self._n_steps)  # The schedule's mean is a half.
        self._waves = Parameter(waves, _WAVE_RATE * params.rate, 0.0)
        self._scales = Parameter(scales, _SCALE_RATE * params.rate, decay)
        self._layers = [Parameter(layer, params.rate, decay) for layer in layers]

    def run_round(self) -> None:
        first, scales, n_steps = self._layers[0], self._scales, self._n_steps
        for offset in self._random.integers(len(self._noise) // 2, size=n_steps // N_ROUNDS).tolist():
            checkpoint()
            self._n_done += 1
            rows, done = next(self._batches), self._n_done / (n_steps + 1)
            np.multiply(first.values, scales.values, out=self._first)
            self._backpropagation.run(
                self._rows[rows].T, self._targets[rows].T, self._noise[offset:], self._params.dropout * (1 - done)
            )
            np.einsum("ij,ij->j", first.gradient, first.values, out=scales.gradient)
            first.gradient *= scales.values
            schedule = min(1.0, done / _WARMUP_SHARE) * (1 + math.cos(math.pi * done)) / 2
            averaging = min(1.0, max(4 / self._n_done, 1 / (_AVERAGED_SHARE * n_steps)))
            for parameter in (self._waves, scales, *self._layers):
                parameter.step(self._n_done, schedule, averaging)

    def averaged(self, n_rounds: int) -> Network:
        layers = [each.average.copy() for each in self._layers]
        layers[0] *= self._scales.average
        return self._blank._replace(waves=self._waves.average.copy(), layers=layers, n_rounds=n_rounds)


def shuffled_batches(weights: Floats, batch_rows: int, random: np.random.Generator) -> Iterator[Ints]:
    """Endless batches of row numbers. A row comes up in proportion to its weight, so the loss needs no weights.

    Each epoch is a systematic sample, which under equal weights holds every row once.
    """
    ends, waiting = np.cumsum(weights), np.empty(0, np.int64)
    while True:
        points = (np.arange(len(ends)) + random.uniform(0.001, 0.999)) * (ends[-1] / len(ends))
        waiting = np.r_[waiting, random.permutation(np.searchsorted(ends, points))]
        while len(waiting) >= batch_rows:
            yield waiting[:batch_rows]
            waiting = waiting[batch_rows:]


def _without_weights(sample: FloatTable, importances: Floats) -> Network:
    """It reads the most important columns. Each is scaled by its interquartile range, or else by half its range."""
    columns = np.sort(np.lexsort((-importances, np.ptp(sample, axis=0) == 0))[:_MAX_COLUMNS])
    ordered = np.sort(sample[:, columns], axis=0)
    low, lower, median, upper, high = ordered[np.linspace(0, len(ordered) - 1, 5).round().astype(np.int64)]
    is_number = ((ordered > low) & (ordered < high)).any(axis=0)
    spreads = np.where(is_number, np.where(upper > lower, upper - lower, (high - low) / 2), high - low)
    # A narrower spread would leave no resolution for the other half of the rows.
    spreads = np.where(high > low, np.maximum(spreads, 1e-6 * (high - low)), 1.0)
    order = np.argsort(-importances[columns], kind="stable")
    return Network(columns, median.copy(), spreads, np.sort(order[is_number[order]][:_MAX_EMBEDDED]), np.empty(0), [])


def _scaled_rows(network: Network, X: FloatTable) -> Float32Table:
    out = np.empty((len(X), len(network.columns)), np.float32)
    for start in range(0, len(X), _BLOCK_ROWS):
        checkpoint()
        out[start : start + _BLOCK_ROWS] = network.scaled(X[start : start + _BLOCK_ROWS])
    return out


def _validation_loss(blank: Network, validation: Examples) -> Callable[[Network], float]:
    some = slice(None, None, 1 + len(validation.X) // _SAMPLE_ROWS)
    rows, targets = _scaled_rows(blank, validation.X[some]), validation.targets[some].T
    weights = 1.0 if validation.weights is None else validation.weights[some]

    def loss(network: Network) -> float:
        blocks = [network.forward(rows[start : start + _BLOCK_ROWS].T) for start in range(0, len(rows), _BLOCK_ROWS)]
        outputs = outputs_of(np.hstack(blocks).astype(float))
        return float(
            ((outputs - targets) ** 2 * weights if len(outputs) == 1 else -np.log(outputs) * targets * weights).sum()
        )

    return loss
