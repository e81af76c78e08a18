import jax
import jax.numpy as jnp


def pick(x_BxT: jax.Array, read_BxR: jax.Array | None) -> jax.Array:
    """The positions `read` of each row, or all of them. Further axes come along."""
    if read_BxR is None:
        return x_BxT
    return jnp.take_along_axis(x_BxT, read_BxR.reshape(*read_BxR.shape, *[1] * (x_BxT.ndim - 2)), 1, mode="clip")
