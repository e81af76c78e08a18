"""Learns a WordPiece vocabulary: the same one on every run, with any number of cores."""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from bert_jax.errors import UserError
from bert_jax.text.japanese import MeCab, nfkc
from bert_jax.text.vocabulary import BERT_SPECIALS, Vocabulary, bert_tokenizer, make_vocabulary, word_tokenizer
from bert_jax.text.workers import map_batches

SAMPLE_CHARACTERS = 20_000_000  # pieces are learned from about this much text, which bounds time and memory
COVERAGE = 0.9995  # the share of the text's characters that must have an entry
LONGEST_WORD = 100  # WordPiece turns a longer word into [UNK]

Marked = tuple[str, bool]  # a document, and whether it is in the sample. The others only add their characters


def learn_wordpiece(documents: Iterable[Marked], size: int, lowercase: bool) -> Vocabulary:
    """Pieces of BERT's words."""
    splitter = bert_tokenizer({}, lowercase)
    words = _count_words(documents, splitter)
    ids = _learn_pieces(words, size, lambda character: len(_split_words("a" + character, splitter)) == 1)
    return make_vocabulary(bert_tokenizer(ids, lowercase), {}, "train")


def learn_japanese(batches: Iterable[list[Marked]], count: int, size: int, mecab: MeCab) -> Vocabulary:
    """Pieces of MeCab's words, which are slow enough to find that the `count` batches go to every core."""
    words: Counter[str] = Counter()
    characters: set[str] = set()
    with closing(map_batches(functools.partial(_count_japanese, mecab), batches, count)) as counted:
        for some_words, some_characters in counted:
            words.update(some_words)
            characters |= some_characters
    words.update(sorted(characters))
    return make_vocabulary(word_tokenizer(_learn_pieces(words, size, lambda _: True)), {}, "train", mecab)


def _count_japanese(mecab: MeCab, batch: list[Marked]) -> tuple[Counter[str], set[str]]:
    """The words of the sample, and the characters of the rest."""
    lines = (line for text, in_sample in batch if in_sample for line in text.split("\n"))
    rest = "".join(nfkc(" ".join(text for text, in_sample in batch if not in_sample)).split())
    return Counter(itertools.chain.from_iterable(map(mecab.words, lines))), set(
        rest.lower() if mecab.lowercase else rest
    )


def _learn_pieces(words: Counter[str], size: int, can_continue: Callable[[str], bool]) -> dict[str, int]:
    alphabet, inner = _choose_alphabet(words, size, can_continue)
    # The trainer numbers `##` pieces in hash order, and breaks ties by number. Listing them first fixes that order.
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        special_tokens=BERT_SPECIALS + [f"##{character}" for character in sorted(inner)],
        initial_alphabet=sorted(alphabet),
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    learner = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    learner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    learner.train_from_iterator(_repeat_words(words, alphabet), trainer)
    return learner.get_vocab()


def _split_words(text: str, splitter: Tokenizer) -> list[str]:
    return [word for word, _ in splitter.pre_tokenizer.pre_tokenize_str(splitter.normalizer.normalize_str(text))]


def _count_words(documents: Iterable[Marked], splitter: Tokenizer) -> Counter[str]:
    chunks: Counter[str] = Counter()
    seen = np.zeros(0x110000, bool)
    for text, in_sample in documents:
        if in_sample:
            chunks.update(text.replace("\n", " ").split(" "))
        else:
            seen[np.frombuffer(text.encode("utf-32-le"), np.uint32)] = True
    chunks.update(map(chr, np.flatnonzero(seen)))
    words: Counter[str] = Counter()
    while chunks:  # each distinct chunk is normalised once, however often it occurs
        chunk, count = chunks.popitem()
        for word in _split_words(chunk, splitter):
            words[word] += count
    return words


def _choose_alphabet(words: Counter[str], size: int, can_continue: Callable[[str], bool]) -> tuple[set[str], set[str]]:
    """The characters that get an entry, and those of them that can continue a word and so get a `##` entry too."""
    counts: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            counts[character] += count
    ranked = sorted(counts, key=lambda character: (-counts[character], character))
    inner = set(filter(can_continue, ranked))
    entries = list(itertools.accumulate((1 + (character in inner) for character in ranked), initial=len(BERT_SPECIALS)))
    covered = list(itertools.accumulate((counts[character] for character in ranked), initial=0))
    needed = entries[bisect.bisect_left(covered, COVERAGE * covered[-1])]
    if needed > size:
        raise UserError(
            f"data.vocab_size: {size} is too small for this text, whose alphabet alone takes {needed} entries. "
            f"Use at least {needed}, and more to leave room for longer pieces."
        )
    # Rare characters get room in step with the script: all kanji in Japanese, but few of them in English.
    room = max(needed, min(max(size // 8, 3 * needed), size * 3 // 4))
    alphabet = set(ranked[: bisect.bisect_right(entries, room) - 1])
    return alphabet, inner & alphabet


def _repeat_words(words: Counter[str], alphabet: set[str]) -> Iterator[str]:
    """The trainer takes text rather than counts."""
    for word, count in words.items():
        if len(word) <= LONGEST_WORD and alphabet.issuperset(word):
            for done in range(0, count, 1000):
                yield f"{word} " * min(1000, count - done)
