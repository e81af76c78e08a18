import jax
import jax.numpy as jnp

from bert_jax.model.ops.products import add_bias


def gelu(x: jax.Array, form: str = "gelu") -> jax.Array:
    """The exact form is written with erf, which XLA computes much faster than erfc."""
    wide = x.astype(jnp.float32)
    if form == "gelu_tanh":
        return jax.nn.gelu(wide, approximate=True).astype(x.dtype)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


def activate(x: jax.Array, bias: jax.Array | None, form: str) -> jax.Array:
    """GELU of x + bias. The form "gated" multiplies that of the first half of the features by the second half."""
    if form != "gated":
        return gelu(add_bias(x, bias), form)
    value, gate = jnp.split(add_bias(x, bias), 2, -1)
    return gelu(value) * gate
