"""From the threads' counts to a node's histogram.

Histograms hold running sums. These subtract like any others, so only the smaller child's are ever formed.
"""

from soop.engine.boosting.hist.counting import add_to_cell
from soop.engine.boosting.hist.layout import LANES
from soop.engine.boosting.hist.state import BUNDLE_WORDS, Growth
from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.simd import Vector, lane_numbers, load, shuffle, splat, store, where


@inline
def column_of(growth: Growth, node: int, column: int) -> Ints:
    starts = growth.layout.starts
    return growth.histograms[growth.branches[node].histogram][starts[column] : starts[column + 1]]


@inline
def sums_through(histogram: Ints, code: int) -> tuple[int, int]:
    """The gradient and the mass of the codes up to `code`."""
    word = 2 * code - (code & (LANES - 1))
    return histogram[word], histogram[word + LANES]


@inline
def _running_sums(values: Vector, before: Vector) -> Vector:
    zeros, lanes = splat(0, LANES), lane_numbers(LANES)
    values += shuffle(zeros, values, lanes + (LANES - 1))
    values += shuffle(zeros, values, lanes + (LANES - 2))
    values += shuffle(zeros, values, lanes + (LANES - 4))
    return values + before[LANES - 1]


@helper
def accumulate(cells: Ints, histogram: Ints) -> None:
    """Fill a column's histogram from its cells, and clear them."""
    zeros = gradients = masses = splat(0, LANES)
    for word in range(0, len(histogram), 2 * LANES):
        first, second = load(cells, word, LANES), load(cells, word + LANES, LANES)
        store(cells, word, zeros)
        store(cells, word + LANES, zeros)
        gradients = _running_sums(shuffle(first, second, 2 * lane_numbers(LANES)), gradients)
        masses = _running_sums(shuffle(first, second, 2 * lane_numbers(LANES) + 1), masses)
        store(histogram, word, gradients)
        store(histogram, word + LANES, masses)


@helper
def sum_bundle(growth: Growth, bundle: int, cells: Ints, thread_id: int) -> None:
    """Fill the counted node's histograms of the bundle's columns from `cells`, and clear all that was counted."""
    layout, n_words = growth.layout, 2 * growth.layout.n_cells[bundle]
    for other in range(len(growth.counts) if growth.is_by_tiles else 0):
        theirs = growth.counts[other][bundle * BUNDLE_WORDS :]
        for word in range(0, n_words if other != thread_id else 0, LANES):
            store(cells, word, load(cells, word, LANES) + load(theirs, word, LANES))
            store(theirs, word, splat(0, LANES))
    members = layout.members[layout.first_members[bundle] : layout.first_members[bundle + 1]]
    if len(members) == 1:
        accumulate(cells, column_of(growth, growth.counted, members[0]))
        return
    own_cells, source = growth.spare_cells[thread_id], cells
    for member in range(len(members) - 1, -1, -1):
        column, rest = members[member], own_cells[(1 + (member & 1)) * BUNDLE_WORDS :]
        lowest, n_words = layout.lowest[column], 2 * layout.place_values[column]
        _split_off_digit(source, layout.n_codes[column] - lowest, n_words, own_cells[2 * lowest :], rest)
        accumulate(own_cells, column_of(growth, growth.counted, column))
        source = rest
    for word in range(0, 2 * layout.n_cells[bundle], LANES):
        store(cells, word, splat(0, LANES))


@inline
def _split_off_digit(cells: Ints, n_digits: int, n_words: int, by_digit: Ints, rest: Ints) -> None:
    """`cells` has `n_words` for each value of its highest digit. Sum it over the other digits, and over that one."""
    for word in range(0, n_words, LANES):
        total, is_inside = splat(0, LANES), lane_numbers(LANES) < n_words - word
        for digit in range(n_digits):
            some = where(is_inside, load(cells, digit * n_words + word, LANES), 0)
            halves = shuffle(some, some, lane_numbers(4)) + shuffle(some, some, lane_numbers(4) + 4)
            cell = shuffle(halves, halves, lane_numbers(2)) + shuffle(halves, halves, lane_numbers(2) + 2)
            add_to_cell(by_digit, 2 * digit, cell)
            total += some
        store(rest, word, total)


@inline
def subtract(whole: Ints, part: Ints) -> None:
    for word in range(0, len(whole), LANES):
        store(whole, word, load(whole, word, LANES) - load(part, word, LANES))
