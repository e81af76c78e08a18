"""A training sheet as a job for the loop. Shapes: B rows, R positions read, F features."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from bert_jax.batches.batcher import Batch
from bert_jax.batches.hashing import dropout_keys
from bert_jax.batches.packing import Inputs, Packing, ranges
from bert_jax.config.schema import TrainConfig
from bert_jax.model.encoder import padded
from bert_jax.pretrained.inference import room_for_vectors
from bert_jax.pretrained.model import Model
from bert_jax.tasks.sheet import Sheet
from bert_jax.tasks.whole_texts import Scores
from bert_jax.training.devices import own_part
from bert_jax.training.loop import Job
from bert_jax.training.optimizers import learning_rates


class Lessons:
    """What all seeds share: the packing, the compiled step and, under a frozen encoder, its features."""

    def __init__(self, sheet: Sheet, model: Model, settings: TrainConfig) -> None:
        self.sheet, self.model, inputs = sheet, model, sheet.inputs
        self.labels, self.weights = sheet.labels()
        self.used_ids = np.arange(model.vocab_size)
        if sheet.head.frozen_layers:  # only the reads are left of each text
            counts_N, nothing = inputs.read_counts_N, np.zeros(len(inputs.reads), np.int32)
            inputs = Inputs(nothing, nothing, counts_N, ranges(0, counts_N), counts_N)
        elif settings.optimizer != "lamb":  # whose step depends on the norm of the whole table
            # Most of a small model is its table, and most of the table never occurs in a task. Those rows would only
            # decay, so they stay out of the step, and decay all at once in `whole_weights`.
            self.used_ids = _used_ids(inputs.ids)
            inputs = inputs._replace(ids=self.used_ids.searchsorted(inputs.ids))
        self.packing = Packing(inputs, settings.batch_size, jax.device_count() * settings.micro_batches)
        self.shuffle = functools.lru_cache(4)(self.packing.shuffle)

    @property
    def padding(self) -> float:
        packing = self.packing
        return 1 - len(packing.inputs.ids) / (len(packing) * packing.rows * packing.length)

    @functools.cached_property
    def features(self) -> np.ndarray:
        shape = len(self.labels), len(self.sheet.head.frozen_layers) * self.model.config.width
        return self.model.read(self.sheet.inputs, "features", out=room_for_vectors(shape))

    def job(self, seed: int, steps: int) -> Job:
        is_frozen = bool(self.sheet.head.frozen_layers)
        features = self.features if is_frozen else None

        def batch(step: int) -> Batch:
            epoch, turn = divmod(step, len(self.packing))
            batches_S, texts_N = self.shuffle(seed, epoch)
            rows, reads_BxR = self.packing.batch(batches_S[turn], texts_N)
            places_B = step * len(reads_BxR) + np.arange(len(reads_BxR))
            rows |= {
                "is_read": reads_BxR >= 0,
                "labels": self.labels[reads_BxR],
                "task_weights": self.weights[reads_BxR] * (reads_BxR >= 0),
                "dropout_keys": dropout_keys(seed, places_B),
            }
            if features is not None:
                rows["features"] = features[reads_BxR]
            return own_part(rows)

        def count(batch: Batch) -> dict[str, float]:
            return {
                "tokens": int(np.count_nonzero(batch["texts"])),
                "epochs": 1 / len(self.packing) / jax.process_count(),
            }

        network = dataclasses.replace(self.model.reader, vocab_size=len(self.used_ids))
        table = self.model.params["embeddings"]["tokens"][np.resize(self.used_ids, padded(len(self.used_ids)))]
        start = {} if is_frozen else _with_table(self.model.params, table)
        return Job(network, {"task": 1.0}, batch, count, lambda _: {}, steps, start, saves_last_step=False)

    def whole_weights(self, trained: dict[str, Any], settings: TrainConfig) -> dict[str, Any]:
        """What the loop returned, as the weights of a model that takes any text and gives scores on their own scale."""
        params = self.model.params | jax.device_get(trained)
        if not self.sheet.head.frozen_layers:
            rates = learning_rates(settings).astype(np.float64) * settings.layer_decay ** (self.model.config.layers + 1)
            table = self.model.params["embeddings"]["tokens"] * np.float32(np.prod(1 - rates * settings.weight_decay))
            table[self.used_ids] = params["embeddings"]["tokens"][: len(self.used_ids)]
            params = _with_table(params, table)
        if isinstance(self.sheet, Scores):
            (mean, deviation), output = self.sheet.scale(), params["task"]["output"]
            params["task"]["output"] = {
                "kernel": output["kernel"] * deviation,
                "bias": output["bias"] * deviation + mean,
            }
        return params


def _used_ids(ids: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(ids))


def _with_table(params: dict[str, Any], table: np.ndarray) -> dict[str, Any]:
    return params | {"embeddings": params["embeddings"] | {"tokens": table}}
