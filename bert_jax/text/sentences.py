"""A paragraph's sentences."""

import itertools
import re

import sentencex

WINDOW = 8000  # sentencex takes quadratic time in the quotations of a paragraph, so it sees this much at once
WIDE_SPACE_THEN_STOP = re.compile(r"[^\S\x00-\x7f]\.")
CLOSING_QUOTES = ("」", "』", "）")
PARTICLE = re.compile("と|って|など|[をのがはにでも、。]")


def split_sentences(paragraph: str, language: str) -> list[str]:
    """Sentences with the spaces that follow them, so that they add up to the paragraph."""
    sentences: list[str] = []
    for start in range(0, len(paragraph), WINDOW):
        unfinished = sentences.pop() if sentences else ""
        done, tail = unfinished[:-WINDOW], unfinished[-WINDOW:]
        first, *others = _segment(tail + paragraph[start : start + WINDOW], language) or [""]
        sentences += [done + first, *others]
    return _join_quotations(sentences) if any(quote in paragraph for quote in CLOSING_QUOTES) else sentences


def _segment(text: str, language: str) -> list[str]:
    """sentencex panics at a capital, a space of several bytes and a full stop, so it is shown a plain space."""
    if text.isascii() or text.isprintable() or not WIDE_SPACE_THEN_STOP.search(text):
        return sentencex.segment(language, text)
    lengths = map(len, sentencex.segment(language, WIDE_SPACE_THEN_STOP.sub(" .", text)))
    return [text[start:end] for start, end in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def _join_quotations(sentences: list[str]) -> list[str]:
    """In Japanese, a particle after a quotation carries the sentence on: 「行く。」と言った。"""
    joined = sentences[:1]
    for sentence in sentences[1:]:
        if joined[-1].endswith(CLOSING_QUOTES) and PARTICLE.match(sentence):
            joined[-1] += sentence
        else:
            joined.append(sentence)
    return joined
