"""Dropout from a counter hash. It fuses into the operation beside it, so no mask is ever stored."""

import math

import jax
import jax.numpy as jnp

Keys = jax.Array | None  # uint32 [B, 2]: one key for each row. None switches dropout off.


def fold(keys_Bx2: Keys, site: int) -> Keys:
    """Keys for one place in the network, unrelated to those of any other."""
    if keys_Bx2 is None:
        return None
    return _hash(jnp.array([[2 * site, 2 * site + 1]], jnp.uint32), keys_Bx2)


def dropout(x: jax.Array, keys_Bx2: Keys, rate: float, part: int = 0) -> jax.Array:
    """`x` has the rows on its first axis. Equal parts of its second axis, numbered by `part`, get the whole's mask."""
    if keys_Bx2 is None or not rate:
        return x
    size = math.prod(x.shape[1:])
    counters = jnp.arange(size, dtype=jnp.uint32).reshape(1, *x.shape[1:]) + jnp.uint32(part * size % 2**32)
    is_kept = _hash(counters, keys_Bx2) >= jnp.uint32(rate * 2**32)
    return x * (is_kept.astype(x.dtype) * (1 / (1 - rate)))


def _hash(counters: jax.Array, keys_Bx2: jax.Array) -> jax.Array:
    first, second = (keys_Bx2[:, half].reshape(-1, *[1] * (counters.ndim - 1)) for half in (0, 1))
    x = counters + first
    x = (x ^ (x >> 16)) * jnp.uint32(0x7FEB352D) + second
    return (x ^ (x >> 15)) * jnp.uint32(0x846CA68B)
