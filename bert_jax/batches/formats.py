"""Which stretches of the store each row holds. Shapes: B rows, P pieces in a row.

A format numbers the rows of an epoch evenly along the text, and finds any of them from its number alone.
"""

from typing import NamedTuple, Protocol

import numpy as np

from bert_jax.batches.hashing import below, uniform
from bert_jax.batches.ranges import Documents, Ranges
from bert_jax.config.schema import PAIR_FORMATS
from bert_jax.text.store import Split

_LONGEST_WORD = 16  # tokens; a cut inside a longer word stays where it is


class Pieces(NamedTuple):
    """Token ranges of the store. An empty piece is absent."""

    starts_BxP: np.ndarray
    ends_BxP: np.ndarray
    sentence_labels_B: np.ndarray | None = None  # 0: the second piece follows the first


class Format(Protocol):
    rows: int  # in one epoch; 0 if the text cannot give this format
    skipped_tokens: int

    def pieces(self, rows_B: np.ndarray, keys_B: np.ndarray, room_B: np.ndarray) -> Pieces:
        """The numbered rows. `room_B` is the length to aim for, special tokens included."""


def make_format(name: str, split: Split, length: int) -> Format:
    if name in PAIR_FORMATS:
        return Pairs(split, length, name)
    if name == "single_segments":
        return SingleSegments(split, length)
    return Packed(split, length, specials={"full_sentences": 1, "doc_sentences": 2}[name])


class SingleSegments:
    """One stretch of one document. The exam reads these."""

    skipped_tokens = 0

    def __init__(self, split: Split, length: int) -> None:
        self.split, self.capacity = split, length - 2
        self.ranges = Ranges(split, lambda some: -(-_sizes(split.documents, some) // self.capacity))
        self.rows = self.ranges.total

    def pieces(self, rows_B: np.ndarray, keys_B: np.ndarray, room_B: np.ndarray) -> Pieces:
        document, turn, turns = self.ranges.locate(rows_B)
        first, last = self.split.documents[document], self.split.documents[document + 1]
        anchor = first + _spread(turn, turns, last - first - self.capacity, keys_B)
        start = _next_sentence(self.split, anchor, np.minimum(anchor + self.capacity, last))
        return Pieces(*_whole_words(self.split, start[:, None], np.minimum(start + room_B - 2, last)[:, None]))


class Packed:
    """Running text that goes on into the next documents. Each document costs `specials` tokens more than its text."""

    skipped_tokens = 0

    def __init__(self, split: Split, length: int, specials: int) -> None:
        self.split, self.specials, self.capacity = split, specials, length - 2 + specials
        self.ranges = Ranges(split, lambda some: _sizes(split.documents, some) + specials)
        self.rows = -(-self.ranges.total // self.capacity)

    def pieces(self, rows_B: np.ndarray, keys_B: np.ndarray, room_B: np.ndarray) -> Pieces:
        documents, total = self.split.documents, self.split.documents[-1]
        offset = _spread(rows_B, self.rows, self.ranges.total - self.capacity, keys_B)
        document, inside, _ = self.ranges.locate(offset)
        anchor = np.minimum(documents[document] + inside, documents[document + 1])
        start = _next_sentence(self.split, anchor, np.minimum(anchor + self.capacity, total))

        document = documents.searchsorted(start, side="right") - 1
        end = np.minimum(start + self.specials * document + self.capacity, self.ranges.total)
        reach = self.ranges.locate(end - 1)[0] + 1 - document
        bounds = documents.take(document[:, None] + np.arange(reach.max() + 1), mode="clip")
        bounds[:, 0] = start
        starts, costs = bounds[:, :-1], np.diff(bounds) + self.specials
        left = (room_B - 2)[:, None] - (costs.cumsum(1) - costs)
        return Pieces(*_whole_words(self.split, starts, np.clip(starts + left, starts, bounds[:, 1:])))


class Pairs:
    """Two segments. Half of the rows are broken: by a second segment from another document, or by a swap.

    A document of one sentence has no true pair, so it is skipped. Using it for broken pairs alone would bias the label.
    """

    def __init__(self, split: Split, length: int, name: str) -> None:
        self.split, self.capacity, self.name = split, length - 3, name
        self.first_sentences = split.first_sentences
        self.ranges = Ranges(split, self._count_rows)
        self.skipped_tokens = Ranges(split, self._count_skipped).total
        _, _, first_document_rows = self.ranges.locate(np.arange(min(self.ranges.total, 1)))
        has_negatives = name == "swapped_pairs" or first_document_rows.sum() < self.ranges.total
        self.rows = self.ranges.total if has_negatives else 0

    def _count_rows(self, some: Documents) -> np.ndarray:
        sentences = _sizes(self.first_sentences, some)
        if self.name == "sentence_pairs":
            return sentences // 2
        return (sentences > 1) * -(-_sizes(self.split.documents, some) // self.capacity)

    def _count_skipped(self, some: Documents) -> np.ndarray:
        return (_sizes(self.first_sentences, some) < 2) * _sizes(self.split.documents, some)

    def pieces(self, rows_B: np.ndarray, keys_B: np.ndarray, room_B: np.ndarray) -> Pieces:
        document, turn, turns = self.ranges.locate(rows_B)
        first, limit = self._first_sentence(document, turn, turns, keys_B)
        end = self._reach(first, 2, room_B - 3, limit)
        middle = first + 1 + below(keys_B, "split", end - first - 1)
        edges = self.split.sentences[np.stack([first, middle, end])]
        a, b, is_broken = edges[:2], edges[1:], uniform(keys_B, "label") < 0.5
        if self.name == "swapped_pairs":
            a, b = np.where(is_broken, b, a), np.where(is_broken, a, b)
        else:
            other_row = (rows_B - turn + turns + below(keys_B, "other row", self.rows - turns)) % self.rows
            b = b.copy()
            b[:, is_broken] = self._stranger(*(x[is_broken] for x in (other_row, keys_B, room_B - 3 - (a[1] - a[0]))))

        # Too long a pair loses tokens from its longer segment, at both ends, so that no cut gives the label away.
        lengths_a, lengths_b = a[1] - a[0], b[1] - b[0]
        kept_a = np.minimum(lengths_a, np.maximum(self.capacity - lengths_b, (self.capacity + 1) // 2))
        kept_b = np.minimum(lengths_b, self.capacity - kept_a)
        start_a = a[0] + below(keys_B, "trim a", lengths_a - kept_a + 1)
        start_b = b[0] + below(keys_B, "trim b", lengths_b - kept_b + 1)
        starts = np.stack([start_a, start_b], 1)
        return Pieces(*_whole_words(self.split, starts, starts + np.stack([kept_a, kept_b], 1)), is_broken)

    def _first_sentence(
        self, document: np.ndarray, turn: np.ndarray, turns: np.ndarray, keys_B: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The number of the row's first sentence, and that of the first sentence after its document."""
        documents, limit = self.split.documents, self.first_sentences[document + 1]
        if self.name == "sentence_pairs":
            first = self.first_sentences[document] + 2 * turn + below(keys_B, "phase", 2)
        else:
            slack = documents[document + 1] - documents[document] - self.capacity
            first = self.split.sentences.searchsorted(documents[document] + _spread(turn, turns, slack, keys_B))
        return np.minimum(first, limit - 2), limit

    def _reach(self, first: np.ndarray, fewest: int, tokens: np.ndarray, limit: np.ndarray) -> np.ndarray:
        """Where the sentences from `first` end, once they are `fewest` and hold `tokens`, or the document is over."""
        if self.name == "sentence_pairs":
            return first + fewest
        end = self.split.sentences.searchsorted(self.split.sentences[first] + tokens)
        return np.minimum(np.maximum(end, first + fewest), limit)

    def _stranger(self, rows_B: np.ndarray, keys_B: np.ndarray, tokens_B: np.ndarray) -> np.ndarray:
        """[start, end] of a second segment in those rows' documents. Like a true one, it never opens its document."""
        document, _, _ = self.ranges.locate(rows_B)
        second, limit = self.first_sentences[document] + 1, self.first_sentences[document + 1]
        first = second + below(keys_B, "other sentence", limit - second)
        return self.split.sentences[np.stack([first, self._reach(first, 1, tokens_B, limit)])]


def _sizes(offsets: np.ndarray, some: Documents) -> np.ndarray:
    return offsets[1:][some] - offsets[:-1][some]


def _spread(turn: np.ndarray, turns: np.ndarray | int, slack: np.ndarray | int, keys: np.ndarray) -> np.ndarray:
    """Even starts from 0 to `slack`. Inner ones wander, so that no text falls between two rows in every epoch."""
    is_inner = (turn > 0) & (turn < turns - 1)
    place = (turn + is_inner * (uniform(keys, "wander") - 0.5) / 2) / np.maximum(turns - 1, 1)
    return (place * np.maximum(slack, 0)).astype(np.int64)


def _next_sentence(split: Split, anchors: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The first sentence start from each anchor, or the anchor itself inside a sentence that runs to its limit."""
    starts = split.sentences[split.sentences.searchsorted(anchors)]
    return np.where(starts < limits, starts, anchors)


def _whole_words(split: Split, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shrinks each range to whole words, unless nothing would be left."""
    inner_starts, inner_ends = _word_edge(split.tokens, starts, 1), _word_edge(split.tokens, ends, -1)
    has_word = inner_starts < inner_ends
    return np.where(has_word, inner_starts, starts), np.where(has_word, inner_ends, ends)


def _word_edge(tokens: np.ndarray, points: np.ndarray, direction: int) -> np.ndarray:
    is_inside = (tokens.take(points, mode="clip") & 1 == 0) & (points < len(tokens))
    nearby = points[is_inside][:, None] + direction * np.arange(_LONGEST_WORD)
    edges = points.copy()
    edges[is_inside] += direction * (tokens.take(nearby, mode="clip") & 1).argmax(1)
    return edges
