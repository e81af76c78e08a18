"""A batch as a pure function of (store, config, seed, step). Shapes: B rows, T tokens, K target slots.

A batch holds these arrays. Each loss term has its own weights, which the loop totals before it takes a gradient.

    ids, segments, texts, positions    BxT   the encoder's input; see `Rows`
    targets, labels                    BxK   where to predict, and the original ids there
    mlm_weights                        BxK   1 for a used slot; `generator_weights` or `clm_weights` under those losses
    sentence_labels                    B     for pairs; with `sentence_weights` under a sentence loss
    span_firsts, span_lasts            BxK   with `boundary_weights`, under the span boundary loss
    sample_draws                       BxK   uniform numbers for ELECTRA's generator, with `rtd_weights` (BxT)
    dropout_keys                       Bx2   in training only
"""

import copy
import dataclasses

import numpy as np

from bert_jax.batches.formats import make_format
from bert_jax.batches.hashing import below, bits, dropout_keys, fold, permute, seed_key, uniform
from bert_jax.batches.masks import choose_targets, corrupt, run_edges
from bert_jax.batches.rows import Rows, lay_out
from bert_jax.config.schema import Config
from bert_jax.text.store import Split, Store

Batch = dict[str, np.ndarray]

BOUNDARY_REACH = 15  # only so many tokens of a span are predicted from its boundary
_SHORTEST_ROW = 5


class Batcher:
    def __init__(self, store: Store, split: Split, config: Config) -> None:
        self.store, self.split, self.config, self.vocabulary = store, split, config, store.vocabulary
        self.format = make_format(config.data.format, split, config.data.length)
        self.is_ordinary = np.ones(self.vocabulary.size, bool)
        self.is_ordinary[list(self.vocabulary.special_ids)] = False
        self.ordinary_ids = np.flatnonzero(self.is_ordinary).astype(np.int32)
        self.cumulative_counts = store.counts[self.ordinary_ids].cumsum()

    def with_seed(self, seed: int) -> "Batcher":
        other = copy.copy(self)
        other.config = dataclasses.replace(self.config, seed=seed)
        return other

    def training_batch(self, step: int, rows: slice = slice(None)) -> Batch:
        train, mask = self.config.train, self.config.mask
        places_B = step * train.batch_size + np.arange(train.batch_size)[rows]
        rate = np.interp(step, [0, max(train.steps - 1, 1)], [mask.rate, mask.final_rate or mask.rate])
        return self.batch_at(places_B, float(rate)) | {"dropout_keys": dropout_keys(self.config.seed, places_B)}

    def batch_at(self, places_B: np.ndarray, rate: float) -> Batch:
        """The rows at these places in the endless run of shuffled epochs."""
        data, objective = self.config.data, self.config.objective
        key = seed_key(self.config.seed)
        epochs_B, turns_B = np.divmod(places_B, self.format.rows)
        rows_B = permute(turns_B, self.format.rows, fold(key, "order", epochs_B))
        copies_B = epochs_B % self.config.mask.copies if self.config.mask.copies else epochs_B
        keys_B = fold(fold(key, "copy", copies_B), "row", rows_B)

        room_B = np.full(len(places_B), data.length)
        if data.short_rows:
            short_B = _SHORTEST_ROW + below(keys_B, "room", data.length - _SHORTEST_ROW + 1)
            room_B = np.where(uniform(keys_B, "is short") < data.short_rows, short_B, room_B)
        pieces = self.format.pieces(rows_B, keys_B, room_B)
        rows = lay_out(self.split.tokens, pieces, data.length, self.vocabulary, data.format == "doc_sentences")

        batch = {"segments": rows.segments_BxT, "texts": rows.texts_BxT, "positions": rows.positions_BxT}
        batch |= self._next_tokens(rows) if objective.token == "clm" else self._masked(rows, keys_B, rate)
        if pieces.sentence_labels_B is not None:
            batch["sentence_labels"] = pieces.sentence_labels_B.astype(np.int32)
        if objective.sentence != "none":
            batch["sentence_weights"] = np.ones(len(places_B), np.float32)
        return batch

    def _masked(self, rows: Rows, keys_B: np.ndarray, rate: float) -> Batch:
        mask, objective = self.config.mask, self.config.objective
        is_ordinary_BxT = self.is_ordinary.take(rows.ids_BxT)
        targets = choose_targets(is_ordinary_BxT, rows.starts_word_BxT, keys_B, mask, rate)
        positions_BxK, weights_BxK = targets.positions_BxK, targets.is_used_BxK.astype(np.float32)
        row_Bx1 = np.arange(len(keys_B))[:, None]
        flat_BxK = row_Bx1 * rows.ids_BxT.shape[1] + positions_BxK
        labels_BxK = rows.ids_BxT.take(flat_BxK)
        randoms_BxK = self._random_ids(bits(keys_B, "random token", positions_BxK) * 2.0**-32)
        ids_BxT = rows.ids_BxT.copy()
        ids_BxT.put(flat_BxK, corrupt(labels_BxK, randoms_BxK, self.vocabulary.mask, targets, keys_B, mask))

        batch = {"ids": ids_BxT, "targets": positions_BxK, "labels": labels_BxK}
        if objective.token == "rtd":
            return batch | {
                "generator_weights": weights_BxK,
                "sample_draws": (bits(keys_B, "sample", positions_BxK) >> 8).astype(np.float32) * 2.0**-24,
                "rtd_weights": (rows.texts_BxT > 0).astype(np.float32),
            }
        if objective.span_boundary:
            firsts_BxK, lasts_BxK = run_edges(targets)
            is_inner_BxK = is_ordinary_BxT[row_Bx1, firsts_BxK - 1] & is_ordinary_BxT[row_Bx1, lasts_BxK + 1]
            is_near_BxK = positions_BxK - firsts_BxK < BOUNDARY_REACH
            batch |= {"span_firsts": firsts_BxK, "span_lasts": lasts_BxK}
            batch["boundary_weights"] = weights_BxK * (is_inner_BxK & is_near_BxK)
        return batch | {"mlm_weights": weights_BxK}

    def _next_tokens(self, rows: Rows) -> Batch:
        """Left to right, every ordinary token is a target, predicted from the position before it."""
        labels_BxK = rows.ids_BxT[:, 1:-1]
        return {
            "ids": rows.ids_BxT,
            "targets": np.tile(np.arange(1, 1 + labels_BxK.shape[1], dtype=np.int32), (len(labels_BxK), 1)),
            "labels": labels_BxK,
            "clm_weights": self.is_ordinary.take(labels_BxK).astype(np.float32),
        }

    def _random_ids(self, draws: np.ndarray) -> np.ndarray:
        if self.config.mask.random_tokens == "uniform":
            return self.ordinary_ids.take((draws * len(self.ordinary_ids)).astype(np.int64))
        occurrences = (draws * self.cumulative_counts[-1]).astype(np.int64)
        return self.ordinary_ids.take(self.cumulative_counts.searchsorted(occurrences, side="right"), mode="clip")


def target_weights(batch: Batch) -> np.ndarray:
    """Which target slots are used, whatever the loss that reads them."""
    return next(batch[name] for name in ("mlm_weights", "generator_weights", "clm_weights") if name in batch)


def originals(batch: Batch) -> np.ndarray:
    """The rows before corruption."""
    ids_BxT = batch["ids"].copy()
    np.put_along_axis(ids_BxT, batch["targets"], batch["labels"], 1)
    return ids_BxT
