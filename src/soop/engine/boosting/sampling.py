"""The holdout and other samples of rows. Each draw is keyed by the seed and the row's number in the whole table."""

import math
from enum import IntEnum

import numpy as np

from soop.engine.boosting.communicator import Communicator, global_count
from soop.engine.boosting.quantiles import select
from soop.runtime.arrays import Array, Bytes, Floats, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.random import keyed_bits

# A row's role. Only the classic booster marks rows as out of bag. Rows of weight 0 are absent.
TRAINING, OUT_OF_BAG, VALIDATION, ABSENT = range(4)


class Purpose(IntEnum):
    """Each has a random stream of its own."""

    HOLDOUT, BINS, FOLDS, BAG, FEATURES, SCORING = range(6)


def seed_for(seed: int, purpose: Purpose) -> int:
    return int(row_keys(seed, np.array([purpose]))[0])


def row_keys(seed: int, numbers: Ints) -> Ints:
    """63 random bits for each row number."""
    keys = np.array(numbers, np.int64)
    _draw_keys(seed, keys)
    return keys


@jit_entry
def _draw_keys(seed: int, numbers: Ints) -> None:
    for index in range(len(numbers)):
        numbers[index] = keyed_bits(seed, numbers[index])


def initial_roles(weights: Floats | None, n_rows: int, role: int = TRAINING) -> Bytes:
    roles = np.full(n_rows, role, np.uint8)
    if weights is not None:
        roles[weights == 0] = ABSENT
    return roles


def draw_sample(comm: Communicator, roles: Bytes, size: int, seed: int) -> Ints:
    """This worker's part of a sample of about `size` training rows, or of all of them if there are fewer."""
    is_drawn = roles == TRAINING
    n_training = global_count(comm, int(np.count_nonzero(is_drawn)))
    if n_training > size:
        is_drawn &= row_keys(seed, comm.row_numbers(len(roles))) < size * 2**63 // n_training
    return np.flatnonzero(is_drawn)


def hold_out(comm: Communicator, roles: Bytes, strata: Array | None, n_strata: int, size: float, seed: int) -> None:
    """Turn some training rows into validation rows, in proportion over the strata.

    A float `size` is a fraction and an int is a count. Every stratum keeps a training row.
    """
    groups = np.zeros(len(roles), np.int32) if strata is None else strata.astype(np.int32)
    is_training = roles == TRAINING
    counts = comm.allreduce(np.bincount(groups[is_training], minlength=n_strata), np.add)
    n_rows = int(counts.sum())
    n_held = math.ceil(size * n_rows) if isinstance(size, float) else size
    quotas, remainders = np.divmod(counts * min(n_held, n_rows), n_rows)
    quotas[np.argsort(-remainders * (quotas < counts - 1), kind="stable")[: n_held - quotas.sum()]] += 1
    quotas = np.clip(quotas, 0, np.maximum(counts - 1, 0))
    if n_held >= n_rows or not quotas.any():
        raise ValueError(
            f"With n_samples={n_rows}, validation_fraction={size} leaves no rows to train on or none to validate on."
        )
    keys = row_keys(seed_for(seed, Purpose.HOLDOUT), comm.row_numbers(len(roles)))
    groups[~is_training] = -1
    highest = np.where(quotas > 0, select(comm, keys, groups, quotas)[0], -1)
    roles[is_training & (keys <= highest[groups])] = VALIDATION
