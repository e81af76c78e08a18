"""Lays pieces of text out as rows, with their special tokens. Shapes: B rows, P pieces in a row, T tokens."""

from typing import NamedTuple

import numpy as np

from bert_jax.batches.formats import Pieces
from bert_jax.text.vocabulary import Vocabulary


class Rows(NamedTuple):
    ids_BxT: np.ndarray
    starts_word_BxT: np.ndarray  # true for special tokens and padding too
    segments_BxT: np.ndarray
    texts_BxT: np.ndarray  # a token attends to those of the same number; padding is 0
    positions_BxT: np.ndarray


def lay_out(tokens: np.ndarray, pieces: Pieces, length: int, vocabulary: Vocabulary, isolate: bool) -> Rows:
    """`[CLS] a [SEP] b [SEP]`, or with `isolate`, separate texts: `[CLS] a [SEP] [CLS] b [SEP]`."""
    # One more piece, empty, stands for the padding. Then the pieces tile the batch, and `repeat` spreads their facts.
    rows, count = pieces.starts_BxP.shape
    starts, sizes = np.zeros((2, rows, count + 1), np.int64)
    starts[:, :-1], sizes[:, :-1] = pieces.starts_BxP, pieces.ends_BxP - pieces.starts_BxP
    number = np.arange(count + 1)
    has_sep = sizes > 0
    has_cls = has_sep & (isolate | (number == 0))
    widths = sizes + has_cls + has_sep
    widths[:, -1] = length - widths.sum(1)
    begins = widths.cumsum().reshape(widths.shape) - widths

    def spread(values_BxP: np.ndarray, dtype: type = np.int32) -> np.ndarray:
        return values_BxP.astype(dtype).ravel().repeat(widths.ravel()).reshape(rows, length)

    texts_BxT = spread(has_sep * (number + 1 if isolate else 1))
    places_BxT = np.arange(rows * length, dtype=np.int32).reshape(rows, length)
    entries_BxT = tokens.take(spread(starts - begins - has_cls, np.int64) + places_BxT, mode="clip").astype(np.int32)
    entries = entries_BxT.reshape(-1)
    entries[(begins + has_cls)[has_sep]] |= 1
    entries[begins[has_cls]] = vocabulary.cls << 1 | 1
    entries[(begins + widths - 1)[has_sep]] = vocabulary.sep << 1 | 1
    entries_BxT[texts_BxT == 0] = vocabulary.pad << 1 | 1
    is_pair = pieces.sentence_labels_B is not None
    return Rows(
        ids_BxT=entries_BxT >> 1,
        starts_word_BxT=(entries_BxT & 1).astype(bool),
        segments_BxT=spread(has_sep * number * is_pair),
        texts_BxT=texts_BxT,
        positions_BxT=places_BxT - (spread(begins) if isolate else places_BxT[:, :1]),
    )
