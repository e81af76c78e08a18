"""A Hugging Face checkpoint as a `Model`. Every tensor is used or known to be of no use, and no weight is made up."""

import dataclasses
import functools
import re
from typing import Any

import jax
import numpy as np

from bert_jax.config.schema import ModelConfig, flatten, nest
from bert_jax.errors import UserError
from bert_jax.model.encoder import padded
from bert_jax.objectives.replaced_tokens import DetectorHead
from bert_jax.objectives.sentence import SentenceHead
from bert_jax.objectives.task import Head
from bert_jax.pretrained.families import FAMILIES, Family, their_tensors
from bert_jax.pretrained.model import Model
from bert_jax.pretrained.reader import Reader
from bert_jax.pretrained.settings import from_settings, head_of
from bert_jax.pretrained.tensors import Tensors, read_tensors
from bert_jax.text.tokenizer import load_vocabulary

# Counters that old versions saved, and a pooler that no head of this checkpoint reads.
_OF_NO_USE = re.compile(r"\.(position_ids|token_type_ids)$|(^|\.)pooler\.")


def load_published(name: str, settings: dict[str, Any]) -> Model:
    """`settings` is its config.json."""
    kind, config = from_settings(name, settings)
    family, vocabulary, tensors = FAMILIES[kind], load_vocabulary(name, "--model"), read_tensors(name)
    if not any(key.startswith(f"{family.base}.") for key in tensors):  # saved without any head
        tensors = {f"{family.base}.{key}": x for key, x in tensors.items()}
    vocab_size = settings.get("vocab_size", vocabulary.size)
    if vocabulary.size > vocab_size:
        raise UserError(
            f"--model: the tokenizer of {name} has {vocabulary.size:,} tokens, and its weights only {vocab_size:,}. "
            "Put the tokenizer that it was trained with beside it."
        )
    head = head_of(name, settings, family)
    first_position = settings.get("pad_token_id", 1) + 1 if family.skips_positions else 0
    params = _our_weights(name, tensors, family, config, head, vocab_size, first_position)
    usage = settings.get("bert_jax", {}).get("usage", {})
    causal = settings.get("is_decoder", kind == "modernbert-decoder")
    return Model(name, kind, config, vocabulary, name, vocab_size, params, causal, head, {}, usage)


def _our_weights(
    name: str, tensors: Tensors, family: Family, config: ModelConfig, head: Head | None, vocab_size: int, skipped: int
) -> dict[str, Any]:
    """`skipped` is the number of rows in their table of positions that come before the first position."""
    names, weights = family.names(config, head), {}
    _untangle(name, tensors, family, config)
    shapes = {path: shape for path, shape in _shapes(config, vocab_size, head).items() if their_tensors(path, names)}
    found = {path for path in shapes if any(key in tensors for key in their_tensors(path, names))}
    # A head of pre-training may be absent, but not in part. A pooler alone is no sign of one: any model may have it.
    parts = {"embeddings", "encoder", "task"} | {path.split(".")[0] for path in found if ".pooler." not in path}
    for path, shape in shapes.items():
        if path.split(".")[0] not in parts:
            continue
        theirs = their_tensors(path, names)
        if missing := [key for key in theirs if key not in tensors]:
            raise UserError(f"--model: {name} lacks the tensor {missing[0]}. Fetch or save the whole model again.")
        weight = np.concatenate([tensors.pop(key) for key in theirs]) if theirs[1:] else tensors.pop(theirs[0])
        if path == "embeddings.tokens" and len(weight) == vocab_size:
            weight = np.pad(weight, ((0, padded(vocab_size) - vocab_size), (0, 0)))
        elif path == "embeddings.positions":
            weight = weight[skipped:]
        elif path.endswith("kernel"):
            weight = weight.T
        if weight.shape != shape:
            raise UserError(
                f"--model: in {name}, {theirs[0]} does not have the shape that config.json gives it. "
                "Use the config.json that was saved with these weights."
            )
        weights[path] = weight
    if unknown := sorted(key for key in tensors if not _OF_NO_USE.search(key)):
        raise UserError(
            f"--model: {name} has {len(unknown)} tensors that its config.json does not explain, such as {unknown[0]}. "
            "Check `architectures` and the number of layers there."
        )
    return nest(weights)


def _untangle(name: str, tensors: Tensors, family: Family, config: ModelConfig) -> None:
    """Removes the tensors that only repeat others, having checked that they do."""
    names = family.names(config, None)
    decoder, table = tensors.pop(f"{family.decoder}.weight", None), f"{names['embeddings.tokens']}.weight"
    if decoder is not None and not np.array_equal(decoder, tensors.setdefault(table, decoder)):
        raise UserError(f"--model: {name} predicts tokens with a table other than its embeddings; ours are one table.")
    if (bias := tensors.pop(f"{family.decoder}.bias", None)) is not None:
        tensors[f"{names['tokens']}.bias"] = bias
    if config.share_layers and config.embedding_width == config.width:  # ALBERT projects even then
        kernel, shift = (tensors.pop(f"{names['encoder.projection']}.{leaf}", 0) for leaf in ("weight", "bias"))
        if np.any(kernel != np.eye(config.width)) or np.any(shift):
            raise UserError(f"--model: {name} projects its embeddings to the same width, which this encoder cannot.")


@functools.cache
def _shapes(config: ModelConfig, vocab_size: int, head: Head | None) -> dict[str, tuple[int, ...]]:
    """Of the encoder's weights and every head's. Tracing two blocks is enough, as later ones are like the second."""
    short = dataclasses.replace(config, layers=min(config.layers, 2))
    batch = dict.fromkeys(("ids", "segments", "texts", "positions", "reads"), np.zeros((1, 1), np.int32))
    hidden, labels = np.zeros((1, 1, config.width), np.float32), batch["ids"]

    def initialize() -> dict[str, Any]:
        key, reader = jax.random.key(0), Reader(short, vocab_size, "float32", False, head)
        return reader.init(key, batch, method="task_logits" if head else "token_logits")["params"] | {
            "sentence": SentenceHead(short).init(key, hidden, labels)["params"],
            "detector": DetectorHead(short).init(key, hidden, labels)["params"],
        }

    tree = jax.eval_shape(initialize)
    if not config.share_layers:
        tree["encoder"] |= {f"block_{depth}": tree["encoder"]["block_1"] for depth in range(2, config.layers)}
    return {path: x.shape for path, x in flatten(tree).items()}
