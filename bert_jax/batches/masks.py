"""Chooses targets and corrupts them. Shapes: B rows, T tokens, W words (the most in a row), K target slots."""

import functools
import math
from typing import NamedTuple

import numpy as np

from bert_jax.batches.hashing import below, bits, uniform
from bert_jax.config.resolve import shares
from bert_jax.config.schema import MaskConfig

_SPAN_STOP = 0.2  # SpanBERT's geometric p
_TABLE_BITS = 16


class Targets(NamedTuple):
    """Each row's targets from left to right, then unused slots at position 0."""

    positions_BxK: np.ndarray
    is_used_BxK: np.ndarray


def slot_count(mask: MaskConfig, length: int) -> int:
    """The most targets that a row can draw. Being derived, it never caps the rate."""
    return math.ceil(max(mask.rate, mask.final_rate) * (length - 2))


def choose_targets(
    is_ordinary_BxT: np.ndarray, starts_word_BxT: np.ndarray, keys_B: np.ndarray, mask: MaskConfig, rate: float
) -> Targets:
    """Every unit spends the same budget: rate x ordinary tokens, rounded at random so that its mean is exact."""
    length = is_ordinary_BxT.shape[1]
    slots = slot_count(mask, length)
    ordinary_B = is_ordinary_BxT.sum(1, dtype=np.int32)
    budget_B = np.clip((rate * ordinary_B + uniform(keys_B, "budget")).astype(np.int32), 1, slots)
    columns_T = np.arange(length, dtype=np.int32)
    if mask.unit == "token":
        order_BxK = _shuffled(columns_T, is_ordinary_BxT, keys_B, length)[:, :slots]
        chosen = np.where(columns_T[:slots] < np.minimum(budget_B, ordinary_B)[:, None], order_BxK, length)
    else:
        is_chosen_BxT = _choose_words(is_ordinary_BxT, starts_word_BxT, keys_B, mask, budget_B, slots)
        chosen = np.where(is_chosen_BxT, columns_T, length)
    positions_BxK = np.sort(chosen)[:, :slots]
    is_used_BxK = positions_BxK < length
    return Targets(positions_BxK * is_used_BxK, is_used_BxK)


def _shuffled(groups_BxN: np.ndarray, is_eligible_BxN: np.ndarray, keys_B: np.ndarray, length: int) -> np.ndarray:
    """Columns with their groups in random order, left to right within a group, and the ineligible last."""
    count = is_eligible_BxN.shape[1]
    column_bits = (1 << length.bit_length()) - 1
    # Sorting the column along in the low bits is several times faster than an argsort.
    ranks = bits(keys_B, "order", groups_BxN)
    ranks &= 2**31 - 1 - column_bits
    ranks[~is_eligible_BxN] = 2**31
    ranks |= np.arange(count, dtype=np.uint32)
    ranks.sort()
    return (ranks & column_bits).view(np.int32)


def _choose_words(
    is_ordinary_BxT: np.ndarray,
    starts_word_BxT: np.ndarray,
    keys_B: np.ndarray,
    mask: MaskConfig,
    budget_B: np.ndarray,
    slots: int,
) -> np.ndarray:
    """Visits words, or spans of words, in random order, and takes each word that still fits the budget."""
    rows = len(keys_B)
    # Words are numbered round a ring from a random one, so that spans favour neither end of the row.
    words_BxT = (starts_word_BxT & is_ordinary_BxT).cumsum(1, dtype=np.int32)
    counts_Bx1 = np.maximum(words_BxT[:, -1:], 1)
    width = int(counts_Bx1.max())
    row_offsets_Bx1 = np.arange(rows, dtype=np.int32)[:, None] * width
    words_BxT += below(keys_B, "first word", counts_Bx1[:, 0]).astype(np.int32)[:, None]
    words_BxT = words_BxT - counts_Bx1 * (words_BxT >= counts_Bx1) + row_offsets_Bx1  # indices into a flat BxW
    sizes_BxW = np.bincount(words_BxT[is_ordinary_BxT], minlength=rows * width).astype(np.int32).reshape(rows, width)
    groups = np.arange(width)
    if mask.max_words:  # a special token, such as [SEP], ends a span
        parts = np.zeros(rows * width, np.int32)
        parts[words_BxT[is_ordinary_BxT]] = (~is_ordinary_BxT).cumsum(1, dtype=np.int32)[is_ordinary_BxT] - 1
        groups = _spans(keys_B, width, mask) + words_BxT.shape[1] * parts.reshape(rows, width)
    order_BxW = _shuffled(groups, sizes_BxW > 0, keys_B, words_BxT.shape[1]) + row_offsets_Bx1
    sizes_BxW = sizes_BxW.take(order_BxW)

    # Where even the shortest word is over budget, the row still gets that one target.
    shortest_B = np.where(sizes_BxW > 0, sizes_BxW, slots).min(1)
    left_B = np.minimum(np.maximum(budget_B, shortest_B), slots)
    is_taken_BxW = np.zeros((rows, width), bool)
    active = np.arange(rows)
    while len(active):
        sizes, left = sizes_BxW[active], left_B[active, None]
        fits = ~is_taken_BxW[active] & (sizes > 0) & (sizes <= left)
        takes = fits & ((sizes * fits).cumsum(1, dtype=np.int32) <= left)
        is_taken_BxW[active] |= takes
        left_B[active] -= (sizes * takes).sum(1, dtype=np.int32)
        active = active[takes.any(1) & (left_B[active] > 0)]
    is_chosen = np.zeros(rows * width, bool)
    is_chosen[order_BxW[is_taken_BxW]] = True
    return is_chosen.take(words_BxT) & is_ordinary_BxT


def _spans(keys_B: np.ndarray, words: int, mask: MaskConfig) -> np.ndarray:
    """Cuts each row into spans of random lengths, and returns the span number of each word."""
    lengths_BxW = _length_table(mask.unit, mask.max_words).take(
        bits(keys_B, "span length", np.arange(words)) >> (32 - _TABLE_BITS)
    )
    starts_span_BxW = np.zeros((len(keys_B), words + 1), bool)
    ends_BxW = np.minimum(lengths_BxW.cumsum(1, dtype=np.int32), words)
    starts_span_BxW.reshape(-1)[ends_BxW + np.arange(len(keys_B))[:, None] * (words + 1)] = True
    return starts_span_BxW[:, :words].cumsum(1, dtype=np.int32)


@functools.cache
def _length_table(unit: str, max_words: int) -> np.ndarray:
    """Quantiles of a span's length: ALBERT's 1/n, or SpanBERT's geometric law renormalised (not clamped)."""
    lengths = np.arange(1, max_words + 1, dtype=np.uint8)
    weights = 1 / lengths if unit == "ngram" else (1 - _SPAN_STOP) ** lengths
    quantiles = (np.arange(2**_TABLE_BITS) + 0.5) / 2**_TABLE_BITS
    return lengths[(weights.cumsum() / weights.sum()).searchsorted(quantiles)]


def run_edges(targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """For each target, the first and last position of the run of adjacent targets that it lies in."""
    positions = targets.positions_BxK
    opens = np.diff(positions, prepend=-1) != 1
    closes = np.roll(opens, -1, 1)
    first = np.maximum.accumulate(positions * opens, 1)
    beyond = np.iinfo(np.int32).max
    last = np.minimum.accumulate(np.where(closes & targets.is_used_BxK, positions, beyond)[:, ::-1], 1)[:, ::-1]
    return first * targets.is_used_BxK, last * targets.is_used_BxK


def corrupt(
    originals_BxK: np.ndarray,
    randoms_BxK: np.ndarray,
    mask_id: int,
    targets: Targets,
    keys_B: np.ndarray,
    mask: MaskConfig,
) -> np.ndarray:
    """What the model is shown at each target. A span is corrupted as one, anything else token by token."""
    masked, random, _ = shares(mask.shares)
    draws_BxK = bits(keys_B, "corruption", run_edges(targets)[0] if mask.unit == "span" else targets.positions_BxK)
    shown_BxK = np.where(draws_BxK < round((masked + random) * 2**32), randoms_BxK, originals_BxK)
    shown_BxK[draws_BxK < round(masked * 2**32)] = mask_id
    return np.where(targets.is_used_BxK, shown_BxK, originals_BxK)
