import jax
import jax.numpy as jnp

from bert_jax.model.ops.platform import stored


def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array | None, epsilon: float) -> jax.Array:
    """Normalises the last axis, in float32 whatever the input's type."""
    wide = stored(x).astype(jnp.float32)
    centred = wide - stored(wide.mean(-1, keepdims=True))
    inverse_std = stored(jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon))
    y = stored(centred * inverse_std) * scale
    return (y if bias is None else y + bias).astype(x.dtype)
