"""Hints that XLA's CPU compiler needs. They change no result, and do nothing on an accelerator."""

import jax


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def stored(x: jax.Array) -> jax.Array:
    """Has `x` computed once into memory, instead of again, and less well, inside each operation that reads it."""
    return jax.lax.optimization_barrier(x) if is_cpu() else x
