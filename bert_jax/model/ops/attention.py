"""Shapes: B rows, T tokens, Q queries, H heads, E size of a head, D width."""

import math

import jax
import jax.numpy as jnp

from bert_jax.model.ops.dropout import Keys, dropout
from bert_jax.model.ops.pick import pick
from bert_jax.model.ops.platform import is_cpu, platform

_ROTARY_BASE = 10_000
_LONG_ROW = 512  # from here on, storing the scores costs more than the rest of a block


def sees(texts_BxT: jax.Array, causal: bool, queries_BxQ: jax.Array | None = None) -> jax.Array:
    """[B, Q, T]: a query sees its own text, or left to right its text so far. By default every position is one."""
    places_T = jnp.arange(texts_BxT.shape[1])
    is_same_BxQxT = pick(texts_BxT, queries_BxQ)[:, :, None] == texts_BxT[:, None, :]
    return (
        is_same_BxQxT & (places_T <= (places_T if queries_BxQ is None else queries_BxQ)[..., None])
        if causal
        else is_same_BxQxT
    )


def attend(
    projected: tuple[jax.Array, ...],
    texts_BxT: jax.Array,
    positions_BxT: jax.Array | None,
    queries_BxQ: jax.Array | None,
    keys: Keys,
    heads: int,
    causal: bool,
    rate: float,
) -> jax.Array:
    """[B, Q, D] from (qkv_BxTx3D,), or with `queries` from (q_BxQxD, kv_BxTx2D). `positions` makes it rotary."""
    parts = jnp.split(projected[0], 3, -1) if queries_BxQ is None else [projected[0], *jnp.split(projected[1], 2, -1)]
    q, k, v = (x.reshape(*x.shape[:2], heads, -1) for x in parts)
    if positions_BxT is not None:
        q, k = rotate(q, pick(positions_BxT, queries_BxQ)), rotate(k, positions_BxT)
    return attention(q, k, v, texts_BxT, causal, queries_BxQ, keys, rate).reshape(parts[0].shape)


def attention(
    q_BxQxHxE: jax.Array,
    k_BxTxHxE: jax.Array,
    v_BxTxHxE: jax.Array,
    texts_BxT: jax.Array,
    causal: bool,
    queries_BxQ: jax.Array | None,
    keys: Keys,
    rate: float,
) -> jax.Array:
    length, has_dropout = texts_BxT.shape[1], keys is not None and rate
    if platform() == "tpu" and length >= _LONG_ROW and length % 128 == 0 and queries_BxQ is None and not has_dropout:
        from bert_jax.model.ops.splash import splash_attention  # Pallas is slow to import

        return splash_attention(q_BxQxHxE, k_BxTxHxE, v_BxTxHxE, texts_BxT, causal)
    # On a CPU, XLA gives a batch of small products one core, but runs separate operations side by side.
    groups = math.gcd(q_BxQxHxE.shape[2], 2) if is_cpu() else 1
    bias_Bx1xQxT = jnp.where(sees(texts_BxT, causal, queries_BxQ)[:, None], 0, -1e9)
    qs, ks, vs = (jnp.split(x, groups, 2) for x in (q_BxQxHxE, k_BxTxHxE, v_BxTxHxE))
    return jnp.concatenate([_heads(qs[n], ks[n], vs[n], bias_Bx1xQxT, keys, rate, n) for n in range(groups)], 2)


def _heads(
    q_BxQxHxE: jax.Array,
    k_BxTxHxE: jax.Array,
    v_BxTxHxE: jax.Array,
    bias_Bx1xQxT: jax.Array,
    keys: Keys,
    rate: float,
    group: int,
) -> jax.Array:
    scaled_BxQxHxE = q_BxQxHxE * q_BxQxHxE.shape[-1] ** -0.5
    scores_BxHxQxT = jnp.einsum("bqhe,bthe->bhqt", scaled_BxQxHxE, k_BxTxHxE, preferred_element_type=jnp.float32)
    weights_BxHxQxT = jax.nn.softmax(scores_BxHxQxT + bias_Bx1xQxT).astype(v_BxTxHxE.dtype)
    return jnp.einsum("bhqt,bthe->bqhe", dropout(weights_BxHxQxT, keys, rate, part=group), v_BxTxHxE)


def rotate(x_BxTxHxE: jax.Array, positions_BxT: jax.Array) -> jax.Array:
    """Rotary positions: turns each pair of features (i, i + E/2) by an angle that grows with the position."""
    cos, sin = turns(positions_BxT[:, :, None], x_BxTxHxE.shape[-1])
    first, second = jnp.split(x_BxTxHxE, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x_BxTxHxE.dtype)


def turns(positions: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """The cosines and sines of those angles, on a new last axis of E/2."""
    half = size // 2
    angles = positions[..., None] * _ROTARY_BASE ** (-jnp.arange(half) / half)
    return jnp.cos(angles), jnp.sin(angles)
