"""Temporary arrays, and a radix sort of pairs that uses them.

A pair is an int64 with a non-negative sort key in its high half and any payload in its low half.
"""

from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_length
from soop.runtime.jit.struct import Struct

MAX_DIGIT_BITS = 11
_MAX_COUNTING_SIZE = 48  # up to here, counting each pair's smaller pairs beats a radix sort


@inline
def low_half(pair: int) -> int:
    """The payload of a pair, such as the row of a sample."""
    return pair & 0xFFFFFFFF


class Scratch(Struct):
    """Any function may overwrite these arrays."""

    pairs: Ints
    spare: Ints
    counters: Ints  # (2**MAX_DIGIT_BITS,)

    @helper
    def sort(self, pairs: Ints, count: int) -> None:
        """Sort the first `count` pairs, which must be distinct. Equal keys keep their order if their payloads rise."""
        source, target, n_passes = pairs, self.spare, 1
        if count <= _MAX_COUNTING_SIZE:
            for i in range(count):
                pair, n_smaller = pairs[i], 0
                for other in range(count):
                    n_smaller += pairs[other] < pair
                target[n_smaller] = pair
        else:
            differing = 0
            for i in range(count):
                differing |= pairs[i] ^ pairs[0]
            n_bits, widest = bit_length(differing >> 32), min(bit_length(count), MAX_DIGIT_BITS)
            n_passes = (n_bits + widest - 1) // widest
            for digit in range(n_passes):
                width = (n_bits + n_passes - 1) // n_passes
                _sort_by_digit(source, target, count, self.counters[: 1 << width], 32 + digit * width)
                source, target = target, source
        if n_passes & 1:
            for i in range(count):
                pairs[i] = self.spare[i]


@helper
def _sort_by_digit(source: Ints, target: Ints, count: int, counters: Ints, shift: int) -> None:
    mask, total = len(counters) - 1, 0
    for digit in range(len(counters)):
        counters[digit] = 0
    for i in range(count):
        counters[(source[i] >> shift) & mask] += 1
    for digit in range(len(counters)):
        counters[digit], total = total, total + counters[digit]
    for i in range(count):
        digit = (source[i] >> shift) & mask
        target[counters[digit]] = source[i]
        counters[digit] += 1
