"""Documents to token arrays.

Most tokenizers never look across a space, and most of what lies between two spaces has been seen before. So each
such chunk goes through the tokenizer once, and is looked up afterwards. The ids are exactly those of whole sentences.
With MeCab, the chunks are its words.
"""

import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from bert_jax.text.sentences import split_sentences
from bert_jax.text.store import token_dtype
from bert_jax.text.tokens import run_tokenizer
from bert_jax.text.vocabulary import Vocabulary

CACHE_CHARACTERS = 3_000_000
CHUNKS_AT_ONCE = 4096  # bounds the tokenizer's own memory
NO_SPACE = "\n"  # marks a chunk that no space precedes; a paragraph never holds it
SPACE_AFTER_TEXT = re.compile(r"(?<=\S) ")
LOCAL_NORMALIZERS = ("BertNormalizer", "Lowercase", "StripAccents", "Precompiled", "NFC", "NFD", "NFKC", "NFKD")


class Encoder:
    def __init__(self, vocabulary: Vocabulary, language: str) -> None:
        definition = json.loads(vocabulary.definition)
        self.vocabulary = vocabulary
        self.byte_level = any(step["type"] == "ByteLevel" for step in _steps(definition["pre_tokenizer"]))
        self.by_chunk = _stops_at_spaces(definition)
        self.language = vocabulary.language or language
        self.dtype = token_dtype(vocabulary.size)
        self.cache: dict[str, bytes] = {}
        self.cached_characters = 0

    def encode(self, documents: list[str]) -> list[list[bytes]]:
        """Each document's sentences, as the bytes of `id << 1 | starts_word`. Those without tokens are left out."""
        chunked = [[chunks for line in text.split("\n") for chunks in self._chunk(line)] for text in documents]
        look_up = self._cache_with(itertools.chain.from_iterable(itertools.chain.from_iterable(chunked))).__getitem__
        return [[tokens for chunks in text if (tokens := b"".join(map(look_up, chunks)))] for text in chunked]

    def _chunk(self, paragraph: str) -> Iterable[list[str]]:
        after_space = False
        for spaced in split_sentences(paragraph, self.language):
            if mecab := self.vocabulary.mecab:
                yield mecab.words(spaced)
            elif sentence := spaced.strip():
                if not self.by_chunk:
                    chunks = [sentence]
                elif sentence.isprintable() and "  " not in sentence:  # the same as below, only faster
                    chunks = sentence.split(" ")
                else:
                    chunks = SPACE_AFTER_TEXT.split(sentence)
                if not (self.byte_level and (after_space or spaced[0].isspace())):
                    chunks[0] = NO_SPACE + chunks[0]
                yield chunks
            after_space = spaced[-1:].isspace()

    def _cache_with(self, chunks: Iterable[str]) -> dict[str, bytes]:
        if self.cached_characters > CACHE_CHARACTERS:  # the common chunks are among the first that were met
            self.cache = dict(itertools.islice(self.cache.items(), len(self.cache) // 2))
            self.cached_characters = sum(map(len, self.cache))
        cache = self.cache
        missing = list(set(itertools.filterfalse(cache.__contains__, chunks)))
        for start in range(0, len(missing), CHUNKS_AT_ONCE):
            some = missing[start : start + CHUNKS_AT_ONCE]
            cache.update(zip(some, self._tokenize(some), strict=True))
        self.cached_characters += sum(map(len, missing))
        return cache

    def _tokenize(self, chunks: list[str]) -> list[bytes]:
        texts = [chunk[1:] if chunk.startswith(NO_SPACE) else " " + chunk for chunk in chunks]
        ids, _, starts_word, ends = run_tokenizer(self.vocabulary.plain_tokenizer, texts, with_spans=False)
        packed = (ids << 1 | starts_word).astype(self.dtype).tobytes()
        width = self.dtype.itemsize
        return [packed[start * width : end * width] for start, end in itertools.pairwise(ends.tolist())]


def _steps(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    if component is None or component["type"] != "Sequence":
        return [component] if component else []
    return [
        step for part in component.get("normalizers") or component.get("pretokenizers", []) for step in _steps(part)
    ]


def _stops_at_spaces(definition: dict[str, Any]) -> bool:
    """Whether the tokens before a space are sure not to depend on the text after it, nor the other way round."""
    normalizers, splitters = _steps(definition["normalizer"]), _steps(definition["pre_tokenizer"])
    ordinary = [token for token in definition["added_tokens"] if not token["special"]]
    if not splitters or any(token["rstrip"] or SPACE_AFTER_TEXT.search(token["content"]) for token in ordinary):
        return False
    if splitters[0]["type"] == "ByteLevel":
        return splitters[0]["use_regex"] and all(step["type"] == "NFC" for step in normalizers)
    return (
        splitters[0]["type"] in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
        and all(step.get("prepend_scheme") != "first" for step in splitters)
        and all(
            step["type"] in LOCAL_NORMALIZERS or " " not in step.get("pattern", {}).get("String", " ")
            for step in normalizers
        )
    )
