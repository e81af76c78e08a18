import itertools
import json
import lzma
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from parity import MASKED, MODEL_TYPES, assert_same_as_transformers, each_text
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from bert_jax.errors import UserError
from bert_jax.files import to_path
from bert_jax.text import encoding, tokens
from bert_jax.text.encoding import Encoder
from bert_jax.text.hub import find_file
from bert_jax.text.sentences import split_sentences
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.tokens import tokenize
from bert_jax.text.vocabulary import BERT_SPECIALS, make_vocabulary
from bert_jax.text.wordpiece import learn_wordpiece

SPELLED = "a [SEP] b [MASK] [CLS] <s> c </s> <mask><pad> <unk>"
BITS = [
    *"abcde      .,'?",
    "The",
    "'s",
    "é",
    "\u0301",
    "\t",
    "\xa0",
    "\u200b",
    "東",
    "が",
    "。",
    "12",
    "  ",
    "😀",
    "``",
]


def learn(text, size=1000, lowercase=True):
    return learn_wordpiece([(text, True)], size, lowercase)


def encode(vocabulary, text):
    encoder = Encoder(vocabulary, "en")
    return np.frombuffer(b"".join(encoder.encode([text])[0]), encoder.dtype)


def ids_of(vocabulary, text):
    return (encode(vocabulary, text) >> 1).tolist()


def random_paragraphs(count):
    rng = random.Random(0)
    return [("a" + "".join(rng.choices(BITS, k=rng.randrange(60)))).strip() for _ in range(count)]


def small_vocabulary(kind):
    text = [*random_paragraphs(100), SPELLED]
    if kind == "wordpiece":
        return learn(" ".join(text), 200)
    options = {"vocab_size": 400, "special_tokens": ["<s>", "<pad>", "</s>", "<unk>", "<mask>"], "show_progress": False}
    if kind == "bytes":
        tokenizer, trainer = Tokenizer(models.BPE()), trainers.BpeTrainer(**options)
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        tokenizer, trainer = Tokenizer(models.Unigram()), trainers.UnigramTrainer(unk_token="<unk>", **options)
        tokenizer.normalizer = normalizers.NFKC()
        steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps) if kind == "unigram" else steps[1]
    tokenizer.train_from_iterator([line.replace("<", "< ") for line in text], trainer)
    if kind != "bytes":  # the last digits of the scores vary, do not survive JSON, and break ties
        definition = json.loads(tokenizer.to_str())
        definition["model"]["vocab"] = [[piece, round(score)] for piece, score in definition["model"]["vocab"]]
        tokenizer = Tokenizer.from_str(json.dumps(definition))
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=99)
    return make_vocabulary(tokenizer, {}, kind)


def assert_same_as_whole_sentences(vocabulary, reference, paragraphs, keeps_space):
    encoder = Encoder(vocabulary, "en")
    for paragraph in paragraphs:
        expected, before = [], ""
        for sentence in filter(str.strip, split_sentences(paragraph, "en")):
            space = " " * (keeps_space and (before[-1:].isspace() or sentence[0].isspace()))
            whole, before = reference.encode(space + sentence.strip(), add_special_tokens=False), sentence
            starts = [word != previous for previous, word in itertools.pairwise([None, *whole.word_ids])]
            expected.append([index << 1 | start for index, start in zip(whole.ids, starts, strict=True)])
        (sentences,) = encoder.encode([paragraph])
        assert [np.frombuffer(tokens, encoder.dtype).tolist() for tokens in sentences] == list(filter(None, expected))


@pytest.mark.parametrize("kind", ["wordpiece", "bytes", "unigram", "unsplit"])
def test_the_chunk_cache_changes_no_id_and_text_spells_no_special_token(kind, monkeypatch):
    monkeypatch.setattr(encoding, "CACHE_CHARACTERS", 500)
    vocabulary = small_vocabulary(kind)
    reference = Tokenizer.from_str(vocabulary.definition)
    assert reference.truncation is reference.padding is None
    assert Encoder(vocabulary, "en").by_chunk == (kind != "unsplit")
    assert_same_as_whole_sentences(vocabulary, reference, random_paragraphs(400), keeps_space=kind == "bytes")
    assert set(ids_of(vocabulary, SPELLED)).isdisjoint(vocabulary.special_ids)


@pytest.mark.parametrize("kind", ["wordpiece", "bytes", "unigram"])
@pytest.mark.parametrize("masks", [False, True])
def test_whole_texts_get_the_ids_and_places_that_the_library_gives(kind, masks, monkeypatch):
    monkeypatch.setattr(tokens, "TEXTS_AT_ONCE", 7)
    vocabulary = small_vocabulary(kind)
    reference, marker = Tokenizer.from_str(vocabulary.definition), vocabulary.tokens[vocabulary.mask]
    texts = ["", *(text.replace("?", "[MASK]" * masks) for text in random_paragraphs(200)), "[MASK]" * masks]
    for text, (ids, spans, starts_word) in zip(texts, each_text(tokenize(vocabulary, texts, masks)), strict=True):
        shown = text.replace("[MASK]", marker)  # every marker is six characters long
        whole = reference.encode(shown, add_special_tokens=False)
        assert ids == whole.ids
        assert [shown[start:end] for start, end in spans] == [shown[start:end].lstrip() for start, end in whole.offsets]
        assert starts_word == [word != before for before, word in itertools.pairwise([None, *whole.word_ids])]
    assert set(tokenize(vocabulary, [SPELLED]).ids).isdisjoint(vocabulary.special_ids)
    assert tokenize(vocabulary, ["a \ud83d b"], masks).spans[-1].tolist() == [4, 5]
    assert tokenize(vocabulary, [], masks).starts.tolist() == [0]


def test_learning_repeats_in_other_processes_with_any_number_of_cores():
    text = "ab ac ad " + " ".join(random_paragraphs(200))
    script = (
        "import json, sys; from bert_jax.text.wordpiece import learn_wordpiece;"
        "print(learn_wordpiece([(json.load(sys.stdin), True)], 300, True).fingerprint)"
    )
    for threads in "14":
        environment = os.environ | {"RAYON_NUM_THREADS": threads, "PYTHONHASHSEED": threads}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], input=json.dumps(text).encode(), env=environment
        )
        assert printed.decode().strip() == learn(text, 300).fingerprint


def test_size_is_a_limit_and_must_hold_the_alphabet():
    assert [learn("ab ac ad", size).size for size in (13, 14, 99)] == [13, 14, 16]
    with pytest.raises(UserError, match="data.vocab_size: 12 .* at least 13"):
        learn("ab ac ad", 12)


def test_rare_characters_give_way_in_a_small_vocabulary():
    vocabulary = learn("the cat sat " * 100_000 + " ".join(chr(0x4E00 + index) for index in range(300)), 64)
    assert vocabulary.size <= 64
    assert [vocabulary.tokens[index] for index in ids_of(vocabulary, "The cat")] == ["the", "cat"]


def test_marks_stay_and_case_is_a_setting():
    text = "かぎ かき résumé resume Paris paris"
    assert len(set(ids_of(learn(text), text))) == 5
    assert len(set(ids_of(learn(text, lowercase=False), text))) == 6


def test_every_kanji_is_covered_even_outside_the_sample():
    kanji = "".join(chr(0x4E00 + index) for index in range(3000))
    vocabulary = learn_wordpiece([(kanji[:2900] + " かな", True), (kanji[2900:] + "ぬ", False)], 8192, True)
    assert vocabulary.unk not in ids_of(vocabulary, "か" + kanji[::-1] + "なぬか")


def test_a_saved_vocabulary_loads_as_itself(tmp_path):
    for kind in ("wordpiece", "bytes"):
        vocabulary = small_vocabulary(kind)
        vocabulary.save(to_path(tmp_path / kind))
        assert load_vocabulary(tmp_path / kind) == vocabulary


def test_ids_in_vocab_txt_are_line_numbers(tmp_path):
    entries = ["a", "\u2028", "", "Zed", *reversed(BERT_SPECIALS), "##a"]
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(entries).encode())
    vocabulary = load_vocabulary(tmp_path)
    assert vocabulary.tokens == entries
    assert (vocabulary.mask, vocabulary.pad, vocabulary.special_ids) == (4, 8, (4, 5, 6, 7, 8))
    assert encode(vocabulary, "Zed aa").tolist() == [3 << 1 | 1, 0 << 1 | 1, 9 << 1]
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert ids_of(load_vocabulary(tmp_path), "Zed A") == [vocabulary.unk, 0]


def test_a_bare_japanese_listing_keeps_its_voicing_marks(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, "か", "が", "a"]))
    assert ids_of(load_vocabulary(tmp_path), "か が A") == [5, 6, 7]


def test_an_added_token_with_the_wrong_id_is_refused(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(BERT_SPECIALS))
    (tmp_path / "added_tokens.json").write_text('{"covid": 9}')
    with pytest.raises(UserError, match="'covid' has id 9, but its place in the vocabulary is 5"):
        load_vocabulary(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", "\n".join([*BERT_SPECIALS, "a", "a"]), "line 7: 'a' is also on line 6"),
        ("vocab.txt", "\n".join(BERT_SPECIALS[:-1]), r"lacks \[MASK\]"),
        ("tokenizer.json", "{", "tokenizer.json cannot be read"),
        ("tokenizer.json", Tokenizer(models.BPE({"<pad>": 0, "<s>": 1, "</s>": 2}, [])).to_str(), "no mask token"),
        ("spiece.model", "", "only a SentencePiece model, spiece.model. Convert it"),
        ("merges.txt", "", "no vocab.json"),
        ("other.txt", "", "found no tokenizer.json or vocab.txt"),
    ],
)
def test_a_bad_tokenizer_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"^--model: .*{message}"):
        load_vocabulary(tmp_path, "--model")


@pytest.mark.outside
@pytest.mark.parametrize(
    "name",
    [
        "google/bert_uncased_L-2_H-128_A-2",
        "google-bert/bert-base-cased",
        "dslim/bert-base-NER",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "albert/albert-base-v2",
        "answerdotai/ModernBERT-base",
    ],
)
def test_published_tokenizers_agree_with_transformers(name, corpora, tmp_path):
    from transformers import AutoTokenizer

    with lzma.open(corpora / "en/wikipedia-00.jsonl.xz") as file:
        real = [line for row in itertools.islice(file, 3) for line in json.loads(row)["text"].split("\n")]
    vocabulary, reference = load_vocabulary(name), AutoTokenizer.from_pretrained(name)
    for role in ("pad", "cls", "sep", "mask", "unk"):
        assert getattr(vocabulary, role) == getattr(reference, f"{role}_token_id")
    keeps_space = name in ("FacebookAI/roberta-base", "answerdotai/ModernBERT-base")
    assert_same_as_whole_sentences(vocabulary, reference.backend_tokenizer, real, keeps_space)
    assert_same_as_transformers(vocabulary, reference, [*real, *MASKED])
    vocabulary.save(to_path(tmp_path), 64)
    (tmp_path / "config.json").write_bytes(find_file(name, "config.json").read_bytes())
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert_same_as_whole_sentences(vocabulary, saved.backend_tokenizer, random_paragraphs(500), keeps_space)
    assert_same_as_transformers(vocabulary, saved, MASKED)
    assert saved.model_max_length == 64
    assert set(tokenize(vocabulary, [SPELLED]).ids) & set(vocabulary.special_ids) <= {vocabulary.unk}
    assert set(ids_of(vocabulary, SPELLED)) & set(vocabulary.special_ids) <= {vocabulary.unk}  # ALBERT lacks "<"


@pytest.mark.outside
@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_transformers_reads_a_learned_vocabulary(tmp_path, lowercase, model_type):
    from transformers import AutoTokenizer

    text = "Paris ガス 東京 café"
    vocabulary = learn(text, lowercase=lowercase)
    vocabulary.save(to_path(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    ids, pair = ids_of(vocabulary, text), AutoTokenizer.from_pretrained(tmp_path)(text, "[MASK]")
    assert pair.input_ids == [vocabulary.cls, *ids, vocabulary.sep, vocabulary.mask, vocabulary.sep]
    assert pair.token_type_ids == [0] * (len(ids) + 2) + [1, 1]


@pytest.mark.outside
def test_vocab_json_and_merges_are_enough(tmp_path):
    from transformers import AutoTokenizer

    name = "FacebookAI/roberta-base"
    for file in ("vocab.json", "merges.txt"):
        (tmp_path / file).write_bytes(find_file(name, file).read_bytes())
    vocabulary = load_vocabulary(tmp_path)
    assert_same_as_transformers(vocabulary, AutoTokenizer.from_pretrained(name), [*MASKED, *random_paragraphs(50)])
    vocabulary.save(to_path(tmp_path / "saved"), segments=False)
    assert set(AutoTokenizer.from_pretrained(tmp_path / "saved")("a")) == {"input_ids", "attention_mask"}


@pytest.mark.outside
def test_added_tokens_are_honoured(tmp_path):
    from transformers import AutoTokenizer

    (tmp_path / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, "a", "##a", "."]))
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "added_tokens.json").write_text('{"new york": 9, "covid": 8}')
    vocabulary, text = load_vocabulary(tmp_path), "aCOVID aa New York."
    assert ids_of(vocabulary, text) == [5, 8, 5, 6, 9, 7]
    assert_same_as_transformers(vocabulary, AutoTokenizer.from_pretrained(tmp_path), [text])
