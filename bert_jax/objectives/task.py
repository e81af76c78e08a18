"""The head and loss of a downstream task. Shapes: B rows, R positions read, F features, C outputs."""

import dataclasses
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from bert_jax.config.schema import ModelConfig
from bert_jax.model.encoder import Batch
from bert_jax.model.layers import Dense, Norm
from bert_jax.model.ops.activation import gelu
from bert_jax.model.ops.dropout import Keys, dropout, fold
from bert_jax.model.ops.pick import pick


@dataclass(frozen=True)
class Head:
    kind: str  # classify, regress, tag or qa
    labels: tuple[str, ...] = ()  # classes, or tags such as B-PER
    hidden: str = ""  # the activation of a hidden layer, if there is one: tanh, gelu or gelu_norm
    pools_mean: bool = False  # reads the mean of a text, not one token
    frozen_layers: tuple[int, ...] = ()  # whose vectors it reads, if the encoder was not trained with it
    tags_pieces: bool = False  # tags every token, where entities begin or end inside the tokenizer's words
    longest_answer: int = 30  # in tokens

    @property
    def outputs(self) -> int:
        return {"regress": 1, "qa": 2}.get(self.kind, len(self.labels))


class TaskHead(nn.Module):
    config: ModelConfig
    head: Head

    @nn.compact
    def __call__(self, x_BxRxF: jax.Array, keys: Keys) -> jax.Array:
        config, hidden = dataclasses.replace(self.config, init_std=0.02), self.head.hidden
        if hidden:
            x_BxRxF = Dense(config, config.width, name="hidden")(x_BxRxF)
            x_BxRxF = jnp.tanh(x_BxRxF) if hidden == "tanh" else gelu(x_BxRxF)
        if hidden == "gelu_norm":
            x_BxRxF = Norm(config, name="norm")(x_BxRxF)
        x_BxRxF = dropout(x_BxRxF, fold(keys, 2), 0 if self.head.kind == "qa" else config.dropout)
        with_bias = dataclasses.replace(config, block="bert")
        return Dense(with_bias, self.head.outputs, name="output")(x_BxRxF.astype(jnp.float32))


def task_loss(kind: str, logits_BxRxC: jax.Array, batch: Batch) -> jax.Array:
    """For each position read. `task_weights` says which count."""
    if kind == "regress":
        return jnp.square(logits_BxRxC[..., 0] - batch["labels"])
    if kind != "qa":
        return optax.softmax_cross_entropy_with_integer_labels(logits_BxRxC, batch["labels"])
    # Start and end are each a choice among the positions of one window, and `labels` marks the right two.
    texts_BxR = jnp.where(batch["is_read"], pick(batch["texts"], batch["reads"]), 0)
    is_rival_BxRxR = texts_BxR[:, :, None] == texts_BxR[:, None, :]
    rivals_BxCxRxR = jnp.where(is_rival_BxRxR[:, None], logits_BxRxC.swapaxes(1, 2)[:, :, None], -1e9)
    losses_BxRxC = jax.nn.logsumexp(rivals_BxCxRxR, -1).swapaxes(1, 2) - logits_BxRxC
    return (losses_BxRxC * batch["labels"]).sum(-1) / jnp.maximum(batch["labels"].sum(-1), 1)
