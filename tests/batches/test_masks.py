import dataclasses

import numpy as np
import pytest
from scipy import stats
from support import FIRST_ID, MASK, SEP, SPECIALS, UNK, batcher_of, numbered_store, random_documents, rows_of

from bert_jax.batches.batcher import originals

UNITS = ["token", "word", "ngram", "span"]


@pytest.fixture(scope="module")
def store():
    return numbered_store(random_documents(0, 300), longest_word=4)


def is_target(batch):
    chosen = np.zeros(batch["ids"].shape, bool)
    np.put_along_axis(chosen, batch["targets"], batch["mlm_weights"] > 0, 1)
    return chosen


def shown(batch):
    used = batch["mlm_weights"] > 0
    return np.take_along_axis(batch["ids"], batch["targets"], 1)[used], batch["labels"][used]


def run_lengths(chosen):
    edges = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False))
    return edges[1::2] - edges[::2]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("rate", [0.15, 0.4, 0.8, 1.0])
@pytest.mark.parametrize(("length", "name"), [(24, "random_pairs"), (128, "sentence_pairs"), (128, "doc_sentences")])
def test_every_unit_spends_the_same_budget(store, unit, rate, length, name):
    batcher = batcher_of(
        store, mask__unit=unit, mask__rate=rate, data__length=length, data__format=name, objective__sentence="none"
    )
    batch = rows_of(batcher, 2500)
    ordinary, chosen = originals(batch) >= FIRST_ID, is_target(batch)
    assert chosen.sum() == batch["mlm_weights"].sum()  # no position twice
    assert chosen.sum() / ordinary.sum() == pytest.approx(rate, abs=0.005)
    assert chosen.any(1).all() and not (chosen & ~ordinary).any()
    assert (batch["ids"] == originals(batch))[~chosen].all()


@pytest.mark.parametrize("unit", UNITS)
def test_no_position_is_favoured(unit):
    batcher = batcher_of(numbered_store([[10] * 5000]), mask__unit=unit, objective__sentence="none")
    assert is_target(rows_of(batcher, 20_000)).mean(0)[1:-1] == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("unit", UNITS[1:])
@pytest.mark.parametrize("seed", range(3))
def test_a_word_is_never_half_masked(store, unit, seed):
    batch = rows_of(batcher_of(store, mask__unit=unit, seed=seed, data__length=[16, 50, 128][seed]), 1000)
    ids, chosen = originals(batch), is_target(batch)
    continues = (ids >= FIRST_ID) & (store.train.tokens.take(ids - FIRST_ID, mode="clip") & 1 == 0)
    continues = continues[:, 1:] & (ids[:, :-1] >= FIRST_ID)
    assert (chosen[:, 1:] == chosen[:, :-1])[continues].all() and chosen[:, 1:][continues].any()


@pytest.mark.parametrize(
    ("unit", "weights", "mean"), [("ngram", [6, 3, 2], 18 / 11), ("span", 0.8 ** np.arange(10), 3.797)]
)
def test_span_lengths_follow_the_papers(unit, weights, mean):
    """On long rows at a low rate, where spans seldom touch each other or the end of the budget."""
    settings = {"data__length": 32768, "model__positions": 32768, "objective__sentence": "none", "mask__rate": 0.01}
    lengths = run_lengths(is_target(rows_of(batcher_of(numbered_store([[50_000]]), mask__unit=unit, **settings), 150)))
    shares = np.bincount(lengths)[1 : len(weights) + 1] / len(lengths)
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.015)
    assert lengths.mean() == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize("unit", ["token", "span"])
@pytest.mark.parametrize("shares", ["80/10/10", "100/0/0", "0/20/80", "0/100/0", "0/0/100"])
def test_shares_are_as_asked(store, unit, shares):
    inputs, labels = shown(rows_of(batcher_of(store, mask__unit=unit, mask__shares=shares, data__length=128), 6000))
    realised = [(inputs == MASK).mean(), ((inputs != MASK) & (inputs != labels)).mean(), (inputs == labels).mean()]
    assert realised == pytest.approx([int(share) / 100 for share in shares.split("/")], abs=0.008)
    assert (labels >= FIRST_ID).all() and not np.isin(inputs[inputs != MASK], SPECIALS).any()


def test_a_span_is_corrupted_as_one_and_a_word_piece_by_piece(store):
    def mixed_neighbours(unit):
        batch = rows_of(batcher_of(store, mask__unit=unit, data__length=128), 200)
        chosen, masked = is_target(batch), batch["ids"] == MASK
        return (masked[:, 1:] != masked[:, :-1])[chosen[:, 1:] & chosen[:, :-1]].mean()

    assert mixed_neighbours("span") == 0
    assert mixed_neighbours("word") == pytest.approx(2 * 0.8 * 0.2, abs=0.05)


@pytest.mark.parametrize("unit", ["ngram", "span"])
def test_a_span_ends_with_its_segment(store, unit):
    batch = rows_of(batcher_of(store, mask__unit=unit, data__length=128), 4000)
    chosen, rows, sep = is_target(batch), np.arange(4000), (batch["ids"] == SEP).argmax(1)
    ends_a, opens_b = chosen[rows, sep - 1], chosen[rows, sep + 1]
    assert ends_a.sum() > 400 and opens_b[ends_a].mean() < opens_b.mean() + 0.04


def test_one_token_at_rate_one_gets_one_ordinary_replacement():
    batcher = batcher_of(numbered_store([[1]]), objective__sentence="none", mask__rate=1, mask__shares="0/100/0")
    batch = rows_of(batcher, 100)
    assert (is_target(batch).sum(1) == 1).all()
    assert set(batch["ids"][:, 1]) == {4, 5, 6, FIRST_ID}


@pytest.mark.parametrize("unit", UNITS)
def test_unknown_tokens_are_never_targets(unit):
    store = numbered_store([[5]])
    store.train.tokens[:] = UNK << 1 | 1
    assert not rows_of(batcher_of(store, objective__sentence="none", mask__unit=unit), 10)["mlm_weights"].any()


def test_random_tokens_can_follow_the_corpus_frequencies(store):
    counts = np.zeros_like(store.counts)
    counts[[UNK, 20, 21, 500]] = 1000, 10, 30, 60
    batcher = batcher_of(
        dataclasses.replace(store, counts=counts), mask__shares="0/100/0", mask__random_tokens="by_frequency"
    )
    drawn, found = np.unique(shown(rows_of(batcher, 2000))[0], return_counts=True)
    assert drawn.tolist() == [20, 21, 500]
    assert stats.chisquare(found, found.sum() * np.array([0.1, 0.3, 0.6])).pvalue > 0.01


def test_static_masks_repeat_and_dynamic_ones_do_not(store):
    def epochs(**settings):
        batcher = batcher_of(store, **settings)
        rows = batcher.format.rows
        return [[row.tobytes() for row in rows_of(batcher, rows, epoch * rows)["ids"]] for epoch in range(3)]

    first, second, third = epochs(mask__copies=2)
    assert sorted(first) == sorted(third) and first != third and len(set(first) & set(second)) < 0.01 * len(first)
    first, _, third = epochs()
    assert len(set(first) & set(third)) < 0.01 * len(first)


@pytest.mark.parametrize(("start", "end"), [(0.3, 0.15), (0.15, 0.3)])
def test_the_rate_moves_over_training(store, start, end):
    batcher = batcher_of(store, mask__rate=start, mask__final_rate=end, train__steps=101, train__batch_size=2000)
    batches = map(batcher.training_batch, (0, 50, 100))
    rates = [batch["mlm_weights"].sum() / (originals(batch) >= FIRST_ID).sum() for batch in batches]
    assert rates == pytest.approx([start, 0.225, end], abs=0.003)


def test_arms_that_share_a_seed_share_their_text(store):
    one, other = (rows_of(batcher_of(store, **arm), 50) for arm in ({}, {"mask__rate": 0.4, "mask__unit": "span"}))
    np.testing.assert_equal(originals(one), originals(other))


def test_boundaries_are_the_visible_tokens_around_each_span(store):
    batch = rows_of(batcher_of(store, "spanbert:toy", data__length=128, mask__rate=0.4), 200)
    chosen, ordinary = is_target(batch), originals(batch) >= FIRST_ID
    for row, slot in zip(*np.nonzero(batch["mlm_weights"]), strict=True):
        at, first, last = (batch[name][row, slot] for name in ("targets", "span_firsts", "span_lasts"))
        assert first <= at <= last and chosen[row, first : last + 1].all()
        assert not chosen[row, first - 1] and not chosen[row, last + 1]
        is_scored = ordinary[row, first - 1] and ordinary[row, last + 1] and at - first < 15
        assert batch["boundary_weights"][row, slot] == is_scored
    assert not batch["boundary_weights"][batch["mlm_weights"] == 0].any()


def test_left_to_right_predicts_every_ordinary_token_and_hides_none(store):
    batch = rows_of(batcher_of(store, objective__token="clm"), 200)
    assert MASK not in batch["ids"]
    assert batch["labels"][batch["clm_weights"] > 0].tolist() == batch["ids"][batch["ids"] >= FIRST_ID].tolist()
