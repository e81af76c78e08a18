"""Pre-training that goes on from a trained model: the config that it inherits, and its first weights."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from bert_jax.batches.batcher import Batch, Batcher
from bert_jax.config.presets import Source, is_shipped, load_config, override, size_for
from bert_jax.config.resolve import moot_settings
from bert_jax.config.schema import ARCHITECTURE, flatten, nest
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.files import PathLike, to_path
from bert_jax.pretrained.load import load_model
from bert_jax.pretrained.model import Model
from bert_jax.pretraining.network import Network

GENTLER = 0.2  # of the rate for training from scratch; at base size that gives the 2e-5 that BERT's authors advise


def config_from(
    model: PathLike,
    settings: Mapping[str, Any] | None = None,
    config: Source | None = None,
    cache_dir: PathLike | None = None,
) -> ConfigDict:
    """A config that goes on from `model`, with its architecture and tokenizer.

    The way of training is that of `config`, or else the model's own for three epochs. The learning rate is gentler
    than a preset's or the run's, but one in `settings` or in the user's own config stands.
    """
    start, name = (
        load_model(model, cache_dir=cache_dir),
        os.fspath(to_path(model) if to_path(model).exists() else model),
    )
    from_scratch = load_config(size_for(start.config.width))
    if config is not None:
        begun = load_config(config)
    elif start.record and not start.head:
        begun = load_config(from_scratch, _inherited(start.record["config"]))
    else:
        token = "clm" if start.causal else "rtd" if "detector" in start.params else "mlm"
        published = {"objective.token": token, "objective.sentence": "none", "train.batch_size": 32}
        published |= {"mask.shares": "85/0/15"} if token == "rtd" else {}
        begun = load_config(from_scratch, published | {"train.epochs": 3, "train.warmup": 0.06})

    own = flatten({"model": dataclasses.asdict(start.config)})
    inherited = {key: x for key, x in own.items() if (key in ARCHITECTURE or config is None)}
    if start.config.block == "cbow":
        del inherited["model.layers"]  # it has none, which no setting can say
    inherited |= {"train.start_from": name, "data.tokenizer": start.tokenizer_source}
    inherited["data.length"] = min(begun.data.length, start.longest_text)
    inherited["data.language"] = start.vocabulary.language or begun.data.language
    if config is None or is_shipped(config):
        is_own_rate = config is None and start.record and not start.head
        rate = (
            begun.train.learning_rate
            if is_own_rate
            else min(begun.train.learning_rate, from_scratch.train.learning_rate)
        )
        is_gentle_already = is_own_rate and start.record["config"]["train"].get("start_from")
        inherited["train.learning_rate"] = float(f"{rate * (1 if is_gentle_already else GENTLER):.3g}")
    continued = override(override(begun, inherited), settings or {})
    if "model.positions" not in {*(settings or {}), *moot_settings(continued)}:
        continued.model.positions = max(continued.model.positions, continued.data.length, continued.exam.length)
    return continued


def _inherited(held: dict[str, Any]) -> dict[str, Any]:
    """How a run was trained, less how long, and less what followed from its other settings or its devices."""
    dropped = ("model.", "seed", "train.steps", "train.precision", "exam.length")
    settings = {name: value for name, value in flatten(held).items() if not name.startswith(dropped)}
    if held["mask"]["max_words"] == {"ngram": 3, "span": 10}.get(held["mask"]["unit"]):
        del settings["mask.max_words"]
    return settings | {"train.epochs": 3}


def load_start(batcher: Batcher) -> Model | None:
    """The model that the run goes on from, if any. Refuses one whose weights would not mean the same here."""
    config = batcher.config
    if not config.train.start_from:
        return None
    start = load_model(config.train.start_from)
    remedy = "Set neither the architecture nor the tokenizer: --model (in Python, config_from) takes both from it."
    for name in ARCHITECTURE:
        theirs, ours = (getattr(model, name.removeprefix("model.")) for model in (start.config, config.model))
        if theirs != ours and not (name == "model.positions" and ours > theirs):
            raise UserError(f"{name} is {ours} here, and {theirs} in {start.name}. {remedy}")
    if start.vocabulary.fingerprint != batcher.vocabulary.fingerprint:
        raise UserError(f"data.tokenizer={config.data.tokenizer} is not the tokenizer of {start.name}. {remedy}")
    return start


def starting_weights(start: Model, network: Network, batch: Batch) -> dict[str, Any]:
    """Those of the model's weights that the network has a place for. Says which others begin untrained."""
    shapes = flatten(jax.eval_shape(network.init, jax.random.key(0), batch)["params"])
    weights = flatten(start.params)
    for path in {"embeddings.tokens", "tokens.bias"} & weights.keys() & shapes.keys():
        weights[path] = weights[path][: shapes[path].shape[0]]  # rows past the tokenizer's last token
    if network.config.positions > start.config.positions:
        say(f"Positions past {start.config.positions} begin as copies of the first ones.")
        weights["embeddings.positions"] = np.resize(
            weights["embeddings.positions"], shapes["embeddings.positions"].shape
        )
    fresh = {path.split(".")[0] for path, x in shapes.items() if path not in weights or weights[path].shape != x.shape}
    if fresh:
        say(f"{start.name} has no weights for these parts, which begin untrained: {', '.join(sorted(fresh))}.")
    return nest({path: weights[path] for path in shapes if path.split(".")[0] not in fresh})
