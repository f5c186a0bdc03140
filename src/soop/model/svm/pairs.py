"""From a decision value for each pair of classes to votes, scores and probabilities.

Pairs run (0, 1), (0, 2), ... (1, 2), ..., and a positive value favours the first of the two.
"""

import math

import numpy as np

from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span

_LEAST_PROBABILITY = 1e-7
_LEAST_SHARE = 2.0**-52


@inline
def pair_number(first: int, second: int, n_classes: int) -> int:
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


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
    probabilities = np.empty((len(decisions), n_classes))
    _couple(np.add(decisions * slopes, shifts, order="C"), np.empty((n_classes, n_classes)), probabilities)
    return probabilities


@jit_entry(reassociate=True)
def _couple(exponents: FloatTable, scratch: FloatTable, probabilities: FloatTable) -> None:
    """The second method of Wu, Lin and Weng: the p that sums to 1 and minimises the sum of (r_ji p_i - r_ij p_j)^2.

    For that quadratic form Q, p is proportional to the solution of (Q + 1) p = 1, and Q + 1 is positive definite.
    """
    system, n_classes = span(scratch), len(scratch)
    for row in range(len(exponents)):
        shares = span(probabilities)[row]
        if n_classes == 2:
            shares[0], shares[1] = _chance(exponents[row, 0]), _chance(-exponents[row, 0])
            continue
        _fill_system(span(exponents)[row], system)
        for own in range(n_classes):  # Cholesky's method, with the forward substitution
            line = system[own]
            for other in range(own + 1):
                earlier, rest = system[other], line[other]
                for column in range(other):
                    rest -= line[column] * earlier[column]
                line[other] = rest * earlier[other] if other < own else 1 / math.sqrt(rest)
            rest = 1.0
            for column in range(own):
                rest -= line[column] * shares[column]
            shares[own] = rest * line[own]
        _substitute_back(system, shares)


@inline
def _chance(exponent: float) -> float:
    return min(max(1 / (1 + math.exp(exponent)), _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)


@helper
def _fill_system(exponents: Floats, system: FloatTable) -> None:
    """Its lower triangle."""
    pair = 0
    for own in range(len(system)):
        system[own, own] = 1.0
    for first in range(len(system)):
        for second in range(first + 1, len(system)):
            win = _chance(exponents[pair])
            system[first, first] += (1 - win) * (1 - win)
            system[second, second] += win * win
            system[second, first] = 1 - win * (1 - win)
            pair += 1


@helper
def _substitute_back(factor: FloatTable, shares: Floats) -> None:
    """Finish the solution and scale it to a sum of 1. The factor's diagonal holds reciprocals."""
    total = 0.0
    for own in range(len(shares) - 1, -1, -1):
        line = factor[own]
        share = shares[own] * line[own]
        for column in range(own):
            shares[column] -= share * line[column]
        shares[own] = max(share, _LEAST_SHARE)
        total += shares[own]
    for own in range(len(shares)):
        shares[own] /= total


@jit_entry(reassociate=True)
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
