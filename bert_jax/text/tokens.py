"""Whole texts to tokens that know their place in the text. Shapes: N texts, n tokens."""

import array
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from bert_jax.text.japanese import MeCab
from bert_jax.text.streams import whole_characters
from bert_jax.text.vocabulary import Vocabulary

MARKER = "[MASK]"
TEXTS_AT_ONCE = 4096  # bounds the tokenizer's own memory


class Tokens(NamedTuple):
    """N texts end to end, without [CLS] or [SEP]."""

    ids: np.ndarray  # int32 [n]
    spans: np.ndarray  # int32 [n, 2]: characters of the original text, end exclusive, without a leading space
    starts_word: np.ndarray  # bool [n]
    starts: np.ndarray  # int64 [N + 1]: offsets into the above


def tokenize(vocabulary: Vocabulary, texts: Sequence[str], masks: bool = False) -> Tokens:
    """Text that spells a special token is ordinary text, but with `masks` each "[MASK]" becomes the mask token."""
    chunks = []
    for start in range(0, max(1, len(texts)), TEXTS_AT_ONCE):
        some = list(map(whole_characters, texts[start : start + TEXTS_AT_ONCE]))
        chunks.append(_tokenize_marked(vocabulary, some) if masks else _tokenize_plain(vocabulary, some))
    ids, spans, starts_word, _ = map(np.concatenate, zip(*chunks, strict=True))
    return Tokens(ids, spans, starts_word, _offsets(np.concatenate([np.diff(chunk.starts) for chunk in chunks])))


def run_tokenizer(tokenizer: Tokenizer, texts: list[str], with_spans: bool = True) -> Tokens:
    """The library's own answer, as arrays."""
    ids, word_ids, edges, starts = array.array("i"), array.array("i"), array.array("i"), [0]
    for encoding in tokenizer.encode_batch(texts, add_special_tokens=False):
        ids.fromlist(encoding.ids)
        word_ids.fromlist(encoding.word_ids)  # type: ignore[arg-type]  # only special tokens have None
        if with_spans:
            edges.extend(itertools.chain.from_iterable(encoding.offsets))
        starts.append(len(ids))
    starts_word = np.ones(len(ids) + 1, bool)
    starts_word[1:-1] = np.diff(word_ids) != 0
    starts_word[starts] = True
    return Tokens(np.array(ids), np.array(edges).reshape(-1, 2), starts_word[:-1], np.array(starts, np.int64))


def _tokenize_marked(vocabulary: Vocabulary, texts: list[str]) -> Tokens:
    """As in Transformers, the parts between markers are tokenized apart, and a marker may swallow spaces."""
    mask = vocabulary.tokenizer.get_added_tokens_decoder()[vocabulary.mask]
    parts, shifts, is_marked, firsts = [], [], [], [0]
    for text in texts:
        between, position = text.split(MARKER), 0
        for number, whole in enumerate(between, 1):
            part = whole.lstrip() if mask.rstrip and number > 1 else whole
            position += len(whole) + len(MARKER)
            shifts.append((position - len(MARKER) - len(part), position))  # of the part, and the end of its marker
            is_marked.append(number < len(between))
            parts.append(part.rstrip() if mask.lstrip and is_marked[-1] else part)
        firsts.append(len(parts))
    ids, spans, starts_word, starts = _tokenize_plain(vocabulary, parts)
    begins, ends = np.array(shifts, np.int32).reshape(-1, 2).T
    marked = np.flatnonzero(is_marked)
    places = starts[marked + 1]
    spans = spans + begins.repeat(np.diff(starts))[:, None]
    return Tokens(
        np.insert(ids, places, vocabulary.mask),
        np.insert(spans, places, ends[marked, None] - [len(MARKER), 0], axis=0),
        np.insert(starts_word, places, True),
        (starts + _offsets(is_marked))[firsts],
    )


def _tokenize_plain(vocabulary: Vocabulary, texts: list[str]) -> Tokens:
    tokens = _tokenize_words(vocabulary, vocabulary.mecab, texts) if vocabulary.mecab else _pieces(vocabulary, texts)
    # Some tokenizers count the space before a word as part of its first token.
    text_starts = _offsets(list(map(len, texts)))[:-1].repeat(np.diff(tokens.starts))
    characters = np.frombuffer(("".join(texts) + ".").encode("utf-32-le"), "<U1")
    solid = np.flatnonzero(~np.strings.isspace(characters))
    next_solid = solid[solid.searchsorted(text_starts + tokens.spans[:, 0])] - text_starts
    tokens.spans[:, 0] = np.minimum(next_solid, tokens.spans[:, 1])
    return tokens


def _pieces(vocabulary: Vocabulary, texts: list[str]) -> Tokens:
    """The plain tokenizer is made only once some text turns out to need it."""
    tokens = run_tokenizer(vocabulary.tokenizer, texts)
    spelled = np.isin(tokens.ids, [index for index in vocabulary.special_ids if index != vocabulary.unk]).any()
    if spelled or (vocabulary.unk is not None and vocabulary.tokens[vocabulary.unk] in "".join(texts)):
        return run_tokenizer(vocabulary.plain_tokenizer, texts)
    return tokens


def _tokenize_words(vocabulary: Vocabulary, mecab: MeCab, texts: list[str]) -> Tokens:
    """Each distinct word is cut into pieces once. Shapes: W words, C characters of the normalised texts."""
    numbers: dict[str, int] = {}
    kinds, begins, counts, origins = [], [], [], [np.zeros((0, 2), np.int32)]
    for text in texts:
        words, word_begins, origin = mecab.locate_words(text)
        kinds += [numbers.setdefault(word, len(numbers)) for word in words]
        begins += word_begins
        counts.append(len(words))
        origins.append(origin)
    pieces = _pieces(vocabulary, list(numbers))
    kinds_W, origins_Cx2 = np.array(kinds, np.int64), np.concatenate(origins)
    text_starts = _offsets(list(map(len, origins[1:])))
    begins_W = np.array(begins, np.int64) + text_starts[:-1].repeat(counts)
    sizes_W = np.diff(pieces.starts)[kinds_W]
    firsts = _offsets(sizes_W)
    chosen_n = np.arange(firsts[-1]) + (pieces.starts[kinds_W] - firsts[:-1]).repeat(sizes_W)
    # The first and last character of each piece. Lower-casing can lengthen a word, but not past the next one.
    limits_W = np.minimum(np.append(begins_W[1:], len(origins_Cx2)), text_starts[1:].repeat(counts)) - 1
    edges_nx2 = begins_W.repeat(sizes_W)[:, None] + pieces.spans[chosen_n] - [0, 1]
    spans_nx2 = origins_Cx2[np.minimum(edges_nx2, limits_W.repeat(sizes_W)[:, None]), [0, 1]]
    return Tokens(pieces.ids[chosen_n], spans_nx2, pieces.starts_word[chosen_n], firsts[_offsets(counts)])


def _offsets(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
