"""Shapes: B rows, T tokens, Q queries, H heads, E size of a head."""

import jax
import jax.numpy as jnp

from bert_jax.model.ops.dropout import Keys, dropout

_ROTARY_BASE = 10_000


def attention(
    q_BxQxHxE: jax.Array, k_BxTxHxE: jax.Array, v_BxTxHxE: jax.Array, sees_BxQxT: jax.Array, keys: Keys, rate: float
) -> jax.Array:
    scaled_BxQxHxE = q_BxQxHxE * q_BxQxHxE.shape[-1] ** -0.5
    scores_BxHxQxT = jnp.einsum("bqhe,bthe->bhqt", scaled_BxQxHxE, k_BxTxHxE, preferred_element_type=jnp.float32)
    weights_BxHxQxT = jax.nn.softmax(scores_BxHxQxT + jnp.where(sees_BxQxT[:, None], 0, -1e9))
    weights_BxHxQxT = dropout(weights_BxHxQxT.astype(v_BxTxHxE.dtype), keys, rate)
    return jnp.einsum("bhqt,bthe->bqhe", weights_BxHxQxT, v_BxTxHxE)


def rotate(x_BxTxHxE: jax.Array, positions_BxT: jax.Array) -> jax.Array:
    """Rotary positions: turns each pair of features (i, i + E/2) by an angle that grows with the position."""
    half = x_BxTxHxE.shape[-1] // 2
    angles = positions_BxT[:, :, None, None] * _ROTARY_BASE ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    first, second = jnp.split(x_BxTxHxE, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1).astype(x_BxTxHxE.dtype)
