"""ELECTRA's replaced-token detection. Shapes: B rows, T tokens, K target slots, D width, E embedding width."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from bert_jax.config.resolve import default_feed_forward, default_heads
from bert_jax.config.schema import ModelConfig
from bert_jax.model.encoder import Batch, Encoder
from bert_jax.model.layers import Dense
from bert_jax.model.ops import vocabulary
from bert_jax.model.ops.activation import gelu
from bert_jax.model.ops.dropout import Keys
from bert_jax.objectives.scores import Scores
from bert_jax.objectives.tokens import TokenHead


def generator_config(config: ModelConfig, size: float) -> ModelConfig:
    """As deep as the model, on the same embeddings, and `size` times as wide, to a whole number of even heads."""
    heads = default_heads(round(size * config.width))
    width = 2 * heads * max(1, round(size * config.width / (2 * heads)))
    return dataclasses.replace(config, width=width, heads=heads, feed_forward=default_feed_forward(width, config.block))


class Generator(nn.Module):
    """A small masked language model, which fills the targets with samples of its own."""

    config: ModelConfig
    vocab_size: int

    @nn.compact
    def __call__(self, x_BxTxE: jax.Array, table_VxE: jax.Array, batch: Batch, keys: Keys) -> tuple[Scores, jax.Array]:
        hidden_BxKxD = Encoder(self.config, name="encoder")(x_BxTxE, batch, keys, batch["targets"])
        head = TokenHead(self.config, self.vocab_size, name="tokens")
        scores, odds = head(hidden_BxKxD, table_VxE, batch["labels"])
        return scores, vocabulary.sample(odds, batch["sample_draws"].ravel()).reshape(batch["labels"].shape)


def fill_in(batch: Batch, samples_BxK: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The rows with the samples written in, and where they differ from the text. A right guess is no replacement."""
    samples_BxK = jnp.where(batch["generator_weights"] > 0, samples_BxK, batch["labels"])
    ids_BxT, originals_BxT = (
        jnp.put_along_axis(batch["ids"], batch["targets"], values_BxK, 1, inplace=False)
        for values_BxK in (samples_BxK, batch["labels"])
    )
    return ids_BxT, ids_BxT != originals_BxT


class DetectorHead(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, hidden_BxTxD: jax.Array, is_replaced_BxT: jax.Array) -> Scores:
        x_BxTxD = gelu(Dense(self.config, self.config.width, name="transform")(hidden_BxTxD))
        logits_BxT = Dense(self.config, 1, name="classifier")(x_BxTxD.astype(jnp.float32))[..., 0]
        loss_BxT = optax.sigmoid_binary_cross_entropy(logits_BxT, is_replaced_BxT)
        return Scores(loss_BxT, (logits_BxT > 0) == is_replaced_BxT)
