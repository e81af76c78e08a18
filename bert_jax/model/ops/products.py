"""Matrix products. Shapes: N tokens, I inputs, O outputs."""

import jax
import jax.numpy as jnp

from bert_jax.model.ops.platform import stored


def dot(a: jax.Array, b: jax.Array) -> jax.Array:
    """With a float32 result, whatever the operands' type."""
    return jnp.dot(a, b, preferred_element_type=jnp.float32)


def add_bias(x: jax.Array, bias: jax.Array | None) -> jax.Array:
    """To the last axis. On a matrix, as the product left it, so that the compiler can join the two."""
    return x if bias is None else (x.reshape(-1, x.shape[-1]) + bias.astype(x.dtype)).reshape(x.shape)


def sum_of_outer_products(a_NxI: jax.Array, b_NxO: jax.Array) -> jax.Array:
    """a.T @ b, as in every weight's gradient. XLA's fast CPU product takes no transposed left operand."""
    if a_NxI.shape[1] > b_NxO.shape[1]:  # so that the smaller one is the one to be transposed in memory
        return stored(sum_of_outer_products(b_NxO, a_NxI)).T
    return dot(stored(stored(a_NxI).T), b_NxO)


@jax.custom_vjp
def project(x_NxI: jax.Array, kernel_IxO: jax.Array) -> jax.Array:
    """x @ kernel, in the type of x. The kernel and its gradient are float32."""
    return x_NxI @ kernel_IxO.astype(x_NxI.dtype)


def _backward(saved: tuple[jax.Array, jax.Array], g_NxO: jax.Array) -> tuple[jax.Array, jax.Array]:
    x_NxI, kernel_IxO = saved
    return g_NxO @ kernel_IxO.astype(g_NxO.dtype).T, sum_of_outer_products(x_NxI, g_NxO)


project.defvjp(lambda x_NxI, kernel_IxO: (project(x_NxI, kernel_IxO), (x_NxI, kernel_IxO)), _backward)
