"""From a decision value for each pair of classes to votes, scores and probabilities.

Pairs run (0, 1), (0, 2), ... (1, 2), ..., and a positive value favours the first of the two.
"""

import numpy as np
from scipy.special import expit

from soop.runtime.arrays import Floats, FloatTable, IntTable
from soop.runtime.kernel import kernel
from soop.runtime.span import span

_LEAST_PROBABILITY = 1e-7
_SYSTEM_VALUES = 2**20


def pair_numbers(n_classes: int) -> IntTable:
    """The number of the pair that two classes form, in either order."""
    numbers = np.zeros((n_classes, n_classes), np.int64)
    first, second = np.triu_indices(n_classes, 1)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return numbers


def tally(decisions: FloatTable, n_classes: int) -> tuple[FloatTable, FloatTable]:
    """Each class's votes, and the sum of the decision values in its favour."""
    votes, margins = np.zeros((2, len(decisions), n_classes))
    _tally(np.ascontiguousarray(decisions), votes, margins)
    return votes, margins


def class_scores(decisions: FloatTable, n_classes: int) -> FloatTable:
    """Votes, plus margins squeezed so that they can break a tie but not outweigh a vote."""
    votes, margins = tally(decisions, n_classes)
    return votes + margins / (3 * (np.abs(margins) + 1))


def class_probabilities(decisions: FloatTable, slopes: Floats, shifts: Floats, n_classes: int) -> FloatTable:
    """A pair's first class has probability `1 / (1 + exp(slope * decision + shift))` against its second."""
    wins = np.clip(expit(-(decisions * slopes + shifts)), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    block = max(1, _SYSTEM_VALUES // n_classes**2)
    return np.vstack([_couple(wins[start : start + block], n_classes) for start in range(0, len(wins), block)])


def _couple(wins: FloatTable, n_classes: int) -> FloatTable:
    """The second method of Wu, Lin and Weng: the p that sums to 1 and minimises the sum of (r_ji p_i - r_ij p_j)^2.

    For that quadratic form Q, p is proportional to the solution of (Q + 1) p = 1, which is never singular.
    """
    systems = np.ones((len(wins), n_classes, n_classes))
    _fill_systems(np.ascontiguousarray(wins), systems.reshape(len(wins), -1), n_classes)
    shares = np.maximum(np.linalg.solve(systems, np.ones(n_classes)), np.finfo(np.float64).eps)
    return shares / shares.sum(axis=1, keepdims=True)


@kernel
def _fill_systems(wins: FloatTable, systems: FloatTable, n_classes: int) -> None:
    for row in range(len(wins)):
        system, pair = span(systems)[row], 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                win = span(wins)[row, pair]
                system[first * n_classes + first] += (1 - win) * (1 - win)
                system[second * n_classes + second] += win * win
                system[first * n_classes + second] = system[second * n_classes + first] = 1 - win * (1 - win)
                pair += 1


@kernel(reassociate=True)
def _tally(decisions: FloatTable, votes: FloatTable, margins: FloatTable) -> None:
    n_classes = votes.shape[1]
    for row in range(len(decisions)):
        values = span(decisions)[row]
        for first in range(n_classes - 1):
            rival_votes, rival_margins = span(votes)[row][first + 1 :], span(margins)[row][first + 1 :]
            n_won, margin = 0.0, 0.0
            for rival in range(len(rival_votes)):
                won = 1.0 if values[rival] > 0 else 0.0
                n_won += won
                margin += values[rival]
                rival_votes[rival] += 1.0 - won
                rival_margins[rival] -= values[rival]
            span(votes)[row, first] += n_won
            span(margins)[row, first] += margin
            values = values[len(rival_votes) :]
