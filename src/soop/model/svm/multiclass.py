"""One-vs-one voting and pairwise coupling: from a decision value for each pair of classes to results for each class.

`decisions` has shape (n_samples, n_pairs). The pairs run (0, 1), (0, 2), ... (1, 2), ..., and a positive value favours
the first class of its pair.
"""

import math

import numpy as np

from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.cholesky import factorize, solve
from soop.runtime.linalg.symmetric import padded_zeros

MIN_PAIR_PROBABILITY = 1e-7
MIN_PROBABILITY = 2.0**-52


@inline
def pair_number(first: int, second: int, n_classes: int) -> int:
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


def count_votes(decisions: FloatTable, n_classes: int) -> tuple[FloatTable, FloatTable]:
    """Return each class's votes, and the sum of the decision values in its favour."""
    votes, margins = np.zeros((2, len(decisions), n_classes))
    _count_votes(np.ascontiguousarray(decisions), votes, margins)
    return votes, margins


def class_scores(decisions: FloatTable, n_classes: int) -> FloatTable:
    """Return the votes plus the margins, which are squeezed so that they can break a tie but not outweigh a vote."""
    votes, margins = count_votes(decisions, n_classes)
    return votes + margins / (3 * (np.abs(margins) + 1))


def class_probabilities(decisions: FloatTable, slopes: Floats, shifts: Floats, n_classes: int) -> FloatTable:
    """Couple the pairs' probabilities, which are ``1 / (1 + exp(slope * decision + shift))`` for the first class."""
    probabilities = np.empty((len(decisions), n_classes))
    _couple(np.add(decisions * slopes, shifts, order="C"), padded_zeros(n_classes, n_classes), probabilities)
    return probabilities


@jit_entry(reassociate=True)
def _couple(exponents: FloatTable, scratch: FloatTable, probabilities: FloatTable) -> None:
    """Find the p that sums to 1 and minimises ``sum_ij (r_ji p_i - r_ij p_j)^2``, where r holds the pairs' estimates.

    If Q is that quadratic form, p is proportional to the solution of ``(Q + 1) p = 1``, and Q + 1 is positive definite.
    This is the second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise
    coupling", 2004.
    """
    system, n_classes = span(scratch), probabilities.shape[1]
    for row in range(len(exponents)):
        p = span(probabilities)[row]
        if n_classes == 2:
            p[0], p[1] = _pair_probability(exponents[row, 0]), _pair_probability(-exponents[row, 0])
            continue
        _fill_system(span(exponents)[row], system, p)
        factorize(system, n_classes)
        solve(system, p)
        total = 0.0
        for label in range(n_classes):
            p[label] = max(p[label], MIN_PROBABILITY)
            total += p[label]
        for label in range(n_classes):
            p[label] /= total


@inline
def _pair_probability(exponent: float) -> float:
    return min(max(1 / (1 + math.exp(exponent)), MIN_PAIR_PROBABILITY), 1 - MIN_PAIR_PROBABILITY)


@helper
def _fill_system(exponents: Floats, system: FloatTable, right_side: Floats) -> None:
    """Write the upper triangle of Q + 1, and the ones on the right side."""
    pair, n_classes = 0, len(right_side)
    for label in range(n_classes):
        system[label, label] = right_side[label] = 1.0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            r = _pair_probability(exponents[pair])
            system[first, first] += (1 - r) * (1 - r)
            system[second, second] += r * r
            system[first, second] = 1 - r * (1 - r)
            pair += 1


@jit_entry(reassociate=True)
def _count_votes(decisions: FloatTable, votes: FloatTable, margins: FloatTable) -> None:
    n_classes = votes.shape[1]
    for row in range(len(decisions)):
        values = span(decisions)[row]
        for first in range(n_classes - 1):
            later_votes, later_margins = span(votes)[row][first + 1 :], span(margins)[row][first + 1 :]
            n_won, margin = 0.0, 0.0
            for other in range(len(later_votes)):
                won = 1.0 if values[other] > 0 else 0.0
                n_won += won
                margin += values[other]
                later_votes[other] += 1.0 - won
                later_margins[other] -= values[other]
            span(votes)[row, first] += n_won
            span(margins)[row, first] += margin
            values = values[len(later_votes) :]
