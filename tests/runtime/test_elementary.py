import numpy as np
import pytest

from soop.runtime.jit.decorators import jit_entry
from soop.runtime.simd import exp, load, log, store


@jit_entry
def exp_and_log(values, exps, logs):
    for start in range(0, len(values), 8):
        store(exps, start, exp(load(values, start, 8)))
        store(logs, start, log(load(values, start, 8)))


def both(values):
    results = np.empty((2, len(values)), values.dtype)
    exp_and_log(values, *results)
    return results


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 87), (np.float64, 708)])
def test_within_a_few_last_places(dtype, reach):
    x = np.r_[np.linspace(-reach, reach, 8000), np.linspace(-0.5, 0.5, 8000)].astype(dtype)
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(both(x)[0], np.exp(x.astype(float)), rtol=tolerance)
    np.testing.assert_allclose(both(np.exp(x))[1], np.log(np.exp(x).astype(float)), rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_edges(dtype):
    exps, logs = both(np.array([0, 1, -np.inf, -1e30, np.inf, 1e30, np.nan, -800], dtype))
    np.testing.assert_array_equal(exps[[0, 2, 3, 4, 5, 6, 7]], [1, 0, 0, np.inf, np.inf, np.nan, 0])
    assert np.isfinite(logs[0])
    assert logs[1] == 0
