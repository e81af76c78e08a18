"""Predicting tokens, masked or next. Shapes: B rows, K target slots, D width, E embedding width, V vocabulary."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bert_jax.config.schema import ModelConfig
from bert_jax.model.layers import Dense, Norm
from bert_jax.model.ops import vocabulary
from bert_jax.model.ops.activation import gelu
from bert_jax.objectives.scores import Scores


class TokenHead(nn.Module):
    """BERT's MLM head: dense, GELU and norm, then the embedding table again, with a bias of its own."""

    config: ModelConfig
    vocab_size: int

    def setup(self) -> None:
        self.transform = Dense(self.config, self.config.embedding_width)
        self.norm = Norm(self.config)
        self.bias = self.param("bias", nn.initializers.zeros, (self.vocab_size,))

    def __call__(
        self, hidden_BxKxD: jax.Array, table_VxE: jax.Array, labels_BxK: jax.Array
    ) -> tuple[Scores, jax.Array]:
        """The scores, and every entry's odds, [B * K, V]."""
        *scores, odds = vocabulary.cross_entropy(*self._operands(hidden_BxKxD, table_VxE), labels_BxK.ravel())
        return Scores(*(score.reshape(labels_BxK.shape) for score in scores)), jax.lax.stop_gradient(odds)

    def logits(self, hidden_BxKxD: jax.Array, table_VxE: jax.Array) -> jax.Array:
        """[B * K, V], where V is padded with impossible entries."""
        return vocabulary.logits(*self._operands(hidden_BxKxD, table_VxE))

    def _operands(self, hidden_BxKxD: jax.Array, table_VxE: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        x_BxKxE = self.norm(gelu(self.transform(hidden_BxKxD), self.config.activation))
        bias_V = jnp.pad(self.bias, (0, len(table_VxE) - self.vocab_size), constant_values=-1e9)
        return x_BxKxE.reshape(-1, x_BxKxE.shape[-1]), table_VxE, bias_V
