"""Compiled conversion of a cell such as -12.5e3 to the nearest float, and of what the cell says about its column.

A cell that cannot be converted with certainty is reported as `OTHER`. Its column is then read as text, and typed by
`soop.columns`, so this module only ever makes reading faster.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from soop.runtime.arrays import Bools, Bytes, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_length, choose
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import convert, lane_numbers, load, mask_bits, maximum, reinterpret, take, where

# The kinds of cell, as bits, so that a column's are joined by `|`.
INTEGER = 1  # of up to 15 digits, with no plus sign or leading zero
DECIMAL = 2  # as `SURELY_DECIMAL_POINT` matches them
AMBIGUOUS = 4  # such as 1.234, which may be over a thousand, or 007, which may be a code
EMPTY = 8
MISSING_WORD = 16
OTHER = 32

_PLUS, _MINUS, _POINT, _ZERO, _LOWER_E = b"+-.0e"
_LARGEST_EXPONENT = 280  # beyond it, the parts of a product could overflow or lose bits
_EXACT_DIGITS = 15  # A float holds every whole number of so many.
_EXPONENT_DIGITS = 4
_LONGEST = 32  # A mantissa has fewer bytes than this.


class NumberParser(Struct):
    powers: FloatTable  # of ten, from the smallest up, each as the nearest float and the remainder
    missing_words: Bytes  # joined together
    word_bounds: Ints

    @inline
    def parse(self, text: Bytes, start: int, stop: int) -> tuple[float, int]:
        """Return the value of ``text[start:stop]``, or NaN, and the kind of cell."""
        if start == stop:
            return np.nan, EMPTY
        value, n_whole, n_decimals = self._scaled_mantissa(text, start, stop, 0)
        if np.isnan(value):
            return self._parse_rare(text, start, stop)
        starts_with_zero = text[stop - n_decimals - (n_decimals > 0) - n_whole] == _ZERO
        if n_decimals:
            may_group = (n_decimals == 3) & (n_whole > starts_with_zero) & (n_whole <= 3)
            return value, choose(may_group, AMBIGUOUS, DECIMAL)
        may_be_code = (n_whole > _EXACT_DIGITS) | (starts_with_zero & (n_whole > 1)) | (text[start] == _PLUS)
        return value, choose(may_be_code, AMBIGUOUS, INTEGER)

    @helper
    def _parse_rare(self, text: Bytes, start: int, stop: int) -> tuple[float, int]:
        """Do what `parse` does, for a cell that has an exponent or is not a number."""
        first, exponent = stop, 0
        while first > max(start, stop - _EXPONENT_DIGITS) and _ZERO <= text[first - 1] <= _ZERO + 9:
            first -= 1
        for position in range(first, stop):
            exponent = 10 * exponent + text[position] - _ZERO
        if start < first < stop:
            sign = text[first - 1]
            end = first - 1 - ((sign == _MINUS) | (sign == _PLUS))
            if end > start and text[end] | 32 == _LOWER_E:
                exponent = -exponent if sign == _MINUS else exponent
                value, n_whole, n_decimals = self._scaled_mantissa(text, start, end, exponent)
                if not np.isnan(value):
                    return value, DECIMAL if n_decimals and n_whole == 1 else AMBIGUOUS
        return np.nan, MISSING_WORD if self._is_missing_word(text, start, stop) else OTHER

    @inline
    def _scaled_mantissa(self, text: Bytes, start: int, stop: int, exponent: int) -> tuple[float, int, int]:
        """Return a cell such as -12.5 times ``10**exponent``, or NaN, and its digits before and after the point."""
        sign = text[start]
        digits, n_whole, n_decimals = _read_digits(text, start + ((sign == _MINUS) | (sign == _PLUS)), stop)
        exponent -= n_decimals
        if digits < 0 or abs(exponent) > _LARGEST_EXPONENT:
            return np.nan, 0, 0
        if n_whole + n_decimals <= _EXACT_DIGITS and -22 <= exponent <= 0:  # Only the quotient is rounded.
            size = digits / self.powers[_LARGEST_EXPONENT - exponent, 0]
        else:
            power = self.powers[_LARGEST_EXPONENT + exponent]
            size = _rounded_product(digits, power[0], power[1])
        return choose(sign == _MINUS, -size, size), n_whole, n_decimals

    @helper
    def _is_missing_word(self, text: Bytes, start: int, stop: int) -> bool:
        for index in range(len(self.word_bounds) - 1):
            word = self.missing_words[self.word_bounds[index] : self.word_bounds[index + 1]]
            if len(word) == stop - start:
                n_equal = 0
                while n_equal < len(word) and word[n_equal] == text[start + n_equal]:
                    n_equal += 1
                if n_equal == len(word):
                    return True
        return False


def number_parser(missing: Sequence[str]) -> NumberParser:
    words = [word.encode(errors="replace") for word in missing]
    return NumberParser(
        powers=_split_powers(),
        missing_words=np.frombuffer(b"".join(words), np.uint8),
        word_bounds=np.cumsum([0, *map(len, words)], dtype=np.int64),
    )


def are_integers(kinds: Ints) -> Bools:
    """Return whether columns that have these kinds of cell hold nothing but integers and missing values."""
    return kinds & ~(EMPTY | MISSING_WORD) == INTEGER


def are_numbers(kinds: Ints) -> Bools:
    """One cell that is surely a decimal settles the ambiguous ones of its column."""
    return are_integers(kinds) | (kinds & (DECIMAL | OTHER) == DECIMAL)


@cache
def _split_powers() -> FloatTable:
    exact = [Fraction(10) ** exponent for exponent in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)]
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in exact])


@inline
def _read_digits(text: Bytes, first: int, stop: int) -> tuple[int, int, int]:
    """Return the digits of 12 or 12.5 as one integer below 10**18, or else -1, and their counts around the point.

    The cell is read as the end of one vector, since a loop over its digits would mispredict its last branch.
    """
    if stop > _LONGEST:
        last, before = load(text, stop - _LONGEST, _LONGEST), load(text, stop - _LONGEST - 1, _LONGEST)
    else:
        positions = lane_numbers(_LONGEST) + (stop - _LONGEST)
        last, before = take(text, maximum(positions, 0)), take(text, maximum(positions - 1, 0))
    lanes, length = convert(lane_numbers(_LONGEST), np.int8), min(stop - first, _LONGEST)
    after_point = bit_length(mask_bits((last == _POINT) & (lanes >= _LONGEST - length)))
    n_digits, n_decimals = length - (after_point > 0), (_LONGEST - after_point) % _LONGEST
    values = where(lanes >= _LONGEST - n_digits, where(lanes < after_point, before, last) - _ZERO, 0)
    pairs = reinterpret(values, np.uint16)
    fours = reinterpret((pairs & 0xFF) * 10 + (pairs >> 8), np.uint32)
    eights = reinterpret((fours & 0xFFFF) * 100 + (fours >> 16), np.int64)
    eights = (eights & 0xFFFF) * 10_000 + (eights >> 32)
    is_whole_cell = (length > 0) & (length < _LONGEST) & (after_point < _LONGEST) & (mask_bits(values > 9) == 0)
    if not (is_whole_cell & (eights[0] == 0) & (eights[1] < 100)):
        return -1, 0, 0
    return (eights[1] * 10**8 + eights[2]) * 10**8 + eights[3], n_digits - n_decimals, n_decimals


@inline
def _rounded_product(digits: int, power: float, remainder: float) -> float:
    """Multiply to about 104 bits, by Dekker's method (1971). Return NaN if the error could change the rounding."""
    number = float(digits)
    product = number * power
    number_high, number_low = _halves(number)
    power_high, power_low = _halves(power)
    rest = (number_high * power_high - product) + number_high * power_low + number_low * power_high
    rest = (rest + number_low * power_low) + (number * remainder + (digits - np.int64(number)) * power)
    error = product * 2.0**-100
    return product + rest if product + (rest - error) == product + (rest + error) else np.nan


@inline
def _halves(value: float) -> tuple[float, float]:
    """Split a float into two of 26 bits, whose products are exact."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high
