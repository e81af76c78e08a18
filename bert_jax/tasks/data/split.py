"""Holds out a part of some examples. Their content alone decides which."""

import hashlib
from collections import Counter, defaultdict
from typing import Any

from bert_jax.tasks.data.examples import Example, Labelled, Question, Sentence, content

SCORE_BANDS = 10


def hold_out(examples: list[Any], share: float) -> tuple[list[Any], list[Any]]:
    """The rest and the held part, each in its first order, with about `share` of every class held.

    Copies of a text, and questions on one context, stay together. Every class stays in the rest, so the held part is
    empty where each has just one text.
    """
    keys = [_group_key(example) for example in examples]
    groups = defaultdict(list)
    for key, example in zip(keys, examples, strict=True):
        groups[key].append(example)
    strata = _strata(groups)
    held, owed = set(), 0.0
    for stratum in strata:
        owed += share * sum(len(groups[key]) for key in stratum)  # what rounding leaves is carried to the next
        for key in sorted(stratum)[:-1]:
            if len(groups[key]) <= 2 * owed:
                held.add(key)
                owed -= len(groups[key])
    if share > 0 and not held and len(largest := max(strata, key=len, default=[])) > 1:
        held.add(min(largest, key=lambda key: (len(groups[key]), key)))
    rest = [example for key, example in zip(keys, examples, strict=True) if key not in held]
    return rest, [example for key, example in zip(keys, examples, strict=True) if key in held]


def _group_key(example: Example) -> bytes:
    """Case, spacing and the order within a pair do not make another text."""
    texts = [example.context] if isinstance(example, Question) else content(example)
    plain = sorted(" ".join(text.casefold().split()) for text in texts)
    return hashlib.blake2b("\n".join(plain).encode(), digest_size=12).digest()


def _strata(groups: dict[bytes, list[Example]]) -> list[list[bytes]]:
    """Groups by their rarest class or entity type, or by bands of their score."""
    marks = {key: {mark for example in group for mark in _marks(example)} for key, group in groups.items()}
    counts = Counter(mark for found in marks.values() for mark in found)
    if any(isinstance(mark, float) for mark in counts):
        ranked = sorted(groups, key=lambda key: (min(marks[key], default=0.0), key))
        size = max(-(-len(ranked) // SCORE_BANDS), SCORE_BANDS)
        return [ranked[start : start + size] for start in range(0, len(ranked), size)]
    strata = defaultdict(list)
    for key, found in marks.items():
        strata[min(((counts[mark], mark) for mark in found), default=(0, ""))].append(key)
    return [strata[name] for name in sorted(strata)]


def _marks(example: Example) -> list[Any]:
    if isinstance(example, Sentence):
        return [entity.type for entity in example.entities or []]
    return [example.label] if isinstance(example, Labelled) and example.label is not None else []
