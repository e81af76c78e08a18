import numpy as np
import pytest
from scipy import stats

from bert_jax.batches.hashing import bits, fold, permute, seed_key, uniform


@pytest.mark.parametrize("size", [1, 2, 3, 5, 16, 17, 1000, 4097])
def test_permute_is_a_permutation(size):
    assert sorted(permute(np.arange(size), size, seed_key(0).repeat(size))) == list(range(size))


def test_permute_reaches_past_32_bits():
    landed = permute(np.arange(1000), 10**11, seed_key(0).repeat(1000))
    assert stats.kstest(landed / 10**11, "uniform").pvalue > 0.01


def test_neighbouring_seeds_and_epochs_shuffle_unlike():
    keys = [fold(seed_key(seed), "order", np.full(5000, epoch)) for seed in (0, 1) for epoch in (0, 1)]
    orders = [np.arange(5000), *(permute(np.arange(5000), 5000, key) for key in keys)]
    assert np.abs(np.corrcoef(orders) - np.eye(5)).max() < 0.05


def test_draws_are_uniform_and_unrelated():
    keys = fold(seed_key(0), "row", np.arange(4000))
    draws = np.column_stack([uniform(keys, "a"), uniform(keys, "b"), bits(keys, "a", np.arange(8)) / 2**32])
    assert min(stats.kstest(column, "uniform").pvalue for column in draws.T) > 0.001
    assert np.abs(np.corrcoef(draws.T) - np.eye(10)).max() < 0.06
