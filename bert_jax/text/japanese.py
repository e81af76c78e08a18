"""Japanese words: NFKC, then MeCab, as in Transformers' BertJapaneseTokenizer."""

import functools
import importlib
import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bert_jax.errors import UserError

DICTIONARIES = ("unidic_lite", "ipadic")
WINDOW = 4000  # MeCab takes quadratic time in a run of like characters, and crashes on a very long line
UP_TO_A_BREAK = re.compile(r".*[。\s]", re.DOTALL)

nfkc = functools.partial(unicodedata.normalize, "NFKC")


@dataclass(frozen=True)
class MeCab:
    dictionary: str = DICTIONARIES[0]
    lowercase: bool = False
    kept: tuple[str, ...] = ()  # added tokens, each of which is a word as it stands

    def words(self, text: str) -> list[str]:
        """Normalised, as the vocabulary has them."""
        words: list[str] = []
        for part, is_kept in self._parts(text):
            words += [part] if is_kept else self._fold(self._cut(nfkc(part)))
        return words

    def locate_words(self, text: str) -> tuple[list[str], list[int], np.ndarray]:
        """The words, where each begins in the normalised text, and each character of that as a span of `text`."""
        words: list[str] = []
        begins: list[int] = []
        groups: list[str] = []  # of characters that are normalised together
        sizes: list[int] = []  # and how many they become
        for part, is_kept in self._parts(text):
            normal, done, position = part if is_kept else nfkc(part), sum(sizes), 0
            found = [part] if is_kept else self._cut(normal)
            for word in found:
                position = normal.index(word, position) + len(word)
                begins.append(done + position - len(word))
            words += found if is_kept else self._fold(found)
            new_groups = part if normal == part else _normalised_together(part, normal)
            groups += new_groups
            sizes += [1] * len(part) if normal == part else map(len, map(nfkc, new_groups))
        edges = np.fromiter(itertools.accumulate(map(len, groups), initial=0), np.int32)
        return words, begins, np.column_stack([edges[:-1], edges[1:]]).repeat(sizes, axis=0)

    def _parts(self, text: str) -> Iterator[tuple[str, bool]]:
        return zip(self._kept_pattern.split(text) if self.kept else [text], itertools.cycle([False, True]))

    @functools.cached_property
    def _kept_pattern(self) -> re.Pattern[str]:
        return re.compile(f"({'|'.join(map(re.escape, sorted(self.kept, key=len, reverse=True)))})")

    def _cut(self, normal: str) -> list[str]:
        parse = load_tagger(self.dictionary).parse
        return " ".join(map(parse, _windows(normal.replace("\0", " ")))).split()  # MeCab would stop at a NUL

    def _fold(self, words: list[str]) -> list[str]:
        return list(map(str.lower, words)) if self.lowercase else words


@functools.cache
def load_tagger(dictionary: str) -> Any:
    try:
        fugashi, folder = importlib.import_module("fugashi"), importlib.import_module(dictionary).DICDIR
    except ImportError as error:
        raise UserError(
            f"Japanese words need MeCab and its dictionary, but {error.name} is not installed. "
            "Install the `ja` extra: in a clone, pip install '.[ja]'"
        ) from error
    return fugashi.GenericTagger(f'-d "{folder}" -r "{folder}/mecabrc" -Owakati')


def count_kana(text: str) -> int:
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return int(np.count_nonzero((codes >= ord("ぁ")) & (codes <= ord("ヿ"))))


def _windows(text: str) -> Iterator[str]:
    """Cut after a full stop or a space, where there is one."""
    start = 0
    while len(text) - start > WINDOW:
        to_break = UP_TO_A_BREAK.match(text, start, start + WINDOW)
        end = to_break.end() if to_break else start + WINDOW
        yield text[start:end]
        start = end
    yield text[start:]


def _normalised_together(text: str, normal: str) -> list[str]:
    """The shortest runs whose NFKC forms add up to `normal`: ｶﾞ is one, because it becomes ガ."""
    if "".join(map(nfkc, text)) == normal:
        return list(text)
    starts = [0]
    for index, character in enumerate(text[1:], 1):
        if not unicodedata.combining(unicodedata.normalize("NFKD", character)[0]):
            run = text[starts[-1] : index]
            if nfkc(run + character) == nfkc(run) + nfkc(character):
                starts.append(index)
    return [text[start:end] for start, end in itertools.pairwise([*starts, len(text)])]
