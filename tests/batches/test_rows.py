"""In these stores, a token's id tells its place in the text, so each row can be checked against its source."""

import dataclasses

import numpy as np
import pytest
from support import CLS, FIRST_ID, PAD, SEP, batcher_of, numbered_store, random_documents, resolved, rows_of

from bert_jax import UserError
from bert_jax.batches.batcher import originals
from bert_jax.pretraining.inputs import notices, training_batcher

FORMATS = ["random_pairs", "swapped_pairs", "sentence_pairs", "full_sentences", "doc_sentences"]


def in_format(store, name, **settings):
    return batcher_of(store, data__format=name, objective__sentence="none", **settings)


def pieces_of(row):
    """The runs of text between special tokens, as places in the store."""
    runs = np.split(row, np.flatnonzero(row == SEP))
    return [run[run >= FIRST_ID] - FIRST_ID for run in runs[:-1]]


def document_of(store, place):
    return store.train.documents.searchsorted(place, side="right") - 1


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("seed", range(6))
def test_rows_are_well_formed(name, seed):
    store = numbered_store(random_documents(seed, 20, 2 + 6 * seed, [3, 30, 90][seed % 3]), longest_word=3)
    short = {} if name == "sentence_pairs" else {"data__short_rows": 0.3}
    batch = rows_of(in_format(store, name, seed=seed, data__length=[8, 33, 128][seed // 2], **short), 300)
    for row, texts, segments, positions in zip(
        originals(batch), batch["texts"], batch["segments"], batch["positions"], strict=True
    ):
        length, pieces = np.count_nonzero(texts), pieces_of(row)
        assert row[0] == CLS and row[length - 1] == SEP and (row[length:] == PAD).all() and PAD not in row[:length]
        for piece in pieces:
            assert (np.diff(piece) == 1).all() and document_of(store, piece[0]) == document_of(store, piece[-1])
        if "pairs" in name:
            first, second = map(len, pieces)
            assert segments[:length].tolist() == [0] * (first + 2) + [1] * (second + 1)
        else:
            assert not segments.any()
        if name == "doc_sentences":
            assert texts[:length].tolist() == [n for n, piece in enumerate(pieces, 1) for _ in range(len(piece) + 2)]
            assert positions[:length].tolist() == [at for piece in pieces for at in range(len(piece) + 2)]
            assert ((row == CLS) == (positions == 0))[:length].all()
        else:
            assert (texts[:length] == 1).all() and (row == CLS).sum() == 1
            assert positions.tolist() == list(range(len(row)))
        assert positions.min() >= 0 and positions.max() < len(row)


@pytest.mark.parametrize("name", ["random_pairs", "sentence_pairs"])
def test_nsp_labels_tell_the_truth(name):
    store = numbered_store(random_documents(0))
    batch = rows_of(batcher_of(store, data__format=name, data__length=64), 4000)
    for row, label in zip(originals(batch), batch["sentence_labels"], strict=True):
        a, b = pieces_of(row)
        assert (document_of(store, a[0]) != document_of(store, b[0])) == label
        if not label:  # trimming may open a gap, but the cut between the two is at a sentence's end
            assert ((store.train.sentences > a[-1]) & (store.train.sentences <= b[0])).any()
        if not label and len(a) + len(b) < 61:
            assert b[0] == a[-1] + 1
    assert batch["sentence_labels"].mean() == pytest.approx(0.5, abs=0.025)


def test_sentence_pairs_hold_one_sentence_each():
    store = numbered_store(random_documents(1))
    for row in originals(rows_of(in_format(store, "sentence_pairs", data__length=64), 500)):
        for piece in pieces_of(row):
            sentence = store.train.sentences.searchsorted(piece[0])
            assert store.train.sentences[sentence : sentence + 2].tolist() == [piece[0], piece[-1] + 1]


def test_sop_only_swaps_and_counts_what_it_skips():
    batcher = batcher_of(numbered_store([[2, 3], [4]]), objective__sentence="sop")
    batch = rows_of(batcher, 200)
    seen = {
        (tuple(np.concatenate(pieces_of(row))), label)
        for row, label in zip(originals(batch), batch["sentence_labels"], strict=True)
    }
    assert seen == {((0, 1, 2, 3, 4), 0), ((2, 3, 4, 0, 1), 1)}
    assert batcher.format.skipped_tokens == 4
    assert "4 tokens, 44.4%" in " ".join(notices(batcher))


@pytest.mark.parametrize("sentence", ["nsp", "sop"])
def test_where_a_pair_is_cut_does_not_give_its_label_away(sentence):
    """A few points remain, as in BERT and ALBERT: the sentence that fills a row tends to be a long one."""
    store = numbered_store(random_documents(2, 200, 60, 50))
    batch = rows_of(batcher_of(store, objective__sentence=sentence, data__length=128), 6000)
    ends = set(store.train.sentences.tolist())
    cuts = np.array(
        [[edge in ends for piece in pieces_of(row) for edge in (piece[0], piece[-1] + 1)] for row in originals(batch)]
    )
    broken = batch["sentence_labels"] == 1
    assert np.abs(cuts[broken].mean(0) - cuts[~broken].mean(0)).max() < 0.08


@pytest.mark.parametrize(
    ("documents", "sentence"), [([[5, 5, 5]], "nsp"), ([[5], [6], [7]], "nsp"), ([[5], [6], [7]], "sop")]
)
def test_text_without_pairs_is_refused(documents, sentence):
    with pytest.raises(UserError, match="two or more sentences.*objective.sentence=none"):
        training_batcher(resolved(objective__sentence=sentence), numbered_store(documents))


def test_dropping_the_sentence_loss_keeps_the_rows():
    store = numbered_store(random_documents(0))
    with_loss, without = batcher_of(store).training_batch(3), in_format(store, "random_pairs").training_batch(3)
    assert with_loss.pop("sentence_weights").all()
    np.testing.assert_equal(with_loss, without)


@pytest.mark.parametrize("name", FORMATS)
def test_all_text_is_seen_about_once_an_epoch(name):
    documents = [document for document in random_documents(3, 40, 80) if len(document) > 1]
    batcher = in_format(numbered_store(documents), name, data__length=128)
    ids = originals(rows_of(batcher, 60 * batcher.format.rows))
    seen = np.bincount(ids.ravel(), minlength=batcher.vocabulary.size)[FIRST_ID:] / 60
    assert 0.95 < seen.mean() < 1.12  # a document's rows overlap, so that the last one is full too
    assert (seen == 0).mean() < 0.001 and seen.max() < 3


@pytest.mark.parametrize("name", ["full_sentences", "doc_sentences"])
def test_one_line_texts_fill_their_rows(name):
    store = numbered_store(random_documents(0, 2000, 1, 15))
    batch = rows_of(in_format(store, name, data__length=128), 200)
    assert (batch["texts"] == 0).mean() < 0.02
    assert np.isin(originals(batch)[:, 1] - FIRST_ID, store.train.sentences).all()


@pytest.mark.parametrize("name", ["full_sentences", "doc_sentences"])
def test_a_text_with_no_full_stop_is_read_to_its_end(name):
    batcher = in_format(numbered_store([[3000]]), name)
    assert len(np.unique(originals(rows_of(batcher, 10 * batcher.format.rows)))) > 3000


@pytest.mark.parametrize("name", FORMATS)
def test_rows_hold_whole_words(name):
    store = numbered_store(random_documents(0), longest_word=4)
    starts_word = np.append(store.train.tokens & 1, 1)
    pieces = [piece for row in originals(rows_of(in_format(store, name), 500)) for piece in pieces_of(row)]
    assert all(starts_word[piece[0]] and starts_word[piece[-1] + 1] for piece in pieces if len(piece) >= 4)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("unit", ["token", "span"])
def test_a_row_does_not_depend_on_its_batch(name, unit):
    store = numbered_store(random_documents(0), longest_word=3)
    whole = in_format(store, name, mask__unit=unit, train__batch_size=12).training_batch(1)
    parts = [in_format(store, name, mask__unit=unit, train__batch_size=4).training_batch(step) for step in (3, 4, 5)]
    np.testing.assert_equal(whole, {key: np.concatenate([part[key] for part in parts]) for key in whole})


def test_the_rows_of_two_hosts_make_up_the_batch_of_one():
    batcher = batcher_of(numbered_store(random_documents(0)), train__batch_size=8)
    whole, parts = batcher.training_batch(3), [batcher.training_batch(3, slice(at, at + 4)) for at in (0, 4)]
    np.testing.assert_equal(whole, {key: np.concatenate([part[key] for part in parts]) for key in whole})


def test_no_row_or_dropout_key_comes_back_at_another_step_or_under_the_next_seed():
    batchers = [batcher_of(numbered_store(random_documents(0)), seed=seed, data__length=128) for seed in (0, 1)]
    steps = 2 * batchers[0].format.rows // batchers[0].config.train.batch_size + 1  # two epochs
    batches = [batcher.training_batch(step) for batcher in batchers for step in range(steps)]
    for name in ("ids", "dropout_keys"):
        rows = np.concatenate([batch[name] for batch in batches])
        assert len(np.unique(rows, axis=0)) == len(rows)


@pytest.mark.parametrize("unit", ["word", "ngram", "span"])
def test_masking_words_is_refused_where_japanese_was_not_cut_into_words(unit):
    store = dataclasses.replace(numbered_store(random_documents(0)), kana_share=0.5)
    training_batcher(resolved(), store)
    with pytest.raises(UserError, match=f"mask.unit={unit} needs words.*data.language=ja"):
        training_batcher(resolved(mask__unit=unit), store)


def test_epochs_become_steps():
    store = numbered_store([[30]] * 100)
    batcher = training_batcher(resolved(objective__sentence="none", train__epochs=2, train__batch_size=8), store)
    assert (batcher.format.rows, batcher.config.train.steps) == (100, 25)
