"""The encoder. Shapes: B rows, T tokens, R positions read, D width, E embedding width, V vocabulary."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from bert_jax.config.schema import ModelConfig
from bert_jax.model.kernels.choice import operation
from bert_jax.model.layers import Apart, Dense, Norm, initializer
from bert_jax.model.ops.attention import sees
from bert_jax.model.ops.dropout import Keys, dropout, fold
from bert_jax.model.ops.pick import pick

Batch = Mapping[str, jax.Array]  # as built by batches/batcher.py


def padded(vocab_size: int) -> int:
    """Matrix units want a multiple of 128. The extra entries are never looked up or predicted."""
    return -(-vocab_size // 128) * 128


class Embeddings(nn.Module):
    """Apart from the encoder, because the output heads and ELECTRA's generator share them."""

    config: ModelConfig
    vocab_size: int
    dtype: str

    def setup(self) -> None:
        init, width = initializer(self.config), self.config.embedding_width
        self.tokens = self.param("tokens", init, (padded(self.vocab_size), width))
        if self.config.block == "bert":
            self.positions = self.param("positions", init, (self.config.positions, width))
            self.segments = self.param("segments", init, (self.config.segments, width))
        self.norm = Norm(self.config)

    def __call__(self, batch: Batch, keys: Keys) -> jax.Array:
        x_BxTxE = self.tokens[batch["ids"]]
        if self.config.block == "bert":
            x_BxTxE += self.positions[batch["positions"]]
            x_BxTxE += jnp.where(batch["segments"][..., None], self.segments[:2][-1], self.segments[0])
        return dropout(self.norm(x_BxTxE), keys, self.config.dropout).astype(self.dtype)


class Context(NamedTuple):
    """What a block needs to know besides its input."""

    texts_BxT: jax.Array
    positions_BxT: jax.Array
    read_BxR: jax.Array | None  # the only positions whose outputs are wanted
    keys: Keys


class Encoder(nn.Module):
    config: ModelConfig
    causal: bool = False

    def __call__(self, x_BxTxE: jax.Array, batch: Batch, keys: Keys, read_BxR: jax.Array | None = None) -> jax.Array:
        """The last layer's vectors at the positions `read`, or at all. The last block computes no others."""
        return self.layers(x_BxTxE, batch, keys, read_BxR)[-1]

    @nn.compact
    def layers(self, x_BxTxE: jax.Array, batch: Batch, keys: Keys, read_BxR: jax.Array | None) -> list[jax.Array]:
        """The same for the embeddings and for every block. The compiler drops whatever is not used."""
        config = self.config
        x_BxTxD = x_BxTxE
        if config.embedding_width != config.width:
            x_BxTxD = Dense(config, config.width, name="projection")(x_BxTxE)
        if config.block == "cbow":
            return [
                pick(x_BxTxD, read_BxR),
                _window_mean(x_BxTxD, sees(batch["texts"], False), config.window, read_BxR),
            ]

        kind: Any = nn.remat(Block, static_argnums=3) if config.recompute else Block
        blocks = [
            kind(config, self.causal, name=f"block_{n}") for n in range(1 if config.share_layers else config.layers)
        ]
        earlier = []
        for depth in range(config.layers):
            earlier.append(pick(x_BxTxD, read_BxR))
            is_last = depth == config.layers - 1
            context = Context(batch["texts"], batch["positions"], read_BxR if is_last else None, fold(keys, depth))
            x_BxTxD = blocks[depth % len(blocks)](x_BxTxD, context, depth == 0)
        return [*earlier, Norm(config, name="final_norm")(x_BxTxD) if config.block == "modern" else x_BxTxD]


class Block(nn.Module):
    """BERT's block normalises after each residual sum. ModernBERT's normalises each branch's input instead."""

    config: ModelConfig
    causal: bool

    def setup(self) -> None:
        config = self.config
        self.qkv = Dense(config, 3 * config.width)
        self.attention_out = Dense(config, config.width)
        self.attention_norm = Norm(config)
        self.up = Dense(config, config.feed_forward * (2 if config.block == "modern" else 1))
        self.down = Dense(config, config.width)
        self.feed_forward_norm = Norm(config)

    def __call__(self, x_BxTxD: jax.Array, context: Context, is_first: bool) -> jax.Array:
        read_BxR, first_keys, second_keys = context.read_BxR, fold(context.keys, 1), fold(context.keys, 2)
        if self.config.block == "modern":  # whose embeddings come normalised
            x_BxTxD, normed_BxTxD = (x_BxTxD, x_BxTxD) if is_first else self.attention_norm.of_sum(x_BxTxD)
            attended = self._attend(normed_BxTxD, context)
            x_BxRxD, normed_BxRxD = self.feed_forward_norm.of_sum(pick(x_BxTxD, read_BxR), attended, first_keys)
            return x_BxRxD + dropout(self.down(self._expand(normed_BxRxD)), second_keys, self.config.dropout)
        _, x_BxRxD = self.attention_norm.of_sum(pick(x_BxTxD, read_BxR), self._attend(x_BxTxD, context), first_keys)
        _, x_BxRxD = self.feed_forward_norm.of_sum(x_BxRxD, self.down.apart(self._expand(x_BxRxD)), second_keys)
        return x_BxRxD

    def _attend(self, x_BxTxD: jax.Array, context: Context) -> Apart:
        config, read_BxR = self.config, context.read_BxR
        projected: tuple[jax.Array, ...]
        if read_BxR is None:
            projected = (self.qkv(x_BxTxD),)
        else:
            q_BxRxD = self.qkv(pick(x_BxTxD, read_BxR), slice(config.width))
            projected = q_BxRxD, self.qkv(x_BxTxD, slice(config.width, None))
        rotary_BxT = context.positions_BxT if config.block == "modern" else None
        attend, keys, rate = operation("attention", config), fold(context.keys, 0), config.attention_dropout
        mixed_BxRxD = attend(projected, context.texts_BxT, rotary_BxT, read_BxR, keys, config.heads, self.causal, rate)
        return self.attention_out.apart(mixed_BxRxD)

    def _expand(self, x_BxRxD: jax.Array) -> jax.Array:
        form = "gated" if self.config.block == "modern" else self.config.activation
        return operation("activation", self.config)(*self.up.apart(x_BxRxD), form)


def _window_mean(x_BxTxD: jax.Array, sees_BxTxT: jax.Array, window: int, read_BxR: jax.Array | None) -> jax.Array:
    """CBoW: the mean embedding of the tokens within `window` of each position, in the same text."""
    near_BxRxT = pick(jnp.triu(jnp.tril(sees_BxTxT, window), -window), read_BxR).astype(x_BxTxD.dtype)
    return near_BxRxT @ x_BxTxD / near_BxRxT.sum(-1, keepdims=True)
