import numpy as np
import pytest
from numba import TypingError

from soop.runtime import simd as v
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.intrinsics import bit_count, bit_length, choose, prefetch, trailing_zeros


@jit_entry
def real_operations(left, right, out):
    a, b = v.load(left, 1, 8), v.load(right, 1, 8)
    v.store(out[0], 0, (a + b) * 2 - 1 / b)
    v.store(out[1], 0, v.where(a < b, -a, 0.5))
    v.store(out[2], 0, v.minimum(a, b) + v.maximum(a, 0) + v.square_root(abs(b)))
    v.store(out[3], 0, v.multiply_add(a, b, v.splat(left[0], 8)))
    v.store(out[4], 0, v.shuffle(a, b, v.lane_numbers(8) + 7))
    return v.lane_sum(a), v.lane_min(a), v.lane_max(a), a[3], v.mask_bits(~(a < b) & (a != 0))


@jit_entry
def whole_operations(numbers, table, out):
    a = v.convert(v.load(numbers, 0, 8), np.int64)
    v.store(out[0], 0, ((a << 3) ^ (a >> 1)) | 1)
    v.store(out[1], 0, v.convert(v.take(table, abs(a) & 3) * 1.5, np.int64))
    v.store(out[2], 0, v.reinterpret(v.convert(a, np.float64), np.int64))


@jit_entry
def bit_operations(numbers, index):
    prefetch(numbers, index)
    bits = numbers[index]
    return trailing_zeros(bits), bit_length(bits), bit_count(bits), choose(bits > 5, bits, -1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_real_vectors_match_numpy(dtype):
    left, right = np.random.default_rng(0).normal(size=(2, 9)).astype(dtype)
    out = np.zeros((5, 8), dtype)
    scalars = real_operations(left, right, out)
    a, b = left[1:], right[1:]
    expected = [
        (a + b) * 2 - 1 / b,
        np.where(a < b, -a, 0.5),
        np.minimum(a, b) + np.maximum(a, 0) + np.sqrt(abs(b)),
        a * b + left[0],
        np.r_[a, b][7:15],
    ]
    np.testing.assert_allclose(out, expected, rtol=1e-5)
    bits = np.packbits(a >= b, bitorder="little")[0]
    np.testing.assert_allclose(scalars, (a.sum(), a.min(), a.max(), a[3], bits), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_whole_vectors_match_numpy(dtype):
    numbers = np.array([0, 1, -1, 127, -128, 6, -77, 3]).astype(dtype)
    table, out = np.array([1.0, -3.0, 5.0, 9.0]), np.zeros((3, 8), np.int64)
    whole_operations(numbers, table, out)
    a = numbers.astype(np.int64)
    expected = [
        ((a << 3) ^ (a >> 1)) | 1,
        (table[abs(a) & 3] * 1.5).astype(int),
        a.astype(float).view(np.int64),
    ]
    np.testing.assert_array_equal(out, expected)


def test_bit_operations():
    numbers = np.array([0, 1, 40, 2**62])
    expected = [(64, 0, 0, -1), (0, 1, 1, -1), (3, 6, 2, 40), (62, 63, 1, 2**62)]
    assert [bit_operations(numbers, index) for index in range(4)] == expected


@jit_entry
def powers_and_mixed_choices(values, out):
    a = v.load(values, 0, 8)
    v.store(out[0], 0, a**2 + a**-3 + a**0.7 + 2**a)
    v.store(out[1], 0, v.where(a < 1, 1, 0.25))


def test_powers_and_a_choice_between_an_integer_and_a_float():
    a, out = np.linspace(0.1, 3, 8), np.zeros((2, 8))
    powers_and_mixed_choices(a, out)
    np.testing.assert_allclose(out, [a**2 + a**-3 + a**0.7 + 2**a, np.where(a < 1, 1, 0.25)], rtol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        lambda values: v.lane_sum(v.where(v.load(values, 0, 8) < 1, 1, -1) * 0.5),
        lambda values: v.mask_bits((v.load(values, 0, 8) < 1) * 0.5),
    ],
)
def test_a_float_is_never_truncated_to_fit_a_vector(function):
    with pytest.raises(TypingError, match="mul"):
        jit_entry(function)(np.zeros(8))
