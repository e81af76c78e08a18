"""NSP and SOP. They share this head, and differ only in the pairs that the batch holds."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from bert_jax.config.schema import ModelConfig
from bert_jax.model.layers import Dense
from bert_jax.objectives.scores import Scores


class SentenceHead(nn.Module):
    config: ModelConfig

    def setup(self) -> None:
        self.pooler = Dense(self.config, self.config.width)
        self.classifier = Dense(self.config, 2)

    def __call__(self, cls_BxD: jax.Array, labels_B: jax.Array) -> Scores:
        logits_Bx2 = self.logits(cls_BxD)
        loss_B = optax.softmax_cross_entropy_with_integer_labels(logits_Bx2, labels_B)
        return Scores(loss_B, logits_Bx2.argmax(-1) == labels_B)

    def logits(self, cls_BxD: jax.Array) -> jax.Array:
        return self.classifier(jnp.tanh(self.pooler(cls_BxD)).astype(jnp.float32))
