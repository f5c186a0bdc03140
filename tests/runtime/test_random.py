import numpy as np
from scipy import stats

from soop.runtime.jit.decorators import jit_entry
from soop.runtime.random import Stream, keyed_below, keyed_uniform


@jit_entry
def fill_by_key(table):
    for seed in range(table.shape[0]):
        for key in range(table.shape[1]):
            table[seed, key] = keyed_uniform(seed, key)


@jit_entry
def next_draws(stream):
    return stream.uniform(), stream.below(1000), keyed_below(stream.seed, 2, 1000)


def test_neighbouring_seeds_and_keys_are_uniform_and_unrelated():
    table = np.empty((200, 500))
    fill_by_key(table)
    assert len(np.unique(table)) == table.size
    assert stats.kstest(table.ravel(), "uniform").pvalue > 0.001
    for first, second in ((table[1:], table[:-1]), (table[:, 1:], table[:, :-1])):
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.015


def test_a_stream_is_its_keyed_draws_in_order():
    table = np.empty((8, 2))
    fill_by_key(table)
    first, second, expected_second = next_draws(Stream(seed=7))
    assert (first, second) == (table[7, 1], expected_second)
