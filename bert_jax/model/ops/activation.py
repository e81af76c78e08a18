import jax
import jax.numpy as jnp


def gelu(x: jax.Array, form: str = "gelu") -> jax.Array:
    """The exact form is written with erf, which XLA computes much faster than erfc."""
    wide = x.astype(jnp.float32)
    if form == "gelu_tanh":
        return jax.nn.gelu(wide, approximate=True).astype(x.dtype)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


def gated_gelu(x: jax.Array) -> jax.Array:
    value, gate = jnp.split(x, 2, -1)
    return gelu(value) * gate
