"""JAX's attention kernel for TPUs, which stores no scores. Shapes: B rows, T tokens, H heads, E size of a head."""

import math

import jax
from jax.experimental.pallas.ops.tpu import splash_attention as splash

from bert_jax.model.ops.platform import by_rows


def splash_attention(
    q_BxTxHxE: jax.Array, k_BxTxHxE: jax.Array, v_BxTxHxE: jax.Array, texts_BxT: jax.Array, causal: bool
) -> jax.Array:
    _, length, heads, size = q_BxTxHxE.shape
    mask = splash.MultiHeadMask([(splash.CausalMask if causal else splash.FullMask)((length, length))] * heads)
    names = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq")
    blocks = splash.BlockSizes(**dict.fromkeys((f"block_{name}" for name in names), math.gcd(length, 512)))  # type: ignore[arg-type]

    def one_row(q_TxHxE: jax.Array, k_TxHxE: jax.Array, v_TxHxE: jax.Array, texts_T: jax.Array) -> jax.Array:
        kernel = splash.make_splash_mha_single_device(mask, block_sizes=blocks)
        by_head = (x.swapaxes(0, 1) for x in (q_TxHxE * size**-0.5, k_TxHxE, v_TxHxE))
        return kernel(*by_head, segment_ids=splash.SegmentIds(texts_T, texts_T)).swapaxes(0, 1)

    return by_rows(jax.vmap(one_row))(q_BxTxHxE, k_BxTxHxE, v_BxTxHxE, texts_BxT)
