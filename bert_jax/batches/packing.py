"""Separate texts packed into rows, for fine-tuning and for inference.

Every batch gets as many texts as the next, and nearly as many tokens. So one fixed shape holds each with little
padding. Shapes: N texts, S batches, K texts in a batch, B rows, T tokens in a row, R positions read in a row.
"""

import math
from typing import NamedTuple

import numpy as np

from bert_jax.batches.batcher import Batch
from bert_jax.batches.hashing import fold, seed_key
from bert_jax.text.vocabulary import Vocabulary

_SHORTEST_ROW = 48  # shorter ones are hard to fill, and save nothing
_DEAR_LENGTH = 1500  # about where attention costs as much as the rest of a block


class Slices(NamedTuple):
    """Text n is ids[begins[n] : ends[n]]."""

    ids: np.ndarray
    begins_N: np.ndarray
    ends_N: np.ndarray


class Inputs(NamedTuple):
    """Texts end to end, with their special tokens, and the positions in each whose outputs are wanted."""

    ids: np.ndarray
    segments: np.ndarray
    sizes_N: np.ndarray
    reads: np.ndarray  # counted from the text's own [CLS]
    read_counts_N: np.ndarray


def offsets(sizes: np.ndarray) -> np.ndarray:
    return sizes.cumsum() - sizes


def ranges(begins: np.ndarray | int, sizes: np.ndarray) -> np.ndarray:
    """arange(begin, begin + size) for each pair, end to end."""
    return np.repeat(begins - offsets(sizes), sizes) + np.arange(sizes.sum())


def frame(vocabulary: Vocabulary, first: Slices, second: Slices | None = None) -> Inputs:
    """`[CLS] first [SEP]`, then `second [SEP]` as the tokenizer would add it. Each is read at its [CLS]."""
    firsts_N = first.ends_N - first.begins_N
    seconds_N = second.ends_N - second.begins_N if second else 0 * firsts_N
    sizes_N = 2 + firsts_N + (vocabulary.pair_separators + seconds_N if second else 0)
    starts_N = offsets(sizes_N)
    ids, segments = np.full(sizes_N.sum(), vocabulary.sep, np.int32), np.zeros(sizes_N.sum(), np.int32)
    ids[starts_N] = vocabulary.cls
    ids[ranges(starts_N + 1, firsts_N)] = first.ids[ranges(first.begins_N, firsts_N)]
    if second:
        begins_N = starts_N + sizes_N - 1 - seconds_N
        ids[ranges(begins_N, seconds_N)] = second.ids[ranges(second.begins_N, seconds_N)]
        segments[ranges(begins_N, seconds_N + 1)] = vocabulary.pair_separators == 1  # RoBERTa's way has no segments
    return Inputs(ids, segments, sizes_N, np.zeros_like(sizes_N), np.ones_like(sizes_N))


class Packing:
    """Places for texts, by their sizes alone. Its shape is the same for every seed and epoch."""

    def __init__(self, inputs: Inputs, batch_size: int, row_multiple: int = 1) -> None:
        self.inputs, sizes_N = inputs, inputs.sizes_N
        self.starts_N, self.read_starts_N = offsets(sizes_N), offsets(inputs.read_counts_N)
        self.longest_first_N = np.argsort(-sizes_N, kind="stable")
        self.ranks_SxK = _deal(sizes_N[self.longest_first_N], batch_size)
        sizes_SxK = np.where(self.ranks_SxK < 0, 0, sizes_N[self.longest_first_N[self.ranks_SxK]])

        def cost(rows: int) -> float:
            length = _offsets_in_rows(sizes_SxK, _fill_rows(sizes_SxK, rows), rows)[1]
            return rows * length * (length + _DEAR_LENGTH)

        most_rows = sizes_SxK.sum(1).max() / max(sizes_N.max(), _SHORTEST_ROW)
        options = {row_multiple * math.ceil(most_rows * share / row_multiple) for share in (1, 0.85, 0.7, 0.5, 0.3)}
        self.rows = min(sorted(options), key=cost)
        self.rows_SxK = _fill_rows(sizes_SxK, self.rows)
        self.columns_SxK, self.length = _offsets_in_rows(sizes_SxK, self.rows_SxK, self.rows)
        most_reads = np.zeros(sizes_N.max() + 1, np.int64)  # by size, since any text of a size may take its place
        np.maximum.at(most_reads, sizes_N, inputs.read_counts_N)
        self.slots_SxK, self.slots = _offsets_in_rows(most_reads[sizes_SxK], self.rows_SxK, self.rows)

    def __len__(self) -> int:
        return len(self.ranks_SxK)

    def shuffle(self, seed: int, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """An order of the batches, and an order of the texts in which those of one size have changed places."""
        key, sizes_N = fold(seed_key(seed), "epoch", np.array([epoch])), self.inputs.sizes_N
        draws_N = fold(key, "text", np.arange(len(sizes_N)))
        return fold(key, "batch", np.arange(len(self))).argsort(), np.lexsort((draws_N, -sizes_N))

    def batch(self, number: int, order_N: np.ndarray | None = None) -> tuple[Batch, np.ndarray]:
        """The encoder's input with its `reads`; and which of all the reads each slot holds, or -1."""
        is_used_K, inputs = self.ranks_SxK[number] >= 0, self.inputs
        ranks_K, rows_K, columns_K, slots_K = (
            table_SxK[number, is_used_K]
            for table_SxK in (self.ranks_SxK, self.rows_SxK, self.columns_SxK, self.slots_SxK)
        )
        texts_K = (self.longest_first_N if order_N is None else order_N)[ranks_K]
        sizes_K, counts_K = inputs.sizes_N[texts_K], inputs.read_counts_N[texts_K]
        tokens, reads = ranges(self.starts_N[texts_K], sizes_K), ranges(self.read_starts_N[texts_K], counts_K)

        def placed(values: np.ndarray, at: np.ndarray, width: int, empty: int = 0) -> np.ndarray:
            flat = np.full(self.rows * width, empty, np.int32)
            flat[at] = values
            return flat.reshape(self.rows, width)

        columns = ranges(rows_K * self.length + columns_K, sizes_K), self.length
        slots = ranges(rows_K * self.slots + slots_K, counts_K), self.slots
        batch = {
            "ids": placed(inputs.ids[tokens], *columns),
            "segments": placed(inputs.segments[tokens], *columns),
            "texts": placed(np.repeat(1 + np.arange(len(texts_K)), sizes_K), *columns),
            "positions": placed(ranges(0, sizes_K), *columns),
            "reads": placed(inputs.reads[reads] + np.repeat(columns_K, counts_K), *slots),
        }
        return batch, placed(reads, *slots, empty=-1)


def _deal(descending_N: np.ndarray, batch_size: int) -> np.ndarray:
    """Deals texts out in rounds, the longest of a round to the lightest batch. Returns their ranks, or -1."""
    count = math.ceil(len(descending_N) / batch_size)
    ranks_SxK, totals_S = np.full((count, math.ceil(len(descending_N) / count)), -1), np.zeros(count, np.int64)
    for turn in range(ranks_SxK.shape[1]):
        ranks = np.arange(turn * count, min((turn + 1) * count, len(descending_N)))
        lightest = np.argsort(totals_S, kind="stable")[: len(ranks)]
        ranks_SxK[lightest, turn] = ranks
        totals_S[lightest] += descending_N[ranks]
    return ranks_SxK


def _fill_rows(sizes_SxK: np.ndarray, rows: int) -> np.ndarray:
    """Each text in turn goes to the emptiest row of its batch."""
    batches_S, filled_SxB = np.arange(len(sizes_SxK)), np.zeros((len(sizes_SxK), rows), np.int64)
    rows_SxK = np.zeros_like(sizes_SxK)
    for turn in range(sizes_SxK.shape[1]):
        rows_SxK[:, turn] = filled_SxB.argmin(1)
        filled_SxB[batches_S, rows_SxK[:, turn]] += sizes_SxK[:, turn]
    return rows_SxK


def _offsets_in_rows(sizes_SxK: np.ndarray, rows_SxK: np.ndarray, rows: int) -> tuple[np.ndarray, int]:
    """Where each begins in its row, and a width for all rows. That of a lone batch is round, so others reuse it."""
    batches_S, filled_SxB = np.arange(len(sizes_SxK)), np.zeros((len(sizes_SxK), rows), np.int64)
    offsets_SxK = np.zeros_like(sizes_SxK)
    for turn in range(sizes_SxK.shape[1]):
        offsets_SxK[:, turn] = filled_SxB[batches_S, rows_SxK[:, turn]]
        filled_SxB[batches_S, rows_SxK[:, turn]] += sizes_SxK[:, turn]
    step = 32 if len(sizes_SxK) == 1 else 4
    return offsets_SxK, step * max(1, math.ceil(filled_SxB.max() / step))
