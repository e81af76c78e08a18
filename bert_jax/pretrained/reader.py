"""A trained encoder on packed texts. Shapes: B rows, T tokens, R positions read, D width, V vocabulary, C choices."""

import functools
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bert_jax.batches.packing import Inputs, Packing
from bert_jax.config.schema import ModelConfig
from bert_jax.console import progress
from bert_jax.errors import UserError
from bert_jax.model.encoder import Batch, Embeddings, Encoder
from bert_jax.model.ops.attention import sees
from bert_jax.model.ops.dropout import fold
from bert_jax.model.ops.norm import layer_norm
from bert_jax.model.ops.platform import is_cpu
from bert_jax.objectives.task import Head, TaskHead, task_loss
from bert_jax.objectives.tokens import TokenHead
from bert_jax.training.devices import own_part, shardings, spread


class Reader(nn.Module):
    """Each method gives something for every position in batch["reads"]. Called, it is a network to fine-tune."""

    config: ModelConfig
    vocab_size: int
    dtype: str
    causal: bool
    head: Head | None = None

    def setup(self) -> None:
        self.embeddings = Embeddings(self.config, self.vocab_size, self.dtype)
        self.encoder = Encoder(self.config, self.causal)
        self.tokens = TokenHead(self.config, self.vocab_size)

    def vectors(self, batch: Batch, layers: tuple[int, ...] = (-1,), pools_mean: bool = False) -> jax.Array:
        """[B, R, layers, D]. With `pools_mean`, a position stands for the mean of its whole text."""
        keys, read_BxR = batch.get("dropout_keys"), None if pools_mean else batch["reads"]
        every = self.encoder.layers(self.embeddings(batch, fold(keys, 0)), batch, fold(keys, 1), read_BxR)
        vectors = jnp.stack([every[layer] for layer in layers], 2)
        if not pools_mean:
            return vectors
        is_own_BxRxT = sees(batch["texts"], False, batch["reads"])
        shares_BxRxT = is_own_BxRxT / is_own_BxRxT.sum(-1, keepdims=True)
        return jnp.einsum("brt,btld->brld", shares_BxRxT, vectors).astype(vectors.dtype)

    def token_logits(self, batch: Batch) -> jax.Array:
        logits_NxV = self.tokens.logits(self.vectors(batch)[:, :, 0], self.embeddings.tokens)
        return logits_NxV[:, : self.vocab_size].reshape(*batch["reads"].shape, -1)

    def best_tokens(self, batch: Batch, count: int) -> tuple[jax.Array, jax.Array]:
        """The log-probabilities and the ids of the likeliest tokens, among those that batch["allowed"] marks."""
        return jax.lax.top_k(jnp.where(batch["allowed"], jax.nn.log_softmax(self.token_logits(batch)), -jnp.inf), count)

    def log_probabilities(self, batch: Batch) -> jax.Array:
        """Of the ids in batch["choices"], [B, R, C]."""
        logits_BxRxV = self.token_logits(batch)
        return jnp.take_along_axis(logits_BxRxV, batch["choices"], 2) - jax.nn.logsumexp(logits_BxRxV, 2, keepdims=True)

    def features(self, batch: Batch) -> jax.Array:
        """What the task's head reads. Frozen layers are standardised, since their scales differ from arm to arm."""
        assert self.head
        vectors = self.vectors(batch, self.head.frozen_layers or (-1,), self.head.pools_mean)
        if self.head.frozen_layers:  # in half the memory, for they are kept
            vectors = layer_norm(vectors, jnp.ones(()), None, 1e-5).astype(jnp.float16)
        return vectors.reshape(*vectors.shape[:2], -1)

    @nn.compact
    def task_logits(self, batch: Batch) -> jax.Array:
        """Takes batch["features"] in the encoder's place, if there are any."""
        assert self.head
        features = batch["features"] if "features" in batch else self.features(batch)
        return TaskHead(self.config, self.head, name="task")(features.astype(self.dtype), batch.get("dropout_keys"))

    def __call__(self, batch: Batch) -> dict[str, dict[str, jax.Array]]:
        assert self.head
        return {"task": {"loss": task_loss(self.head.kind, self.task_logits(batch), batch)}}


@functools.cache
def _compiled(reader: Reader, method: str, options: tuple) -> Callable:
    def read(params: Any, batch: Batch, shared: Batch) -> Any:
        with jax.default_matmul_precision("highest" if reader.dtype == "float32" else None):
            return reader.apply({"params": params}, {**batch, **shared}, *options, method=method)

    copied, split = shardings()
    return jax.jit(read, in_shardings=(copied, split, copied), out_shardings=copied)


def read_in_batches(
    reader: Reader, params: Any, inputs: Inputs, method: str, *options: Any, **arrays: np.ndarray
) -> Iterator[tuple[np.ndarray, Any]]:
    """The numbers of some reads, and what `method` gives for them. `allowed` is for all; other arrays are by read."""
    shared = {name: arrays.pop(name) for name in ["allowed"] if name in arrays}
    tokens = (1024 if is_cpu() else 16384) * jax.device_count()  # a CPU is fastest on what fits its cache
    packing = Packing(inputs, max(jax.device_count(), round(tokens / inputs.sizes_N.mean())), jax.device_count())
    read, waiting = _compiled(reader, method, options), []
    with progress("reading", total=len(packing), unit="batch") as bar:
        for number in range(len(packing)):
            batch, reads_BxR = packing.batch(number)
            batch |= {name: x[reads_BxR] for name, x in arrays.items()}
            waiting.append((reads_BxR, read(params, spread(own_part(batch)), shared)))
            while len(waiting) > (number + 1 < len(packing)):  # one batch behind, so that the device never idles
                yield _used(*waiting.pop(0))
                bar.update()


def room_for_vectors(shape: tuple[int, ...]) -> np.ndarray:
    """In a nameless file, for those of every token of a large set outgrow the memory. A full disk would be fatal."""
    if (needed := 2 * math.prod(shape)) > (free := shutil.disk_usage(tempfile.gettempdir()).free):
        raise UserError(
            f"The vectors take {needed / 1e9:.1f} GB, and {tempfile.gettempdir()} has {free / 1e9:.1f} GB free. "
            "Set TMPDIR to a folder with room, or ask for fewer --layers."
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.float16, shape=shape))


def _used(reads_BxR: np.ndarray, outputs: Any) -> tuple[np.ndarray, Any]:
    return reads_BxR[reads_BxR >= 0], jax.tree.map(lambda x: np.asarray(x)[reads_BxR >= 0], outputs)
