"""The two kinds of layer with weights. Weights are float32; a layer computes in the type of its input."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bert_jax.config.schema import ModelConfig
from bert_jax.model.ops.norm import layer_norm
from bert_jax.model.ops.products import project


def initializer(config: ModelConfig) -> nn.initializers.Initializer:
    return nn.initializers.truncated_normal(config.init_std)


class Dense(nn.Module):
    config: ModelConfig
    features: int

    @nn.compact
    def __call__(self, x: jax.Array, columns: slice = slice(None)) -> jax.Array:
        """Computes only the outputs in `columns`."""
        kernel = self.param("kernel", initializer(self.config), (x.shape[-1], self.features))
        y = project(x.reshape(-1, x.shape[-1]), kernel[:, columns])
        if self.config.block != "modern":
            y += self.param("bias", nn.initializers.zeros, (self.features,))[columns].astype(x.dtype)
        return y.reshape(*x.shape[:-1], -1)


class Norm(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = None if self.config.block == "modern" else self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return layer_norm(x, scale, bias, self.config.norm_epsilon)


def pick(x_BxT: jax.Array, read_BxR: jax.Array | None) -> jax.Array:
    """The positions `read` of each row, or all of them. Further axes come along."""
    if read_BxR is None:
        return x_BxT
    return jnp.take_along_axis(x_BxT, read_BxR.reshape(*read_BxR.shape, *[1] * (x_BxT.ndim - 2)), 1, mode="clip")
