"""A trained encoder on packed texts. Shapes: B rows, T tokens, R positions read, D width, V vocabulary, C choices."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bert_jax.config.schema import ModelConfig
from bert_jax.model.encoder import Batch, Embeddings, Encoder
from bert_jax.model.ops.attention import sees
from bert_jax.model.ops.dropout import fold
from bert_jax.model.ops.norm import layer_norm
from bert_jax.objectives.task import Head, TaskHead, task_loss
from bert_jax.objectives.tokens import TokenHead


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
