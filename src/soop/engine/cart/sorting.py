"""Sorting of pairs packed in an int64: a non-negative key in the high half, anything in the low half."""

from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper
from soop.runtime.jit.intrinsics import bit_length

_FEW = 48
_MOST_DIGIT_BITS = 11
SORT_COUNTERS = 2**_MOST_DIGIT_BITS


@helper
def sort_pairs(pairs: Ints, count: int, spare: Ints, counters: Ints) -> None:
    """Sort distinct pairs by key. Equal keys stay in order if their low halves are in order."""
    if count <= _FEW:
        for place in range(count):
            pair, n_before = pairs[place], 0
            for other in range(count):
                n_before += pairs[other] < pair
            spare[n_before] = pair
        for place in range(count):
            pairs[place] = spare[place]
        return
    differing = 0
    for place in range(count):
        differing |= pairs[place] ^ pairs[0]
    n_bits, widest = bit_length(differing >> 32), min(bit_length(count), _MOST_DIGIT_BITS)
    n_passes = (n_bits + widest - 1) // widest
    source, target = pairs, spare
    for digit in range(n_passes):
        width = (n_bits + n_passes - 1) // n_passes
        _distribute(source, target, count, counters[: 1 << width], 32 + digit * width)
        source, target = target, source
    for place in range(count if n_passes & 1 else 0):
        pairs[place] = spare[place]


@helper
def _distribute(source: Ints, target: Ints, count: int, counters: Ints, shift: int) -> None:
    mask, total = len(counters) - 1, 0
    for digit in range(len(counters)):
        counters[digit] = 0
    for place in range(count):
        counters[(source[place] >> shift) & mask] += 1
    for digit in range(len(counters)):
        counters[digit], total = total, total + counters[digit]
    for place in range(count):
        digit = (source[place] >> shift) & mask
        target[counters[digit]] = source[place]
        counters[digit] += 1
