import jax
import jax.numpy as jnp

from bert_jax.model.ops.dropout import Keys, dropout
from bert_jax.model.ops.platform import stored
from bert_jax.model.ops.products import add_bias


def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array | None, epsilon: float) -> jax.Array:
    """Normalises the last axis, in float32 whatever the input's type."""
    wide = stored(x).astype(jnp.float32)
    centred = wide - stored(wide.mean(-1, keepdims=True))
    inverse_std = stored(jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon))
    y = stored(centred * inverse_std) * scale
    return (y if bias is None else y + bias).astype(x.dtype)


def add_and_norm(
    x_BxTxD: jax.Array,
    branch_BxTxD: jax.Array | None,
    bias_D: jax.Array | None,
    scale_D: jax.Array,
    shift_D: jax.Array | None,
    keys: Keys,
    rate: float,
    epsilon: float,
) -> tuple[jax.Array, jax.Array]:
    """x + dropout(branch + bias), or x without a branch, and the layer norm of that."""
    if branch_BxTxD is not None:
        x_BxTxD += dropout(add_bias(branch_BxTxD, bias_D), keys, rate)
    return x_BxTxD, layer_norm(x_BxTxD, scale_D, shift_D, epsilon)
