import collections
import itertools
import json
import lzma
import random
import sys
import unicodedata

import numpy as np
import pytest
from parity import MASKED, MODEL_TYPES, assert_same_as_transformers, each_text

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.files import to_path
from bert_jax.text import japanese, reading, workers
from bert_jax.text.encoding import Encoder
from bert_jax.text.japanese import MeCab
from bert_jax.text.prepare import prepare_store
from bert_jax.text.sentences import split_sentences
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.tokens import tokenize
from bert_jax.text.vocabulary import BERT_SPECIALS
from bert_jax.text.wordpiece import learn_japanese, learn_wordpiece

BITS = [
    *"東京のは。、 　\tＡb１㍿①…İÐ😀\x1c\u2028\u3099\u0301゛ﾞ",
    "ｶﾞ",
    "ｽ",
    "か",
    "勉強した",
    "\u1100",
    "\u1161",
    "\u11a8",
]
MECAB = {"word_tokenizer_type": "mecab", "do_lower_case": False}


def learn(text, size=1000, **options):
    return learn_japanese([[(text, True)]], 1, size, MeCab(**options))


def random_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(BITS, k=rng.randrange(20))) for _ in range(count)]


def write_folder(folder, entries, config):
    (folder / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, *entries]) + "\n")
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "config.json").write_text('{"model_type": "bert", "tokenizer_class": "BertJapaneseTokenizer"}')
    return folder


def prepare(folder, texts, cache="cache", **settings):
    (folder / "text.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return prepare_store(DataConfig(source=str(folder / "text.jsonl"), **settings), folder / cache)


def test_spans_point_into_the_original_text():
    vocabulary = learn("株式会社のガス")
    ids, spans, _, _ = tokenize(vocabulary, ["㍿のｶﾞｽ"])
    assert vocabulary.decode(ids) == "株式 会社 の ガス"
    assert spans.tolist() == [[0, 1], [0, 1], [1, 2], [2, 5]]


@pytest.mark.parametrize("dictionary", japanese.DICTIONARIES)
@pytest.mark.parametrize("lowercase", [False, True])
def test_every_piece_comes_from_its_span_and_the_store_agrees(dictionary, lowercase):
    texts = random_texts(500)
    vocabulary = learn("\n".join(texts), 250, dictionary=dictionary, lowercase=lowercase)
    encoder = Encoder(vocabulary, "ja")
    for text, (ids, spans, starts_word) in zip(texts, each_text(tokenize(vocabulary, texts)), strict=True):
        assert spans == sorted(spans)
        for index, (start, end) in zip(ids, spans, strict=True):
            source, piece = unicodedata.normalize("NFKC", text[start:end]), vocabulary.tokens[index].removeprefix("##")
            assert index == vocabulary.unk or piece in (source.lower() if lowercase else source)
        if len(split_sentences(text, "ja")) == 1:
            stored = np.frombuffer(b"".join(encoder.encode([text])[0]), encoder.dtype)
            assert ((stored >> 1).tolist(), (stored & 1).tolist()) == (ids, starts_word)


def test_only_a_marker_that_is_asked_for_is_special():
    text = "東京は[MASK]の首都です。[SEP]"
    vocabulary = learn(text)
    assert set(tokenize(vocabulary, [text]).ids).isdisjoint(vocabulary.special_ids)
    ids, spans, _, _ = tokenize(vocabulary, [text], masks=True)
    assert vocabulary.decode(ids) == "東京 は [MASK] の 首都 です 。 [ SEP ]"
    assert spans[2].tolist() == [3, 9]


@pytest.mark.parametrize("text", ["猫が鳴く。" * 20_000, "猫1" * 100_000, "ア" * 10_000, "前\0後"], ids=len)
def test_nothing_is_lost_from_a_long_or_odd_line(text):
    assert "".join(MeCab().words(text)) == text.replace("\0", "")


def test_every_kanji_can_start_and_continue_a_word_even_outside_the_sample():
    kanji = [chr(0x4E00 + index) for index in range(3000)]
    batch = [("".join(kanji[:2900]), True), ("".join(kanji[2900:]) + "ｶﾞＡ", False)]
    tokens = set(learn_japanese([batch], 1, 16384, MeCab(lowercase=True)).tokens)
    assert tokens >= {prefix + character for character in [*kanji, *"ガa"] for prefix in ("", "##")}


def test_the_store_has_mecab_words_and_japanese_sentences(tmp_path):
    texts = ["彼は「行く。」と言った。雨だ。", "大学で数学を勉強した。"]
    store = prepare(tmp_path, texts, language="ja", vocab_size=51)  # the alphabet alone, so that words have pieces
    pieces = [" " * (entry & 1) + store.vocabulary.tokens[entry >> 1].strip("#") for entry in store.train.tokens]
    sentences = ["".join(pieces[start:end]) for start, end in itertools.pairwise(store.train.sentences)]
    assert sentences == [" 彼 は 「 行く 。 」 と 言っ た 。", " 雨 だ 。", " 大学 で 数学 を 勉強 し た 。"]
    assert not np.all(store.train.tokens & 1)
    assert (store.vocabulary.language, store.lacks_words) == ("ja", False)
    assert not prepare(tmp_path, texts, tokenizer=str(store.path)).lacks_words
    assert prepare(tmp_path, texts).lacks_words
    assert not prepare(tmp_path, ["A tsunami (つなみ) is a long wave."]).lacks_words


def test_default_settings_do_not_damage_japanese():
    text = "かぎ かき ﾊﾟﾝ 鬱蒼とした森"
    vocabulary = learn_wordpiece([(text, True)], 1000, DataConfig().lowercase)
    assert vocabulary.decode(tokenize(vocabulary, [text]).ids).replace(" ", "") == text.replace(" ", "")


def test_worker_processes_learn_and_build_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 100)
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 1)
    alone = prepare(tmp_path, random_texts(300), "alone", language="ja", vocab_size=300)
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 2)
    assert (
        prepare(tmp_path, random_texts(300), "shared", language="ja", vocab_size=300).fingerprint == alone.fingerprint
    )


def test_the_dictionary_is_saved_and_tells_vocabularies_and_stores_apart(tmp_path):
    configs = [MECAB, MECAB | {"mecab_kwargs": {"mecab_dic": "unidic_lite"}}]
    first, second = (
        prepare(tmp_path, ["図書館"], tokenizer=str(write_folder(tmp_path, ["図書館", "図書", "館"], config)))
        for config in configs
    )
    assert first.path != second.path
    assert first.vocabulary.fingerprint != second.vocabulary.fingerprint
    assert (first.vocabulary.mecab.dictionary, first.counts[5:].tolist()) == ("ipadic", [1, 0, 0])
    assert (second.vocabulary.mecab.dictionary, second.counts[5:].tolist()) == ("unidic_lite", [0, 1, 1])


@pytest.mark.parametrize("package", ["fugashi", "unidic_lite"])
def test_a_missing_package_says_what_to_install(tmp_path, monkeypatch, package):
    japanese.load_tagger.cache_clear()
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UserError, match=rf"{package} is not installed. Install the `ja` extra"):
        prepare(tmp_path, ["雨だ。"], language="ja")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"word_tokenizer_type": "sudachi"}, "word_tokenizer_type=sudachi"),
        ({"word_tokenizer_type": "jumanpp"}, "word_tokenizer_type=jumanpp"),
        ({"subword_tokenizer_type": "sentencepiece"}, "subword_tokenizer_type=sentencepiece"),
        ({"mecab_kwargs": {"mecab_dic": "unidic"}}, "mecab_dic=unidic"),
        ({"mecab_kwargs": {"mecab_option": "-u mine.dic"}}, "mecab_option"),
    ],
)
def test_other_ways_to_cut_words_are_refused(tmp_path, config, message):
    with pytest.raises(UserError, match=f"data.tokenizer: .*{message}, which is not supported"):
        load_vocabulary(write_folder(tmp_path, [], MECAB | config))


@pytest.fixture(scope="module")
def sentences(corpora):
    found = []
    for name in ("wikipedia", "aozora"):
        with lzma.open(corpora / f"ja/{name}-00.jsonl.xz") as file:
            lines = (line for row in file for line in json.loads(row)["text"].split("\n"))
            found += itertools.islice((part for line in lines for part in split_sentences(line, "ja")), 0, 2500, 5)
    assert len(found) == 1000
    return found


@pytest.mark.outside
@pytest.mark.parametrize(
    ("config", "dictionary"),
    [
        (MECAB, "ipadic"),
        (MECAB | {"mecab_kwargs": {"mecab_dic": "unidic_lite"}}, "unidic_lite"),
        (MECAB | {"subword_tokenizer_type": "character", "do_lower_case": True}, "ipadic"),
        ({}, None),
    ],
    ids=["v1", "v3", "characters", "no MeCab"],
)
def test_tohoku_layouts_give_the_ids_of_transformers(tmp_path, sentences, config, dictionary):
    from transformers import AutoTokenizer

    text = unicodedata.normalize("NFKC", "".join(sentences).replace(" ", ""))
    common = collections.Counter(text[at : at + size] for size in (1, 2, 3) for at in range(len(text))).most_common(
        6000
    )
    entries = [prefix + piece for piece, _ in common for prefix in ("", "##")]
    write_folder(tmp_path, entries + ["の"] * bool(dictionary), config)  # a repeated line
    reference = AutoTokenizer.from_pretrained(tmp_path, mecab_kwargs={"mecab_dic": dictionary})
    assert type(reference).__name__ == "BertJapaneseTokenizer"
    vocabulary = load_vocabulary(tmp_path)
    assert_same_as_transformers(vocabulary, reference, sentences + MASKED)
    vocabulary.save(to_path(tmp_path / "saved"))
    assert load_vocabulary(tmp_path / "saved") == vocabulary
    assert_same_as_transformers(vocabulary, AutoTokenizer.from_pretrained(tmp_path / "saved"), sentences + MASKED)


@pytest.mark.outside
def test_a_folder_that_transformers_saved_keeps_its_dictionary_and_added_tokens(tmp_path):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(write_folder(tmp_path, ["図書館", "図書", "館", "の"], MECAB))
    reference.add_tokens(["Ｘの会"])
    reference.save_pretrained(tmp_path / "theirs")
    vocabulary, texts = load_vocabulary(tmp_path / "theirs"), ["図書館のＸの会の館"]
    assert_same_as_transformers(vocabulary, reference, texts)
    assert tokenize(vocabulary, texts).spans[-3:].tolist() == [[4, 7], [7, 8], [8, 9]]
    vocabulary.save(to_path(tmp_path / "ours"))
    assert load_vocabulary(tmp_path / "ours") == vocabulary
    assert_same_as_transformers(vocabulary, AutoTokenizer.from_pretrained(tmp_path / "ours"), texts)


@pytest.mark.outside
@pytest.mark.parametrize("model_type", MODEL_TYPES)
@pytest.mark.parametrize("lowercase", [False, True])
def test_transformers_reads_a_learned_vocabulary_beside_any_model(tmp_path, model_type, lowercase):
    from transformers import AutoTokenizer

    vocabulary, segments = learn("\n".join(MASKED), lowercase=lowercase), model_type not in ("roberta", "modernbert")
    vocabulary.save(to_path(tmp_path), 64, segments)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert_same_as_transformers(vocabulary, saved, MASKED)
    assert saved("東京", "ガス").get("token_type_ids") == ([0, 0, 0, 1, 1] if segments else None)
    assert saved.model_max_length == 64
