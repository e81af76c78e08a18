"""The encoder with the heads that its objectives need. Shapes: B rows, T tokens, K target slots, D width."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bert_jax.config.schema import Config, ModelConfig
from bert_jax.model.encoder import Batch, Embeddings, Encoder
from bert_jax.model.ops.dropout import fold
from bert_jax.model.ops.pick import pick
from bert_jax.model.ops.vocabulary import likeliest
from bert_jax.objectives.replaced_tokens import DetectorHead, Generator, fill_in, generator_config
from bert_jax.objectives.sentence import SentenceHead
from bert_jax.objectives.span_boundary import BoundaryHead
from bert_jax.objectives.tokens import TokenHead


class Network(nn.Module):
    """Its fields are all that a compiled step depends on. NSP against SOP, like the mask's shares, is only data."""

    config: ModelConfig
    vocab_size: int
    dtype: str
    causal: bool = False
    generator: ModelConfig | None = None

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, dict[str, jax.Array]]:
        """Scores for each loss term that has weights in the batch."""
        config, keys, scores = self.config, batch.get("dropout_keys"), {}
        embeddings = Embeddings(config, self.vocab_size, self.dtype, name="embeddings")
        if self.generator:
            generator = Generator(self.generator, self.vocab_size, name="generator")
            embedded = embeddings(batch, fold(keys, 2))
            scores["generator"], samples_BxK = generator(embedded, embeddings.tokens, batch, fold(keys, 3))
            ids_BxT, is_replaced_BxT = fill_in(batch, samples_BxK)
            batch = {**batch, "ids": ids_BxT}

        # The last block runs only where a head will read it. The detector reads everywhere.
        reads = self._reads(batch)
        read_BxR = None if self.generator else jnp.concatenate(list(reads.values()), 1)
        encoder = Encoder(config, self.causal, name="encoder")
        output = encoder(embeddings(batch, fold(keys, 0)), batch, fold(keys, 1), read_BxR)
        if self.generator:
            hidden = {name: pick(output, read) for name, read in reads.items()}
            scores["rtd"] = DetectorHead(config, name="detector")(output, is_replaced_BxT)
        else:
            ends = np.cumsum([read.shape[1] for read in reads.values()])
            hidden = dict(zip(reads, jnp.split(output, ends[:-1], 1), strict=True))
            head = TokenHead(config, self.vocab_size, name="tokens")
            scores["clm" if self.causal else "mlm"], odds = head(hidden["targets"], embeddings.tokens, batch["labels"])
        if "sentence_weights" in batch:
            scores["sentence"] = SentenceHead(config, name="sentence")(hidden["cls"][:, 0], batch["sentence_labels"])
        if "boundary_weights" in batch:
            boundary = BoundaryHead(config, self.vocab_size, name="boundary")
            scores["boundary"] = boundary(hidden["before"], hidden["after"], embeddings.tokens, batch)

        named = {term: term_scores._asdict() for term, term_scores in scores.items()}
        if self.generator:
            named["rtd"]["replaced"] = is_replaced_BxT
        elif not self.causal:
            named["mlm"]["guess"] = likeliest(odds).reshape(batch["labels"].shape)
        return named

    def _reads(self, batch: Batch) -> dict[str, jax.Array]:
        reads = {"targets": batch["targets"] - 1 if self.causal else batch["targets"]}
        if "sentence_weights" in batch:
            reads["cls"] = jnp.zeros_like(batch["targets"][:, :1])
        if "boundary_weights" in batch:
            reads |= {"before": batch["span_firsts"] - 1, "after": batch["span_lasts"] + 1}
        return reads


def make_network(config: Config, vocab_size: int) -> Network:
    model, objective = config.model, config.objective
    generator = generator_config(model, objective.generator_size) if objective.token == "rtd" else None
    return Network(model, vocab_size, config.train.precision, objective.token == "clm", generator)
