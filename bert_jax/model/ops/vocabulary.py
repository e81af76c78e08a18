"""Softmax over the vocabulary: half of a small model's arithmetic. Shapes: N predictions, E width, V vocabulary."""

import jax
import jax.numpy as jnp

from bert_jax.model.ops.products import dot, sum_of_outer_products

_BLOCK = 128


def logits(x_NxE: jax.Array, table_VxE: jax.Array, bias_V: jax.Array) -> jax.Array:
    return dot(x_NxE, table_VxE.astype(x_NxE.dtype).T) + bias_V


def _forward(x_NxE: jax.Array, table_VxE: jax.Array, bias_V: jax.Array, labels_N: jax.Array) -> tuple:
    logits_NxV = logits(x_NxE, table_VxE, bias_V)
    top_N = logits_NxV.max(1)
    odds_NxV = jnp.exp(logits_NxV - top_N[:, None])
    total_N = odds_NxV.sum(1)
    right_N = (x_NxE.astype(jnp.float32) * table_VxE[labels_N].astype(x_NxE.dtype)).sum(1) + bias_V[labels_N]
    is_right_N = jnp.take_along_axis(odds_NxV, labels_N[:, None], 1, mode="clip")[:, 0] >= 1
    outputs = jnp.log(total_N) + top_N - right_N, is_right_N, odds_NxV
    return outputs, (x_NxE, table_VxE, labels_N, odds_NxV.astype(x_NxE.dtype), total_N)


def _backward(saved: tuple, cotangents: tuple) -> tuple:
    """The logits' gradient is odds / total - one_hot. Scaling the small side of each product avoids building it."""
    x_NxE, table_VxE, labels_N, odds_NxV, total_N = saved
    g_Nx1 = cotangents[0][:, None]
    scale_Nx1 = g_Nx1 / total_N[:, None]
    dtype = x_NxE.dtype
    dx_NxE = dot(odds_NxV, table_VxE.astype(dtype)) * scale_Nx1 - table_VxE[labels_N] * g_Nx1
    dtable_VxE = sum_of_outer_products(odds_NxV, (x_NxE * scale_Nx1).astype(dtype)).at[labels_N].add(-x_NxE * g_Nx1)
    dbias_V = dot(scale_Nx1[:, 0].astype(dtype), odds_NxV).at[labels_N].add(-g_Nx1[:, 0])
    return dx_NxE.astype(dtype), dtable_VxE, dbias_V, None


@jax.custom_vjp
def cross_entropy(
    x_NxE: jax.Array, table_VxE: jax.Array, bias_V: jax.Array, labels_N: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each prediction's loss under softmax(`logits`), whether no entry scores above its label, and every entry's odds.

    Only the loss has a gradient.
    """
    return _forward(x_NxE, table_VxE, bias_V, labels_N)[0]


cross_entropy.defvjp(_forward, _backward)


def likeliest(odds_NxV: jax.Array) -> jax.Array:
    """argmax, first of the blocks and then inside one. XLA's own is twenty times slower than a max on a CPU."""
    odds_NxBxW = odds_NxV.reshape(len(odds_NxV), -1, _BLOCK)
    block_N = odds_NxBxW.max(2).argmax(1)
    return block_N * _BLOCK + jnp.take_along_axis(odds_NxBxW, block_N[:, None, None], 1)[:, 0].argmax(1)


def sample(odds_NxV: jax.Array, draws_N: jax.Array) -> jax.Array:
    """Inverts each row's distribution function at a uniform draw: first the block of 128, then the entry."""
    odds_NxBxW = odds_NxV.reshape(len(draws_N), -1, _BLOCK)
    block_N, rest_N = _invert(odds_NxBxW.sum(2), draws_N)
    entry_N, _ = _invert(jnp.take_along_axis(odds_NxBxW, block_N[:, None, None], 1)[:, 0], rest_N)
    return block_N * _BLOCK + entry_N


def _invert(odds_NxW: jax.Array, draws_N: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The interval that each draw falls in, and how far into it. Rounding never lands on an impossible entry."""
    ends_NxW = odds_NxW.cumsum(1)
    starts_NxW, point_Nx1 = ends_NxW - odds_NxW, draws_N[:, None] * ends_NxW[:, -1:]
    is_reached_NxW = (odds_NxW > 0) & (starts_NxW <= point_Nx1)
    index_N = jnp.where(is_reached_NxW, jnp.arange(odds_NxW.shape[1]), 0).max(1)
    start_Nx1, size_Nx1 = (jnp.take_along_axis(x, index_N[:, None], 1) for x in (starts_NxW, odds_NxW))
    return index_N, ((point_Nx1 - start_Nx1) / size_Nx1)[:, 0]
