import jax
import jax.numpy as jnp


def gelu(x: jax.Array) -> jax.Array:
    """The exact form, as in Transformers. Written with erf, which XLA computes much faster than erfc."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


def gated_gelu(x: jax.Array) -> jax.Array:
    value, gate = jnp.split(x, 2, -1)
    return gelu(value) * gate
