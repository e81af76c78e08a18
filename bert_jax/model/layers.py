"""The two kinds of layer with weights. Weights are float32; a layer computes in the type of its input."""

import flax.linen as nn
import jax

from bert_jax.config.schema import ModelConfig
from bert_jax.model.kernels.choice import operation
from bert_jax.model.ops.dropout import Keys
from bert_jax.model.ops.norm import layer_norm
from bert_jax.model.ops.products import add_bias, project

Apart = tuple[jax.Array, jax.Array | None]  # a product, and the bias not yet added to it


def initializer(config: ModelConfig) -> nn.initializers.Initializer:
    return nn.initializers.truncated_normal(config.init_std)


class Dense(nn.Module):
    config: ModelConfig
    features: int

    def __call__(self, x: jax.Array, columns: slice = slice(None)) -> jax.Array:
        """Computes only the outputs in `columns`."""
        return add_bias(*self.apart(x, columns))

    @nn.compact
    def apart(self, x: jax.Array, columns: slice = slice(None)) -> Apart:
        """The product and the bias, for an operation that adds the bias on its way."""
        kernel = self.param("kernel", initializer(self.config), (x.shape[-1], self.features))
        y = project(x.reshape(-1, x.shape[-1]), kernel[:, columns]).reshape(*x.shape[:-1], -1)
        if self.config.block == "modern":
            return y, None
        return y, self.param("bias", nn.initializers.zeros, (self.features,))[columns]


class Norm(nn.Module):
    config: ModelConfig

    def __call__(self, x: jax.Array) -> jax.Array:
        return layer_norm(x, *self.weights(x), self.config.norm_epsilon)

    def of_sum(self, x_BxTxD: jax.Array, branch: Apart | None = None, keys: Keys = None) -> tuple[jax.Array, jax.Array]:
        """x + dropout(branch), and the norm of that."""
        config, terms = self.config, branch or (None, None)
        add_and_norm = operation("norm", config)
        return add_and_norm(x_BxTxD, *terms, *self.weights(x_BxTxD), keys, config.dropout, config.norm_epsilon)

    @nn.compact
    def weights(self, x: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return scale, None if self.config.block == "modern" else self.param("bias", nn.initializers.zeros, x.shape[-1:])
