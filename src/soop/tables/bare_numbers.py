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
from soop.runtime.jit.intrinsics import choose, trailing_zeros
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import load, mask_bits, reinterpret

# The kinds of cell, as bits, so that a column's are joined by `|`.
INTEGER = 1  # of up to 15 digits, with no plus sign or leading zero
DECIMAL = 2  # as `SURELY_DECIMAL_POINT` matches them
AMBIGUOUS = 4  # such as 1.234, which may be over a thousand, or 007, which may be a code
EMPTY = 8
MISSING_WORD = 16
OTHER = 32

_PLUS, _MINUS, _POINT, _ZERO, _LOWER_E = b"+-.0e"
_LARGEST_EXPONENT = 280  # beyond it, the parts of a product could overflow or lose bits
_TOO_MANY_DIGITS = 10**18
_POWERS = 10 ** np.arange(19, dtype=np.int64)


class NumberParser(Struct):
    whole_powers: Ints  # of ten
    powers: FloatTable  # of ten, from the smallest up, each as the nearest float and the remainder
    missing_words: Bytes  # joined together
    word_bounds: Ints

    @inline
    def parse(self, text: Bytes, start: int, stop: int) -> tuple[float, int]:
        """Return the value of ``text[start:stop]``, or NaN, and the kind of cell."""
        if start == stop:
            return np.nan, EMPTY
        sign = text[start]
        first = start + ((sign == _MINUS) | (sign == _PLUS))
        point, digits = self._append_digits(text, first, 0)
        end, n_whole, n_decimals = point, point - first, 0
        has_point = point < stop and text[point] == _POINT
        if has_point:
            end, digits = self._append_digits(text, point + 1, digits)
            n_decimals = end - point - 1
        exponent, has_exponent = 0, end + 1 < stop and text[end] | 32 == _LOWER_E
        if has_exponent:
            end, exponent = self._exponent(text, end + 1)
        value = np.nan
        if end == stop and (n_decimals if has_point else n_whole) and digits < _TOO_MANY_DIGITS:
            value = self._nearest_float(digits, exponent - n_decimals)
        if np.isnan(value):
            return np.nan, MISSING_WORD if self._is_missing_word(text, start, stop) else OTHER
        starts_with_zero = text[first] == _ZERO
        if has_exponent:
            kind = DECIMAL if has_point and n_whole == 1 else AMBIGUOUS
        elif has_point:
            may_group = (n_decimals == 3) & (n_whole > starts_with_zero) & (n_whole <= 3)
            kind = choose(may_group, AMBIGUOUS, DECIMAL)
        else:
            kind = choose((n_whole > 15) | (starts_with_zero & (n_whole > 1)) | (sign == _PLUS), AMBIGUOUS, INTEGER)
        return choose(sign == _MINUS, -value, value), kind

    @inline
    def _append_digits(self, text: Bytes, position: int, number: int) -> tuple[int, int]:
        """Return the end of a run of digits, and `number` followed by them or else `_TOO_MANY_DIGITS`.

        Up to eight digits are converted at once, since a loop over them would mispredict its last branch.
        """
        n_digits = 8
        while n_digits == 8:
            if position + 8 > len(text):
                return _append_last_digits(text, position, number)
            values = load(text, position, 8) - _ZERO
            n_digits = trailing_zeros(~mask_bits(values < 10))
            half_shift = 32 - 4 * n_digits  # one shift by 64 bits would be undefined
            word = reinterpret(values, np.int64)[0] << half_shift << half_shift
            word = (10 * word + (word >> 8)) & 0x00FF00FF00FF00FF
            word = (100 * word + (word >> 16)) & 0x0000FFFF0000FFFF
            word = (10_000 * word + (word >> 32)) & 0xFFFFFFFF
            fits = number < self.whole_powers[18 - n_digits]
            number = number * self.whole_powers[n_digits] + word if fits else _TOO_MANY_DIGITS
            position += n_digits
        return position, number

    @helper
    def _exponent(self, text: Bytes, start: int) -> tuple[int, int]:
        """Return the end of a signed whole number, or -1 if there is none, and its value."""
        first = start + (text[start] == _MINUS or text[start] == _PLUS)
        end, size = _append_last_digits(text, first, 0)
        return end if end > first else -1, -size if text[start] == _MINUS else size

    @inline
    def _nearest_float(self, digits: int, exponent: int) -> float:
        """Return ``digits * 10**exponent``, correctly rounded, or NaN if that is in doubt."""
        if digits < 2**53 and -22 <= exponent <= 0:  # both numbers are exact as floats, so only the quotient is rounded
            return digits / self.powers[_LARGEST_EXPONENT - exponent, 0]
        if abs(exponent) > _LARGEST_EXPONENT:
            return np.nan
        power = self.powers[_LARGEST_EXPONENT + exponent]
        return _rounded_product(digits, power[0], power[1])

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
        whole_powers=_POWERS,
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


@helper
def _append_last_digits(text: Bytes, position: int, number: int) -> tuple[int, int]:
    """Do what `_append_digits` does, one digit at a time."""
    while position < len(text) and _ZERO <= text[position] <= _ZERO + 9:
        number = 10 * number + text[position] - _ZERO if number < _TOO_MANY_DIGITS // 10 else _TOO_MANY_DIGITS
        position += 1
    return position, number


@helper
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
