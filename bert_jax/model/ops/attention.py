"""Shapes: B rows, T tokens, Q queries, H heads, E size of a head."""

import math

import jax
import jax.numpy as jnp

from bert_jax.model.ops.cpu import is_cpu
from bert_jax.model.ops.dropout import Keys, dropout

_ROTARY_BASE = 10_000


def attention(
    q_BxQxHxE: jax.Array, k_BxTxHxE: jax.Array, v_BxTxHxE: jax.Array, sees_BxQxT: jax.Array, keys: Keys, rate: float
) -> jax.Array:
    # On a CPU, XLA gives a batch of small products one core, but runs separate operations side by side.
    groups = math.gcd(q_BxQxHxE.shape[2], 2) if is_cpu() else 1
    bias_Bx1xQxT = jnp.where(sees_BxQxT[:, None], 0, -1e9)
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
    half = x_BxTxHxE.shape[-1] // 2
    angles = positions_BxT[:, :, None, None] * _ROTARY_BASE ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    first, second = jnp.split(x_BxTxHxE, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x_BxTxHxE.dtype)
