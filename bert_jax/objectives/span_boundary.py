"""SpanBERT's span boundary objective. Shapes: B rows, K target slots, D width, E embedding width, V vocabulary."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bert_jax.batches.batcher import BOUNDARY_REACH
from bert_jax.config.schema import ModelConfig
from bert_jax.model.encoder import Batch
from bert_jax.model.layers import Dense, Norm, initializer
from bert_jax.model.ops.activation import gelu
from bert_jax.objectives.scores import Scores
from bert_jax.objectives.tokens import TokenHead

OFFSET_WIDTH = 200


class BoundaryHead(nn.Module):
    """Predicts each token of a span from the vectors just outside the span, and from its place in the span."""

    config: ModelConfig
    vocab_size: int

    @nn.compact
    def __call__(self, before_BxKxD: jax.Array, after_BxKxD: jax.Array, table_VxE: jax.Array, batch: Batch) -> Scores:
        offsets = self.param("offsets", initializer(self.config), (BOUNDARY_REACH, OFFSET_WIDTH))
        places_BxK = jnp.minimum(batch["targets"] - batch["span_firsts"], BOUNDARY_REACH - 1)
        joined = jnp.concatenate([before_BxKxD, after_BxKxD, offsets[places_BxK].astype(before_BxKxD.dtype)], -1)
        x_BxKxD = Norm(self.config, name="norm")(gelu(Dense(self.config, self.config.width, name="merge")(joined)))
        return TokenHead(self.config, self.vocab_size, name="tokens")(x_BxKxD, table_VxE, batch["labels"])[0]
