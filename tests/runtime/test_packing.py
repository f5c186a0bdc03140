import numpy as np
import pytest
from numba import njit

from soop.runtime.simd import load, packing, store
from soop.runtime.simd.unaligned import take_words


@pytest.mark.parametrize("has_avx512", sorted({False, packing.HAS_AVX512}))
@pytest.mark.parametrize(("dtype", "lanes"), [(np.int64, 8), (np.float64, 8), (np.int32, 16)])
def test_chosen_lanes_are_stored_in_order(monkeypatch, has_avx512, dtype, lanes):
    monkeypatch.setattr(packing, "HAS_AVX512", has_avx512)
    pack = njit(lambda out, x, keep: packing.store_compressed(out, 1, load(x, 0, lanes), load(keep, 0, lanes) > 0))
    values = (np.arange(1, lanes + 1) * (2**20 + 1) ** (np.dtype(dtype).itemsize // 4)).astype(dtype)
    for mask in range(256):
        keep, out = (mask * 37 % 256 << 8 | mask) >> np.arange(lanes) & 1, np.zeros(lanes + 2, dtype)
        pack(out, values, keep)
        np.testing.assert_array_equal(out[1 : 1 + keep.sum()], values[keep > 0])
        assert out[0] == out[-1] == 0


def test_words_are_taken_from_any_byte():
    take = njit(lambda out, source, indices: store(out, 0, take_words(source, load(indices, 0, 4), 3)))
    source, indices, out = np.arange(40, dtype=np.uint8), np.array([0, 7, 1, 12]), np.empty(4, np.uint32)
    take(out, source, indices)
    np.testing.assert_array_equal(out.view(np.uint8).reshape(4, 4), 3 * indices[:, None] + np.arange(4))
