"""A trained model, from a run or from a published checkpoint."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

from bert_jax.batches.packing import Inputs, Slices, frame, ranges
from bert_jax.config.schema import ModelConfig, flatten
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.objectives.task import Head
from bert_jax.pretrained.inference import read_in_batches
from bert_jax.pretrained.reader import Reader
from bert_jax.text.tokens import Tokens, tokenize
from bert_jax.text.vocabulary import Vocabulary
from bert_jax.training.devices import shardings

LONGEST_TEXT = 8192  # tokens, for a model with no table of positions to set a limit


class TokenVectors(NamedTuple):
    tokens: list[str]
    spans: list[tuple[int, int]]  # the characters of the text that each came from
    vectors: np.ndarray  # [tokens, width]


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    family: str  # its model_type in Transformers
    config: ModelConfig
    vocabulary: Vocabulary = field(repr=False)
    tokenizer_source: str  # a folder or a hub name
    vocab_size: int  # a published table may have more rows than its tokenizer has tokens
    params: dict[str, Any] = field(repr=False)  # "embeddings", "encoder" and any heads
    causal: bool = False
    head: Head | None = None
    record: dict[str, Any] = field(default_factory=dict, repr=False)  # a run's config.json, `step` and `metrics`
    usage: dict[str, Any] = field(default_factory=dict)  # `trained_length`; for a task, `length`, `pairs`, `threshold`
    precision: str = "float32"

    @property
    def reader(self) -> Reader:
        return Reader(self.config, self.vocab_size, self.precision, self.causal, self.head)

    @property
    def longest_text(self) -> int:
        """In tokens, special ones included."""
        return self.config.positions if self.config.block == "bert" else LONGEST_TEXT

    @property
    def trained_length(self) -> int:
        """A run knows nothing of positions past the rows that it was trained on, however long its table is."""
        return self.usage.get("trained_length", self.longest_text)

    def note_length(self, length: int) -> None:
        if length > self.trained_length and self.config.block != "cbow":
            say(f"{self.name} was trained on at most {self.trained_length} tokens. Positions past those are new to it.")

    @property
    def depth(self) -> int:
        """The number of the last layer. Layer 0 is the embeddings."""
        return self.config.layers or 1

    @property
    def predicts_tokens(self) -> bool:
        return "tokens" in self.params

    @property
    def why_no_tokens(self) -> str:
        """A sentence, or nothing if it does predict them."""
        if self.predicts_tokens:
            return ""
        if "detector" in self.params:
            reason = "trained to detect replaced tokens"
        else:
            reason = f"fine-tuned to {self.head.kind}" if self.head else "saved without a head that predicts tokens"
        return f"{self.name} gives no probabilities of tokens: it was {reason}."

    @functools.cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.vocabulary.fingerprint.encode())
        for _, weight in sorted(flatten(self.params).items()):
            digest.update(np.ascontiguousarray(weight).data)
        return digest.hexdigest()[:16]

    @property
    def origin(self) -> dict[str, Any]:
        """What a run that begins with this model records of it."""
        return {
            name: getattr(self, name)
            for name in ("name", "fingerprint", "family", "vocab_size", "causal", "trained_length")
        }

    @functools.cached_property
    def _on_devices(self) -> dict[str, Any]:
        return jax.device_put(self.params, shardings()[0])

    def check_layers(self, layers: Sequence[int]) -> tuple[int, ...]:
        """As numbers from 0. Negative ones count back from the last."""
        if wrong := [layer for layer in layers if not -self.depth - 1 <= layer <= self.depth]:
            raise UserError(f"{self.name} has no layer {wrong[0]}. Choose from 0 (the embeddings) to {self.depth}.")
        return tuple(layer % (self.depth + 1) for layer in layers)

    def encode(self, texts: Sequence[str], masks: bool = False) -> tuple[Tokens, Inputs]:
        """Whole texts, read at every token but [CLS] and [SEP]. One that the model cannot hold is refused."""
        tokens = tokenize(self.vocabulary, texts, masks)
        inputs = frame(self.vocabulary, Slices(tokens.ids, tokens.starts[:-1], tokens.starts[1:]))
        if len(texts) and inputs.sizes_N[longest := int(inputs.sizes_N.argmax())] > self.longest_text:
            raise UserError(
                f"Text {longest + 1} ({texts[longest][:30]!r}...) has {inputs.sizes_N[longest]:,} tokens, and "
                f"{self.name} takes at most {self.longest_text:,}. Split it."
            )
        self.note_length(inputs.sizes_N.max(initial=0))
        return tokens, inputs._replace(reads=ranges(1, inputs.sizes_N - 2), read_counts_N=inputs.sizes_N - 2)

    def read(self, inputs: Inputs, method: str, *options: Any, out: Any = None, **arrays: np.ndarray) -> Any:
        """What a method of `Reader` gives for each read of `inputs`, of which there must be some, in their order."""
        for reads, outputs in read_in_batches(self.reader, self._on_devices, inputs, method, *options, **arrays):
            if out is None:
                out = jax.tree.map(lambda x: np.empty((len(inputs.reads), *x.shape[1:]), x.dtype), outputs)
            for whole, part in zip(jax.tree.leaves(out), jax.tree.leaves(outputs), strict=True):
                whole[reads] = part
        return out

    def token_vectors(self, texts: Sequence[str], layer: int = -1) -> list[TokenVectors]:
        """For each text, a vector for each token but [CLS] and [SEP]."""
        tokens, inputs = self.encode(as_list(texts), masks=True)
        vectors = self._vectors(inputs, layer, pools_mean=False)
        return [
            TokenVectors(
                [self.vocabulary.tokens[index] for index in tokens.ids[begin:end]],
                [(start, stop) for start, stop in tokens.spans[begin:end].tolist()],
                vectors[begin:end],
            )
            for begin, end in zip(tokens.starts[:-1], tokens.starts[1:], strict=True)
        ]

    def sentence_vectors(self, texts: Sequence[str], layer: int = -1, pooling: str = "mean") -> np.ndarray:
        """[texts, width]: the "mean" over a text with its special tokens, or its "first" or "last" token's vector."""
        if pooling not in ("mean", "first", "last"):
            raise UserError(f"pooling must be mean, first or last, not {pooling!r}.")
        inputs = self.encode(as_list(texts), masks=True)[1]
        reads_N = (inputs.sizes_N - 1) * (pooling == "last")
        return self._vectors(
            inputs._replace(reads=reads_N, read_counts_N=np.ones_like(reads_N)), layer, pooling == "mean"
        )

    def _vectors(self, inputs: Inputs, layer: int, pools_mean: bool) -> np.ndarray:
        layers = self.check_layers([layer])
        if not len(inputs.reads):
            return np.zeros((0, self.config.width), np.float32)
        return self.read(inputs, "vectors", layers, pools_mean)[:, 0].astype(np.float32, copy=False)


def as_list(texts: str | Sequence[str]) -> list[str]:
    """A lone string is one text, not a sequence of letters."""
    return [texts] if isinstance(texts, str) else list(texts)
