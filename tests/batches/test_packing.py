import numpy as np
import pytest
from support import CLS, SEP, numbered_store

from bert_jax.batches.packing import Inputs, Packing, Slices, frame, ranges


def random_inputs(seed, count, mean):
    """Each token's id is its own number, and about half of the tokens are read."""
    random = np.random.default_rng(seed)
    sizes = np.minimum(2 + random.gamma(2, mean / 2, count).astype(int), 3 * mean)
    counts = random.binomial(sizes, 0.5)
    return Inputs(np.arange(sizes.sum()), np.arange(sizes.sum()) % 2, sizes, ranges(0, counts), counts)


@pytest.mark.parametrize(("count", "batch_size", "multiple"), [(1, 32, 1), (33, 32, 4), (500, 7, 1), (500, 64, 8)])
def test_an_epoch_holds_every_text_and_read_once(count, batch_size, multiple):
    inputs = random_inputs(count, count, 12)
    packing, tokens, found = Packing(inputs, batch_size, multiple), [], np.full(len(inputs.reads), -1)
    order, texts = packing.shuffle(3, 1)
    assert sorted(order) == list(range(-(-count // batch_size))) and packing.rows % multiple == 0
    for number in order:
        batch, reads = packing.batch(number, texts)
        is_token = batch["texts"] > 0
        assert batch["texts"].max() <= batch_size
        np.testing.assert_array_equal(batch["positions"][is_token], ranges(0, inputs.sizes_N)[batch["ids"][is_token]])
        np.testing.assert_array_equal(batch["segments"][is_token], batch["ids"][is_token] % 2)
        tokens += batch["ids"][is_token].tolist()
        found[reads[reads >= 0]] = np.take_along_axis(batch["ids"], batch["reads"], 1)[reads >= 0]
    assert sorted(tokens) == inputs.ids.tolist()
    assert found.tolist() == ranges(inputs.sizes_N.cumsum() - inputs.sizes_N, inputs.read_counts_N).tolist()


@pytest.mark.parametrize("mean", [10, 30, 130])
def test_padding_is_small(mean):
    packing = Packing(inputs := random_inputs(0, 3000, mean), 32)
    assert len(inputs.ids) > 0.88 * len(packing) * packing.rows * packing.length


def test_seeds_and_epochs_mix_the_texts_anew():
    packing = Packing(random_inputs(0, 3000, 12), 32)
    firsts = [set(packing.batch(0, packing.shuffle(*key)[1])[0]["ids"].ravel()) for key in ((0, 0), (0, 1), (1, 0))]
    assert all(len(firsts[0] & other) < 0.3 * len(other) for other in firsts[1:])
    assert packing.shuffle(0, 0)[0].tolist() != packing.shuffle(1, 0)[0].tolist()


def test_a_pair_is_framed_as_bert_reads_it():
    ids, vocabulary = np.arange(10, 20), numbered_store([[5]]).vocabulary
    pair = frame(
        vocabulary, Slices(ids, np.array([0, 2]), np.array([2, 2])), Slices(ids, np.array([5, 9]), np.array([6, 10]))
    )
    assert pair.ids.tolist() == [CLS, 10, 11, SEP, 15, SEP, CLS, SEP, 19, SEP]
    assert pair.segments.tolist() == [0, 0, 0, 0, 1, 1, 0, 0, 1, 1]
